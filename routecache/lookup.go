package routecache

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"strings"
	"time"
)

const (
	// maxLookups bounds the look-ups in progress. Each has a goroutine, which may outlive all of its callers.
	maxLookups = 2048
	// A topic that does not exist is remembered for missTime. It does not count towards MaxTopics.
	missTime  = time.Second
	maxMisses = 1024
)

// A lookupKey tells a look-up that may create its topic from one that may not.
type lookupKey struct {
	topic  string
	create bool
}

// A sharedLookup is in progress, or has found that its topic does not exist.
type sharedLookup struct {
	done     chan struct{}
	snapshot *Snapshot
	err      error
	// missedAt is zero while it is in progress. The cache's mutex guards it.
	missedAt time.Time
}

// lookup answers from memory if the route there has a write queue. Otherwise concurrent callers share one
// look-up. It runs under the cache's context, so that one caller's deadline does not fail the others.
func (c *Cache) lookup(ctx context.Context, topic string, forSend bool) (*Snapshot, error) {
	if snapshot := c.Current(topic); snapshot != nil && len(snapshot.Route.Queues) > 0 {
		return snapshot, nil
	}
	if c.lookupSlots.TryAcquire(1) || c.lookupSlots.Acquire(ctx, 1) == nil {
		l := c.startLookup(lookupKey{topic, forSend && c.config.Topic(topic).AutoCreate})
		if l == nil {
			return nil, ErrClosed
		}
		select {
		case <-l.done:
			return l.snapshot, l.err
		case <-ctx.Done():
		}
	}
	return nil, fmt.Errorf("the look-up of %q was still unanswered: %w", topic, context.Cause(ctx))
}

// startLookup returns the key's look-up, and starts one if there is none. It takes over the caller's
// slot. It returns nil after Close.
func (c *Cache) startLookup(key lookupKey) *sharedLookup {
	c.mu.Lock()
	defer c.mu.Unlock()
	l := c.sharedLookups[key]
	if c.closed || l != nil && (l.missedAt.IsZero() || time.Since(l.missedAt) < missTime) {
		c.lookupSlots.Release(1)
		return l
	}
	if len(c.sharedLookups) >= maxLookups+maxMisses {
		maps.DeleteFunc(c.sharedLookups, func(_ lookupKey, l *sharedLookup) bool { return !l.missedAt.IsZero() })
	}
	key.topic = strings.Clone(key.topic) // It may be a slice of a large request.
	l = &sharedLookup{done: make(chan struct{})}
	c.sharedLookups[key] = l
	c.running.Go(func() {
		defer c.lookupSlots.Release(1)
		defer close(l.done)
		l.snapshot, l.err = c.lookupNow(key)
		c.mu.Lock()
		defer c.mu.Unlock()
		if l.missedAt = time.Now(); !errors.Is(l.err, ErrNotFound) {
			delete(c.sharedLookups, key)
		}
	})
	return l
}

// forgetMiss makes the next look-up ask again whether the topic exists.
func (c *Cache) forgetMiss(topic string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, key := range []lookupKey{{topic, false}, {topic, true}} {
		if l := c.sharedLookups[key]; l != nil && !l.missedAt.IsZero() {
			delete(c.sharedLookups, key)
		}
	}
}

func (c *Cache) lookupNow(key lookupKey) (*Snapshot, error) {
	maxAge, create := c.config.Refresh, key.create
	if t := c.topic(key.topic); t != nil {
		if snapshot := t.snapshot.Load(); len(snapshot.Route.Queues) > 0 || !t.claimTry() {
			return snapshot, nil
		}
		maxAge = staleAge
	} else if c.full() {
		if !c.hasAutoCreated() {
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

// resolve finds a route for a caller who is waiting. If the Source cannot be asked,
// a route from Redis is used, however old it is.
func (u *update) resolve(maxAge time.Duration, create bool) (*Snapshot, error) {
	u.awaited = true
	u.loadFirst(maxAge)
	usable := u.known.hasRoute() && (create || !u.known.route.onlyTemplate())
	if usable && !u.mayFetch {
		return u.commit()
	}
	err := u.fetch(create)
	if usable && u.known.gone && create {
		// The topic of the old route has been deleted, so this send creates a new one.
		err = u.fetch(create)
	}
	if err == nil || usable {
		return u.commit()
	}
	u.abandon()
	return nil, err
}

// claimTry allows one look-up per hintSpacing to the sends of a topic that has no write queue.
func (t *topic) claimTry() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if time.Since(t.triedAt) < hintSpacing {
		return false
	}
	t.triedAt = time.Now()
	return true
}

func (c *Cache) hasAutoCreated() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return len(c.autoCreated) > 0
}
