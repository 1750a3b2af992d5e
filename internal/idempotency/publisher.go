// Package idempotency suppresses repeats of messages that carry an idempotency key.
//
// A request claims its keys, first in this process and then in Redis, sends what it could claim,
// and records the results. It never holds one claim while it waits for another, so requests
// that overlap cannot deadlock.
package idempotency

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"mqgateway/internal/backend"
	"mqgateway/producerpool"
	"mqgateway/routecache"
)

const (
	defaultWindow  = 10 * time.Minute
	defaultMaxKeys = 50_000
)

// A Stage is the next step on a message's way to the broker. A *producerpool.Pool is one.
type Stage interface {
	Publish(ctx context.Context, request *producerpool.Request) ([]producerpool.Result, error)
}

// Config holds a Publisher's settings. Next, Pool and Routes are required.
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
	// Window gives how long a topic's keys last. The default is 10 min.
	Window func(topic string) time.Duration
	// MaxKeys bounds the stored keys that this process remembers, and apart from them the
	// unknown ones. The default is 50,000.
	MaxKeys int
	// OnFailed hears of the failed results that the Pool has not reported. It must not block.
	OnFailed func(producerpool.Report)
	Logger   *slog.Logger
}

// A Publisher stands in front of a Pool. It is safe for concurrent use.
type Publisher struct {
	config Config
	memory *memory
	fleet  *fleet // nil without Redis
	// patience ends with CancelWaits.
	patience    context.Context
	hurry       context.CancelFunc
	stopBacklog context.CancelFunc

	mu        sync.Mutex
	closed    bool
	recording sync.WaitGroup
}

// New returns a Publisher, which holds nothing until it meets a key.
func New(config Config) (*Publisher, error) {
	if config.Next == nil || config.Pool == nil || config.Routes == nil {
		return nil, errors.New("idempotency: Next, Pool and Routes are required")
	}
	if config.Window == nil {
		config.Window = func(string) time.Duration { return defaultWindow }
	}
	if config.MaxKeys <= 0 {
		config.MaxKeys = defaultMaxKeys
	}
	if config.OnFailed == nil {
		config.OnFailed = func(producerpool.Report) {}
	}
	if config.Logger == nil {
		config.Logger = slog.New(slog.DiscardHandler)
	}
	p := &Publisher{config: config, memory: newMemory(config.MaxKeys, config.Logger)}
	p.patience, p.hurry = context.WithCancel(context.Background())
	if config.Redis != nil {
		p.fleet = newFleet(config.Redis, config.Fleet, config.Logger)
		p.memory.backlogged = make(chan struct{}, 1)
		ctx, stop := context.WithCancel(context.Background())
		p.stopBacklog = stop
		p.recording.Go(func() { p.writeBacklog(ctx) })
	}
	return p, nil
}

// CancelWaits ends the waits for other requests and for look-ups, now and from now on, so that their callers get a reply.
func (p *Publisher) CancelWaits() { p.hurry() }

// Publish is Pool.Publish, except that it does not send a repeat. It returns an error only if
// nothing is known of any message but that this request did not send it.
func (p *Publisher) Publish(ctx context.Context, request *producerpool.Request) ([]producerpool.Result, error) {
	for i := range request.Messages {
		if request.Messages[i].IdempotencyKey != "" {
			c, err := p.newCall(request)
			if err != nil {
				return nil, err
			}
			return c.run(ctx)
		}
	}
	return p.config.Next.Publish(ctx, request)
}

// Close waits until the results of queued requests are recorded, and tries the backlog once more.
// Close the Pool before, and Redis after.
func (p *Publisher) Close() {
	p.mu.Lock()
	p.closed = true
	p.mu.Unlock()
	defer p.memory.close()
	if p.fleet == nil {
		return
	}
	p.stopBacklog()
	p.recording.Wait()
	ctx, cancel := context.WithTimeout(context.Background(), lastWrite)
	defer cancel()
	if left := p.flush(ctx); left > 0 {
		p.config.Logger.Warn("stopping with results that Redis does not have, so a repeat of one may be stored again", "idempotency_keys", left)
	}
}

// release records what the claims now say, and gives them up.
func (p *Publisher) release(l lease, claims []*claim) {
	if p.fleet != nil {
		p.fleet.release(l, claims)
	}
	p.memory.release(l, claims)
}

// releaseLater is release for a caller that must not block.
func (p *Publisher) releaseLater(l lease, claims []*claim) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed || p.fleet == nil {
		p.memory.release(l, claims)
		return
	}
	p.recording.Go(func() { p.release(l, claims) })
}
