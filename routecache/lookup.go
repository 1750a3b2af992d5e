package routecache

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"
)

// maxLookups bounds the look-ups in progress. Each has a goroutine, which may outlive all of its callers.
const maxLookups = 2048

// A sharedLookup is one look-up in progress. A caller that stops waiting leaves nothing behind in it.
type sharedLookup struct {
	done     chan struct{}
	snapshot *Snapshot
	err      error
}

// lookup serves a topic that is not in memory, or has no write queue. Concurrent callers share one
// look-up. It runs under the cache's context, so that one caller's deadline does not fail the others.
func (c *Cache) lookup(ctx context.Context, key lookupKey) (*Snapshot, error) {
	if err := c.misses.recall(key); err != nil {
		return nil, err
	}
	if c.lookupSlots.TryAcquire(1) || c.lookupSlots.Acquire(ctx, 1) == nil {
		l := c.startLookup(key)
		select {
		case <-l.done:
			return l.snapshot, l.err
		case <-ctx.Done():
		}
	}
	return nil, fmt.Errorf("the look-up of %q was still unanswered: %w", key.topic, context.Cause(ctx))
}

// startLookup returns the key's look-up, and starts one if there is none. It takes over the caller's slot.
func (c *Cache) startLookup(key lookupKey) *sharedLookup {
	key.topic = strings.Clone(key.topic) // It may be a slice of a large request.
	value, joined := c.inProgress.LoadOrStore(key, &sharedLookup{done: make(chan struct{}), err: ErrClosed})
	l, _ := value.(*sharedLookup)
	finish := func() {
		c.inProgress.Delete(key)
		close(l.done)
		c.lookupSlots.Release(1)
	}
	switch {
	case joined:
		c.lookupSlots.Release(1)
	case !c.enter():
		finish()
	default:
		go func() {
			defer c.running.Done()
			defer finish()
			if l.snapshot, l.err = c.lookupNow(key); errors.Is(l.err, ErrNotFound) {
				c.misses.remember(key, l.err)
			}
		}()
	}
	return l
}

func (c *Cache) lookupNow(key lookupKey) (*Snapshot, error) {
	maxAge, create := c.config.Refresh, key.create
	if t := c.topic(key.topic); t != nil {
		if snapshot := t.snapshot.Load(); len(snapshot.Route.Queues) > 0 || !t.claimTry() {
			return snapshot, nil
		}
		maxAge = staleAge
	} else if c.full() {
		if !c.hasInvented() {
			return nil, c.tooManyTopics()
		}
		create = false
	}

	snapshot, err := c.newUpdate(key.topic).resolve(maxAge, create)
	if errors.Is(err, ErrNotFound) && create != key.create {
		return nil, c.tooManyTopics()
	}
	return snapshot, err
}

// resolve finds a route for a caller who is waiting. One from Redis serves, however old,
// if the Source cannot be asked.
func (u *update) resolve(maxAge time.Duration, create bool) (*Snapshot, error) {
	u.loadFirst(maxAge)
	usable := u.known.hasRoute() && (create || !u.known.route.onlyTemplate())
	if usable && !u.mayFetch {
		return u.commit()
	}
	err := u.fetch(create)
	if usable && u.known.gone && create {
		// The route was a deleted topic's, so this send makes a new one.
		err = u.fetch(create)
	}
	if err == nil || usable {
		return u.commit()
	}
	u.abandon()
	return nil, err
}

// claimTry spaces the look-ups that sends make for a route without a write queue.
func (t *topic) claimTry() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if time.Since(t.triedAt) < hintSpacing {
		return false
	}
	t.triedAt = time.Now()
	return true
}

func (c *Cache) hasInvented() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return len(c.invented) > 0
}
