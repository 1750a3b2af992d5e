package transaction

import (
	"context"
	"log/slog"
	"time"

	"mqgateway/api"
	"mqgateway/internal/backend"
)

// rollbackTimeout is short, because a broker that misses a rollback only asks again.
const rollbackTimeout = time.Second

// State returns the transaction's present state. Like those of Commit and Rollback, its error is a *api.Problem.
func (c *Coordinator) State(_ context.Context, topic, id string) (api.Result, error) {
	k := key{topic, id}
	v, err := c.store.read(k)
	if err != nil {
		return c.answer(k, v, err)
	}
	if v, err = c.confirm(k, v); v.exists() && (err != nil || v.alone && v.State == prepared) { // Another sidecar may have decided it.
		v.State, err = preparing, nil
	}
	return c.answer(k, v, err)
}

// Commit returns once a broker has the message. After any failure but a refusal, the Coordinator goes on trying.
func (c *Coordinator) Commit(_ context.Context, topic, id string) (api.Result, error) {
	k := key{topic, id}
	v, err := c.commitUntil(k, c.deadline(k, time.Time{}), ByCaller)
	if err == nil && v.State == rolledBack {
		return api.Result{}, c.decidedOtherwise(k, v)
	}
	return c.answer(k, v, err)
}

// Rollback returns once the decision is recorded. It needs a broker only while Redis is down.
func (c *Coordinator) Rollback(_ context.Context, topic, id string) (api.Result, error) {
	k := key{topic, id}
	v, err := c.rollBack(k, ByCaller)
	if err == nil {
		if v, err = c.confirm(k, v); err != nil {
			err = unconfirmedRollback(err)
		}
	}
	if err == nil && (v.State == committing || v.State == committed) {
		return api.Result{}, c.decidedOtherwise(k, v)
	}
	return c.answer(k, v, err)
}

func (c *Coordinator) answer(k key, v view, err error) (api.Result, error) {
	switch {
	case err != nil:
		return api.Result{}, c.problem(k, api.CodeOutcomeUnknown, err.Error())
	case !v.exists():
		return api.Result{}, c.notFound(k, v)
	}
	return api.Result{State: v.shown(), ID: c.messageID(k), Topic: k.topic, Transaction: k.id}, nil
}

func (c *Coordinator) deadline(k key, given time.Time) time.Time {
	if given.IsZero() {
		return time.Now().Add(c.config.Pool.Settings(k.topic).SendTimeout)
	}
	return given
}

func (c *Coordinator) rollBack(k key, by string) (view, error) {
	first := false
	v, err := c.store.update(k, func(r *record) bool {
		first = r.undecided()
		if !first && (r.State != rolledBack || r.By == ByCaller || by != ByCaller) {
			return false
		}
		r.decide(rolledBack, by)
		return true
	})
	if err == nil && first {
		c.config.OnState(k.topic, api.StateRolledBack, by)
		c.endChecks(k, v.Broker, v.Handle)
	}
	return v, err
}

// endChecks sends a rollback, which leaves a copy that has been committed in place.
func (c *Coordinator) endChecks(k key, brokerName, handle string) {
	if handle == "" {
		return
	}
	ctx, cancel := backend.WithTimeout(c.running, rollbackTimeout)
	defer cancel()
	var err error
	if broker, missing := c.locate(ctx, k.topic, brokerName); missing != nil {
		err = missing
	} else {
		err = c.config.Broker.Rollback(ctx, broker, backend.Half{Topic: k.topic, ID: c.messageID(k), Handle: handle})
	}
	if err != nil {
		c.log(slog.LevelInfo, k, "a broker was not told that a transaction has ended, and may ask again", "error", err)
	}
}
