package config

import (
	"fmt"
	"strings"
)

// Requests are a topic's settings for its requests, as they were written. Those who use them check them.
type Requests struct {
	Format, ArrayAt, OnInvalid, OnMissing, KeepHeaders   string
	KeyFrom, TagFrom, LookupKeysFrom, IdempotencyKeyFrom string
	InvalidTopic, SchemaFile                             string
}

// All yields each setting under the name of its option, such as key_from. A value is "" if it is not set.
func (r Requests) All(yield func(option, value string) bool) {
	for _, s := range r.settings() {
		if !yield(strings.ReplaceAll(s.name, "-", "_"), *s.text) {
			return
		}
	}
}

func (r *Requests) settings() []*setting {
	const pointer = "POINTER"
	choice := func(name string, field *string, help string, words ...string) *setting {
		return &setting{name: name, help: help, text: field, value: word(field, words...)}
	}
	free := func(name, placeholder string, field *string, help string) *setting {
		return &setting{name: name, help: help, text: field, value: into(placeholder, parseOrNone, field)}
	}
	all := []*setting{
		choice("format", &r.Format, "How a stream's body is read, unless the request says. The default is `messages`.", "messages", "lines", "array"),
		free("array-at", pointer, &r.ArrayAt, "A JSON Pointer to the array in the format `array`, such as `/alerts`."),
		free("key-from", pointer, &r.KeyFrom, "Where to find the key of a message without one: a JSON Pointer into its payload, or `header:NAME`."),
		free("tag-from", pointer, &r.TagFrom, "Like `--key-from`, for the tag."),
		free("lookup-keys-from", pointer, &r.LookupKeysFrom, "Like `--key-from`, for the look-up keys. It may point to a list."),
		free("idempotency-key-from", pointer, &r.IdempotencyKeyFrom, "Like `--key-from`, for the idempotency key. A header counts only for a single message."),
		choice("on-missing", &r.OnMissing, "What happens if a `-from` setting finds nothing. The default is `refuse`.", "refuse", "omit"),
		free("keep-headers", "NAMES", &r.KeepHeaders, "The request headers that become properties, separated by `,`."),
		free("schema-file", "FILE", &r.SchemaFile, "A JSON Schema that each payload must fit. It is read again when it changes."),
		choice("on-invalid", &r.OnInvalid, "What happens to an invalid message. The default is `stop`.", "stop", "skip", "divert"),
		free("invalid-topic", "NAME", &r.InvalidTopic, "The topic that gets the diverted messages."),
	}
	for _, s := range all {
		s.perTopic, s.live, s.list = true, true, s.name == "keep-headers"
	}
	return all
}

func (r *Requests) check(chosen inputs) error {
	if r.OnInvalid == "divert" && r.InvalidTopic == "" {
		return fmt.Errorf("%s, but there is no topic for invalid messages; add invalid-topic", chosen.describe("on-invalid"))
	}
	return nil
}
