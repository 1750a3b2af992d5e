// Package watchfile reads small text and YAML files, whichever editor saved them, and reads them again when they change.
package watchfile

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const maxBytes = 1 << 20

// Read returns a file's text as UTF-8 with LF line ends and no byte order mark.
func Read(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	data, err := io.ReadAll(io.LimitReader(file, maxBytes+1))
	if err := errors.Join(err, file.Close()); err != nil {
		return "", err
	}
	if len(data) > maxBytes {
		return "", fmt.Errorf("%s is larger than 1MiB; check that it is the right file", path)
	}
	data, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err != nil {
		return "", fmt.Errorf("%s: %w", path, err)
	}
	return strings.ReplaceAll(string(data), "\r\n", "\n"), nil
}

// ReadSecret returns the one line that a file holds. Its errors never quote the content.
func ReadSecret(path string) (string, error) {
	text, err := Read(path)
	if err != nil {
		return "", err
	}
	secret := strings.Trim(text, "\r\n")
	switch {
	case secret == "":
		return "", fmt.Errorf("%s is empty; it must hold the secret", path)
	case strings.Contains(secret, "\n"):
		return "", fmt.Errorf("%s has several lines; it must hold only the secret", path)
	}
	return secret, nil
}
