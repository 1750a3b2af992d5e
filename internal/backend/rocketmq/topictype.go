package rocketmq

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"mqgateway/internal/backend/rocketmq/wire"
	"mqgateway/routecache"
)

// ErrTypeHidden means that a broker answered, but would not tell a topic's type.
var ErrTypeHidden = errors.New("the topic's type cannot be read")

// TopicType returns the topic's message.type, or "" if it has none, as on RocketMQ 4.9.
// An error wraps ErrTypeHidden, or is a *producerpool.Error.
func (c *Client) TopicType(ctx context.Context, topic string, route routecache.Route) (topicType string, hidden error) {
	if slices.ContainsFunc(route.Brokers, func(b routecache.Broker) bool { return b.Template }) {
		return "", nil // A topic that a send makes has no type.
	}
	err := c.askAny(ctx, route, func(ctx context.Context, broker routecache.Broker) (err error) {
		if topicType, err = c.typeAt(ctx, broker, topic); errors.Is(err, ErrTypeHidden) {
			hidden, err = err, nil
		}
		return err
	})
	return topicType, cmp.Or(err, hidden)
}

func (c *Client) typeAt(ctx context.Context, broker routecache.Broker, topic string) (string, error) {
	if settings, err := c.settingsOf(ctx, broker, topic); err != nil || settings.version < wire.Version500 {
		return "", err
	}
	reply, err := c.callBroker(ctx, broker, wire.RequestTopicConfig, wire.Fields{{Name: "topic", Value: c.prefix + topic}}, nil)
	switch {
	case err != nil:
		return "", err
	case reply.Code == wire.ReplySuccess:
		settings, err := wire.ParseTopicSettings(reply.Body)
		if err != nil {
			return "", fmt.Errorf("%w: %s sent %w", ErrTypeHidden, c.describe(broker), err)
		}
		return settings.Attributes[wire.AttributeType], nil
	case reply.Code == wire.ReplyNotSupported:
		// A Proxy names the type when it refuses a plain message. Any type that takes one has no faults.
		reply, err := c.sendNowhere(ctx, broker, topic, "")
		if err != nil {
			return "", err
		}
		topicType, _, _ := refusedType(reply)
		return topicType, nil
	case isDenial(reply):
		return "", fmt.Errorf("%w: %s %s. %s", ErrTypeHidden, c.describe(broker), answered(reply), denialMend(reply, "the right Get on the topic"))
	case reply.Code == wire.ReplyTopicNotExist:
		return "", nil
	default:
		return "", fmt.Errorf("%s %s", c.describe(broker), answered(reply))
	}
}
