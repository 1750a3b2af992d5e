package text

import (
	"strconv"

	"github.com/go-json-experiment/json/jsontext"
)

// AppendQuoted appends prefix as it is, and value as a JSON string.
func AppendQuoted(b []byte, prefix, value string) []byte {
	// The only error is for invalid UTF-8, which has then been replaced.
	b, _ = jsontext.AppendQuote(append(b, prefix...), value)
	return b
}

// AppendNumber appends prefix as it is, and n in decimal.
func AppendNumber(b []byte, prefix string, n int64) []byte {
	return strconv.AppendInt(append(b, prefix...), n, 10)
}
