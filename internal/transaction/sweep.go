package transaction

import (
	"log/slog"
	"sync"
	"time"

	"mqgateway/internal/wait"
)

const (
	sweepEvery = time.Second
	// parallelTurns bounds the calls to the application, and the commits that no caller waits for.
	parallelTurns = 16
	maxWaitingDue = 4096
	turnTimeout   = 10 * time.Second
)

// A dueQueue holds each transaction once. What does not fit stays due, and comes again with a later sweep.
type dueQueue struct {
	keys   chan key
	queued sync.Map // of key
}

func newDueQueue() *dueQueue { return &dueQueue{keys: make(chan key, maxWaitingDue)} }

func (q *dueQueue) add(k key) {
	if _, known := q.queued.LoadOrStore(k, nil); known {
		return
	}
	select {
	case q.keys <- k:
	default:
		q.queued.Delete(k)
	}
}

// consume starts workers that take items from the queue until CancelWaits.
func consume[T any](c *Coordinator, workers int, queue <-chan T, work func(T)) {
	for range workers {
		c.workers.Go(func() {
			for c.waiting.Err() == nil {
				select {
				case item := <-queue:
					work(item)
				case <-c.waiting.Done():
				}
			}
		})
	}
}

// sweep finds the transactions that nobody else would come back to: brokers give up after a few checks.
func (c *Coordinator) sweep() {
	for wait.For(c.waiting, sweepEvery) == nil {
		c.store.shareChanges(c.waiting)
		for _, k := range c.store.due(c.waiting, c.config.Group) {
			c.due.add(k)
		}
	}
}

// takeTurn asks the application about an undecided transaction, or tries a commit again.
// It first sets the next turn, so that only one sidecar takes this one.
func (c *Coordinator) takeTurn(k key) {
	defer c.due.queued.Delete(k)
	isDue := false
	v, err := c.store.update(k, func(r *record) bool {
		if isDue = r.Group == c.config.Group && r.Due != 0 && r.Due <= time.Now().UnixMilli(); !isDue {
			return false
		}
		if r.postpone(); r.undecided() {
			r.Checks++
		}
		return true
	})
	if err != nil || !isDue {
		c.store.reindex(k)
		return
	}
	decision := Commit
	if v.undecided() {
		decision = c.ask(k, v.Checks)
	}
	switch decision {
	case Commit:
		v, _, err = c.tryCommit(k, time.Now().Add(turnTimeout), ByCheck)
	case Rollback:
		v, err = c.rollBack(k, ByCheck)
	case Unknown:
	}
	switch {
	case !v.finished() && !time.UnixMilli(v.Due).Before(v.expires):
		c.log(slog.LevelError, k, "giving up a transaction after 72 hours; if it was committed, its message may be lost", "id", c.messageID(k), "error", err)
	case err != nil && !isBrief(err):
		c.log(slog.LevelWarn, k, "a transaction is decided, but not finished; the gateway keeps trying", "error", err)
	}
}

func (c *Coordinator) ask(k key, checks int) Decision {
	decision, err := c.config.Ask(c.waiting, Question{Topic: k.topic, Transaction: k.id, ID: c.messageID(k), Checks: checks})
	if err != nil {
		decision = Unknown
		c.log(slog.LevelWarn, k, "the application did not say what became of a transaction, and will be asked again", "checks", checks, "error", err)
	}
	c.config.OnAnswer(decision)
	return decision
}
