package rocketmq

import (
	"context"
	"fmt"
	"strconv"
	"time"

	"mqgateway/internal/backend"
	"mqgateway/internal/backend/rocketmq/wire"
	"mqgateway/routecache"
)

const (
	// readerGroup exists on every broker, so reading leaves no new group behind.
	readerGroup = "TOOLS_CONSUMER"
	// pullWithSubscription, as the only flag, needs no heartbeat and commits no offset.
	pullWithSubscription = "4"
	// afterShrinking is how far before its new end a queue that has shrunk is read on.
	afterShrinking = 10
)

// A cursor reads one queue by offset.
type cursor struct {
	backend.CursorConfig
	client *Client
	broker routecache.Broker

	started bool
	// next is the first offset that has not been taken, and end is where Peek stops.
	next, end int64
	// shrunkBelow is the old next of a queue that has shrunk, until Peek has reported that.
	shrunkBelow int64
}

// NewCursor returns a cursor that commits no offset.
func (c *Client) NewCursor(config backend.CursorConfig) backend.Cursor {
	return &cursor{CursorConfig: config, client: c}
}

func (r *cursor) Extend(ctx context.Context, broker routecache.Broker) (err error) {
	r.broker = broker
	if r.end, err = r.offset(ctx, wire.RequestMaxOffset); err != nil || r.started && r.next <= r.end {
		return err
	}
	first, err := r.offset(ctx, wire.RequestMinOffset)
	if err != nil {
		return err
	}
	start := r.end - int64(r.Last)
	switch {
	case r.started:
		start = r.end - afterShrinking
	case r.FromStart:
		start = first
	case !r.Since.IsZero():
		// Among messages of the same millisecond, a broker may name any.
		before := strconv.FormatInt(max(r.Since.UnixMilli()-1, 0), 10)
		if start, err = r.offset(ctx, wire.RequestOffsetAtTime, wire.Field{Name: "timestamp", Value: before}); err != nil {
			return err
		}
	}
	r.shrunkBelow, r.next, r.started = r.next, min(max(first, start), r.end), true
	return nil
}

func (r *cursor) offset(ctx context.Context, code int, more ...wire.Field) (int64, error) {
	c := r.client
	reply, err := c.callBroker(ctx, r.broker, code, append(c.queueFields(r.broker.Name, r.Topic.Name, r.Queue), more...), nil)
	if err != nil {
		return 0, err
	}
	if reply.Code != wire.ReplySuccess {
		return 0, c.refusal(r.broker, reply)
	}
	offset, err := reply.Fields.Int("offset")
	if err != nil {
		return 0, fmt.Errorf("%s sent an unusable reply: %w", c.describe(r.broker), err)
	}
	return max(0, offset), nil // a queue that was never used can start at -1
}

func (r *cursor) Peek(ctx context.Context, limit int) (page backend.Page, err error) {
	if r.shrunkBelow > 0 {
		r.notify("has shrunk below offset %d: the topic was created again, or the broker lost messages; reading on from %d", r.shrunkBelow, r.next)
		r.shrunkBelow = 0
	}
	for r.next < r.end && len(page.Messages) == 0 && err == nil {
		page, err = r.pull(ctx, min(r.end-r.next, int64(limit)))
	}
	return page, err
}

// pull returns messages, or skips offsets that the queue no longer holds, or fails.
func (r *cursor) pull(ctx context.Context, limit int64) (backend.Page, error) {
	c := r.client
	reply, err := c.callBroker(ctx, r.broker, wire.RequestPull, append(c.queueFields(r.broker.Name, r.Topic.Name, r.Queue), wire.Fields{
		{Name: "consumerGroup", Value: readerGroup},
		{Name: "queueOffset", Value: strconv.FormatInt(r.next, 10)},
		{Name: "maxMsgNums", Value: strconv.FormatInt(limit, 10)},
		{Name: "sysFlag", Value: pullWithSubscription},
		{Name: "commitOffset", Value: "0"},
		{Name: "suspendTimeoutMillis", Value: "0"},
		{Name: "subscription", Value: "*"},
		{Name: "subVersion", Value: "0"},
		{Name: "expressionType", Value: "TAG"},
	}...), nil)
	if err != nil {
		return backend.Page{}, err
	}
	next, err := reply.Fields.Int("nextBeginOffset")
	switch {
	case reply.Code != wire.ReplySuccess && reply.Code != wire.ReplyPullNotFound &&
		reply.Code != wire.ReplyPullRetry && reply.Code != wire.ReplyPullOffsetMoved:
		return backend.Page{}, c.refusal(r.broker, reply)
	case err != nil || next <= r.next:
		return backend.Page{}, fmt.Errorf("%s gave nothing for offset %d of queue %d: it %s", c.describe(r.broker), r.next, r.Queue, answered(reply))
	}

	// The records of a static topic have physical offsets. The delta turns them into logical ones.
	delta, _ := strconv.ParseInt(reply.Fields.Get("offsetDelta"), 10, 64)
	records, corrupt := wire.ParseRecords(reply.Body)
	switch {
	case corrupt != nil && limit > 1:
		return r.pull(ctx, 1) // so that a corrupt record does not hide the good ones
	case corrupt != nil:
		records, delta = []wire.Record{{QueueOffset: r.next, Body: reply.Body}}, 0
	case len(records) == 0:
		r.skipTo(next)
	}
	page := backend.Page{Bytes: len(reply.Body)}
	for _, record := range records {
		record.Queue, record.QueueOffset = r.Queue, record.QueueOffset+delta
		take := func() backend.StoredMessage { return r.take(&record, corrupt) }
		page.Messages = append(page.Messages, backend.PackedMessage{StoredAt: time.UnixMilli(record.StoredAt), Take: take})
		page.Bytes += len(record.Properties)
	}
	return page, nil
}

func (r *cursor) take(record *wire.Record, corrupt error) backend.StoredMessage {
	r.skipTo(record.QueueOffset)
	r.next++
	message := decode(r.broker.Name, record, r.Topic.KeyProperty, maxPayloadBytes)
	if corrupt != nil {
		message.StoredAt, message.Undecodable = time.Time{}, corrupt
	}
	return message
}

func (r *cursor) skipTo(offset int64) {
	if offset > r.next {
		r.notify("no longer holds offsets %d to %d", r.next, offset-1)
		r.next = offset
	}
}

func (r *cursor) notify(format string, args ...any) {
	r.Notify(fmt.Sprintf("queue %d of broker %q %s", r.Queue, r.broker.Name, fmt.Sprintf(format, args...)))
}

func (c *Client) queueFields(broker, topic string, queue int) wire.Fields {
	return wire.Fields{{Name: "topic", Value: c.prefix + topic}, {Name: "queueId", Value: strconv.Itoa(queue)}, {Name: wire.FieldBroker, Value: broker}}
}

func (c *Client) refusal(broker routecache.Broker, reply response) error {
	if isDenial(reply) {
		return fmt.Errorf("%s %s. Reading needs a readable topic. %s", c.describe(broker), answered(reply),
			denialHint(reply, "the right to pull from it, as the group "+readerGroup+" (under ACL 2.0, Sub and Get)"))
	}
	return fmt.Errorf("%s %s", c.describe(broker), answered(reply))
}
