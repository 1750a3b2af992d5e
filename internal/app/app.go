// Package app wires the gateway's parts together, and runs them from binding to the end of the drain.
package app

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"

	"mqgateway/internal/auth"
	"mqgateway/internal/config"
)

// Options are what a gateway runs with.
type Options struct {
	Settings *config.Config
	// Reload reads the settings again. With nil, they never change.
	Reload func() (*config.Config, error)
	// Logger must come from NewLogger.
	Logger  *slog.Logger
	Version string
}

type gateway struct {
	Options
	live atomic.Pointer[liveSettings]
	log  *lineQueue

	// dev is set on the embedded cluster. Every caller may then pause and resume, unless there is an admin token.
	dev     bool
	callers *auth.Callers

	connections           connections
	listener, opsListener net.Listener // opsListener is nil when it is off
	server, opsServer     *http.Server

	stages

	// detached is read-locked by each request that may outlast its handler. Unlike a WaitGroup, it allows a start during the wait.
	detached sync.RWMutex
	stopping atomic.Bool
	drained  chan struct{}
	// closers run in reverse order.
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

// open binds first, so that a port in use fails the start. It waits for no other server.
func (g *gateway) open(ctx context.Context) error {
	g.openProcess(ctx)
	if err := g.bind(ctx); err != nil {
		return err
	}
	if err := g.openCallers(); err != nil {
		return err
	}
	g.runUntilClose(ctx, g.callers.Follow)
	files := filesOf(g.Settings) // The stages read the schemas, and a change after that must be noticed.
	counters, err := g.openStages(ctx)
	if err != nil {
		return err
	}
	if _, rereadable := files[g.Settings.File]; g.Reload != nil && (rereadable || g.Settings.File == "" && len(files) > 0) {
		g.runUntilClose(ctx, func(ctx context.Context) { g.followSettings(ctx, files) })
	}
	if err := g.openTransactions(counters); err != nil {
		return err
	}
	return g.openServers(ctx, counters)
}

// openProcess sets up the log and the memory limit.
func (g *gateway) openProcess(ctx context.Context) {
	g.drained, g.log = make(chan struct{}), g.Logger.Handler().(queuedHandler).queue
	g.onClose(g.log.flush)
	g.onClose(g.awaitDetached) // It runs after the stages have closed, which ends all waits.
	slog.SetDefault(g.Logger)  // Libraries that use the log package would otherwise wait for stderr.
	g.runUntilClose(ctx, newMemoryMonitor(g.Settings.MaxPendingBytes, g.Logger).run)
	for _, warning := range g.Settings.Warnings {
		g.Logger.Warn(warning)
	}
}

func (g *gateway) onClose(closer func()) { g.closers = append(g.closers, closer) }

// runUntilClose starts background work that must go on after the signal, through the whole drain.
func (g *gateway) runUntilClose(ctx context.Context, work func(context.Context)) {
	ctx, stop := context.WithCancel(ctx)
	var worker sync.WaitGroup
	worker.Go(func() { work(ctx) })
	g.onClose(func() {
		stop()
		worker.Wait()
	})
}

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

func (g *gateway) bind(ctx context.Context) error {
	files, err := maxOpenFiles()
	if err != nil {
		return fmt.Errorf("reading the limit of open files: %w", err)
	}
	// The reserve is for brokers, Redis and files. Probes may use a quarter of it.
	reserve := min(files/4, 1024)
	g.connections.memoryIsLow = memoryIsLow

	listener, err := listen(ctx, "listen", g.Settings.Listen)
	if err != nil {
		return err
	}
	g.listener = &limitedListener{Listener: listener, connections: &g.connections, limit: files - reserve}
	g.onClose(func() { g.warnIf(g.listener.Close(), "closing the listener") })
	if g.Settings.OpsListen.Off() {
		return nil
	}
	if listener, err = listen(ctx, "ops-listen", g.Settings.OpsListen); err != nil {
		return err
	}
	g.opsListener = &limitedListener{Listener: listener, connections: &g.connections, limit: files - reserve*3/4, ops: true}
	g.onClose(func() { g.warnIf(g.opsListener.Close(), "closing the ops listener") })
	return nil
}
