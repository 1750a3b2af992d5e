package rocketmq

import (
	"fmt"
	"strings"

	"mqgateway/internal/backend/rocketmq/wire"
	"mqgateway/producerpool"
)

const (
	maxTopicBytes = 127
	// layoutProperty holds the version of the layout that a keyed message was routed by.
	layoutProperty = "GATEWAY_LAYOUT"
)

// ValidateTopic refuses a name that RocketMQ does not allow, or keeps for itself.
// An error is a *producerpool.Error.
func ValidateTopic(topic string) error {
	if fault := nameFault(topic); fault != "" {
		return invalid("topic", "the name %.140q %s", topic, fault)
	}
	if isSystemTopic(topic) {
		return systemTopicError(topic)
	}
	return nil
}

// ValidateReadableTopic is ValidateTopic for a reader, which may look at RocketMQ's own topics too.
func ValidateReadableTopic(topic string) error {
	if fault := nameFault(topic); fault != "" {
		return fmt.Errorf("the topic name %.140q %s", topic, fault)
	}
	return nil
}

// ValidateTopic applies the rules that do not depend on the namespace.
func (c *Client) ValidateTopic(topic string) error { return ValidateTopic(topic) }

// validateInNamespace adds the rules that follow from the namespace.
func (c *Client) validateInNamespace(topic string) error {
	if err := ValidateTopic(topic); err != nil || c.prefix == "" {
		return err
	}
	if len(c.prefix)+len(topic) > maxTopicBytes {
		return invalid("topic", "the name is %d characters long, and the namespace %q leaves room for %d", len(topic), c.config.Namespace, maxTopicBytes-len(c.prefix))
	}
	// RocketMQ's own clients would not add the prefix again, and so would read another topic.
	if bare, ok := strings.CutPrefix(topic, c.prefix); ok {
		return invalid("topic", "the gateway adds the namespace %q itself; use the name %q", c.config.Namespace, bare)
	}
	return nil
}

// ValidateKeyProperty refuses a property that cannot hold the key.
func ValidateKeyProperty(name string) error {
	if name == wire.PropertyShardingKey || name == wire.PropertyKeys {
		return nil
	}
	if fault := textFault(name); fault != "" {
		return fmt.Errorf("key-property %q %s", name, fault)
	}
	if reservedAdvice(name) != "" {
		return fmt.Errorf("key-property %q is reserved; use %s, %s, a name of your own or none", name, wire.PropertyShardingKey, wire.PropertyKeys)
	}
	return nil
}

// nameFault says what is wrong with the name of a topic, as in "contains '!'", or is "".
func nameFault(name string) string {
	for _, r := range name {
		if !isWordCharacter(r) && r != '%' && r != '|' {
			return fmt.Sprintf("contains %q; RocketMQ allows only ASCII letters, digits, _, -, %% and |", r)
		}
	}
	if name == "" || len(name) > maxTopicBytes {
		return fmt.Sprintf("is %d characters long; it must have from 1 to %d", len(name), maxTopicBytes)
	}
	return ""
}

func isWordCharacter(r rune) bool {
	return 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9' || r == '_' || r == '-'
}

func isSystemTopic(topic string) bool {
	switch topic {
	case wire.TemplateTopic, "SCHEDULE_TOPIC_XXXX", wire.HalfTopic, "RMQ_SYS_TRANS_OP_HALF_TOPIC",
		"TRANS_CHECK_MAX_TIME_TOPIC", "SELF_TEST_TOPIC", "OFFSET_MOVED_EVENT", "BenchmarkTest",
		wire.TraceTopic, "CHECKPOINT_TOPIC", "RMQ_SYS_ROCKSDB_TRANS_HALF_TOPIC", "RMQ_SYS_ROCKSDB_TRANS_OP_HALF_TOPIC":
		return true
	}
	for _, prefix := range [...]string{"rmq_sys_", "%RETRY%", "%DLQ%", "%LMQ%"} {
		if strings.HasPrefix(topic, prefix) {
			return true
		}
	}
	return false
}

func systemTopicError(topic string) error {
	return invalid("topic", "%q is one of RocketMQ's own topics; use another name", topic)
}

// reservedAdvice says what to do instead of setting the property, or is "" if the name is free.
// A broker obeys these properties whoever sets them.
func reservedAdvice(name string) string {
	const rename = "choose another name"
	switch name {
	case wire.PropertyTags:
		return "use the field tag"
	case wire.PropertyKeys:
		return "use the field lookup_keys"
	case wire.PropertyShardingKey:
		return "use the field key"
	case wire.PropertyID:
		return "the gateway gives each message its id; to fix the id, use the field idempotency_key"
	case wire.PropertyDelayLevel, "TIMER_DELAY_LEVEL":
		return "use the field delay_level"
	case wire.PropertyTimerDelay, "TIMER_DELAY_SEC":
		return "use the field delay"
	case wire.PropertyTimerDeliver:
		return "use the field deliver_at"
	case "_SYS_MSG_PRIORITY_":
		return "a broker would choose the queue by it; use the field partition"
	case "TRACE_CONTEXT":
		return "use the header traceparent"
	case layoutProperty, wire.PropertyInstanceID,
		"TRACE_ON", "MSG_REGION", "WAIT", "RETRY_TOPIC", "REAL_TOPIC", "REAL_QID", "TRAN_MSG", "PGROUP",
		"MIN_OFFSET", "MAX_OFFSET", "BUYER_ID", "ORIGIN_MESSAGE_ID", "TRANSFER_FLAG", "CORRECTION_FLAG",
		"MQ2_FLAG", "RECONSUME_TIME", "MAX_RECONSUME_TIMES", "CONSUME_START_TIME", "CORRELATION_ID",
		"REPLY_TO_CLIENT", "TTL", "ARRIVE_TIME", "PUSH_REPLY_TIME", "CLUSTER", "MSG_TYPE",
		"INNER_MULTI_QUEUE_OFFSET", "POP_CK", "POP_CK_OFFSET", "1ST_POP_TIME", "TRAN_PREPARED_QUEUE_OFFSET",
		"DUP_INFO", "EXTEND_UNIQ_INFO", "TIMER_ENQUEUE_MS", "TIMER_DEQUEUE_MS", "TIMER_ROLL_TIMES",
		"TIMER_OUT_MS", "TIMER_DEL_UNIQKEY", "__BORNHOST", "BORN_TIMESTAMP", "DLQ_ORIGIN_TOPIC",
		"DLQ_ORIGIN_MESSAGE_ID", "__CRC32#", "INNER_NUM", "INNER_BASE", "INNER_MULTI_DISPATCH",
		"CHECK_IMMUNITY_TIME_IN_SECONDS", "__transactionId__", "TRANSACTION_CHECK_TIMES",
		"PROPERTY_FORWARD_QUEUE_ID", "REDIRECT", "__LITE_TOPIC", "TIMER_ROLL_LABEL", "ORIGIN_GROUP":
		return rename
	}
	if strings.HasPrefix(name, "__RMQ.TRANSIENT.") {
		return rename
	}
	return ""
}

func invalid(field, format string, args ...any) error {
	return &producerpool.Error{Code: producerpool.CodeInvalidRequest, Field: field, Detail: fmt.Sprintf(format, args...)}
}
