package transaction

import (
	"log/slog"
	"time"

	"mqgateway/internal/backend"
)

const (
	maxWaitingChecks = 10_000
	parallelChecks   = 16
)

// A check waits without its payload.
type check struct {
	backend.Check
	sum string
}

func (c *Coordinator) queueCheck(from backend.Check) {
	queued := check{from, sumOf(from.Payload)}
	queued.Payload = nil
	select {
	case c.checks <- queued:
	default:
		c.log(slog.LevelWarn, key{from.Topic, from.Transaction}, "too many of the brokers' checks are waiting, so this one is left for the next")
	}
}

// noteCheck answers for a finished transaction, and makes any other due. It never waits for the application,
// so that a slow one cannot keep half messages from getting their records.
func (c *Coordinator) noteCheck(ch check) {
	k := key{ch.Topic, ch.Transaction}
	v, err := c.store.read(k)
	if err != nil {
		c.log(slog.LevelWarn, k, "a broker's check is left for the next", "error", err)
		return
	}
	// Without a record, it may have been committed at any time since it was sent.
	recovered := record{State: prepared, Group: c.config.Group, Sum: ch.sum, Since: ch.SentAt.UnixMilli(), Tried: []string{ch.Broker}}
	if !v.exists() {
		if found, _ := c.searchAll(c.running, k, view{recovered, v.alone}); found { // Otherwise its commit looks again.
			recovered.decide(committed, ByCheck)
		}
	}
	fits := func(r *record) bool { return r.exists() && r.Sum == ch.sum && r.Group == c.config.Group }
	v, err = c.store.update(k, func(r *record) bool {
		isNew := !r.exists() && !c.store.table.isFull()
		if isNew {
			*r = recovered
		}
		if !fits(r) || r.finished() {
			return isNew
		}
		// Only an answer to the newest check ends the checks.
		r.setHalf(ch.Broker, ch.Handle)
		r.Due, r.Tries, r.Checks = time.Now().UnixMilli(), 0, max(r.Checks, ch.Count-1)
		return true
	})
	switch {
	case err != nil:
		c.log(slog.LevelWarn, k, "a broker's check is left for the next", "error", err)
	case !v.exists():
		c.log(slog.LevelWarn, k, "a broker's check is left for the next", "error", tooManyOpen(c.config.MaxRecords))
	case !fits(&v.record):
		c.log(slog.LevelWarn, k, "a broker asks about another message under this ID, and gets no answer; give each transaction an ID of its own")
	case v.finished():
		c.endChecks(k, ch.Broker, ch.Handle)
	default:
		c.due.add(k)
	}
}
