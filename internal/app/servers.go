package app

import (
	"context"

	"mqgateway"
	"mqgateway/handlers"
	"mqgateway/internal/telemetry"
)

func (g *gateway) openServers(ctx context.Context, counters *telemetry.Counters) error {
	tracing := telemetry.NewTracing(ctx, g.Version, g.Logger)
	g.onClose(func() {
		ctx, cancel := context.WithTimeout(ctx, flushTimeout)
		defer cancel()
		g.warnIf(tracing.Close(ctx), "exporting the last spans")
	})
	public, err := handlers.New(handlers.Config{
		Pool:           g.pool,
		Publisher:      g.publisher,
		Routes:         g.routes,
		Ready:          g.ready,
		Drained:        g.drained,
		Connections:    func() int { return int(g.connections.open.Load()) },
		Go:             g.goDetached,
		OpenAPI:        mqgateway.OpenAPI(),
		ValidateTopic:  g.validateTopic,
		CheckMessage:   g.checker.Check,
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
	if g.opsListener == nil {
		return nil
	}

	sources := telemetry.MetricsConfig{Counters: counters, Pool: g.pool, LogDropped: g.log.dropped.Load, Version: g.Version}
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
