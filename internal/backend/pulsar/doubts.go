package pulsar

import (
	"context"
	"slices"
	"sync"
	"time"

	"mqgateway/internal/backend"
	"mqgateway/producerpool"
)

const (
	// maxDoubts bounds each of the two generations.
	maxDoubts     = 10_000
	ledgerTimeout = time.Second
)

// doubts remember where this process's unknown attempts went, by the ids of messages with an idempotency key.
// A reader cannot tell a partition that was trimmed from one that is young or empty, but the sender can.
type doubts struct {
	mu            sync.Mutex
	recent, older map[string][]doubt
}

type doubt struct {
	at        time.Time
	partition string
	// ledger is not newer than the one that may have the message. It is -1 if none is known.
	ledger int64
}

func (d *doubts) add(a *attempt, partition string, ledger int64) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, e := range a.entries {
		for _, i := range e.members {
			m := a.messages[i]
			if !e.isUnknown() || m.IdempotencyKey == "" {
				continue
			}
			if d.recent == nil || len(d.recent) >= maxDoubts {
				d.recent, d.older = map[string][]doubt{}, d.recent
			}
			known := d.of(m.ID())
			if at := slices.IndexFunc(known, func(k doubt) bool { return k.partition == partition }); at >= 0 {
				known[at].at = time.Now()
			} else {
				known = append(known, doubt{time.Now(), partition, ledger})
			}
			d.recent[m.ID()] = known
		}
	}
}

func (d *doubts) of(id string) []doubt {
	if known, ok := d.recent[id]; ok {
		return known
	}
	return d.older[id]
}

// rulesOutTrimming is true if this process made the attempt, and it went elsewhere or to a ledger that is still there.
func (d *doubts) rulesOutTrimming(q backend.Query, partition string, oldestLedger int64) (ours bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, known := range d.of(q.Key) {
		if known.at.Before(q.SentAt) {
			continue
		}
		if ours = true; known.partition == partition && (oldestLedger < 0 || oldestLedger > known.ledger) {
			return false
		}
	}
	return ours
}

// learnLedger asks for the present ledger before a producer's first message with an idempotency key. Later, receipts tell.
func (p *producer) learnLedger(ctx context.Context, a *attempt) {
	if p.ledger >= 0 || !slices.ContainsFunc(a.messages, func(m *producerpool.Message) bool { return m.IdempotencyKey != "" }) {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, ledgerTimeout)
	defer cancel()
	// Without it, an unknown outcome is only more likely to stay unknown.
	if end, err := p.client.end(ctx, p.session.broker); err == nil {
		p.ledger = end.Ledger
	}
}
