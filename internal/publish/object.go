package publish

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"

	"mqgateway/api"
	"mqgateway/internal/body"
	"mqgateway/producerpool"
)

const (
	// MaxEntries bounds one message's properties, and its look-up keys, while they are being read.
	// More could not fit into its encoded properties.
	MaxEntries = 8000
	// maxNameBytes holds all that a reply repeats of a name, even if every letter is escaped.
	maxNameBytes = 1024
)

// fromObject makes a message of the parser's next value, such as {"text":"hello","key":"a"}.
// After a syntax error its result means nothing.
func (b *builder) fromObject(m *producerpool.Message) *api.Problem {
	b.current = current{fields: api.MessageFields{Properties: b.fields.Properties[:0]}}
	b.errors.firstOnly = b.extraErrors >= maxReplyErrors
	if kind := b.parser.Peek(); kind != body.Object {
		b.parser.Value()
		return Invalid("", fmt.Sprintf(`is %v; a message is an object such as {"text":"hello"}, and bare payloads go to /stream with format=lines or format=array`, kind))
	}
	for name := range b.parser.Members() {
		b.readMember(name)
	}
	if b.payloadField == "" && len(b.errors.listed) == 0 {
		b.errors.Add("", errors.New("has no payload; give one of text, json and base64"))
	}
	b.errors.Append(b.pipeline.config.Validator.Message(&b.fields)...)
	if problem := b.errors.Problem(); problem != nil {
		b.extraErrors += len(problem.Errors) - 1
		return problem
	}
	applyDefaults(&b.fields, &b.Fields)
	return b.finish(&b.fields, m)
}

func (b *builder) readMember(quoted body.Value) {
	if b.parser.Peek() == body.Null {
		b.parser.Value()
		return
	}
	name := memberName(quoted)
	switch string(name) {
	case "text":
		b.errors.Add("text", b.readPayload("text"))
	case "json":
		b.errors.Add("json", b.readPayload("json"))
	case "base64":
		b.errors.Add("base64", b.readPayload("base64"))
	case "lookup_keys":
		b.errors.Add("lookup_keys", b.readLookupKeys())
	case "properties":
		b.errors.Add("properties", b.readProperties())
	default:
		b.readField(name)
	}
}

// memberName does not decode a long name, which would take memory.
func memberName(quoted body.Value) []byte {
	if len(quoted) > maxNameBytes {
		return quoted[1:maxNameBytes]
	}
	return quoted.Name()
}

func (b *builder) readField(name []byte) {
	value, known := b.parser.Value(), FieldNames()
	for _, field := range known {
		if field == string(name) {
			given, err := b.text(value)
			if err == nil {
				err = SetField(&b.fields, field, given)
			}
			b.errors.Add(field, err)
			return
		}
	}
	if b.errors.full() { // Spares the allocations below, for each of perhaps a million names.
		b.errors.omitted++
		return
	}
	b.errors.AddUnknown(cmp.Or(string(name), `""`), append([]string{"text", "json", "base64", "properties"}, known...))
}

// text copies a value, once there is memory for the copy.
func (b *builder) text(value body.Value) (string, error) {
	if !b.hold(int64(len(value))) {
		return "", b.noMemory
	}
	return value.Text()
}

func (b *builder) readPayload(field string) (err error) {
	value := b.parser.Value()
	if b.payloadField == field {
		return ErrGivenTwice
	} else if b.payloadField != "" {
		return fmt.Errorf("cannot be given together with %s; give one of text, json and base64", b.payloadField)
	}
	b.payloadField = field
	if field == "json" {
		b.payload, err = value.Raw()
		return err
	}
	// Decoding needs a second buffer for a moment.
	if len(value) > body.Window && (field == "base64" || bytes.IndexByte(value, '\\') >= 0) {
		defer b.free(int64(len(value)))
		if !b.hold(int64(len(value))) {
			return b.noMemory
		}
	}
	if field == "text" {
		b.payload, err = b.parser.Unquote(value)
	} else {
		b.payload, err = b.parser.Base64(value)
	}
	return err
}

func (b *builder) readLookupKeys() (err error) {
	if b.fields.LookupKeys != nil {
		err = ErrGivenTwice
	}
	b.fields.LookupKeys = []string{}
	add := func() {
		switch value := b.parser.Value(); {
		case value.Kind() == body.Null:
		case len(b.fields.LookupKeys) == MaxEntries:
			err = ErrTooMany
		default:
			key, keyErr := b.text(value)
			b.fields.LookupKeys, err = append(b.fields.LookupKeys, key), cmp.Or(err, keyErr)
		}
	}
	if b.parser.Peek() != body.Array {
		add()
		return err
	}
	for range b.parser.Elements() {
		add()
	}
	return err
}

func (b *builder) readProperties() (err error) {
	if kind := b.parser.Peek(); kind != body.Object {
		// PHP writes an empty map as an empty list.
		if value := b.parser.Value(); value.Kind() == body.Array && len(bytes.TrimSpace(value[1:])) == 1 {
			return nil
		}
		return fmt.Errorf(`is %v; it must be an object such as {"region":"eu"}`, kind)
	}
	if len(b.fields.Properties) > 0 {
		err = ErrGivenTwice
	}
	for quoted := range b.parser.Members() {
		value := b.parser.Value()
		if value.Kind() == body.Null {
			continue
		}
		if len(b.fields.Properties) == MaxEntries {
			err = ErrTooMany
			continue
		}
		name, nameErr := b.text(quoted)
		switch given, valueErr := b.text(value); {
		case nameErr != nil:
			err = fmt.Errorf("a name %w", nameErr)
		case valueErr != nil:
			b.errors.Add("properties."+Shorten(name), valueErr)
			b.free(int64(len(quoted) + len(value)))
		default:
			b.fields.Properties = append(b.fields.Properties, api.Property{Name: name, Value: given})
		}
	}
	return err
}
