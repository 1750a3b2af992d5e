package routecache

import (
	"fmt"
	"time"
)

// maxAddresses bounds the broker address table. It only saves work, so it may be emptied.
const maxAddresses = 4096

func (c *Cache) topic(name string) *topic {
	value, _ := c.topics.Load(name)
	t, _ := value.(*topic)
	return t
}

func (c *Cache) allTopics(yield func(*topic) bool) {
	for _, value := range c.topics.Range {
		if !yield(value.(*topic)) {
			return
		}
	}
}

// adopt makes an update's result the topic's snapshot. Only a first look-up adds a topic:
// one that was dropped during its refresh stays dropped.
func (c *Cache) adopt(u *update) (*Snapshot, error) {
	t := c.topic(u.name)
	switch {
	case u.known.gone:
		if t != nil && t.fetchedAt(u.view.clock) <= u.known.fetchedAt {
			c.log.Warn("the topic no longer exists", "topic", u.name)
			c.drop(t)
		}
		return nil, u.notFound()
	case t == nil:
		return c.add(u)
	}
	old, current := t.adopt(u)
	t.mu.Lock()
	c.arm(t)
	t.mu.Unlock()
	if !old.Route.equal(current.Route) {
		c.log.Info("the route changed", "topic", t.name, "source", current.Origin,
			"brokers", current.Route.describeServers(), "queues", len(current.Route.Queues))
		c.noteAddresses(current.Route)
	}
	return current, nil
}

func (c *Cache) add(u *update) (*Snapshot, error) {
	t := &topic{name: u.name, keyHold: u.settings.KeyHold, controlLock: make(chan struct{}, 1)}
	t.usedAt, t.triedAt = time.Now(), time.Now()
	_, snapshot := t.adopt(u)
	if u.held.entry.hasRoute() {
		return snapshot, nil
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		return nil, ErrClosed
	}
	if first := c.topic(u.name); first != nil {
		return first.snapshot.Load(), nil
	}
	autoCreated := snapshot.Route.onlyTemplate()
	if c.full() && (autoCreated || !c.evictAutoCreated()) {
		return nil, c.tooManyTopics()
	}
	if autoCreated {
		c.autoCreated[t] = struct{}{}
	}
	c.topics.Store(t.name, t)
	c.size.Add(1)
	t.mu.Lock()
	c.arm(t)
	t.mu.Unlock()
	return snapshot, nil
}

func (c *Cache) full() bool { return c.size.Load() >= int64(c.config.MaxTopics) }

func (c *Cache) tooManyTopics() error {
	return fmt.Errorf("%w: %d are in use already; use fewer topics, or raise --max-topics",
		ErrTooManyTopics, c.config.MaxTopics)
}

// evictAutoCreated makes room for a topic that already existed. It evicts the auto-created topic
// that has been unused the longest. The caller holds the cache's mutex.
func (c *Cache) evictAutoCreated() bool {
	var oldest *topic
	var oldestUsedAt time.Time
	for t := range c.autoCreated {
		t.mu.Lock()
		usedAt := t.usedAt
		t.mu.Unlock()
		if oldest == nil || usedAt.Before(oldestUsedAt) {
			oldest, oldestUsedAt = t, usedAt
		}
	}
	if oldest != nil {
		c.remove(oldest)
	}
	return oldest != nil
}

func (c *Cache) drop(t *topic) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.remove(t)
}

func (c *Cache) remove(t *topic) {
	if !c.topics.CompareAndDelete(t.name, t) {
		return
	}
	c.size.Add(-1)
	delete(c.autoCreated, t)
	t.mu.Lock()
	defer t.mu.Unlock()
	t.dropped = true
	t.timer.Stop()
}

// noteAddresses keeps the broker address table. When one topic finds a master on a new address,
// the others are refreshed too, before their sends fail.
func (c *Cache) noteAddresses(r Route) {
	for _, b := range r.Brokers {
		c.mu.Lock()
		moved := c.addresses[b.Name] != b.Address
		if moved {
			if len(c.addresses) >= maxAddresses {
				clear(c.addresses)
			}
			c.addresses[b.Name] = b.Address
		}
		c.mu.Unlock()
		if !moved {
			continue
		}
		for t := range c.allTopics {
			if known, ok := t.snapshot.Load().Route.Broker(b.Name); ok && known.Address != b.Address {
				c.Hint(t.name)
			}
		}
	}
}
