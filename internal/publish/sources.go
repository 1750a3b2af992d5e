package publish

import (
	"cmp"
	"errors"
	"fmt"

	"mqgateway/api"
	"mqgateway/internal/body"
	"mqgateway/producerpool"
)

// A Source is the place in a payload that key_from, tag_from or idempotency_key_from names.
type Source struct {
	// Text is the pointer as the caller wrote it.
	Text    string
	Pointer body.Pointer
}

// extract takes from the payload the fields that the message does not give itself.
func (b *builder) extract(m *producerpool.Message) (problem *api.Problem) {
	if b.KeyFrom != nil || b.TagFrom != nil || b.IdempotencyKeyFrom != nil {
		parser := &body.Parser{Deadline: b.parser.Deadline}
		take := func(name string, from *Source, field *string, given bool) *api.Problem {
			if from == nil || given {
				return nil
			}
			found, err := TextAt(parser, m.Payload, from.Pointer)
			if err == nil && found == "" {
				err = errors.New("the payload has nothing there; give it a value, or fix the pointer")
			}
			if *field = found; err != nil {
				b.timedOut = b.timedOut || errors.Is(err, body.ErrDeadline)
				return Invalid(name, Quote(from.Text)+": "+err.Error())
			}
			b.hold(int64(len(found)))
			return nil
		}
		problem = cmp.Or(
			take("key_from", b.KeyFrom, &m.Key, m.Keyed()),
			take("tag_from", b.TagFrom, &m.Tag, m.Tag != ""),
			take("idempotency_key_from", b.IdempotencyKeyFrom, &m.IdempotencyKey, m.IdempotencyKey != ""),
		)
	}
	if problem == nil && b.FallbackKey != nil && !m.Keyed() {
		m.Key, problem = b.FallbackKey(m.Payload)
		b.hold(int64(len(m.Key)))
	}
	return problem
}

// TextAt returns the text at a pointer in a JSON payload, or "" if there is nothing.
func TextAt(parser *body.Parser, payload []byte, pointer body.Pointer) (string, error) {
	value, err := parser.Find(payload, pointer)
	if err != nil || value == nil {
		return "", err
	}
	found, err := value.Text()
	if err != nil {
		return "", fmt.Errorf("the value there %w", err)
	}
	return found, nil
}
