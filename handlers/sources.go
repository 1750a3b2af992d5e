package handlers

import (
	"errors"
	"fmt"
	"net/http"
	"strings"

	"mqgateway/internal/body"
	"mqgateway/internal/publish"
)

// A source is where key_from and similar options find a field's value: in a header, or else in the payload.
type source struct {
	header  string
	payload publish.Source
}

func parseSource(text string) (source, error) {
	if kind, name, _ := strings.Cut(text, ":"); strings.EqualFold(kind, "header") && publish.Trim(name) != "" {
		name = http.CanonicalHeaderKey(publish.Trim(name))
		if name == "Authorization" {
			return source{}, errors.New("would show the caller's token to consumers; name another header")
		}
		return source{header: name}, nil
	}
	pointer, ok := body.ParsePointer(text)
	if !ok || text == "" {
		return source{}, fmt.Errorf("%s is neither a JSON Pointer nor a header; write /order/id or header:X-Order-Id", publish.Quote(text))
	}
	return source{payload: publish.Source{Text: text, Pointer: pointer}}, nil
}

// resolveSources refuses a source whose field is given too. It reads the sources that name a header,
// and leaves those in the payload to the pipeline.
func (q *sendQuery) resolveSources(x *exchange, errs *publish.Errors) {
	resolve := func(name string, from *source, field *string, given bool) *publish.Source {
		switch {
		case from == nil:
		case given:
			errs.Add(name, fmt.Errorf("the query already says what the %s is; send one of the two", strings.TrimSuffix(name, "_from")))
		case from.header == "":
			return &from.payload
		case q.route != singleRoute && from == q.idempotencyKeyFrom:
			errs.Add(name, errors.New("a header "+oneKeyForMany))
		default:
			value, err := x.onlyHeader(from.header)
			if from.header == "Idempotency-Key" {
				value = unquoteHeader(value)
			}
			if *field = value; err != nil || value == "" {
				errs.Add(name, fmt.Errorf("the header %s is missing, empty or given twice; send it once", publish.Quote(from.header)))
			}
		}
		return nil
	}
	fields := &q.Fields
	q.KeyFrom = resolve("key_from", q.keyFrom, &fields.Key, fields.Key != "" || fields.Partition != nil)
	q.TagFrom = resolve("tag_from", q.tagFrom, &fields.Tag, fields.Tag != "")
	q.IdempotencyKeyFrom = resolve("idempotency_key_from", q.idempotencyKeyFrom, &fields.IdempotencyKey, fields.IdempotencyKey != "")
}
