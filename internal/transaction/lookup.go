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

const (
	// settleTime is how long a message must be absent before it is committed again. A broker that was
	// frozen may answer a query before it reads the commit, and it indexes the message later still.
	settleTime = 2 * time.Second
	// searchTime bounds a search that is only a precaution.
	searchTime = time.Second
	// clockSlack is how far a broker's clock may be behind a sidecar's.
	clockSlack = 5 * time.Minute
)

// isStored looks for the message, if an earlier commit may have stored it. With a cause, that cannot be ruled out yet.
func (c *Coordinator) isStored(ctx context.Context, a *attempt) (found bool, cause error) {
	// A sidecar that was cut off from Redis may have committed. A caller would know, but a check-back does not.
	if (a.held.alone || a.held.By == ByCheck) && c.searchAll(ctx, a.key, &a.held.record) {
		return true, nil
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
	if began.Before(time.UnixMilli(a.absentSince).Add(settleTime + indexLag)) {
		return false, errSettling
	}
	return false, nil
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
		switch found, err := c.search(ctx, broker, a.key, &a.held.record); {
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

// searchAll asks each of the topic's brokers once, and does without those that fail.
func (c *Coordinator) searchAll(ctx context.Context, k key, r *record) bool {
	limit := searchTime
	if deadline, ok := ctx.Deadline(); ok {
		limit = min(limit, time.Until(deadline)/2)
	}
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	snapshot, err := backend.RouteOf(ctx, c.config.Routes, k.topic)
	if err != nil {
		return false
	}
	var anyFound atomic.Bool
	var searches sync.WaitGroup
	for _, broker := range snapshot.Route.Brokers {
		searches.Go(func() {
			if found, _ := c.search(ctx, broker, k, r); found {
				anyFound.Store(true)
				cancel()
			}
		})
	}
	searches.Wait()
	return anyFound.Load()
}

func (c *Coordinator) search(ctx context.Context, broker routecache.Broker, k key, r *record) (bool, error) {
	// A transaction that had this ID in an earlier window has the same message id, and must not match.
	since := time.UnixMilli(r.Since).Add(-min(clockSlack, c.config.Window/2))
	matches, err := c.config.Broker.Find(ctx, broker, backend.Query{Topic: backend.Topic{Name: k.topic}, Key: c.messageID(k), ByID: true, Since: since})
	return slices.ContainsFunc(matches, func(m backend.StoredMessage) bool {
		return !m.StoredAt.Before(since) && (m.Undecodable != nil || sumOf(m.Body) == r.Sum)
	}), err
}
