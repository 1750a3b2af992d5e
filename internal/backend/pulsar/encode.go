package pulsar

import (
	"strings"
	"time"
	"unicode/utf8"

	"mqgateway/internal/backend"
	"mqgateway/internal/backend/pulsar/wire"
	"mqgateway/producerpool"
)

const notUTF8 = "is not valid UTF-8, which consumers would alter; encode it, as base64 for example"

// Encode checks the message against Pulsar's rules, and gives it an id. Metadata is what it has
// inside a batch. Class is the codec of its entry. Alone is set if it is delayed.
func (c *Client) Encode(topic string, m *producerpool.Message, settings *producerpool.TopicConfig) (producerpool.Encoded, error) {
	if err := ValidateTopic(topic); err != nil {
		return producerpool.Encoded{}, err
	}
	if err := checkMessage(m, settings.KeyProperty); err != nil {
		return producerpool.Encoded{}, err
	}
	now := time.Now()
	id := c.ids.For(topic, m, now)
	return producerpool.Encoded{
		ID: id, Body: m.Payload, Metadata: metadataOf(id, m, settings.KeyProperty),
		Class: int(codecOf(settings.Compression)), Alone: !dueAt(m, now).IsZero(),
	}, nil
}

func metadataOf(id string, m *producerpool.Message, keyProperty string) wire.Fields {
	const perField = 12
	keys := strings.Join(m.LookupKeys, " ")
	size := len(idProperty) + backend.IDBytes + len(m.Key) + len(m.Tag) + len(keys) + 3*perField
	for _, p := range m.Properties {
		size += len(p.Name) + len(p.Value) + perField
	}
	f := make(wire.Fields, 0, size).WithProperty(wire.BatchedProperty, idProperty, id)
	for _, p := range [...]producerpool.Property{{Name: tagProperty, Value: m.Tag}, {Name: lookupKeysProperty, Value: keys}, {Name: keyProperty, Value: m.Key}} {
		if p.Name != "" && p.Value != "" {
			f = f.WithProperty(wire.BatchedProperty, p.Name, p.Value)
		}
	}
	for _, p := range m.Properties {
		f = f.WithProperty(wire.BatchedProperty, p.Name, p.Value)
	}
	if m.Key != "" {
		f = f.WithText(wire.BatchedKey, m.Key)
	}
	return f.WithInt(wire.BatchedBytes, int64(len(m.Payload)))
}

func codecOf(compression producerpool.Compression) wire.Codec {
	switch compression {
	case producerpool.CompressionZlib:
		return wire.Zlib
	case producerpool.CompressionLZ4:
		return wire.LZ4
	case producerpool.CompressionZstd:
		return wire.Zstd
	default:
		return wire.Plain
	}
}

// dueAt is zero for a message that is due now. It rounds up, so that none is delivered early.
func dueAt(m *producerpool.Message, now time.Time) time.Time {
	due := m.DeliverAt
	if m.Delay > 0 {
		due = now.Add(m.Delay)
	}
	if !due.After(now) {
		return time.Time{}
	}
	return time.UnixMilli(due.Add(time.Millisecond - 1).UnixMilli())
}

func checkMessage(m *producerpool.Message, keyProperty string) error {
	switch {
	case m.DelayLevel > 0:
		return &producerpool.Error{Code: producerpool.CodeUnsupportedByBroker, Field: "delay_level", Detail: "Pulsar has no delay levels; use delay or deliver_at"}
	case m.Transaction != "":
		return &producerpool.Error{Code: producerpool.CodeUnsupportedByBroker, Field: "transaction", Detail: "the gateway has no transactions on Pulsar"}
	case !utf8.ValidString(m.Key):
		return invalid("key", "it "+notUTF8)
	case !utf8.ValidString(m.Tag):
		return invalid("tag", "it "+notUTF8)
	}
	for _, key := range m.LookupKeys {
		if key == "" || strings.Contains(key, " ") {
			return invalid("lookup_keys", "%.80q is empty or has a space, and look-up keys are joined by spaces; give each key as an item of its own", key)
		} else if !utf8.ValidString(key) {
			return invalid("lookup_keys", "%.80q "+notUTF8, key)
		}
	}
	for _, p := range m.Properties {
		if err := checkProperty(p, keyProperty); err != nil {
			return err
		}
	}
	return nil
}

func checkProperty(p producerpool.Property, keyProperty string) error {
	switch {
	case p.Name == "":
		return invalid("properties", "a name is empty; give it a name")
	case !utf8.ValidString(p.Name):
		return invalid("properties", "the name %.80q "+notUTF8, p.Name)
	case reservedFor(p.Name) != "":
		return invalid("properties."+p.Name, "the name is reserved; use the field %s", reservedFor(p.Name))
	case p.Name == keyProperty:
		return invalid("properties."+p.Name, "this topic stores the message's key under that name; use the field key")
	case !utf8.ValidString(p.Value):
		return invalid("properties", "the value of %.80q "+notUTF8, p.Name)
	}
	return nil
}
