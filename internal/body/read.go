// Package body reads request bodies within bounds: gzip and zstd, lines, arrays, and JSON in place.
// Its errors never quote a payload.
package body

import (
	"bytes"
	"errors"
	"io"
)

const (
	// BOM is the UTF-8 byte order mark.
	BOM = "\uFEFF"
	// FirstBuffer is the buffer that a body of unknown length starts with.
	FirstBuffer = 4 << 10
)

// ErrTooLong means that a body or a record is over its limit.
var ErrTooLong = errors.New("over the size limit")

// A SyntaxError means that the body cannot be read any further. Its text follows the words "the body".
type SyntaxError string

func (e SyntaxError) Error() string { return string(e) }

// Memory is asked before a buffer grows. If it refuses, the read ends with its error.
type Memory interface {
	Grow(bytes int64) error
}

// ReadAll reads up to limit bytes into buffer, whose capacity must be reserved already.
func ReadAll(from io.Reader, buffer []byte, limit int, memory Memory) ([]byte, error) {
	for {
		n, err := from.Read(buffer[len(buffer):cap(buffer)])
		buffer = buffer[:len(buffer)+n]
		switch {
		case len(buffer) > limit:
			return nil, ErrTooLong
		case errors.Is(err, io.EOF):
			return buffer, nil
		case err != nil:
			return nil, err
		case len(buffer) == cap(buffer):
			size := 2 * cap(buffer)
			if size >= limit {
				size = limit + 1 // The extra byte shows whether the body is too long.
			}
			if err := memory.Grow(int64(size - cap(buffer))); err != nil {
				return nil, err
			}
			buffer = append(make([]byte, 0, size), buffer...)
		}
	}
}

// TrimBOM removes a byte order mark from the start of a text.
func TrimBOM(data []byte) []byte { return bytes.TrimPrefix(data, []byte(BOM)) }

// CheckText returns a SyntaxError if the start of a body shows that it is not UTF-8 text.
func CheckText(start []byte) error {
	for _, kind := range [...]struct{ magic, detail string }{
		{"\x1f\x8b", "is compressed with gzip; add the header Content-Encoding: gzip"},
		{"\x28\xb5\x2f\xfd", "is compressed with zstd; add the header Content-Encoding: zstd"},
	} {
		if bytes.HasPrefix(start, []byte(kind.magic)) {
			return SyntaxError(kind.detail)
		}
	}
	return nil
}
