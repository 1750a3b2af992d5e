package rocketmq

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"mqgateway/internal/backend"
	"mqgateway/internal/backend/rocketmq/wire"
	"mqgateway/producerpool"
	"mqgateway/routecache"
)

// TopicType reads the topic's message.type. A topic has none on RocketMQ 4.9, or if a send creates it.
func (c *Client) TopicType(ctx context.Context, topic string, route routecache.Route) (topicType backend.TopicType, err error) {
	if slices.ContainsFunc(route.Brokers, isTemplate) {
		return topicType, nil
	}
	err = c.askAny(ctx, route, func(ctx context.Context, broker routecache.Broker) (err error) {
		topicType, err = c.typeAt(ctx, broker, topic)
		return err
	})
	return topicType, err
}

func (c *Client) typeAt(ctx context.Context, broker routecache.Broker, topic string) (none backend.TopicType, err error) {
	if settings, err := c.settingsOf(ctx, broker, topic); err != nil || settings.version < wire.Version500 {
		return none, err
	}
	const hidden = "the topic's type cannot be read: %s "
	reply, err := c.callBroker(ctx, broker, wire.RequestTopicConfig, wire.Fields{{Name: "topic", Value: c.prefix + topic}}, nil)
	switch {
	case err != nil, reply.Code == wire.ReplyTopicNotExist:
		return none, err
	case reply.Code == wire.ReplySuccess:
		settings, err := wire.ParseTopicSettings(reply.Body)
		if err != nil {
			return backend.TopicType{Hidden: fmt.Errorf(hidden+"sent %w", c.describe(broker), err)}, nil
		}
		return typeFaults(settings.Attributes[wire.AttributeType]), nil
	case reply.Code == wire.ReplyNotSupported:
		// A Proxy names the type when it refuses a plain message. A type that accepts one accepts all.
		reply, err := c.sendNowhere(ctx, broker, topic, "")
		name, _, _ := refusedType(reply)
		return typeFaults(name), err
	case isDenial(reply):
		return backend.TopicType{Hidden: fmt.Errorf(hidden+"%s. %s", c.describe(broker), answered(reply), denialHint(reply, "the right Get on the topic"))}, nil
	default:
		return none, fmt.Errorf("%s %s", c.describe(broker), answered(reply))
	}
}

// typeFaults says which messages do not fit the type. A broker stores them anyway.
func typeFaults(name string) (t backend.TopicType) {
	fault := func(field, detail string) *producerpool.Error {
		return &producerpool.Error{Code: producerpool.CodeInvalidRequest, Field: field, Detail: "the topic has the type " + name + ", " + detail}
	}
	switch name {
	case "", wire.TypeNormal, wire.TypeMixed, wire.TypeUnspecified:
	case wire.TypeFIFO:
		t.Plain = fault("key", "and a message without a key has no order; give it a key")
		t.Delayed = fault("delay", "and a delayed message loses its order; send it to a topic of the type DELAY")
	case wire.TypeDelay:
		t.Plain = fault("delay", "and the message has no delay; give it one of delay, deliver_at and delay_level")
		t.Keyed = t.Plain
	default:
		t.Plain = fault("topic", "and the gateway cannot send such messages; use a topic of another type")
		t.Keyed, t.Delayed = t.Plain, t.Plain
	}
	return t
}

// TagFault says why no tag filter can match the tag, or is nil.
func (c *Client) TagFault(tag string) *producerpool.Error {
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
