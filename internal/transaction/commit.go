package transaction

import (
	"context"
	"errors"
	"log/slog"
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"mqgateway/api"
	"mqgateway/internal/backend"
	"mqgateway/internal/wait"
	"mqgateway/producerpool"
)

const (
	// A lease lasts for one attempt, and leaseGrace in which its result must be recorded.
	longestAttempt, leaseGrace = 30 * time.Second, 2 * time.Second
	longestLease               = longestAttempt + leaseGrace
	// A caller's pause between tries doubles. leastAttempt is the time without which a try would only end unknown.
	firstPause, lastPause, leastAttempt = 2 * time.Millisecond, 250 * time.Millisecond, 50 * time.Millisecond
)

var (
	errLeased   = errors.New("another request is committing it, and has no result yet")
	errSettling = errors.New("an earlier commit had no answer; the broker does not show the message, but may still be indexing it")
	errNoHalf   = errors.New("no broker has confirmed its message; prepare it again, which also commits it")
)

// isBrief reports whether the cause passes by itself, although no server is down.
func isBrief(cause error) bool { return errors.Is(cause, errLeased) || errors.Is(cause, errSettling) }

// An attempt is one holder's use of a record's lease.
type attempt struct {
	key key
	// before is the record without the lease, and held with it.
	before record
	held   view
	// absentSince is that of the record, as look-ups have changed it.
	absentSince int64
	// outcome is that of the message. Unless it is Stored, there is a cause, which may be temporary.
	outcome   producerpool.Outcome
	cause     error
	temporary bool
}

// commitUntil repeats tryCommit while that may help, and the topic's settings allow a wait.
func (c *Coordinator) commitUntil(k key, deadline time.Time, by string) (view, error) {
	waitsWhenDown := c.config.Pool.Settings(k.topic).WhenDown != producerpool.WhenDownReject
	for pause := firstPause; ; pause = min(2*pause, lastPause) {
		v, temporary, err := c.tryCommit(k, deadline, by)
		if err == nil {
			return v, nil
		}
		again := isBrief(err) || temporary && waitsWhenDown
		if !again || time.Until(deadline) < pause+leastAttempt || wait.For(c.waiting, pause) != nil {
			return v, unconfirmed(err)
		}
	}
}

// tryCommit records the decision, unless by is empty, and makes one attempt if the lease is free.
// Without an error the transaction is finished, undecided or unknown to the fleet.
func (c *Coordinator) tryCommit(k key, deadline time.Time, by string) (v view, temporary bool, err error) {
	if latest := time.Now().Add(longestAttempt); deadline.After(latest) {
		deadline = latest
	}
	a, owner := attempt{key: k}, 1+rand.Uint32N(math.MaxUint32)
	a.held, err = c.store.update(k, func(r *record) bool {
		a.before = *r
		if by != "" && r.undecided() || by == ByCaller && r.State == rolledBack && r.By == ByCheck {
			r.decide(committing, by)
		}
		if r.State != committing || r.Handle == "" || r.leased() {
			return r.State != a.before.State
		}
		// The broker counts as tried from now on, in case this process dies.
		r.Owner, r.leaseEnds, r.Tried, r.AbsentSince = owner, deadline.Add(leaseGrace), union(r.Tried, r.Broker), 0
		return true
	})
	if err == nil && a.before.State == rolledBack && a.held.State == committing {
		c.log(slog.LevelWarn, k, "the caller commits a transaction that a check-back has rolled back; "+
			"the application should record the ID as rolled back before it gives that answer")
	}
	switch {
	case err != nil || a.held.State != committing:
		return a.held, false, err
	case a.held.Handle == "":
		return a.held, false, errNoHalf
	case a.held.Owner != owner:
		return a.held, false, errLeased
	}

	ctx, cancel := context.WithDeadline(c.running, deadline)
	defer cancel()
	a.absentSince = a.before.AbsentSince
	c.storeOnce(ctx, &a)
	if v, err = c.release(&a); err != nil || v.State == committed {
		return v, false, err
	}
	return v, a.temporary, a.cause
}

// storeOnce sends the commit, unless a broker has the message already, or may have it.
func (c *Coordinator) storeOnce(ctx context.Context, a *attempt) {
	a.outcome, a.temporary = producerpool.NotStored, true
	var found bool
	if found, a.cause = c.isStored(ctx, a); found {
		a.outcome = producerpool.Stored
	}
	if found || a.cause != nil {
		return
	}
	broker, missing := c.locate(ctx, a.key.topic, a.held.Broker)
	if missing != nil {
		a.cause = missing
		return
	}
	verdict := c.config.Broker.Commit(ctx, broker, backend.Half{Topic: a.key.topic, ID: c.messageID(a.key), Handle: a.held.Handle})
	a.outcome, a.temporary = verdict.Outcome, verdict.Outcome == producerpool.NotStored && verdict.Retry == producerpool.RetryLater
	if verdict.Outcome != producerpool.Stored {
		a.cause = verdict.Err
	}
	if verdict.StaleRoute {
		c.config.Routes.Hint(a.key.topic)
	}
}

func isHalfMissing(cause error) bool {
	refusal, ok := errors.AsType[*producerpool.Error](cause)
	return ok && refusal.Code == backend.CodeHalfMissing
}

// release records the attempt's result, and ends its lease.
func (c *Coordinator) release(a *attempt) (view, error) {
	first := false
	v, err := c.store.update(a.key, func(r *record) bool {
		if r.State == "" { // The record was lost meanwhile.
			*r = a.held.record
		}
		if first = a.outcome == producerpool.Stored && r.State != committed; first {
			r.decide(committed, a.held.By)
		}
		if r.State != committing || r.Owner != a.held.Owner {
			return first
		}
		r.Owner, r.Missing = 0, isHalfMissing(a.cause) && r.Handle == a.held.Handle
		if a.outcome == producerpool.NotStored {
			if r.AbsentSince = a.absentSince; !slices.Contains(a.before.Tried, a.held.Broker) {
				r.Tried = slices.DeleteFunc(slices.Clone(r.Tried), func(name string) bool { return name == a.held.Broker })
			}
		}
		if a.held.Tries == 0 { // Otherwise its next turn is set.
			r.postpone()
		}
		return true
	})
	if err == nil && first {
		c.config.OnState(a.key.topic, api.StateCommitted, a.held.By)
	}
	return v, err
}
