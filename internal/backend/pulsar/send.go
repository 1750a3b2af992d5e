package pulsar

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"mqgateway/internal/backend"
	"mqgateway/internal/backend/pulsar/wire"
	"mqgateway/internal/wait"
	"mqgateway/producerpool"
)

const (
	// settleTime bounds the resends of an attempt where the broker deduplicates, and briefSettleTime where it may.
	settleTime, briefSettleTime = 30 * time.Second, 2 * time.Second
	firstPause, lastPause       = 10 * time.Millisecond, 250 * time.Millisecond
)

// Send stores one entry for each key of the batch.
func (p *producer) Send(ctx context.Context, b *producerpool.Batch) producerpool.Verdict {
	p.mu.Lock()
	defer p.mu.Unlock()
	s := p.session
	if !s.usable() {
		return p.notOpen()
	}
	p.usedAt = time.Now()
	a, err := p.client.newAttempt(b)
	if err != nil {
		return notStored(producerpool.CodeBrokerRejected, producerpool.RetryNever, "compressing the payload: "+err.Error())
	}
	p.learnLedger(ctx, a)
	ledger := p.ledger

	rest := slices.DeleteFunc(slices.Clone(a.entries), func(e *entry) bool { return e.size > s.conn.MaxBytes })
	for len(rest) > 0 && s.usable() {
		// A broker's mark of what it has stored would pass over an entry that it refused alone, and
		// a resend would then be dropped as a repeat. So nothing follows one that might be too large.
		count := 1 + slices.IndexFunc(rest, func(e *entry) bool { return e.size > s.largest })
		if count == 0 {
			count = len(rest)
		}
		s.exchange(ctx, a, rest[:count])
		rest = rest[count:]
	}
	p.noteStored(a)
	var unsettled error
	if slices.ContainsFunc(a.entries, (*entry).isUnknown) {
		p.client.doubts.add(a, p.name, ledger)
		unsettled = p.settle(ctx, a)
	}
	return p.judge(a, s, unsettled)
}

func (p *producer) noteStored(a *attempt) {
	for _, e := range a.entries {
		if e.state == stored {
			p.hasStored, p.ledger = true, max(p.ledger, e.position.Ledger)
		}
	}
	if p.hasStored && p.dedup == dedupUnknown {
		p.ready.Store(nil) // A new session finds out, so that a later failure is worth waiting for, or is not.
	}
}

var errNoDedup = errors.New("with deduplication on, the gateway would have found out")

// settle resends the entries whose outcome is unknown, one at a time, if the broker drops repeats. It says why some stay unknown.
func (p *producer) settle(ctx context.Context, a *attempt) (err error) {
	limit := briefSettleTime
	if p.dedup == dedupOn {
		limit = settleTime
	}
	ctx, cancel := backend.WithTimeout(ctx, limit)
	defer cancel()
	broker := p.session.broker
	for pause := firstPause; slices.ContainsFunc(a.entries, a.needsResend); pause = min(2*pause, lastPause) {
		var conn *wire.Conn
		if conn, err = p.client.connectTo(ctx, broker, sending); err == nil {
			err = p.reopen(ctx, conn, broker)
		}
		switch {
		case err == nil && !p.session.remembered:
			return errNoDedup
		case err == nil:
			if err = p.resend(ctx, a); err == nil || p.session.usable() {
				return err
			}
		case p.dedup == dedupOff:
			return errNoDedup
		case conn != nil && p.refusal.Retry == producerpool.RetryNever:
			return fmt.Errorf("a resend was not possible: %w", p.refusal.Err)
		}
		if wait.For(ctx, pause) != nil {
			return fmt.Errorf("resends failed for %v: %w", limit, err)
		}
		if owner, lookupErr := p.client.owner(ctx, p.name); lookupErr == nil { // Otherwise the last one is tried again.
			broker = owner
		}
	}
	return err
}

// resend stops at the first entry that stays unknown, because a later one would move the broker's mark past it.
func (p *producer) resend(ctx context.Context, a *attempt) error {
	for i, e := range a.entries {
		if !a.needsResend(e) {
			continue
		}
		before := e.answer
		e.answer = answer{}
		p.session.exchange(ctx, a, a.entries[i:i+1])
		switch {
		case e.state == stored:
		case e.state == dropped && slices.ContainsFunc(a.entries[i+1:], func(later *entry) bool { return later.mayHavePassed(before) }):
			e.answer = before // The later entry may be what has moved the mark.
		case e.state == dropped:
			e.answer = answer{state: stored, position: wire.Position{Ledger: -1, Entry: -1}}
		default:
			cause := errors.New("a resend had no answer")
			if e.state == refused {
				cause = fmt.Errorf("to a resend, the broker %w", e.refusal)
			}
			e.answer = before
			return cause
		}
	}
	p.noteStored(a)
	return nil
}
