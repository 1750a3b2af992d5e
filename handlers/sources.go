package handlers

import (
	"errors"
	"fmt"
	"net/http"
	"strings"

	"mqgateway/internal/body"
	"mqgateway/internal/publish"
)

// parseSource reads key_from or a like option.
func parseSource(text string) (publish.Source, error) {
	if kind, name, _ := strings.Cut(text, ":"); strings.EqualFold(kind, "header") && publish.Trim(name) != "" {
		name = http.CanonicalHeaderKey(publish.Trim(name))
		if name == "Authorization" {
			return publish.Source{}, errors.New("would show the caller's token to consumers; name another header")
		}
		return publish.Source{Text: text, Header: name}, nil
	}
	pointer, ok := body.ParsePointer(text)
	if !ok || text == "" {
		return publish.Source{}, fmt.Errorf("%s is neither a JSON Pointer nor a header; write /order/id or header:X-Order-Id", publish.Quote(text))
	}
	return publish.Source{Text: text, Pointer: pointer}, nil
}

func parsePointer(text string) (body.Pointer, error) {
	pointer, ok := body.ParsePointer(text)
	if !ok {
		return nil, fmt.Errorf("%s is not a JSON Pointer; write one such as /alerts", publish.Quote(text))
	}
	return pointer, nil
}

// resolveSources refuses a source of the query whose field the query gives too, and reads those that name a header.
func (q *sendQuery) resolveSources(x *exchange, errs *publish.Errors) {
	resolve := func(name string, from **publish.Source, given bool) {
		var err error
		switch source := *from; {
		case source == nil:
		case given:
			err = fmt.Errorf("the query already says what the %s is; send one of the two", strings.TrimSuffix(name, "_from"))
		case source.Header != "" && q.route != singleRoute && source == q.IdempotencyKeyFrom:
			err = errors.New("a header " + oneKeyForMany)
		default:
			err = x.readSource(source)
		}
		if errs.Add(name, err); err != nil {
			*from = nil // One error for each option is enough.
		}
	}
	fields := &q.Fields
	resolve("key_from", &q.KeyFrom, fields.Key != "" || fields.Partition != nil)
	resolve("tag_from", &q.TagFrom, fields.Tag != "")
	resolve("idempotency_key_from", &q.IdempotencyKeyFrom, fields.IdempotencyKey != "")
	resolve("lookup_keys_from", &q.LookupKeysFrom, fields.LookupKeys != nil)
}

// useHeaderSources makes the query's header sources fields of the request, so that a wrong one is refused once.
func (q *sendQuery) useHeaderSources(errs *publish.Errors) {
	use := func(name string, from **publish.Source, set func(string)) {
		switch source := *from; {
		case source == nil || source.Header == "" || source.Setting:
			return
		case source.Value != "":
			set(source.Value)
		case q.Options.OnMissing != "omit":
			errs.Add(name, fmt.Errorf("the header %s is missing or empty; send it, or add on_missing=omit", publish.Quote(source.Header)))
		}
		*from = nil
	}
	fields := &q.Fields
	use("key_from", &q.KeyFrom, func(key string) { fields.Key = key })
	use("tag_from", &q.TagFrom, func(tag string) { fields.Tag = tag })
	use("idempotency_key_from", &q.IdempotencyKeyFrom, func(key string) { fields.IdempotencyKey = key })
	use("lookup_keys_from", &q.LookupKeysFrom, func(key string) { fields.LookupKeys = []string{key} })
}

// readSource fills in the Value of a source that names a header.
func (x *exchange) readSource(from *publish.Source) (err error) {
	if from.Header == "" {
		return nil
	}
	if from.Value, err = x.onlyHeader(from.Header); err != nil {
		return fmt.Errorf("the header %s %w", publish.Quote(from.Header), err)
	}
	if from.Header == "Idempotency-Key" {
		from.Value = unquoteHeader(from.Value)
	}
	return nil
}
