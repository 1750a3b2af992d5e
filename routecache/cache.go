// Package routecache maps topics to partitions. It answers from memory, then from Redis, then from
// a Source, and keeps the routes in use fresh in the background.
//
// Processes that share a Redis form a fleet. They take turns to ask the Source, and agree on the
// layout that keys hash over. A new layout starts at an agreed time, so there are no member lists,
// acknowledgements or locks. When Redis or the Source fails, the routes in memory stay in use.
package routecache

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
	"golang.org/x/sync/semaphore"
	"golang.org/x/time/rate"
)

// warningSpacing is the least time between two warnings of one kind.
const warningSpacing = 5 * time.Second

// A Cache holds the routes of the topics in use. It is safe for concurrent use.
type Cache struct {
	config Config
	log    *slog.Logger
	fleet  *fleet // nil without Redis

	ctx     context.Context
	cancel  context.CancelFunc
	running sync.WaitGroup
	backlog chan *topic
	// timerOrigin is random, so that one sidecar of a fleet fetches a route before the others look.
	timerOrigin time.Time

	// topics maps names to *topic. Reading takes no lock; changing takes mu.
	topics  sync.Map
	size    atomic.Int64
	lookups struct{ nameServer, redis, template atomic.Uint64 }

	// Each look-up in progress holds one of the lookupSlots.
	lookupSlots *semaphore.Weighted

	sourceWarnings, redisWarnings rate.Sometimes

	// mu is taken before any topic's mutex.
	mu     sync.Mutex
	closed bool
	// autoCreated are the topics that a send created. At MaxTopics they are evicted for topics that already existed.
	autoCreated   map[*topic]struct{}
	sharedLookups map[lookupKey]*sharedLookup
	// addresses is the last address seen of each broker.
	addresses map[string]string
}

// New starts a Cache. It does not wait for Redis or the Source.
func New(config Config) (*Cache, error) {
	if err := config.Validate(); err != nil {
		return nil, err
	}
	config = config.withDefaults()
	c := &Cache{
		config: config, log: config.Logger, lookupSlots: semaphore.NewWeighted(maxLookups),
		backlog:     make(chan *topic, min(config.MaxTopics, maxBacklog)),
		timerOrigin: time.Now().Add(-rand.N(idleCheck)),
		autoCreated: map[*topic]struct{}{}, addresses: map[string]string{},
		sharedLookups:  map[lookupKey]*sharedLookup{},
		sourceWarnings: rate.Sometimes{Interval: warningSpacing}, redisWarnings: rate.Sometimes{Interval: warningSpacing},
	}
	c.ctx, c.cancel = context.WithCancel(context.Background())
	if config.Redis != nil {
		c.fleet = newFleet(c.ctx, config.Redis, config.Fleet, c.log)
		c.running.Go(c.watch)
	}
	for range refreshWorkers {
		c.running.Go(c.work)
	}
	return c, nil
}

// Close stops the background work and waits for it. That can take a second, unless the Redis
// client was closed first.
func (c *Cache) Close() {
	c.mu.Lock()
	c.closed = true
	for t := range c.allTopics {
		c.remove(t)
	}
	c.mu.Unlock()
	c.cancel()
	c.running.Wait()
}

// Get returns the topic's route for a send. A warm call does no I/O, takes no lock and allocates nothing.
// If the topic does not exist and its settings allow, the route leads to brokers that will create it.
func (c *Cache) Get(ctx context.Context, topic string) (*Snapshot, error) {
	return c.lookup(ctx, topic, true)
}

// Find is like Get, but never leads to a topic being created.
func (c *Cache) Find(ctx context.Context, topic string) (*Snapshot, error) {
	return c.lookup(ctx, topic, false)
}

// Current returns the topic's snapshot from memory, or nil. It counts as a use of the topic.
func (c *Cache) Current(topic string) *Snapshot {
	t := c.topic(topic)
	if t == nil {
		return nil
	}
	t.touch()
	return t.snapshot.Load()
}

// Peek is like Current, but does not keep an idle topic from being dropped.
func (c *Cache) Peek(topic string) *Snapshot {
	if t := c.topic(topic); t != nil {
		return t.snapshot.Load()
	}
	return nil
}

// Snapshots returns every topic in use, sorted by name.
func (c *Cache) Snapshots() []*Snapshot {
	var all []*Snapshot
	for t := range c.allTopics {
		all = append(all, t.snapshot.Load())
	}
	slices.SortFunc(all, func(a, b *Snapshot) int { return cmp.Compare(a.Topic, b.Topic) })
	return all
}

// HasRoutes reports whether any route is available without the Source: in memory, or in Redis for this fleet.
func (c *Cache) HasRoutes(ctx context.Context) bool {
	return c.size.Load() > 0 || c.fleet != nil && c.fleet.hasRoutes(ctx)
}

// Lookups counts the queries to the Source, and the routes taken from Redis instead.
func (c *Cache) Lookups() map[Origin]uint64 {
	return map[Origin]uint64{
		FromNameServer: c.lookups.nameServer.Load(),
		FromRedis:      c.lookups.redis.Load(),
		FromTemplate:   c.lookups.template.Load(),
	}
}

// enter counts a caller's goroutine among those that Close waits for.
func (c *Cache) enter() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.closed {
		c.running.Add(1)
	}
	return !c.closed
}

func (c *Cache) redisFailed(err error) {
	if c.ctx.Err() == nil && !errors.Is(err, redis.ErrClosed) {
		c.redisWarnings.Do(func() { c.log.Warn("routes are not being shared through Redis", "error", err) })
	}
}
