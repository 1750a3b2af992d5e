package rocketmq

import (
	"fmt"
	"strings"
	"time"
	"unicode/utf8"

	"mqgateway/internal/backend"
	"mqgateway/internal/backend/rocketmq/wire"
	"mqgateway/producerpool"
)

const (
	// maxPropertyBytes leaves room below wire.MaxStoredPropertyBytes for what the broker adds.
	// A batch entry beyond that is acknowledged, and then the broker loses every later message.
	maxPropertyBytes = 32_000
	// layoutRoom and delayRoom are the most that Send adds.
	layoutRoom = len(layoutProperty) + len("-9223372036854775808") + 2
	delayRoom  = len(wire.PropertyTimerDeliver) + len("9223372036854775807") + 2

	compressFrom = 4 << 10
)

// Encode checks the message against RocketMQ's rules, and gives it an id. Metadata holds its properties,
// except those that depend on the attempt. Class is its sysFlag. Alone is set if it is delayed or a half message.
func (c *Client) Encode(topic string, m *producerpool.Message, settings *producerpool.TopicConfig) (producerpool.Encoded, error) {
	if err := c.validateInNamespace(topic); err != nil {
		return producerpool.Encoded{}, err
	}
	if len(m.Payload) == 0 {
		return producerpool.Encoded{}, invalid("payload", "it is empty, which RocketMQ cannot store; send at least one byte")
	}
	now := time.Now()
	if err := checkDelay(m, now); err != nil {
		return producerpool.Encoded{}, err
	}
	delayed, half := isDelayed(m, now), m.Transaction != ""
	switch {
	case half && delayed:
		return producerpool.Encoded{}, invalid(delayField(m), "a broker never delivers a delayed message of a transaction; leave one of the two out")
	case half && c.config.TransactionGroup == "":
		return producerpool.Encoded{}, invalid("transaction", "it needs a producer group; start the gateway with --transaction-group")
	}
	encoded := producerpool.Encoded{Body: m.Payload, Alone: delayed || half, Pipelined: half}
	if !encoded.Alone {
		encoded.Kind = kindOf(m, settings.KeyProperty)
	}

	size := c.propertyBytes(m, settings.KeyProperty)
	if final := size + sendRoom(m, encoded.Alone); final > maxPropertyBytes {
		return producerpool.Encoded{}, invalid(largestField(m, settings.KeyProperty),
			"the message's metadata takes %d bytes with the gateway's own, and the limit is %d; move large values into the payload",
			final, maxPropertyBytes)
	}
	if err := checkMetadata(m, settings.KeyProperty); err != nil {
		return producerpool.Encoded{}, err
	}

	encoded.ID = c.ids.For(topic, m, now)
	encoded.Metadata = c.appendProperties(make([]byte, 0, size), encoded.ID, m, settings.KeyProperty)
	if err := c.compress(&encoded, settings.Compression); err != nil {
		return producerpool.Encoded{}, err
	}
	return encoded, nil
}

func (c *Client) compress(encoded *producerpool.Encoded, compression producerpool.Compression) error {
	if len(encoded.Body) < compressFrom {
		return nil
	}
	var sysFlag int
	switch compression {
	case producerpool.CompressionZlib:
		sysFlag = wire.SysFlagZlib
	case producerpool.CompressionLZ4:
		sysFlag = wire.SysFlagLZ4
	case producerpool.CompressionZstd:
		sysFlag = wire.SysFlagZstd
	default:
		return nil
	}
	packed, err := c.compressor.Compress(sysFlag, encoded.Body)
	if err != nil {
		return &producerpool.Error{Code: producerpool.CodeBrokerRejected, Detail: fmt.Sprintf("compressing the payload with %s: %v", compression, err)}
	}
	// A payload that grew could exceed the broker's size limit.
	if len(packed) < len(encoded.Body) {
		encoded.Body, encoded.Class = packed, sysFlag
	}
	return nil
}

// eachProperty is the one list of what Encode stores, so that its size and its bytes cannot
// disagree. The values of one name are joined by spaces.
func (c *Client) eachProperty(id string, m *producerpool.Message, keyProperty string, visit func(name, first string, more []string)) {
	visit(wire.PropertyID, id, nil)
	if m.Tag != "" {
		visit(wire.PropertyTags, m.Tag, nil)
	}
	lookupKeys := m.LookupKeys
	if m.Key != "" && keyProperty == wire.PropertyKeys {
		visit(keyProperty, m.Key, lookupKeys)
		lookupKeys = nil
	} else if m.Key != "" && keyProperty != "" {
		visit(keyProperty, m.Key, nil)
	}
	if len(lookupKeys) > 0 {
		visit(wire.PropertyKeys, lookupKeys[0], lookupKeys[1:])
	}
	if c.prefix != "" {
		visit(wire.PropertyInstanceID, c.config.Namespace, nil)
	}
	for _, p := range m.Properties {
		if m.Transaction == "" || p.Name != transactionProperty {
			visit(p.Name, p.Value, nil)
		}
	}
	if m.Transaction != "" {
		visit(wire.PropertyTransactional, "true", nil)
		visit(wire.PropertyGroup, c.transactionGroup, nil)
		visit(transactionProperty, m.Transaction, nil)
	}
}

func (c *Client) propertyBytes(m *producerpool.Message, keyProperty string) int {
	size := backend.IDBytes
	c.eachProperty("", m, keyProperty, func(name, first string, more []string) {
		size += len(name) + len(first) + 2 + joinedBytes(more)
	})
	return size
}

func (c *Client) appendProperties(dst []byte, id string, m *producerpool.Message, keyProperty string) []byte {
	c.eachProperty(id, m, keyProperty, func(name, first string, more []string) {
		dst = wire.AppendProperty(dst, name, first)
		for _, value := range more {
			dst[len(dst)-1] = ' '
			dst = append(append(dst, value...), wire.ValueEnd)
		}
	})
	return dst
}

func joinedBytes(values []string) int {
	size := len(values)
	for _, value := range values {
		size += len(value)
	}
	return size
}

func sendRoom(m *producerpool.Message, delayed bool) int {
	room := 0
	if m.Keyed() {
		room += layoutRoom
	}
	if delayed {
		room += delayRoom
	}
	return room
}

// largestField names the part of the metadata that is most worth shortening.
func largestField(m *producerpool.Message, keyProperty string) string {
	field, largest := "tag", len(m.Tag)
	consider := func(name string, size int) {
		if size > largest {
			field, largest = name, size
		}
	}
	if keyProperty != "" {
		consider("key", len(m.Key))
	}
	consider("lookup_keys", joinedBytes(m.LookupKeys))
	total := 0
	for _, p := range m.Properties {
		size := len(p.Name) + len(p.Value) + 2
		if size > maxPropertyBytes/2 {
			consider(propertyField(p.Name), size)
		} else {
			total += size
		}
	}
	consider("properties", total)
	return field
}

func checkMetadata(m *producerpool.Message, keyProperty string) error {
	if fault := textFault(m.Tag); fault != "" {
		return invalid("tag", "it %s", fault)
	}
	if fault := textFault(m.Transaction); fault != "" {
		return invalid("transaction", "it %s", fault)
	}
	if err := checkKey(m.Key, keyProperty); err != nil {
		return err
	}
	for _, key := range m.LookupKeys {
		if key == "" || strings.Contains(key, " ") {
			return invalid("lookup_keys", "%.80q is empty or has a space, and RocketMQ splits look-up keys at spaces; give each key as an item of its own", key)
		}
		if fault := textFault(key); fault != "" {
			return invalid("lookup_keys", "%.80q %s", key, fault)
		}
	}
	for _, p := range m.Properties {
		if err := checkProperty(p, keyProperty); err != nil {
			return err
		}
	}
	return nil
}

func checkKey(key, keyProperty string) error {
	if key == "" || keyProperty == "" {
		return nil
	}
	if fault := textFault(key); fault != "" {
		return invalid("key", "it %s", fault)
	}
	if keyProperty == wire.PropertyKeys && strings.Contains(key, " ") {
		return invalid("key", "it has a space, and this topic stores keys in %s, which RocketMQ splits at spaces", keyProperty)
	}
	return nil
}

func checkProperty(p producerpool.Property, keyProperty string) error {
	if p.Name == "" {
		return invalid("properties", "a name is empty, and RocketMQ would drop that property; give it a name")
	}
	if fault := textFault(p.Name); fault != "" {
		return invalid("properties", "the name %.80q %s", p.Name, fault)
	}
	if advice := reservedAdvice(p.Name); advice != "" {
		return invalid(propertyField(p.Name), "the name is reserved; %s", advice)
	}
	if p.Name == keyProperty {
		return invalid(propertyField(p.Name), "this topic stores the message's key under that name; use the field key")
	}
	if p.Value == "" {
		return invalid(propertyField(p.Name), "the value is empty, and RocketMQ would drop the property; give a value or leave it out")
	}
	if fault := textFault(p.Value); fault != "" {
		return invalid(propertyField(p.Name), "the value %s", fault)
	}
	return nil
}

func propertyField(name string) string {
	if len(name) > 200 || !utf8.ValidString(name) {
		return "properties"
	}
	return "properties." + name
}

// textFault says why RocketMQ would change the text, as in "is not valid UTF-8", or is "".
func textFault(text string) string {
	if strings.IndexByte(text, wire.NameEnd) >= 0 || strings.IndexByte(text, wire.ValueEnd) >= 0 {
		return "contains the byte 0x01 or 0x02, which RocketMQ uses as separators; encode it, as base64 for example"
	}
	if !utf8.ValidString(text) {
		return "is not valid UTF-8, which RocketMQ would alter; encode it, as base64 for example"
	}
	return ""
}
