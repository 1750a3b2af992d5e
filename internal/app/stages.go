package app

import (
	"context"
	"time"

	"mqgateway/internal/backend"
	"mqgateway/internal/idempotency"
	"mqgateway/internal/msgcheck"
	"mqgateway/internal/redisconn"
	"mqgateway/internal/spool"
	"mqgateway/internal/telemetry"
	"mqgateway/internal/transaction"
	"mqgateway/producerpool"
	"mqgateway/routecache"
)

// stages are the parts that a message passes through behind the handlers.
type stages struct {
	client backend.Client
	redis  *redisconn.Conn // nil without Redis
	routes *routecache.Cache
	pool   *producerpool.Pool
	// publisher is the pool behind the suppression of repeats.
	publisher *idempotency.Publisher
	checker   *msgcheck.Checker
	// spool comes before the publisher. It is nil without --spool-dir.
	spool *spool.Spool
	// transactions comes before the spool. It is nil without --transaction-group.
	transactions *transaction.Coordinator
	// first is the stage that gets the handlers' messages.
	first transaction.Stage
}

// openStages opens each stage after the one that it passes messages to.
func (g *gateway) openStages(ctx context.Context) (*telemetry.Counters, error) {
	live, err := newLiveSettings(g.Settings)
	if err != nil {
		return nil, err
	}
	g.live.Store(live)
	if err := g.openRoutes(); err != nil {
		return nil, err
	}
	counters := telemetry.NewCounters(g.routes)
	if err := g.openPool(ctx, counters); err != nil {
		return nil, err
	}
	g.openPublisher(counters)
	g.openChecker()
	return counters, g.openSpool(counters)
}

// drainStages refuses new messages, and gives those under way that much time.
func (g *gateway) drainStages(ctx context.Context, timeout time.Duration) {
	drain, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	if g.spool != nil {
		// Its last round needs time to end, or those messages would be sent again after the next start.
		rounds, cancel := context.WithTimeout(drain, timeout*9/10)
		defer cancel()
		g.spool.Drain(rounds)
	}
	g.warnIf(g.pool.Close(drain), "the drain did not finish within --drain-timeout")
	g.publisher.CancelWaits()
	if g.transactions != nil {
		g.transactions.CancelWaits()
	}
	g.checker.Close()
	close(g.drained)
}

func (g *gateway) openRoutes() (err error) {
	settings := g.Settings
	g.client, err = OpenBackend(settings, g.Logger)
	if err != nil {
		return err
	}
	g.onClose(g.client.Close)

	routes := routecache.Config{
		Source:    g.client,
		Fleet:     settings.Fleet(),
		Refresh:   settings.RouteRefresh,
		MaxTopics: settings.MaxTopics,
		Topic:     func(name string) routecache.TopicConfig { return settings.Topic(name).Route },
		Logger:    g.Logger,
	}
	if settings.Redis != nil {
		g.redis, err = redisconn.Open(redisconn.Config{
			Target: settings.Redis, Fleet: settings.Fleet(), PasswordFile: settings.RedisPasswordFile, Logger: g.Logger,
		})
		if err != nil {
			return err
		}
		routes.Redis = g.redis.Client()
	}
	g.onClose(func() {
		// Redis goes first, which ends the cache's blocking read.
		if g.redis != nil {
			g.warnIf(g.redis.Close(), "closing Redis")
		}
		if g.routes != nil {
			g.routes.Close()
		}
	})
	g.routes, err = routecache.New(routes)
	return err
}

func (g *gateway) openPool(ctx context.Context, counters *telemetry.Counters) (err error) {
	g.pool, err = producerpool.New(producerpool.Config{
		Routes:          g.routes,
		Backend:         g.client,
		MaxPendingBytes: g.Settings.MaxPendingBytes,
		Topic:           func(name string) *producerpool.TopicConfig { return g.Settings.Producer(name, g.live.Load().Config) },
		OnSettled:       counters.Settled,
		OnCutover:       counters.Cutover,
		Logger:          g.Logger,
	})
	if err != nil {
		return err
	}
	g.onClose(func() {
		if !g.stopping.Load() { // The start failed, so there is nothing to wait for.
			g.warnIf(g.pool.Close(ctx), "closing the producers")
		}
	})
	return nil
}

func (g *gateway) openPublisher(counters *telemetry.Counters) {
	keys := idempotency.Config{
		Next:     g.pool,
		Pool:     g.pool,
		Routes:   g.routes,
		Fleet:    g.Settings.Fleet(),
		Window:   func(topic string) time.Duration { return g.Settings.Topic(topic).IdempotencyWindow },
		OnFailed: counters.Failed,
		Logger:   g.Logger,
	}
	keys.Finder, _ = g.client.(backend.Finder)
	if g.redis != nil {
		keys.Redis = g.redis.Client()
	}
	g.publisher = idempotency.New(keys)
	g.onClose(g.publisher.Close)
	g.first = g.publisher
}

func (g *gateway) openChecker() {
	g.checker = msgcheck.New(msgcheck.Config{
		Client: g.client, Routes: g.routes, Refresh: g.Settings.RouteRefresh, MaxTopics: g.Settings.MaxTopics, Logger: g.Logger,
		Strict: func(topic string, spooled bool) bool { // A reload must not turn accepted messages into dead letters.
			return g.live.Load().Topic(topic).Strict && (!spooled || g.Settings.Topic(topic).Strict)
		},
	})
	g.onClose(g.checker.Close)
}
