package handlers

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"mqgateway/api"
	"mqgateway/internal/body"
	"mqgateway/producerpool"
)

// A source is where key_from and its like find a field's value: in a header, or else in the payload.
type source struct {
	spelt   string
	header  string
	pointer body.Pointer
}

func parseSource(text string) (source, error) {
	if kind, name, _ := strings.Cut(text, ":"); strings.EqualFold(kind, "header") && trim(name) != "" {
		name = http.CanonicalHeaderKey(trim(name))
		if name == "Authorization" {
			return source{}, errors.New("would show the caller's token to consumers; name another header")
		}
		return source{spelt: text, header: name}, nil
	}
	pointer, ok := body.ParsePointer(text)
	if !ok || text == "" {
		return source{}, fmt.Errorf("%s is neither a JSON Pointer nor a header; write /order/id or header:X-Order-Id", quote(text))
	}
	return source{spelt: text, pointer: pointer}, nil
}

// settleSources refuses a source beside its field, and takes the values of those that name a header.
func (q *sendQuery) settleSources(x *exchange, route sendRoute) (faults []api.FieldError) {
	settle := func(name string, from **source, field *string, given bool) {
		var err error
		switch s := *from; {
		case s == nil:
		case given:
			err = fmt.Errorf("the query already says what the %s is; send one of the two", strings.TrimSuffix(name, "_from"))
		case s.header == "":
		case route != singleRoute && from == &q.idempotencyKeyFrom:
			err = errors.New("a header " + oneKeyForMany)
		default:
			*from = nil
			if *field, err = x.onlyHeader(s.header); s.header == "Idempotency-Key" {
				*field = unquoteHeader(*field)
			}
			if err != nil || *field == "" {
				err = fmt.Errorf("the header %s is missing, empty or given twice; send it once", quote(s.header))
			}
		}
		if err != nil {
			faults = append(faults, api.FieldError{Field: name, Detail: err.Error()})
		}
	}
	fields := &q.fields
	settle("key_from", &q.keyFrom, &fields.Key, fields.Key != "" || fields.Partition != nil)
	settle("tag_from", &q.tagFrom, &fields.Tag, fields.Tag != "")
	settle("idempotency_key_from", &q.idempotencyKeyFrom, &fields.IdempotencyKey, fields.IdempotencyKey != "")
	return faults
}

// extract takes from the payload what the message does not say for itself.
func (q *sendQuery) extract(m *producerpool.Message) *api.Problem {
	if q.keyFrom == nil && q.tagFrom == nil && q.idempotencyKeyFrom == nil {
		return nil
	}
	parser := new(body.Parser)
	take := func(name string, from *source, field *string, given bool) *api.Problem {
		if from == nil || given {
			return nil
		}
		text, err := textAt(parser, m.Payload, from.pointer)
		if err == nil && text == "" {
			err = errors.New("the payload has nothing there; give it a value, or mend the pointer")
		}
		if *field = text; err != nil {
			return invalid(name, quote(from.spelt)+": "+err.Error())
		}
		return nil
	}
	return cmp.Or(
		take("key_from", q.keyFrom, &m.Key, m.Keyed()),
		take("tag_from", q.tagFrom, &m.Tag, m.Tag != ""),
		take("idempotency_key_from", q.idempotencyKeyFrom, &m.IdempotencyKey, m.IdempotencyKey != ""),
	)
}

// textAt returns "" if the payload has nothing at the pointer.
func textAt(parser *body.Parser, payload []byte, pointer body.Pointer) (string, error) {
	value, err := parser.Find(payload, pointer)
	if err != nil || value == nil {
		return "", err
	}
	text, err := value.Text()
	if err != nil {
		return "", fmt.Errorf("the value there %w", err)
	}
	return text, nil
}
