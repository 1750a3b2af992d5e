package routecache

import (
	"context"
	"fmt"
	"time"

	"mqgateway/internal/wait"
)

// maxPause is the longest pause: a forgotten one must end by itself.
const maxPause = 24 * time.Hour

// refreshSpacing bounds the look-ups that callers of Refresh can cause for one topic.
const refreshSpacing = 100 * time.Millisecond

// Refresh fetches the topic's route now, and tells the whole fleet to use it. It never creates a topic.
func (c *Cache) Refresh(ctx context.Context, topic string) (*Snapshot, error) {
	asked := time.Now()
	c.forgetMiss(topic)
	return c.control(ctx, topic, func(u *update, current *Snapshot) error {
		u.announce = true
		if current.FetchedAt.After(asked) {
			return nil // Another refresh began after this one was asked for.
		}
		if err := wait.For(ctx, refreshSpacing-time.Since(current.FetchedAt).Abs()); err != nil {
			return err
		}
		if err := u.fetch(u.settings.AutoCreate && u.known.route.anyTemplate()); err != nil && !u.known.gone {
			return err
		}
		return nil
	})
}

// Pause marks the topic as paused for d, which is above zero and at most maxPause. If the snapshot
// is not Shared, the rest of the fleet learns of the pause only once Redis is back.
func (c *Cache) Pause(ctx context.Context, topic string, d time.Duration) (*Snapshot, error) {
	if d <= 0 || d > maxPause {
		return nil, fmt.Errorf("a pause of %v is out of range: it must be above zero and at most %v", d, maxPause)
	}
	return c.setPause(ctx, topic, d)
}

// Resume ends the topic's pause, if it has one.
func (c *Cache) Resume(ctx context.Context, topic string) (*Snapshot, error) {
	return c.setPause(ctx, topic, 0)
}

func (c *Cache) setPause(ctx context.Context, topic string, d time.Duration) (*Snapshot, error) {
	return c.control(ctx, topic, func(u *update, _ *Snapshot) error {
		now := u.view.clock.now()
		u.known.pauseSetAt, u.known.pausedUntil = max(now, u.known.pauseSetAt+1), 0
		if d > 0 {
			u.known.pausedUntil = now + d.Milliseconds()
		}
		return nil
	})
}

// control commits an operator's change to a topic that exists, one change at a time.
func (c *Cache) control(ctx context.Context, name string, change func(*update, *Snapshot) error) (*Snapshot, error) {
	if _, err := c.Find(ctx, name); err != nil {
		return nil, err
	}
	if !c.enter() {
		return nil, ErrClosed
	}
	defer c.running.Done()
	t := c.topic(name)
	if t == nil {
		return nil, c.tooManyTopics() // The topic was evicted just after Find.
	}
	select {
	case t.controlLock <- struct{}{}:
		defer func() { <-t.controlLock }()
	case <-ctx.Done():
		return nil, fmt.Errorf("an earlier change to %q was still running: %w", name, context.Cause(ctx))
	}
	u := c.newUpdate(t.name)
	u.load(noFetch)
	if err := change(u, t.snapshot.Load()); err != nil {
		return nil, err
	}
	return u.commit()
}
