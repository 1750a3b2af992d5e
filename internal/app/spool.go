package app

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"mqgateway/internal/spool"
	"mqgateway/internal/telemetry"
	"mqgateway/internal/wait"
)

// openSpool does nothing without --spool-dir.
func (g *gateway) openSpool(counters *telemetry.Counters) error {
	if g.Settings.SpoolDir == "" {
		return nil
	}
	dir := spool.Path(g.Settings.SpoolDir)
	if err := dir.Create(); err != nil {
		return fmt.Errorf("the spool %s cannot be created: %w; give --spool-dir a directory that this user may write to", dir, err)
	}
	lock, err := dir.Lock()
	if err != nil {
		return err
	}
	g.onClose(func() { g.warnIf(lock.Close(), "unlocking the spool") })

	owner := spool.Owner{Broker: g.client.Name(), Namespace: g.Settings.Namespace}
	if g.dev { // Its cluster forgets everything, so it must not get a real spool's messages.
		owner.Broker = "gateway dev"
	}
	g.spool, err = spool.Open(spool.Config{
		Dir: dir, Owner: owner, MaxBytes: g.Settings.SpoolMaxBytes, MaxTopics: g.Settings.MaxTopics,
		Next: g.publisher, Pool: g.pool, Routes: g.routes, Check: g.checker.Check,
		OnUnknown: counters.Failed, OnDead: counters.Dead, Logger: g.Logger,
	})
	if err == nil {
		g.onClose(g.spool.Close)
		g.first = g.spool
	}
	return err
}

// DrainSpool delivers what a stopped gateway left, and opens no listener. It gives up when ctx ends, or
// when nothing is delivered for --drain-timeout. It shows its progress if stdout is a terminal.
func DrainSpool(ctx context.Context, options Options, stdout io.Writer) error {
	if err := spool.Path(options.Settings.SpoolDir).Check(); err != nil {
		return err
	}
	g := &gateway{Options: options}
	defer g.close()
	g.openProcess(context.WithoutCancel(ctx))
	if _, err := g.openStages(context.WithoutCancel(ctx)); err != nil {
		return err
	}

	total, _ := g.spool.Stats().Backlog()
	progress := func(int64) {}
	if isTerminal(stdout) {
		progress = func(left int64) { _, _ = fmt.Fprintf(stdout, "%d of %d messages are left\x1b[K\r", left, total) }
	}
	err := g.awaitEmptySpool(ctx, progress)
	g.stopping.Store(true)
	g.drainStages(context.WithoutCancel(ctx), 2*replyGrace)

	stats := g.spool.Stats()
	if left, _ := stats.Backlog(); left > 0 {
		return fmt.Errorf("%d of %d messages are still in the spool: %w", left, total, err)
	}
	_, err = fmt.Fprintf(stdout, "The spool is drained. Messages: %d. Dead letters: %d. Damaged records and files: %d.\n", total, stats.DeadLetters(), stats.Damaged)
	return err
}

func (g *gateway) awaitEmptySpool(ctx context.Context, progress func(left int64)) error {
	const poll = 100 * time.Millisecond
	for before, movedAt := int64(0), time.Now(); ; {
		stats := g.spool.Stats()
		left, _ := stats.Backlog()
		if progress(left); left == 0 {
			return nil
		}
		if left != before {
			before, movedAt = left, time.Now()
		} else if time.Since(movedAt) > g.Settings.DrainTimeout {
			return stuckError(stats, g.Settings.DrainTimeout)
		}
		if wait.For(ctx, poll) != nil {
			return errors.New("the drain was interrupted")
		}
	}
}

func stuckError(stats spool.Stats, timeout time.Duration) error {
	cause := "No broker has answered"
	for _, topic := range stats.Topics {
		if topic.LastError != nil {
			cause = fmt.Sprintf("The topic %s fails with: %v", topic.Topic, topic.LastError)
			break
		}
	}
	return fmt.Errorf("nothing was delivered for %v; run it again, or raise --drain-timeout. %s", timeout, cause)
}
