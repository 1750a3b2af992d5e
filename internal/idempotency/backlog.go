package idempotency

import (
	"context"
	"time"

	"mqgateway/internal/redisconn"
	"mqgateway/internal/wait"
)

const (
	sweepEvery   = time.Minute
	backlogPause = 250 * time.Millisecond
	// lastFlushTimeout is how long Close goes on writing the backlog.
	lastFlushTimeout = 2 * time.Second
)

// maintain forgets expired keys, and gives Redis the results that it has missed.
func (p *Publisher) maintain() {
	sweeps := time.NewTicker(sweepEvery)
	defer sweeps.Stop()
	for p.running.Err() == nil {
		select {
		case <-p.running.Done():
		case <-sweeps.C:
			p.memory.sweep()
		case <-p.memory.backlogged:
			if p.flush(p.running) > 0 && wait.For(p.running, backlogPause) == nil {
				p.memory.signalBacklog()
			}
		}
	}
}

// flush writes the backlog until it is empty or Redis fails, and returns the number of results that are left.
func (p *Publisher) flush(ctx context.Context) int {
	// The first part is small, so that each try is cheap while Redis is down.
	for size := minPart; ; size = redisconn.MaxBatchSize {
		entries, commands := p.memory.nextUnwritten(size), []*command(nil)
		for _, e := range entries {
			// absent_since is left out: another sidecar may have sent the message since the brokers were asked.
			lifetime := max(time.Until(e.expires), time.Millisecond)
			commands = append(commands, p.fleet.command(&p.fleet.releasing, *e.lease, &claim{id: e.id, record: e.record}, lifetime, 0))
		}
		p.fleet.write(commands, time.Time{})
		var written []*entry
		for i, cmd := range commands {
			if cmd.claim.shared {
				written = append(written, entries[i])
			}
		}
		if left := p.memory.markWritten(written); left == 0 || len(written) == 0 || ctx.Err() != nil {
			return left
		}
	}
}

// nextUnwritten returns up to n entries of the backlog. They move to its end, so that a key which
// Redis refuses does not block the others. A key in use is skipped, because its result is about to change.
func (m *memory) nextUnwritten(n int) (entries []*entry) {
	now := time.Now()
	m.mu.Lock()
	defer m.mu.Unlock()
	for left := m.backlog.Len(); left > 0 && len(entries) < n; left-- {
		e := entryOf(m.backlog.Front())
		m.backlog.MoveToBack(e.unwritten)
		if !now.Before(e.expires) {
			m.forget(m.entries[e.id])
		} else if _, inUse := m.held[e.id]; !inUse {
			entries = append(entries, e)
		}
	}
	return entries
}

// markWritten removes the entries from the backlog, and returns how many are left.
func (m *memory) markWritten(entries []*entry) int {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, e := range entries {
		switch e.shared = true; {
		case e.unwritten == nil: // It was replaced or forgotten meanwhile.
		case e.record.Stored != nil:
			m.forget(m.entries[e.id])
			m.stored.add(e.id, e.record.marshal(), e.expires)
		case e.record.free():
			m.forget(m.entries[e.id])
		default:
			m.leaveBacklog(e)
		}
	}
	return m.backlog.Len()
}

func (m *memory) signalBacklog() {
	select {
	case m.backlogged <- struct{}{}:
	default:
	}
}

func (m *memory) leaveBacklog(e *entry) {
	if e.unwritten != nil {
		m.backlog.Remove(e.unwritten)
		e.unwritten = nil
	}
}
