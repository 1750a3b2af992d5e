package body

import (
	"bufio"
	"io"
	"slices"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// NeedsDecoding reports whether a text begins with a byte that UTF-8 never has, as UTF-16's byte order mark does.
// Other text is left alone: a decoder would copy it, and would hold back a first line of under three bytes.
func NeedsDecoding(text []byte) bool { return len(text) > 0 && text[0] >= 0xfe }

// Decode returns a copy of a text in UTF-8, and asks memory for it.
func Decode(text []byte, memory Memory) ([]byte, error) {
	size := 3*len(text)/2 + utf8.UTFMax
	if err := memory.Grow(int64(size)); err != nil {
		return nil, err
	}
	decoded, _, err := transform.Append(unicode.BOMOverride(transform.Nop), make([]byte, 0, size), text)
	return decoded, err
}

// Text is Decode for a stream, if it needs decoding. It waits for the first byte.
func Text(from io.Reader) (text io.Reader, decoded bool) {
	in := bufio.NewReader(from)
	if first, _ := in.Peek(1); NeedsDecoding(first) { // An error comes again with the next read.
		return transform.NewReader(in, unicode.BOMOverride(transform.Nop)), true
	}
	return in, false
}

// IsASCII reports whether the text means the same in every charset that extends ASCII.
func IsASCII(text []byte) bool {
	return !slices.ContainsFunc(text, func(c byte) bool { return c >= utf8.RuneSelf })
}
