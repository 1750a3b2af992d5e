package rocketmq

import (
	"cmp"
	"crypto/hmac"
	"crypto/sha1"
	"encoding/base64"
	"fmt"
	"slices"
	"strings"

	"mqgateway/internal/backend"
	"mqgateway/internal/backend/rocketmq/wire"
	"mqgateway/internal/watchfile"
)

// A Secret is given as text, or as a file that is read again when it changes.
type Secret struct {
	Text, File string
}

func (s Secret) read(setting string) (string, error) {
	if s.File == "" {
		return s.Text, nil
	}
	text, err := watchfile.ReadSecret(s.File)
	if text = strings.TrimSpace(text); err == nil && text == "" {
		err = fmt.Errorf("%s is blank; it must hold the key", s.File)
	}
	if err != nil {
		return "", fmt.Errorf("%s: %w", setting, err)
	}
	return text, nil
}

type keyPair struct{ access, secret string }

// watchFiles reads the keys and the authorities for the first time.
func (c *Client) watchFiles() (err error) {
	if given := &c.config; cmp.Or(given.AccessKey, given.SecretKey) != (Secret{}) {
		files := slices.DeleteFunc([]string{given.AccessKey.File, given.SecretKey.File}, func(path string) bool { return path == "" })
		// One watcher for both, so that a pair that is swapped at once is read as a pair.
		c.keys, err = watchfile.Watch("access-key-file and secret-key-file", c.config.Logger, func() (keys keyPair, err error) {
			if keys.access, err = given.AccessKey.read("access-key-file"); err == nil {
				keys.secret, err = given.SecretKey.read("secret-key-file")
			}
			return keys, err
		}, files...)
	}
	if err == nil {
		c.tls, err = backend.NewTLSClient(c.config.TLS, c.config.Logger)
	}
	return err
}

// signature covers the fields' values in the order of their names, and then the body. An empty
// value adds nothing, which matches the binary header's leaving it out. No request may carry
// _UNIQUE_KEY_QUERY, because 5.x signs that field and 4.9 does not.
func (k keyPair) signature(fields wire.Fields, body []byte) string {
	var room [16]wire.Field
	sorted := append(room[:0], fields...)
	slices.SortFunc(sorted, func(a, b wire.Field) int { return cmp.Compare(a.Name, b.Name) })
	text := make([]byte, 0, 512)
	for _, field := range sorted {
		text = append(text, field.Value...)
	}
	mac := hmac.New(sha1.New, []byte(k.secret))
	mac.Write(text)
	mac.Write(body)
	return base64.StdEncoding.EncodeToString(mac.Sum(text[:0]))
}
