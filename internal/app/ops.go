package app

import (
	"context"
	"net/http"
	"sync"

	"mqgateway/internal/ops"
	"mqgateway/internal/telemetry"
)

// opsHandler also starts the sampling for the status page's charts.
func (g *gateway) opsHandler(ctx context.Context, counters *telemetry.Counters, public, metrics http.Handler) http.Handler {
	ctx, stop := context.WithCancel(ctx)
	var sampling sync.WaitGroup
	sampling.Go(func() { counters.KeepHistory(ctx) })
	g.onClose(func() {
		stop()
		sampling.Wait()
	})
	config := ops.Config{
		Public: public, Metrics: metrics, Version: g.Version, Fleet: g.Settings.Fleet(), Ready: g.ready,
		Counters: counters, Pool: g.pool, Routes: g.routes, Client: g.client,
	}
	if g.redis != nil {
		config.RedisAddress, config.Redis = g.Settings.Redis.String(), g.redis
	}
	return ops.New(config)
}
