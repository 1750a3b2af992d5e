package publish

import (
	"cmp"
	"errors"
	"fmt"

	"mqgateway/api"
	"mqgateway/internal/body"
	"mqgateway/producerpool"
)

var (
	errNothingThere = errors.New("the payload has nothing there; give it a value, fix the pointer, or add on_missing=omit")
	errNoSuchHeader = errors.New("the request has no such header; send it, or add on_missing=omit")
)

// A Source is the place that key_from or a like option names.
type Source struct {
	// Text is the place as the user wrote it.
	Text    string
	Pointer body.Pointer
	// Header, if set, replaces the Pointer. Value is what the request has there.
	Header, Value string
	// Setting is true for a topic's default, which gives way to a CloudEvent's own key.
	Setting bool
}

// extract takes from their sources the fields that the message does not give itself.
func (b *builder) extract(m *producerpool.Message) (problem *api.Problem) {
	fallbackFirst := b.KeyFrom != nil && b.KeyFrom.Setting
	if fallbackFirst {
		problem = b.fallBack(m)
	}
	if b.KeyFrom != nil || b.TagFrom != nil || b.IdempotencyKeyFrom != nil || b.LookupKeysFrom != nil {
		parser := &body.Parser{Deadline: b.parser.Deadline}
		take := func(name string, from *Source, given bool, set func(string), list bool) *api.Problem {
			if from == nil || given {
				return nil
			}
			err := b.find(parser, from, list, m.Payload, func(found string) {
				b.hold(int64(len(found)))
				set(found)
			})
			if err == nil {
				return nil
			}
			b.timedOut = b.timedOut || errors.Is(err, body.ErrDeadline)
			return Invalid(name, Quote(from.Text)+": "+err.Error())
		}
		problem = cmp.Or(problem,
			take("key_from", b.KeyFrom, m.Keyed(), func(key string) { m.Key = key }, false),
			take("tag_from", b.TagFrom, m.Tag != "", func(tag string) { m.Tag = tag }, false),
			take("idempotency_key_from", b.IdempotencyKeyFrom, m.IdempotencyKey != "", func(key string) { m.IdempotencyKey = key }, false),
			take("lookup_keys_from", b.LookupKeysFrom, m.LookupKeys != nil, func(key string) { m.LookupKeys = append(m.LookupKeys, key) }, true),
		)
	}
	if problem == nil && !fallbackFirst {
		problem = b.fallBack(m)
	}
	return problem
}

func (b *builder) fallBack(m *producerpool.Message) (problem *api.Problem) {
	if b.FallbackKey != nil && !m.Keyed() {
		m.Key, problem = b.FallbackKey(m.Payload)
		b.hold(int64(len(m.Key)))
	}
	return problem
}

// find passes on each text that is at the source. With on_missing=omit, a payload that is not JSON has nothing there.
func (b *builder) find(parser *body.Parser, from *Source, list bool, payload []byte, found func(string)) error {
	count := 0
	add := func(text string) {
		if text != "" {
			count++
			found(text)
		}
	}
	missing := errNothingThere
	if from.Header != "" {
		add(from.Value)
		missing = errNoSuchHeader
	} else if value, err := parser.Find(payload, from.Pointer); errors.Is(err, body.ErrDeadline) || errors.Is(err, body.ErrAmbiguous) {
		return err
	} else if err != nil {
		missing = err
	} else if err := eachText(parser, value, list, add); err != nil {
		return err
	}
	if count > 0 || b.Options.OnMissing == "omit" {
		return nil
	}
	return missing
}

// eachText takes a value that may be nil. With list, that may be an array.
func eachText(parser *body.Parser, value body.Value, list bool, use func(string)) error {
	if value == nil || value.Kind() == body.Null {
		return nil
	}
	if !list || value.Kind() != body.Array {
		text, err := value.Text()
		if err != nil {
			return fmt.Errorf("the value there %w", err)
		}
		use(text)
		return nil
	}
	parser.Reset(value)
	for i := range parser.Elements() {
		if i == MaxEntries {
			return fmt.Errorf("the list there has more than %d entries; point to a shorter one", MaxEntries)
		}
		if err := eachText(nil, parser.Value(), false, use); err != nil {
			return err
		}
	}
	return parser.End()
}

// TextAt returns the text at a pointer in a JSON payload, or "" if there is nothing.
func TextAt(parser *body.Parser, payload []byte, pointer body.Pointer) (found string, err error) {
	value, err := parser.Find(payload, pointer)
	if err == nil {
		err = eachText(parser, value, false, func(text string) { found = text })
	}
	return found, err
}
