package rocketmq

import (
	"strings"

	"mqgateway/internal/backend/rocketmq/wire"
	"mqgateway/producerpool"
)

// A Shape is what a topic's type asks about a message.
type Shape uint8

// The shapes. A delay counts for more than a key, as it does at a Proxy.
const (
	Plain Shape = iota
	Keyed
	Delayed
)

// ShapeOf returns the message's shape. A partition number keeps order as a key does.
func ShapeOf(m *producerpool.Message) Shape {
	switch {
	case m.Delay > 0 || m.DelayLevel > 0 || !m.DeliverAt.IsZero():
		return Delayed
	case m.Keyed():
		return Keyed
	default:
		return Plain
	}
}

// TypeFault says why the consumers of a topic of that type cannot use such a message as meant, or is nil.
// A broker stores it all the same.
func TypeFault(topicType string, shape Shape) *producerpool.Error {
	fault := func(field, detail string) *producerpool.Error {
		return &producerpool.Error{Code: producerpool.CodeInvalidRequest, Field: field, Detail: "the topic has the type " + topicType + ", " + detail}
	}
	switch topicType {
	case "", wire.TypeNormal, wire.TypeMixed, wire.TypeUnspecified:
	case wire.TypeFIFO:
		if shape == Plain {
			return fault("key", "and a message without a key has no order; give it a key")
		}
		if shape == Delayed {
			return fault("delay", "and a delayed message leaves its order; send it to a topic of the type DELAY")
		}
	case wire.TypeDelay:
		if shape != Delayed {
			return fault("delay", "and the message has no delay; give it one of delay, deliver_at and delay_level")
		}
	default:
		return fault("topic", "and the gateway cannot send such messages; use a topic of another type")
	}
	return nil
}

// TagFault says why no tag filter can match the tag, or is nil.
func TagFault(tag string) *producerpool.Error {
	var detail string
	switch {
	case tag == "":
		return nil
	case strings.Contains(tag, "||"):
		detail = "it contains ||, at which filters are split, so no filter can match it; give the message one tag"
	case tag[0] <= ' ' || tag[len(tag)-1] <= ' ':
		detail = "it begins or ends with a space or a control character, which filters drop, so no filter can match it; trim it"
	case tag == "*":
		detail = "a filter takes * for every tag, so none can pick out this one; choose another tag"
	default:
		return nil
	}
	return &producerpool.Error{Code: producerpool.CodeInvalidRequest, Field: "tag", Detail: detail}
}
