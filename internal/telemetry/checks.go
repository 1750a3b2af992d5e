package telemetry

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// A check returns the usable part of a variable's value, spelt as the SDK expects. Its error says why the rest
// is unusable, and quotes only words and numbers, because URLs, headers and keys may hold secrets.
type check func(value string) (usable string, err error)

func overridden(string) (string, error)  { return "", nil }
func unsupported(string) (string, error) { return "", errors.New("it is not supported") }
func needsTLS(string) (string, error)    { return "", errors.New("the endpoint does not use https") }

func oneOf(words ...string) check {
	return func(value string) (string, error) {
		if word := strings.ToLower(value); slices.Contains(words, word) {
			return word, nil
		}
		return "", fmt.Errorf("%q is not supported; use %s", value, strings.Join(words, " or "))
	}
}

func listOf(words ...string) check {
	return func(value string) (string, error) {
		var kept, unknown []string
		for word := range strings.SplitSeq(strings.ToLower(value), ",") {
			if word = strings.TrimSpace(word); slices.Contains(words, word) {
				kept = append(kept, word)
			} else {
				unknown = append(unknown, word)
			}
		}
		if unknown != nil {
			return strings.Join(kept, ","), fmt.Errorf("%q is not supported; use %s", strings.Join(unknown, ","), strings.Join(words, " or "))
		}
		return strings.Join(kept, ","), nil
	}
}

func integer(lowest, highest int) check {
	return func(value string) (string, error) {
		if n, err := strconv.Atoi(value); err != nil || n < lowest || n > highest {
			return "", fmt.Errorf("%q is not a whole number from %d to %d", value, lowest, highest)
		}
		return value, nil
	}
}

func ratio(value string) (string, error) {
	if n, err := strconv.ParseFloat(value, 64); err == nil && n >= 0 && n <= 1 {
		return value, nil
	}
	return "", fmt.Errorf("%q is not a number from 0 to 1", value)
}

// validText keeps out invalid UTF-8, which would fail every export.
func validText(value string) (string, error) {
	if !utf8.ValidString(value) {
		return "", errors.New("it is not UTF-8")
	}
	return value, nil
}

// cutPair reads one entry of a list of headers or attributes.
func cutPair(entry string) (name, value string, ok bool) {
	name, value, found := strings.Cut(entry, "=")
	name = strings.TrimSpace(name)
	value, err := url.PathUnescape(strings.TrimSpace(value))
	return name, value, found && name != "" && err == nil
}

func pairsOf(valid func(name, value string) bool) check {
	return func(list string) (string, error) {
		var kept, bad []string
		for i, entry := range strings.Split(list, ",") {
			if name, value, ok := cutPair(entry); ok && valid(name, value) {
				kept = append(kept, entry)
			} else {
				bad = append(bad, strconv.Itoa(i+1))
			}
		}
		if bad != nil {
			return strings.Join(kept, ","), fmt.Errorf("entry %s is empty or malformed; write NAME=VALUE, with the value percent-encoded",
				strings.Join(bad, " and "))
		}
		return list, nil
	}
}

func validAttribute(name, value string) bool {
	return utf8.ValidString(name) && utf8.ValidString(value)
}

func validHeader(name, value string) bool {
	return madeOf(name, "!#$%&'*+-.^_`|~") && !strings.ContainsFunc(value, func(r rune) bool { return r < ' ' && r != '\t' || r == 0x7f })
}

// validMetadata is validHeader for gRPC, which allows less.
func validMetadata(name, value string) bool {
	binary := strings.HasSuffix(strings.ToLower(name), "-bin")
	return madeOf(name, "-._") && (binary || !strings.ContainsFunc(value, func(r rune) bool { return r < ' ' || r > '~' }))
}

// madeOf reports whether a name has only ASCII letters, digits and the given symbols.
func madeOf(name, symbols string) bool {
	return !strings.ContainsFunc(name, func(r rune) bool {
		return r > unicode.MaxASCII || !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune(symbols, r)
	})
}

var errEndpoint = errors.New("it is not a URL such as http://collector:4318")

func httpEndpoint(value string) (string, error) {
	u, err := url.Parse(value)
	if err != nil || u.Host == "" || !slices.Contains([]string{"http", "https", ""}, u.Scheme) {
		return "", errEndpoint
	}
	if _, err := strconv.ParseUint(u.Port(), 10, 16); err != nil && u.Port() != "" {
		return "", errEndpoint
	}
	return value, nil
}

// grpcEndpoint also takes gRPC's own targets, such as collector:4317 and unix:///run/otel.sock.
func grpcEndpoint(value string) (string, error) {
	u, err := url.Parse(value)
	if err == nil && slices.Contains([]string{"dns", "unix", "unix-abstract", "passthrough"}, u.Scheme) {
		return value, nil
	}
	if _, _, err := net.SplitHostPort(value); !strings.Contains(value, "/") && (err == nil || madeOf(value, "-._")) {
		value = "//" + value // The SDK reads every endpoint as a URL, and 10.0.0.1:4317 is not one.
	}
	return httpEndpoint(value)
}

func certificateFile(path string) (string, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return "", withoutPath(err)
	}
	if !x509.NewCertPool().AppendCertsFromPEM(text) {
		return "", errors.New("its file holds no PEM certificate")
	}
	return path, nil
}

// keyPair checks the two variables together, and returns one check for both.
func keyPair(certificate, key string) check {
	certificateFile, keyFile := strings.TrimSpace(os.Getenv(certificate)), strings.TrimSpace(os.Getenv(key))
	problem := fmt.Errorf("set both %s and %s", certificate, key)
	if certificateFile != "" && keyFile != "" {
		_, err := tls.LoadX509KeyPair(certificateFile, keyFile)
		problem = withoutPath(err)
	}
	return func(path string) (string, error) {
		if problem != nil {
			return "", problem
		}
		return path, nil
	}
}

// withoutPath hides the path, which may be a private key that was put there by mistake.
func withoutPath(err error) error {
	if failure, ok := errors.AsType[*fs.PathError](err); ok {
		return fmt.Errorf("a file cannot be read: %w", failure.Err)
	}
	return err
}
