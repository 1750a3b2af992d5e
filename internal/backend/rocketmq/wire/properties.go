package wire

import "strings"

// The system properties that a producer sets.
const (
	PropertyID           = "UNIQ_KEY"
	PropertyKeys         = "KEYS"
	PropertyTags         = "TAGS"
	PropertyDelayLevel   = "DELAY"
	PropertyTimerDelay   = "TIMER_DELAY_MS"
	PropertyTimerDeliver = "TIMER_DELIVER_MS"
	PropertyShardingKey  = "__SHARDINGKEY"
	PropertyInstanceID   = "INSTANCE_ID"
)

// The separators of encoded properties. There is no way to escape them.
const (
	NameEnd  = '\x01'
	ValueEnd = '\x02'
)

// MaxStoredPropertyBytes bounds a message's encoded properties, the broker's additions included.
const MaxStoredPropertyBytes = 32767

// AppendProperty appends one pair. Neither part may hold a separator.
func AppendProperty(dst []byte, name, value string) []byte {
	dst = append(append(dst, name...), NameEnd)
	return append(append(dst, value...), ValueEnd)
}

// ParseProperties reads properties as RocketMQ does: a pair with an empty part is dropped, and if
// a name repeats, the last value wins. The map is never nil.
func ParseProperties(encoded string) map[string]string {
	properties := make(map[string]string)
	for pair := range strings.SplitSeq(encoded, string(ValueEnd)) {
		if name, value, _ := strings.Cut(pair, string(NameEnd)); name != "" && value != "" {
			properties[name] = value
		}
	}
	return properties
}
