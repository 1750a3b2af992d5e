package routecache

import (
	"math/bits"
	"time"
)

const (
	// idleAfter is how long a topic stays without a send.
	idleAfter = 10 * time.Minute
	idleCheck = time.Minute
	// hintSpacing is the least time between look-ups of one topic that failing sends can cause.
	hintSpacing = time.Second
	// staleAge is the age from which a route in Redis is ignored after a hint.
	staleAge = hintSpacing / 2
	// retryAfter is the wait after an update that failed. With very many topics the wait is
	// longer, so that an outage causes at most retriesPerSecond updates.
	retryAfter       = 2 * time.Second
	retriesPerSecond = 500
	refreshWorkers   = 64
	maxBacklog       = 1 << 14
)

// schedule is when a topic is next maintained. It is guarded by the topic's mutex.
type schedule struct {
	timer *time.Timer
	// busy is set from the timer's firing until a worker has finished and armed it again.
	busy    bool
	dropped bool
	hinted  bool
	// triedAt is when the last update that might have fetched began.
	triedAt time.Time
	usedAt  time.Time
}

// Hint says that a send suggests a stale route. The route is fetched again soon, from the Source.
// Hint never blocks, and may be called as often as sends fail.
func (c *Cache) Hint(topic string) {
	t := c.topic(topic)
	if t == nil {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if !t.hinted {
		t.hinted = true
		c.arm(t)
	}
}

// nextUpdate says when the topic needs an update, and how old a route that update may accept.
func (c *Cache) nextUpdate(t *topic) (at time.Time, maxAge time.Duration) {
	refresh := c.config.Refresh
	retry := min(refresh, max(retryAfter, time.Duration(c.size.Load())*time.Second/retriesPerSecond))
	retryAt := t.triedAt.Add(retry)

	at, maxAge = later(t.clock.latest(t.entry.fetchedAt).Add(refresh), retryAt), refresh
	if !t.unsharedSince.IsZero() {
		at = retryAt
	}
	if replan := t.entry.replanAt(t.keyHold); replan != never {
		if when := later(t.clock.latest(max(replan, t.entry.fetchedAt)), retryAt); !when.After(at) {
			at, maxAge = when, staleAge
		}
	}
	if when := t.triedAt.Add(hintSpacing); t.hinted && !when.After(later(at, time.Now())) {
		at, maxAge = when, staleAge
	}
	return at, min(maxAge, refresh)
}

// arm sets the topic's timer. The caller holds the topic's mutex.
func (c *Cache) arm(t *topic) {
	if t.busy || t.dropped {
		return
	}
	at, _ := c.nextUpdate(t)
	wait := c.aligned(min(max(time.Until(at), 0), idleCheck) + time.Millisecond)
	if t.timer == nil {
		t.timer = time.AfterFunc(wait, func() { c.enqueue(t) })
	} else {
		t.timer.Reset(wait)
	}
}

// aligned makes a wait longer by at most a fiftieth, so that it ends together with other topics' waits.
// Waking the process costs more than a refresh does.
func (c *Cache) aligned(wait time.Duration) time.Duration {
	step := time.Duration(1) << (bits.Len64(uint64(wait/50)) - 1)
	return wait + step - (time.Since(c.timerOrigin)+wait)%step
}

func (c *Cache) enqueue(t *topic) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.busy || t.dropped {
		return
	}
	select {
	case c.backlog <- t:
		t.busy = true
	default:
		t.timer.Reset(retryAfter)
	}
}

func (c *Cache) work() {
	for {
		select {
		case <-c.ctx.Done():
			return
		case t := <-c.backlog:
			c.maintain(t)
			t.mu.Lock()
			t.busy = false
			c.arm(t)
			t.mu.Unlock()
		}
	}
}

// maintain drops the topic if it is idle, and updates it if that is due.
func (c *Cache) maintain(t *topic) {
	now := time.Now()
	t.mu.Lock()
	if t.used.Swap(false) {
		t.usedAt = now
	}
	// A pause that Redis does not hold would be lost with its topic.
	snapshot := t.snapshot.Load()
	idle := now.Sub(t.usedAt) >= idleAfter && (snapshot.Shared || now.After(snapshot.PausedUntil))
	at, maxAge := c.nextUpdate(t)
	due := !t.dropped && !at.After(now)
	if due {
		t.triedAt, t.hinted = now, false
	}
	t.mu.Unlock()

	switch {
	case idle:
		c.drop(t)
	case due:
		u := c.newUpdate(t.name)
		u.load(maxAge)
		if u.mayFetch {
			_ = u.fetch(u.settings.AutoCreate) // It logs its failure, and the route stays.
		}
		_, _ = u.commit() // The next send to the topic meets any error again.
	}
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}
