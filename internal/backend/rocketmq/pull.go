package rocketmq

import (
	"context"
	"fmt"
	"strconv"
	"time"

	"mqgateway/internal/backend/rocketmq/wire"
	"mqgateway/routecache"
)

const (
	// MaxPull is the most messages that a stock broker returns at once.
	MaxPull = 32
	// readerGroup exists on every broker, so reading leaves no new group behind.
	readerGroup = "TOOLS_CONSUMER"
	// pullWithSubscription, as the only flag, needs no heartbeat and commits no offset.
	pullWithSubscription = "4"
)

// A Queue is one queue of a topic, and the broker at which it is read.
type Queue struct {
	Broker routecache.Broker
	Topic  string
	ID     int
}

// A Page is what one pull returned. It has no messages if the queue no longer holds the offset.
type Page struct {
	Messages []PackedMessage
	// Next is where the next pull starts.
	Next int64
	// Bytes is the memory that the page takes while any of its messages is kept.
	Bytes int
}

// A PackedMessage is a message whose body has not been decompressed yet.
type PackedMessage struct {
	broker string
	record wire.Record
	damage error
}

// Offset is the message's place in its queue.
func (m *PackedMessage) Offset() int64 { return m.record.QueueOffset }

// StoredAt is by the broker's clock. It is the start of 1970 for a damaged record.
func (m *PackedMessage) StoredAt() time.Time { return time.UnixMilli(m.record.StoredAt) }

// Unpack decodes the message.
func (m *PackedMessage) Unpack() StoredMessage {
	message := decode(m.broker, &m.record, maxPayloadBytes)
	if m.damage != nil {
		message.StoredAt, message.Undecodable = time.Time{}, m.damage
	}
	return message
}

// FirstOffset returns the offset of the oldest message that the queue still holds.
func (c *Client) FirstOffset(ctx context.Context, q Queue) (int64, error) {
	return c.offset(ctx, wire.RequestMinOffset, q)
}

// EndOffset returns the offset that follows the queue's newest message.
func (c *Client) EndOffset(ctx context.Context, q Queue) (int64, error) {
	return c.offset(ctx, wire.RequestMaxOffset, q)
}

func (c *Client) offset(ctx context.Context, code int, q Queue) (int64, error) {
	reply, err := c.callBroker(ctx, q.Broker, code, c.queueFields(q), nil)
	if err != nil {
		return 0, err
	}
	if reply.Code != wire.ReplySuccess {
		return 0, c.refusal(q.Broker, reply)
	}
	offset, err := reply.Fields.Int("offset")
	if err != nil {
		return 0, fmt.Errorf("%s sent an unusable reply: %w", c.describe(q.Broker), err)
	}
	return max(0, offset), nil // a queue that was never used can start at -1
}

// Pull returns up to limit messages from an offset below the queue's end. Next is always beyond it.
func (c *Client) Pull(ctx context.Context, q Queue, offset int64, limit int) (Page, error) {
	reply, err := c.callBroker(ctx, q.Broker, wire.RequestPull, append(c.queueFields(q), wire.Fields{
		{Name: "consumerGroup", Value: readerGroup},
		{Name: "queueOffset", Value: strconv.FormatInt(offset, 10)},
		{Name: "maxMsgNums", Value: strconv.Itoa(limit)},
		{Name: "sysFlag", Value: pullWithSubscription},
		{Name: "commitOffset", Value: "0"},
		{Name: "suspendTimeoutMillis", Value: "0"},
		{Name: "subscription", Value: "*"},
		{Name: "subVersion", Value: "0"},
		{Name: "expressionType", Value: "TAG"},
	}...), nil)
	if err != nil {
		return Page{}, err
	}
	next, err := reply.Fields.Int("nextBeginOffset")
	switch {
	case reply.Code != wire.ReplySuccess && reply.Code != wire.ReplyPullNotFound &&
		reply.Code != wire.ReplyPullRetry && reply.Code != wire.ReplyPullOffsetMoved:
		return Page{}, c.refusal(q.Broker, reply)
	case err != nil || next <= offset:
		return Page{}, fmt.Errorf("%s gave nothing for offset %d of queue %d: it %s", c.describe(q.Broker), offset, q.ID, answered(reply))
	}

	records, damage := wire.ParseRecords(reply.Body)
	if damage != nil && limit > 1 {
		return c.Pull(ctx, q, offset, 1) // so that a damaged record costs no sound one
	}
	// Only a static topic has a delta, by which its records' offsets fall short of the logical ones.
	delta, _ := strconv.ParseInt(reply.Fields.Get("offsetDelta"), 10, 64)
	if damage != nil {
		records, delta = []wire.Record{{QueueOffset: offset, Body: reply.Body}}, 0
	}
	page := Page{Next: next, Bytes: len(reply.Body)}
	for _, record := range records {
		record.Queue, record.QueueOffset = q.ID, record.QueueOffset+delta
		page.Messages = append(page.Messages, PackedMessage{q.Broker.Name, record, damage})
		page.Bytes += len(record.Properties)
	}
	return page, nil
}

func (c *Client) queueFields(q Queue) wire.Fields {
	return wire.Fields{
		{Name: "topic", Value: c.prefix + q.Topic}, {Name: "queueId", Value: strconv.Itoa(q.ID)}, {Name: wire.FieldBroker, Value: q.Broker.Name},
	}
}
