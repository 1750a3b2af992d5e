package rocketmq

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"mqgateway/internal/backend/rocketmq/wire"
	"mqgateway/producerpool"
	"mqgateway/routecache"
)

const (
	// noTemplate names no topic, which keeps a broker from making one that it does not know.
	noTemplate = "GATEWAY_NO_TEMPLATE"
	// templateQueues is the number of queues that a new topic gets on each broker.
	templateQueues = 4
)

// Send makes one attempt to store the batch.
func (sc *sharedConn) Send(ctx context.Context, b *producerpool.Batch) producerpool.Verdict {
	if fault := batchFault(b); fault != "" {
		return refusedLocally(producerpool.CodeInvalidRequest, fault)
	}
	c, first := sc.client, b.Messages[0]
	delayed := first.Encoded().Alone && isDelayed(first, time.Now())
	var delay schedule
	if unfitForDLedger := len(b.Messages) > 1 || overflowsDLedger(b); unfitForDLedger || delayed || first.Transaction != "" {
		settings, err := sc.fixedSettings(ctx, b.Broker.Name, b.Topic)
		var refusal *producerpool.Error
		switch {
		case err != nil:
			return c.notSent(b.Broker, err)
		case unfitForDLedger && settings.replication == dledger:
			return c.refusedForDLedger(b)
		case first.Transaction != "" && settings.behindProxy:
			return c.refusedBehindProxy(b.Broker)
		case delayed:
			if delay, refusal = c.scheduleAt(b.Broker, settings, first); refusal != nil {
				return producerpool.Verdict{Outcome: producerpool.NotStored, Err: refusal}
			}
		}
	}

	select {
	case sc.bufferSlots <- struct{}{}:
	case <-ctx.Done():
		return c.notSent(b.Broker, context.Cause(ctx))
	}
	var began time.Time
	if c.tracer != nil {
		began = time.Now()
	}
	buffer := c.buffers.get(batchBytes(b))
	fields, body := buffer.compose(c, b, delay)
	reply, err := sc.callAndRelease(ctx, wire.RequestSend, fields, body, func() {
		c.buffers.put(buffer)
		<-sc.bufferSlots
	})
	switch {
	case err == nil:
		verdict := sc.judge(ctx, b, reply, delay.due)
		if c.tracer != nil && verdict.Outcome == producerpool.Stored {
			c.tracer.add(b, reply, began, !delay.due.IsZero())
		}
		return verdict
	case errors.Is(err, wire.ErrTooLarge):
		return refusedLocally(producerpool.CodeTooLarge, err.Error())
	case errors.Is(err, wire.ErrNotWritten):
		return c.notSent(b.Broker, err)
	default:
		verdict := c.unknown(b.Broker, "did not answer the send: "+err.Error())
		verdict.StaleRoute = true
		return verdict
	}
}

// batchFault finds a batch that a broker would acknowledge, but store wrongly.
func batchFault(b *producerpool.Batch) string {
	if n := len(b.Messages); n == 0 || n > wire.MaxBatchEntries {
		return fmt.Sprintf("a batch holds from 1 to %d messages, not %d", wire.MaxBatchEntries, n)
	}
	for _, m := range b.Messages {
		switch e := m.Encoded(); {
		case e.ID == "" || len(e.Metadata)+sendRoom(m, e.Alone) > maxPropertyBytes:
			return "the message was not prepared, or has changed since"
		case len(b.Messages) > 1 && (e.Alone || e.Class != b.Messages[0].Encoded().Class):
			return "the messages cannot share a batch"
		}
	}
	return ""
}

// compose writes a batch as RequestSend too, because 4.9 skips the topic's ACL on RequestSendBatch.
// A batch's header has no properties, since they would override those of every entry.
func (buffer *sendBuffer) compose(c *Client, b *producerpool.Batch, delay schedule) (wire.Fields, []byte) {
	first := b.Messages[0].Encoded()
	sysFlag := first.Class
	if b.Messages[0].Transaction != "" {
		sysFlag |= wire.SysFlagPrepared
	}
	fields := c.appendSendFields(buffer.fields[:0], b.Broker, c.prefix+b.Topic, b.Queue, sysFlag)
	var room [layoutRoom]byte
	layout := appendNumber(room[:0], layoutProperty, b.Layout)

	if len(b.Messages) == 1 {
		buffer.properties = append(buffer.properties[:0], first.Metadata...)
		if b.Messages[0].Keyed() {
			buffer.properties = append(buffer.properties, layout...)
		}
		if delay.property != "" {
			buffer.properties = appendNumber(buffer.properties, delay.property, delay.value)
		}
		return append(fields, wire.Field{Name: wire.SendProperties, Value: string(buffer.properties)}), first.Body
	}

	buffer.body = buffer.body[:0]
	for _, m := range b.Messages {
		entry := wire.Entry{Body: m.Encoded().Body, Properties: m.Encoded().Metadata}
		if m.Keyed() {
			buffer.properties = append(append(buffer.properties[:0], entry.Properties...), layout...)
			entry.Properties = buffer.properties
		}
		buffer.body = wire.AppendEntry(buffer.body, entry)
	}
	return append(fields, wire.Field{Name: wire.SendBatch, Value: "true"}), buffer.body
}

// appendSendFields lets a Template broker make the topic.
func (c *Client) appendSendFields(fields wire.Fields, broker routecache.Broker, fullTopic string, queue, sysFlag int) wire.Fields {
	template := noTemplate
	if broker.Template {
		template = wire.TemplateTopic
	}
	return append(fields,
		wire.Field{Name: wire.SendGroup, Value: c.group},
		wire.Field{Name: wire.SendTopic, Value: fullTopic},
		wire.Field{Name: wire.SendTemplate, Value: template},
		wire.Field{Name: wire.SendTemplateQueues, Value: strconv.Itoa(templateQueues)},
		wire.Field{Name: wire.SendQueue, Value: strconv.Itoa(queue)},
		wire.Field{Name: wire.SendSysFlag, Value: strconv.Itoa(sysFlag)},
		wire.Field{Name: wire.SendBornAt, Value: strconv.FormatInt(time.Now().UnixMilli(), 10)},
		wire.Field{Name: wire.SendFlag, Value: "0"},
		wire.Field{Name: wire.SendBroker, Value: broker.Name},
	)
}

func appendNumber(properties []byte, name string, value int64) []byte {
	properties = append(append(properties, name...), wire.NameEnd)
	return append(strconv.AppendInt(properties, value, 10), wire.ValueEnd)
}

func refusedLocally(code producerpool.Code, detail string) producerpool.Verdict {
	verdict := notStored(code, detail)
	verdict.Retry = producerpool.RetrySingly
	return verdict
}

func notStored(code producerpool.Code, detail string) producerpool.Verdict {
	return producerpool.Verdict{Outcome: producerpool.NotStored, Err: &producerpool.Error{Code: code, Detail: detail}}
}

func (c *Client) notSent(broker routecache.Broker, cause error) producerpool.Verdict {
	return producerpool.Verdict{
		Outcome:    producerpool.NotStored,
		Retry:      producerpool.RetryLater,
		StaleRoute: true,
		Err:        &producerpool.Error{Code: producerpool.CodeBrokerUnreachable, Detail: fmt.Sprintf("%s: %v", c.describe(broker), cause)},
	}
}

func (c *Client) unknown(broker routecache.Broker, what string) producerpool.Verdict {
	return producerpool.Verdict{Err: &producerpool.Error{
		Code:   producerpool.CodeOutcomeUnknown,
		Detail: fmt.Sprintf("%s %s. The message may have been stored, so sending it again may duplicate it", c.describe(broker), what),
	}}
}
