package rocketmq

import (
	"context"
	"fmt"
	"strings"
	"time"

	"mqgateway/internal/backend"
	"mqgateway/internal/backend/rocketmq/wire"
	"mqgateway/producerpool"
	"mqgateway/routecache"
)

// recallHandle drops the padding, so that the handle needs no escaping in a URL.
func recallHandle(reply response) string {
	return strings.Clone(strings.TrimRight(reply.Fields.Get(wire.FieldRecallHandle), "="))
}

// Recall makes the broker store a marker, which cancels the message if that is due in the handle's second.
func (c *Client) Recall(ctx context.Context, topic string, route routecache.Route, text string) error {
	handle, err := wire.ParseRecallHandle(text)
	switch {
	case err != nil, len(handle.ID) != backend.IDBytes: // A broker would confirm the recall of an id that was cut short.
		return invalid("handle", "it is not one that a broker gave; send the field recall of a scheduled message's reply, unchanged")
	case handle.Topic != c.prefix+topic:
		return invalid("handle", "it belongs to the topic %.140q; send it to that topic", strings.TrimPrefix(handle.Topic, c.prefix))
	}
	broker, live := route.Broker(handle.Broker)
	if !live {
		return &producerpool.Error{Code: producerpool.CodePartitionUnavailable, Detail: fmt.Sprintf(
			"%.200q, which has the message, has no master for the topic; retry once it is back", handle.Broker)}
	}
	sc, err := c.brokerConns.connect(ctx, c.dialAddress(broker))
	if err != nil {
		return &producerpool.Error{Code: producerpool.CodeBrokerUnreachable, Detail: c.unreachable(broker, err).Error()}
	}
	reply, err := sc.call(ctx, wire.RequestRecall, wire.Fields{
		{Name: wire.EndGroup, Value: c.group},
		{Name: "topic", Value: handle.Topic},
		{Name: wire.FieldRecallHandle, Value: handle.String()},
		{Name: wire.FieldBroker, Value: broker.Name},
	}, nil)
	if err != nil {
		return unanswered("%s did not answer: %v. A repeat of the recall does no harm", c.describe(broker), err)
	}
	return c.judgeRecall(broker, handle, reply)
}

func (c *Client) judgeRecall(broker routecache.Broker, handle wire.RecallHandle, reply response) error {
	// A broker's remark is the same for a time that has passed, and for one beyond its longest timer.
	const clockSlack = time.Hour
	m, until := meaningOf(reply, false, unknownReplication), time.UnixMilli(handle.Until)
	switch {
	case reply.Code == wire.ReplySuccess:
		return nil
	case strings.Contains(reply.Remark, "timestamp invalid") && time.Until(until) < clockSlack:
		return &producerpool.Error{Code: producerpool.CodeTooLate, Detail: fmt.Sprintf(
			"the message could be recalled until %s; it is delivered, unless an earlier recall came in time", until.UTC().Format(time.RFC3339))}
	case reply.Code == wire.ReplyIllegalOperation:
		return invalid("handle", "%s %s; send the field recall of a scheduled message's reply, unchanged", c.describe(broker), answered(reply))
	case reply.Code == wire.ReplyNotSupported:
		m = refused(producerpool.CodeUnsupportedByBroker, producerpool.RetryNever, "Recall needs RocketMQ 5.3.2 or later")
	case strings.Contains(reply.Remark, "operation is forbidden"):
		m = refused(producerpool.CodeUnsupportedByBroker, producerpool.RetryNever, "Set recallMessageEnable=true on the broker")
	case reply.Code == wire.ReplySlaveNotAvailable:
		m = moved(producerpool.CodePartitionUnavailable, "It is no longer the master")
	case m.outcome != producerpool.NotStored:
		return unanswered("%s %s. A repeat of the recall does no harm", c.describe(broker), answered(reply))
	}
	return &producerpool.Error{Code: m.code, Detail: fmt.Sprintf("%s %s. %s", c.describe(broker), answered(reply), m.advice)}
}
