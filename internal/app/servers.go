package app

import (
	"context"
	"net/http"
	"strings"

	"mqgateway"
	"mqgateway/api"
	"mqgateway/handlers"
	"mqgateway/internal/ops"
	"mqgateway/internal/telemetry"
)

func (g *gateway) openServers(ctx context.Context, counters *telemetry.Counters) error {
	tracer, flushSpans := telemetry.NewTracing(ctx, g.Version, g.Logger)
	g.onClose(func() { g.warnIf(flushSpans(), "exporting the last spans") })
	config := handlers.Config{
		Pool:            g.pool,
		Publisher:       g.first,
		Routes:          g.routes,
		Ack:             func(topic string) api.Ack { return api.Ack(g.live.Load().Topic(topic).Ack) },
		Defaults:        func(topic string) *handlers.Defaults { return g.live.Load().defaultsOf(topic) },
		Ready:           g.ready,
		Drained:         g.drained,
		Connections:     func() int { return int(g.connections.open.Load()) },
		Go:              g.goDetached,
		OpenAPI:         mqgateway.OpenAPI(),
		ValidateTopic:   g.client.ValidateTopic,
		CheckMessage:    g.checker.Check,
		Identify:        g.callers.Identify,
		TracerProvider:  tracer,
		MessagingSystem: g.messagingSystem(),
		OnProblem: func(r handlers.Report) {
			counters.Problem(r.Topic, string(r.Problem.Code), r.Problem.Detail, r.Refused)
		},
		OnMessages: counters.CallerMessages,
		Logger:     g.Logger,
	}
	if g.spool != nil {
		config.Spool = g.spool.Describe
	}
	g.offerTransactions(&config)
	public, err := handlers.New(config)
	if err != nil {
		return err
	}
	g.server = newServer(public, g.Logger)
	if g.opsListener == nil {
		return nil
	}
	return g.openOpsServer(ctx, counters, public)
}

func (g *gateway) openOpsServer(ctx context.Context, counters *telemetry.Counters, public http.Handler) (err error) {
	sources := telemetry.MetricsConfig{
		System: g.messagingSystem(), Counters: counters, Pool: g.pool, Spool: g.spool, Transactions: g.transactions != nil, LogDropped: g.log.dropped.Load, Version: g.Version}
	config := ops.Config{
		Public: public, Version: g.Version, Fleet: g.Settings.Fleet(), Ready: g.ready,
		Counters: counters, Pool: g.pool, Routes: g.routes, Client: g.client, Spool: g.spool,
	}
	if g.redis != nil {
		sources.RedisUp, config.RedisAddress, config.Redis = g.redis.Up, g.Settings.Redis.String(), g.redis
	}
	if config.Metrics, err = telemetry.NewMetrics(ctx, sources); err != nil {
		return err
	}
	g.runUntilClose(ctx, counters.KeepHistory)
	g.opsServer = newOpsServer(ops.New(config), g.Logger)
	return nil
}

func (g *gateway) goDetached(request func()) {
	g.detached.RLock()
	go func() {
		defer g.detached.RUnlock()
		request()
	}()
}

func (g *gateway) awaitDetached() {
	g.detached.Lock()
	defer g.detached.Unlock()
}

// messagingSystem is the broker's name in OpenTelemetry's conventions.
func (g *gateway) messagingSystem() string { return strings.ToLower(g.client.Name()) }
