package rocketmq

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"mqgateway/internal/backend"
	"mqgateway/internal/backend/rocketmq/wire"
	"mqgateway/producerpool"
	"mqgateway/routecache"
)

// HasUnusualDelay reports whether the delay is beyond --delay-levels, or beyond a stock broker's longest timer.
func (c *Client) HasUnusualDelay(m *producerpool.Message) bool {
	return m.DelayLevel > len(c.config.DelayLevels) || timerOf(m) > wire.StockMaxTimer
}

// CheckDelay asks one of the topic's brokers whether it would accept the delay, so that the
// message can be refused before it is queued.
func (c *Client) CheckDelay(ctx context.Context, topic string, route routecache.Route, m *producerpool.Message) error {
	var refusal *producerpool.Error
	err := c.askAny(ctx, route, func(ctx context.Context, broker routecache.Broker) error {
		s, err := c.settingsOf(ctx, broker, topic)
		if err != nil {
			return err
		}
		if _, refusal = c.scheduleAt(broker, s, m); refusal == nil && s.maxTimer > 0 && timerOf(m) > s.maxTimer {
			refusal = &producerpool.Error{Code: producerpool.CodeInvalidRequest, Field: delayField(m), Detail: fmt.Sprintf(
				"%s holds a message back for at most %s; ask for less, or raise its %s", c.describe(broker), wire.DelayLevels{s.maxTimer}, wire.SettingMaxTimer)}
		}
		return nil
	})
	if refusal != nil {
		return refusal
	}
	return err
}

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
		t.Half = fault("transaction", "and a transaction cannot have a delay; send it to a topic of the type TRANSACTION")
	case wire.TypeTransaction:
		t.Plain = fault("transaction", "and the message belongs to none; send it with transaction=ID")
		t.Keyed, t.Delayed = t.Plain, t.Plain
	default:
		t.Plain = fault("topic", "and the gateway cannot send such messages; use a topic of another type")
		t.Keyed, t.Delayed, t.Half = t.Plain, t.Plain, t.Plain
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
		detail = "in a filter * means every tag, so no filter can select only this one; choose another tag"
	default:
		return nil
	}
	return &producerpool.Error{Code: producerpool.CodeInvalidRequest, Field: "tag", Detail: detail}
}

// askAny calls ask for one broker of the route after another, until it succeeds.
func (c *Client) askAny(ctx context.Context, route routecache.Route, ask func(context.Context, routecache.Broker) error) error {
	const timeout = 2 * time.Second
	// A frozen broker stays connected, so the broker that answered most recently goes first.
	brokers := slices.SortedStableFunc(slices.Values(route.Brokers), func(a, b routecache.Broker) int {
		return c.lastAnswer(b).Compare(c.lastAnswer(a))
	})
	last := errors.New("no broker of the topic has a master")
	for _, broker := range brokers {
		ctx, cancel := backend.WithTimeout(ctx, timeout)
		last = ask(ctx, broker)
		if cancel(); last == nil {
			return nil
		}
	}
	return &producerpool.Error{Code: producerpool.CodeBrokerUnreachable, Detail: "the message cannot be checked against the broker's settings: " + last.Error()}
}

// lastAnswer is when the broker last sent its settings. Without that, a connected broker sorts before the others.
func (c *Client) lastAnswer(broker routecache.Broker) time.Time {
	server := c.BrokerState(broker)
	sc, found := c.brokerConns.byAddress.Load(server.Address)
	if server.State != backend.Connected || !found {
		return time.Time{}
	}
	if known := sc.(*sharedConn).cacheOf(broker.Name).known.Load(); known != nil {
		return known.askedAt
	}
	return time.Unix(0, 0)
}
