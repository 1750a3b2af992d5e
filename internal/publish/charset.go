package publish

import (
	"strings"

	"mqgateway/api"
	"mqgateway/internal/body"
)

// A Charset is what a request declares for its JSON, in lower case. It is "" for UTF-8.
type Charset string

// check returns nil if the text means the same in UTF-8. Nothing is converted, because the label is often only a client's default.
func (c Charset) check(text []byte) *api.Problem {
	var advice string
	switch {
	case c == "":
		return nil
	case strings.HasPrefix(string(c), "utf"):
		advice = "; send the JSON as UTF-8, or as UTF-16 with a byte order mark"
	case body.IsASCII(text):
		return nil
	default:
		advice = `, and the body has more than ASCII; send it as UTF-8, or write other characters as \u escapes`
	}
	return api.NewFieldProblem(api.CodeUnsupportedMediaType, api.FieldError{Field: "Content-Type", Detail: "names the charset " + Quote(string(c)) + advice})
}
