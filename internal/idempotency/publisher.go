// Package idempotency suppresses repeats of messages that carry an idempotency key.
//
// A request claims its keys, first in this process and then in Redis, sends what it could claim,
// and records the results. It never holds one claim while it waits for another, so requests
// that overlap cannot deadlock.
package idempotency

import (
	"cmp"
	"context"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"
	"golang.org/x/sync/semaphore"

	"mqgateway/internal/backend"
	"mqgateway/producerpool"
	"mqgateway/routecache"
)

const (
	defaultMaxKeys = 50_000
	// The results of queued requests are written to Redis in the background. That takes about
	// 1 KiB for each key and goroutineKiB for each request, and at most backgroundKiB in all.
	goroutineKiB, backgroundKiB = 8, 16 << 10
)

// A Stage is the next step on a message's way to the broker. A *producerpool.Pool is one.
type Stage interface {
	Publish(ctx context.Context, request *producerpool.Request) ([]producerpool.Result, error)
}

// Config holds a Publisher's settings. Finder, Redis and MaxKeys are optional.
type Config struct {
	// Next gets the messages that are not repeats.
	Next Stage
	// Pool gives the topics' settings and the messages' ids, and knows which sends are in flight.
	Pool   *producerpool.Pool
	Routes *routecache.Cache
	// Finder looks for a message whose outcome is unknown. If it is nil, that outcome stays unknown.
	Finder backend.Finder
	// Redis shares keys with the rest of the Fleet; nil keeps them in this process alone. It must
	// bound its own waits, as the client of a redisconn.Conn does.
	Redis redis.UniversalClient
	Fleet string
	// Window gives how long a topic's keys last.
	Window func(topic string) time.Duration
	// MaxKeys bounds the stored keys that this process remembers. The same number of unknown
	// keys is remembered separately. The default is 50,000.
	MaxKeys int
	// OnFailed gets the failed results that the Pool has not reported. It must not block.
	OnFailed func(producerpool.Report)
	Logger   *slog.Logger
}

// A Publisher is a Stage that passes each idempotency key on only once. It is safe for concurrent use.
type Publisher struct {
	config Config
	memory *memory
	fleet  *fleet // nil without Redis

	running    context.Context // ends with CancelWaits
	stop       context.CancelFunc
	maintainer sync.WaitGroup
	background *semaphore.Weighted // in KiB
}

// New starts a Publisher.
func New(config Config) *Publisher {
	p := &Publisher{
		config: config, memory: newMemory(cmp.Or(config.MaxKeys, defaultMaxKeys), config.Logger), background: semaphore.NewWeighted(backgroundKiB),
	}
	if config.Redis != nil {
		p.fleet = newFleet(config.Redis, config.Fleet, config.Logger)
		p.memory.backlogged = make(chan struct{}, 1)
	}
	p.running, p.stop = context.WithCancel(context.Background())
	p.maintainer.Go(p.maintain)
	return p
}

// CancelWaits ends the present and all later waits for other requests and for look-ups, so that their
// callers get a reply at shutdown.
func (p *Publisher) CancelWaits() { p.stop() }

// Publish is Next.Publish, except that it does not send a repeat. An error means that this request
// sent nothing, and that no earlier result is known for any of its messages.
func (p *Publisher) Publish(ctx context.Context, request *producerpool.Request) ([]producerpool.Result, error) {
	if request.Spool || !slices.ContainsFunc(request.Messages, func(m producerpool.Message) bool { return m.IdempotencyKey != "" }) {
		return p.config.Next.Publish(ctx, request)
	}
	c, err := p.newCall(request)
	if err != nil {
		return nil, err
	}
	return c.run(ctx)
}

// Close waits until the results of queued requests are recorded, and tries the backlog once more.
// Call it once, after closing the Pool and before closing Redis.
func (p *Publisher) Close() {
	p.stop()
	p.maintainer.Wait()
	_ = p.background.Acquire(context.Background(), backgroundKiB) // It fails only if its context ends.
	if p.fleet == nil {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), lastFlushTimeout)
	defer cancel()
	if left := p.flush(ctx); left > 0 {
		p.config.Logger.Warn("stopping with results that Redis does not have, so a repeat of one may be stored again", "idempotency_keys", left)
	}
}

// release records the claims' results, and gives their keys up.
func (p *Publisher) release(l lease, claims []*claim) {
	if p.fleet != nil {
		p.fleet.release(l, claims)
	}
	p.memory.release(l, claims)
}

// releaseLater is release for a caller that must not block. If too much is being written already,
// Redis gets the results from the backlog.
func (p *Publisher) releaseLater(l lease, claims []*claim) {
	cost := int64(goroutineKiB + len(claims))
	if p.fleet == nil || !p.background.TryAcquire(cost) {
		p.memory.release(l, claims)
		return
	}
	go func() {
		defer p.background.Release(cost)
		p.release(l, claims)
	}()
}
