// Package app wires the gateway's parts together, and runs them from binding to the end of the drain.
package app

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"slices"
	"sync/atomic"
	"time"

	"mqgateway"
	"mqgateway/handlers"
	"mqgateway/internal/auth"
	"mqgateway/internal/backend/rocketmq"
	"mqgateway/internal/config"
	"mqgateway/internal/idempotency"
	"mqgateway/internal/msgcheck"
	"mqgateway/internal/redisconn"
	"mqgateway/internal/telemetry"
	"mqgateway/producerpool"
	"mqgateway/routecache"
)

// flushTimeout bounds the export of the last spans.
const flushTimeout = 2 * time.Second

// Options are what a gateway runs with.
type Options struct {
	Settings *config.Config
	Logger   *slog.Logger
	Version  string
}

type gateway struct {
	Options

	// allAdmins lets every caller pause and resume, unless there is an admin token.
	allAdmins bool
	callers   *auth.Callers

	listener, opsListener net.Listener // opsListener is nil when it is off
	server, opsServer     *http.Server

	client *rocketmq.Client
	redis  *redisconn.Conn // nil without Redis
	routes *routecache.Cache
	pool   *producerpool.Pool
	// publisher is the pool behind the suppression of repeats.
	publisher *idempotency.Publisher

	stopping atomic.Bool
	drained  chan struct{}
	// closers undo what was opened, last first.
	closers []func()
}

// Serve runs a gateway until ctx ends, and then drains it. It returns an error if the gateway
// could not start, or if an admitted message failed or stayed unknown after ctx ended.
func Serve(ctx context.Context, options Options) error {
	g := &gateway{Options: options}
	defer g.close()
	if err := g.open(context.WithoutCancel(ctx)); err != nil {
		return err
	}
	return g.run(ctx)
}

// open binds first, so that a taken port fails the start, and waits for no other server.
func (g *gateway) open(ctx context.Context) error {
	g.drained = make(chan struct{})
	for _, warning := range g.Settings.Warnings {
		g.Logger.Warn(warning)
	}
	if err := g.bind(ctx); err != nil {
		return err
	}
	if err := g.openCallers(); err != nil {
		return err
	}
	if err := g.openRoutes(); err != nil {
		return err
	}
	counters := telemetry.NewCounters(g.routes)
	if err := g.openPool(ctx, counters); err != nil {
		return err
	}
	if err := g.openPublisher(counters); err != nil {
		return err
	}
	return g.openServers(ctx, counters)
}

func (g *gateway) onClose(closer func()) { g.closers = append(g.closers, closer) }

func (g *gateway) close() {
	for _, closer := range slices.Backward(g.closers) {
		closer()
	}
}

func (g *gateway) warnIf(err error, message string) {
	if err != nil && !errors.Is(err, net.ErrClosed) {
		g.Logger.Warn(message, "error", err)
	}
}

func (g *gateway) bind(ctx context.Context) (err error) {
	if g.listener, err = listen(ctx, "listen", g.Settings.Listen); err != nil {
		return err
	}
	g.onClose(func() { g.warnIf(g.listener.Close(), "closing the listener") })
	if g.Settings.OpsListen.Off() {
		return nil
	}
	if g.opsListener, err = listen(ctx, "ops-listen", g.Settings.OpsListen); err != nil {
		return err
	}
	g.onClose(func() { g.warnIf(g.opsListener.Close(), "closing the ops listener") })
	return nil
}

func (g *gateway) openRoutes() (err error) {
	settings := g.Settings
	g.client, err = rocketmq.New(settings.RocketMQ(g.Logger))
	if err != nil {
		return err
	}
	g.onClose(func() { g.client.Close() })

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
		Topic:           func(name string) *producerpool.TopicConfig { return &g.Settings.Topic(name).Producer },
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

func (g *gateway) openPublisher(counters *telemetry.Counters) (err error) {
	keys := idempotency.Config{
		Pool:     g.pool,
		Routes:   g.routes,
		Brokers:  g.client,
		Fleet:    g.Settings.Fleet(),
		Window:   func(topic string) time.Duration { return g.Settings.Topic(topic).IdempotencyWindow },
		OnFailed: counters.Failed,
		Logger:   g.Logger,
	}
	if g.redis != nil {
		keys.Redis = g.redis.Client()
	}
	if g.publisher, err = idempotency.New(keys); err != nil {
		return err
	}
	g.onClose(g.publisher.Close)
	return nil
}

func (g *gateway) openServers(ctx context.Context, counters *telemetry.Counters) error {
	tracing := telemetry.NewTracing(ctx, g.Version, g.Logger)
	g.onClose(func() {
		ctx, cancel := context.WithTimeout(ctx, flushTimeout)
		defer cancel()
		g.warnIf(tracing.Close(ctx), "exporting the last spans")
	})
	checker := msgcheck.New(msgcheck.Config{
		Client: g.client, Routes: g.routes, Refresh: g.Settings.RouteRefresh, MaxTopics: g.Settings.MaxTopics, Logger: g.Logger,
		Strict: func(topic string) bool { return g.Settings.Topic(topic).Strict },
	})
	g.onClose(checker.Close)
	var connections connectionCount
	public, err := handlers.New(handlers.Config{
		Pool:           g.pool,
		Publisher:      g.publisher,
		Routes:         g.routes,
		Ready:          g.ready,
		Drained:        g.drained,
		Connections:    connections.now,
		OpenAPI:        mqgateway.OpenAPI(),
		ValidateTopic:  rocketmq.ValidateTopic,
		CheckMessage:   checker.Check,
		Identify:       g.callers.Identify,
		TracerProvider: tracing.Provider(),
		OnProblem: func(r handlers.Report) {
			counters.Problem(r.Topic, string(r.Problem.Code), r.Problem.Detail, r.Refused)
		},
		Logger: g.Logger,
	})
	if err != nil {
		return err
	}
	g.server = newServer(public, g.Logger)
	g.server.ConnState = connections.follow
	if g.opsListener == nil {
		return nil
	}

	sources := telemetry.MetricsConfig{Counters: counters, Pool: g.pool, Version: g.Version}
	if g.redis != nil {
		sources.RedisUp = g.redis.Up
	}
	metrics, err := telemetry.NewMetrics(ctx, sources)
	if err != nil {
		return err
	}
	g.onClose(func() { g.warnIf(metrics.Close(ctx), "closing the metrics") })
	g.opsServer = newOpsServer(g.opsHandler(ctx, counters, public, metrics), g.Logger)
	return nil
}
