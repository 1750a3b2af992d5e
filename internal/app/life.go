package app

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"sync"
	"time"

	"mqgateway/internal/wait"
	"mqgateway/producerpool"
)

const (
	// readyPing leaves time to ask Redis too, since Kubernetes gives a probe one second by default.
	readyPing    = 750 * time.Millisecond
	contactRetry = time.Second
	// replyGrace lets the last replies reach their callers once every message has its result.
	replyGrace = 2 * time.Second
)

// ready reports whether the gateway can route, or else spool.
func (g *gateway) ready(ctx context.Context) error {
	if g.stopping.Load() {
		return &producerpool.Error{Code: producerpool.CodeShuttingDown, Detail: "the gateway is shutting down"}
	}
	if g.spool != nil && g.spool.HasRoom() || len(g.routes.Snapshots()) > 0 {
		return nil
	}
	// Redis comes last, because a slow one would use up the probe's time.
	ping, cancel := context.WithTimeout(ctx, readyPing)
	defer cancel()
	if err := g.client.Ping(ping); err != nil && !g.routes.HasRoutes(ctx) {
		return err
	}
	return nil
}

// contactNameServers logs a wrong address at the start, before any message fails.
func (g *gateway) contactNameServers(ctx context.Context) {
	for first := true; ; first = false {
		attempt, cancel := context.WithTimeout(ctx, contactRetry)
		err := g.client.Ping(attempt)
		cancel()
		switch {
		case ctx.Err() != nil, err == nil && first:
			return
		case err == nil:
			g.Logger.Info("a " + g.client.RouteServer() + " answers")
			return
		case first:
			g.Logger.Warn("no "+g.client.RouteServer()+" answers yet; retrying", "error", err)
		}
		_ = wait.For(ctx, contactRetry)
	}
}

func (g *gateway) run(ctx context.Context) error {
	var workers sync.WaitGroup
	defer workers.Wait()
	ctx, fail := context.WithCancel(ctx)
	defer fail()

	broken := make(chan error, 2)
	serve := func(server *http.Server, listener net.Listener) {
		server.ConnState = g.connections.onState
		if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			broken <- fmt.Errorf("serving at %s: %w", listener.Addr(), err)
			fail()
		}
	}
	g.Logger.Info("listening", "listen", boundAddress(g.listener).String(),
		"ops_listen", boundAddress(g.opsListener).String(), "fleet", g.Settings.Fleet(), "version", g.Version)
	workers.Go(func() { serve(g.server, g.listener) })
	if g.opsServer != nil {
		workers.Go(func() { serve(g.opsServer, g.opsListener) })
	}
	workers.Go(func() { g.contactNameServers(ctx) })

	<-ctx.Done()
	err := g.shutDown(context.WithoutCancel(ctx))
	select {
	case cause := <-broken:
		return errors.Join(cause, err)
	default:
		return err
	}
}

// shutDown keeps both listeners open to the end, so that a late caller gets a 503 that says
// "not stored" instead of a broken connection that says nothing.
func (g *gateway) shutDown(ctx context.Context) error {
	failedBefore := g.pool.Stats().Failed
	g.stopping.Store(true)
	g.Logger.Info("shutting down",
		"shutdown_delay", g.Settings.ShutdownDelay.String(), "drain_timeout", g.Settings.DrainTimeout.String())
	_ = wait.For(ctx, g.Settings.ShutdownDelay)

	g.drainStages(ctx, g.Settings.DrainTimeout)

	grace, cancelGrace := context.WithTimeout(ctx, replyGrace)
	defer cancelGrace()
	for _, server := range []*http.Server{g.server, g.opsServer} {
		if server != nil && server.Shutdown(grace) != nil {
			g.warnIf(server.Close(), "closing connections")
		}
	}

	if failed := g.pool.Stats().Failed - failedBefore; failed > 0 {
		return fmt.Errorf("%d of the admitted messages failed or stayed unknown during shutdown", failed)
	}
	g.Logger.Info("drained")
	return nil
}
