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

	"mqgateway/internal/auth"
	"mqgateway/internal/config"
	"mqgateway/internal/telemetry"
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

	stages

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
	g.openChecker()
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
