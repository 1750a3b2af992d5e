package rocketmq

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"mqgateway/internal/backend"
	"mqgateway/internal/backend/rocketmq/wire"
	"mqgateway/internal/wait"
	"mqgateway/producerpool"
	"mqgateway/routecache"
)

const (
	traceEvery = 200 * time.Millisecond
	// maxTraceBytes bounds the sends that wait to be traced, each with traceOverhead beside its metadata.
	maxTraceBytes, traceOverhead = 8 << 20, 200
	// One trace message lists the ids of all its records in a property, which has room for about 900.
	maxTraceRecords, maxTraceBody = 500, 128 << 10

	traceTimeout, lastTraceTimeout = 3 * time.Second, time.Second
	traceRouteLife                 = 30 * time.Second
)

// The kinds of message in a send record.
const (
	traceNormal  = 0
	traceHalf    = 1
	traceDelayed = 3
)

// A tracer writes RocketMQ's send records. It drops them rather than delay a send.
type tracer struct {
	client *Client

	mu             sync.Mutex
	waiting        []tracedMessage
	bytes, dropped int

	// The rest belongs to the goroutine that flushes.
	route    routecache.Route
	routeAt  time.Time
	warnings rate.Sometimes
}

// A tracedSend is what the messages of one request share.
type tracedSend struct {
	began                         time.Time
	took                          time.Duration
	region, group, topic, address string
	kind                          int
	confirmed                     bool
}

type tracedMessage struct {
	*tracedSend
	metadata  []byte
	bodyBytes int
	offsetID  string
}

// add takes a batch that a broker has stored.
func (t *tracer) add(b *producerpool.Batch, reply response, began time.Time, delayed bool) {
	if reply.Fields.Get(wire.FieldTraceOn) == "false" { // The broker's traceOn is off.
		return
	}
	send := &tracedSend{
		began: began, took: time.Since(began), region: reply.Fields.Get("MSG_REGION"), group: t.client.config.ProducerGroup,
		topic: b.Topic, address: b.Broker.Address, kind: traceNormal, confirmed: reply.Code == wire.ReplySuccess,
	}
	if delayed {
		send.kind = traceDelayed
	} else if b.Messages[0].Transaction != "" {
		send.kind, send.group = traceHalf, t.client.config.TransactionGroup
	}
	offsetIDs := reply.Fields.Get("msgId")
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, m := range b.Messages {
		traced := tracedMessage{tracedSend: send, metadata: m.Encoded().Metadata, bodyBytes: len(m.Payload)}
		traced.offsetID, offsetIDs, _ = strings.Cut(offsetIDs, ",")
		if size := len(traced.metadata) + traceOverhead; t.bytes+size <= maxTraceBytes {
			t.waiting, t.bytes = append(t.waiting, traced), t.bytes+size
		} else {
			t.dropped++
		}
	}
}

func (c *Client) startTracing() {
	c.tracer = &tracer{client: c, warnings: rate.Sometimes{Interval: time.Minute}}
	ticking, stop := context.WithCancel(c.ctx)
	writing, abandon := context.WithCancel(c.ctx)
	var writer sync.WaitGroup
	writer.Go(func() {
		for last := false; !last; c.tracer.flush(writing) {
			last = wait.For(ticking, traceEvery) != nil
		}
	})
	c.stopTracing = func() {
		stop()
		defer time.AfterFunc(lastTraceTimeout, abandon).Stop()
		writer.Wait()
	}
}

// flush counts the messages against the bound until it has finished with them.
func (t *tracer) flush(ctx context.Context) {
	t.mu.Lock()
	messages, bytes := t.waiting, t.bytes
	t.waiting = nil
	t.mu.Unlock()

	var err error
	for len(messages) > 0 && err == nil {
		body, ids := traceBody(messages)
		if err = t.write(ctx, body, ids); err == nil {
			messages = messages[len(ids):]
		}
	}

	t.mu.Lock()
	t.bytes, t.dropped = t.bytes-bytes, t.dropped+len(messages)
	dropped := t.dropped
	t.mu.Unlock()
	if dropped > 0 && bytes > 0 {
		t.warnings.Do(func() { t.reportDropped(dropped, err) })
	}
}

func (t *tracer) reportDropped(count int, cause error) {
	if cause == nil {
		cause = errors.New("they came faster than they could be written")
	}
	t.client.config.Logger.Warn("--message-trace has dropped records; the messages themselves are stored", "count", count, "error", cause)
	t.mu.Lock()
	defer t.mu.Unlock()
	t.dropped -= count
}

// traceBody encodes as many of the messages as one trace message holds.
func traceBody(messages []tracedMessage) (body []byte, ids []string) {
	for _, m := range messages[:min(len(messages), maxTraceRecords)] {
		if len(body) >= maxTraceBody {
			break
		}
		properties := wire.ParseProperties(string(m.metadata))
		ids = append(ids, properties[wire.PropertyID])
		body = append(body, strings.Join([]string{
			"Pub", strconv.FormatInt(m.began.UnixMilli(), 10), m.region, m.group, m.topic,
			properties[wire.PropertyID], properties[wire.PropertyTags], properties[wire.PropertyKeys], m.address,
			strconv.Itoa(m.bodyBytes), strconv.FormatInt(m.took.Milliseconds(), 10), strconv.Itoa(m.kind), m.offsetID, strconv.FormatBool(m.confirmed),
		}, string(wire.NameEnd))...)
		body = append(body, wire.ValueEnd)
	}
	return body, ids
}

func (t *tracer) write(ctx context.Context, body []byte, ids []string) error {
	ctx, cancel := backend.WithTimeout(ctx, traceTimeout)
	defer cancel()
	if err := t.findRoute(ctx); err != nil {
		return err
	}
	c, queue := t.client, t.route.Queues[rand.IntN(len(t.route.Queues))]
	broker, _ := t.route.Broker(queue.Broker)
	properties := wire.AppendProperty(nil, wire.PropertyID, c.ids.Next(time.Now()))
	properties = wire.AppendProperty(properties, wire.PropertyKeys, strings.Join(ids, " "))
	fields := append(c.appendSendFields(nil, broker, wire.TraceTopic, queue.ID, 0), wire.Field{Name: wire.SendProperties, Value: string(properties)})
	reply, err := c.callBroker(ctx, broker, wire.RequestSend, fields, body)
	if err != nil {
		t.routeAt = time.Time{}
		return err
	}
	if m := meaningOf(reply, false, masterSlave); m.outcome != producerpool.Stored {
		return fmt.Errorf("writing to %s: %s %s. %s", wire.TraceTopic, c.describe(broker), answered(reply), m.advice)
	}
	return nil
}

// findRoute remembers a missing topic too, so that the NameServers are not asked at each flush.
func (t *tracer) findRoute(ctx context.Context) error {
	if time.Since(t.routeAt) > traceRouteLife {
		listed, err := t.client.askAll(ctx, question{code: wire.RequestRoute, topic: wire.TraceTopic}).merged()
		if t.route = (routecache.Route{}); listed != nil {
			t.route, err = listed.route(false, routecache.Route{})
		}
		if err != nil {
			return err
		}
		t.routeAt = time.Now()
	}
	if len(t.route.Queues) == 0 {
		return fmt.Errorf("no broker has the topic %s; set traceTopicEnable=true on at least one", wire.TraceTopic)
	}
	return nil
}
