package pulsar

import (
	"context"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"mqgateway/internal/backend/pulsar/wire"
	"mqgateway/producerpool"
	"mqgateway/routecache"
)

// refusalPause is how long a broker's refusal of a producer is repeated without asking again.
const refusalPause = 250 * time.Millisecond

// A producer writes to one partition, through one session after another.
type producer struct {
	client *Client
	name   string
	// index is -1 for a topic without partitions.
	index int
	// ready is the session while it needs no attention, or nil.
	ready atomic.Pointer[session]

	// mu is held while a session is opened, and during a send.
	mu      sync.Mutex
	session *session
	usedAt  time.Time
	removed bool
	// ledger is one that the partition has had, or -1. Later messages go to it or to a newer one.
	ledger int64
	// hasStored is set once a broker has stored an entry. The next session then shows whether it deduplicates.
	hasStored bool
	dedup     dedup

	refusal   *refusing
	refusedAt time.Time
}

type dedup uint8

const (
	dedupUnknown dedup = iota
	dedupOff
	dedupOn
)

// A refusing is a Sender for a partition that takes no producer. An error of Connect would count for the whole broker.
type refusing struct {
	producerpool.Verdict
	address string
}

func (r *refusing) Send(context.Context, *producerpool.Batch) producerpool.Verdict { return r.Verdict }

// Connect returns the partition's producer, after opening it if need be. An error is a *producerpool.Error.
func (c *Client) Connect(ctx context.Context, broker routecache.Broker) (producerpool.Sender, error) {
	known, ok := c.producers.Load(broker.Name)
	if !ok {
		p := &producer{client: c, name: strings.Clone(broker.Name), ledger: -1, usedAt: time.Now()}
		_, p.index = splitPartition(p.name)
		known, _ = c.producers.LoadOrStore(p.name, p)
	}
	p := known.(*producer)
	// The session may be at a newer owner than the route's. A broker closes it when the partition leaves.
	if s := p.ready.Load(); s.usable() && s.token == c.presentToken() {
		return p, nil
	}
	conn, err := c.connectTo(ctx, broker, sending)
	switch {
	case isDenial(err):
		return &refusing{Verdict: notStored(producerpool.CodeBrokerDenied, producerpool.RetryNever, err.Error())}, nil
	case err != nil:
		return nil, &producerpool.Error{Code: producerpool.CodeBrokerUnreachable, Detail: err.Error()}
	case !p.mu.TryLock():
		return &refusing{Verdict: p.notOpen()}, nil
	}
	defer p.mu.Unlock()
	if p.removed {
		return c.Connect(ctx, broker)
	}
	if p.refusal == nil || p.refusal.address != broker.Address || time.Since(p.refusedAt) > refusalPause {
		if p.refusal = nil; p.reopen(ctx, conn, broker) == nil {
			return p, nil
		}
	}
	return p.refusal, nil
}

// reopen sets the refusal if it fails.
func (p *producer) reopen(ctx context.Context, conn *wire.Conn, broker routecache.Broker) (err error) {
	p.ready.Store(nil)
	if old := p.session; old != nil {
		limit := requestTimeout
		if old.broker.Address != broker.Address { // The name is free at another broker, and this one may be frozen.
			limit = lateReceiptTime
		}
		old.close(ctx, limit)
		old.stop()
	}
	p.usedAt = time.Now()
	if p.session, err = p.client.openSession(ctx, conn, broker); err != nil {
		p.refusal, p.refusedAt = &refusing{p.client.judgeOpening(broker, err), broker.Address}, time.Now()
		return err
	}
	switch {
	case p.session.remembered:
		p.dedup = dedupOn
	case p.hasStored:
		p.dedup = dedupOff
	}
	p.refusal = nil
	p.ready.Store(p.session)
	return nil
}

func (p *producer) notOpen() producerpool.Verdict {
	verdict := notStored(producerpool.CodePartitionUnavailable, producerpool.RetryLater,
		"the producer of "+p.name+" was closed, as it is when the partition moves or its broker stops; retry shortly")
	verdict.StaleRoute = true
	return verdict
}

func (c *Client) closeIdleProducers() {
	for name, value := range c.producers.Range {
		p := value.(*producer)
		if !p.mu.TryLock() {
			continue
		}
		if p.removed = time.Since(p.usedAt) > idleProducer; p.removed {
			c.producers.Delete(name)
			if p.session != nil {
				p.session.abandon()
			}
		}
		p.mu.Unlock()
	}
}
