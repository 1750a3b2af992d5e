package transaction

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"mqgateway/internal/backend"
	"mqgateway/routecache"
)

// searchTime bounds a search that is only a precaution.
const searchTime = time.Second

// isStored looks for the message, if an earlier commit may have stored it. With a cause, that cannot be ruled out yet.
func (c *Coordinator) isStored(ctx context.Context, a *attempt) (found bool, cause error) {
	if c.mayLackCommit(a.held) {
		switch found, err := c.searchAll(ctx, a.key, a.held); {
		case found:
			return true, nil
		case err != nil && !errors.Is(err, backend.ErrNoLookup):
			c.config.Routes.Hint(a.key.topic)
			return false, fmt.Errorf("another sidecar may have committed it, and looking for it failed: %w", err)
		}
	}
	if len(a.before.Tried) == 0 {
		return false, nil
	}
	began := time.Now()
	found, indexLag, err := c.searchTried(ctx, a)
	switch now := time.Now().UnixMilli(); {
	case found:
		return true, nil
	case errors.Is(err, backend.ErrNoLookup):
		c.log(slog.LevelWarn, a.key, "an earlier commit cannot be looked up, so this one may store a second copy", "id", c.messageID(a.key), "cause", err)
		return false, nil
	case err != nil:
		a.absentSince = 0
		c.config.Routes.Hint(a.key.topic)
		return false, fmt.Errorf("an earlier commit may have been stored, and %w", err)
	case a.absentSince <= 0 || a.absentSince > now:
		a.absentSince = now
	}
	if began.Before(time.UnixMilli(a.absentSince).Add(backend.SettleTime + indexLag)) {
		return false, errSettling
	}
	return false, nil
}

// mayLackCommit reports whether a sidecar that was cut off from Redis may have committed. The usual
// commit, which the caller makes at once while Redis answers, is spared the search.
func (c *Coordinator) mayLackCommit(v view) bool {
	shared := c.store.fleet
	return v.alone || v.By == ByCheck || shared != nil && (shared.failedSince(v.Since) || time.Since(time.UnixMilli(v.Since)) > backend.SettleTime)
}

// confirm looks for another sidecar's commit, if Redis could not be asked. With an error, there may be one.
func (c *Coordinator) confirm(k key, v view) (view, error) {
	if !v.alone || v.State != prepared && v.State != rolledBack {
		return v, nil
	}
	ctx, cancel := backend.WithTimeout(c.running, searchTime)
	defer cancel()
	found, err := c.searchAll(ctx, k, v)
	if !found {
		return v, err
	}
	return c.store.update(k, func(r *record) bool {
		if r.State == "" { // The record was lost meanwhile.
			*r = v.record
		}
		r.decide(committed, ByCaller)
		return true
	})
}

// searchTried asks the brokers that earlier commits were sent to. Its error is ErrNoLookup only if there is no other.
func (c *Coordinator) searchTried(ctx context.Context, a *attempt) (found bool, indexLag time.Duration, err error) {
	var route routecache.Route
	for _, name := range a.before.Tried {
		broker, missing := c.locate(ctx, a.key.topic, name)
		if missing != nil {
			return false, 0, missing
		}
		route.Brokers = append(route.Brokers, broker)
	}
	var refusal error
	for _, broker := range route.Brokers {
		switch found, err := c.search(ctx, broker, a.key, a.held); {
		case found:
			return true, 0, nil
		case errors.Is(err, backend.ErrNoLookup):
			refusal = err
		case err != nil:
			return false, 0, fmt.Errorf("looking for it failed: %w", err)
		}
	}
	if refusal != nil {
		return false, 0, refusal
	}
	indexLag, err = c.config.Broker.IndexLag(ctx, a.key.topic, route)
	return false, indexLag, err
}

// searchAll asks each of the topic's brokers once. Its error is that of the half message's broker. The others
// get little time and may fail, because only a repeated prepare can have left a half message there.
func (c *Coordinator) searchAll(ctx context.Context, k key, v view) (found bool, err error) {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	limit := searchTime
	if deadline, ok := ctx.Deadline(); ok {
		limit = min(limit, time.Until(deadline)/2)
	}
	briefly, cancel := backend.WithTimeout(ctx, limit)
	defer cancel()
	snapshot, err := backend.RouteOf(briefly, c.config.Routes, k.topic)
	if err != nil {
		return false, err
	}
	if v.Broker != "" {
		err = fmt.Errorf("%s has no master for the topic", v.Broker)
	}
	var anyFound atomic.Bool
	var searches sync.WaitGroup
	for _, broker := range snapshot.Route.Brokers {
		searches.Go(func() {
			var here bool
			if broker.Name == v.Broker {
				here, err = c.search(ctx, broker, k, v)
			} else {
				here, _ = c.search(briefly, broker, k, v)
			}
			if here {
				anyFound.Store(true)
				stop()
			}
		})
	}
	searches.Wait()
	return anyFound.Load(), err
}

func (c *Coordinator) search(ctx context.Context, broker routecache.Broker, k key, v view) (bool, error) {
	before := backend.ClockSlack(c.config.Window)
	if v.alone { // The record may be a repeat of one that only Redis has.
		before = c.config.Window
	}
	since := time.UnixMilli(v.Since).Add(-before)
	matches, err := c.config.Broker.Find(ctx, broker, backend.Query{Topic: backend.Topic{Name: k.topic}, Key: c.messageID(k), ByID: true, Since: since})
	return slices.ContainsFunc(matches, func(m backend.StoredMessage) bool {
		return !m.StoredAt.Before(since) && (m.Undecodable != nil || sumOf(m.Body) == v.Sum)
	}), err
}
