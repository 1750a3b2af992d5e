package redisconn

import (
	"context"
	"errors"
	"net"
	"time"

	"github.com/redis/go-redis/v9"
)

// ErrDown is the result of every command while the breaker is open.
var ErrDown = errors.New("redis is down, and is skipped until it answers again")

// unguardedKey marks the contexts that bypass the breaker: the monitor's, and those of commands that
// have passed it already. go-redis uses a command's context for the handshake of a new connection.
type unguardedKey struct{}

func unguarded(ctx context.Context) context.Context {
	return context.WithValue(ctx, unguardedKey{}, true)
}

// A breaker is a hook that reports failures to health, and skips Redis while it is down.
type breaker struct {
	health  *health
	silence *silenceLimit
}

func (b *breaker) DialHook(next redis.DialHook) redis.DialHook { return next }

func (b *breaker) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, cmd redis.Cmder) error {
		return b.guard(ctx, cmd.Name() == "xread", func(ctx context.Context) error { return next(ctx, cmd) })
	}
}

func (b *breaker) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return func(ctx context.Context, cmds []redis.Cmder) error {
		ran := false
		err := b.guard(ctx, false, func(ctx context.Context) error {
			ran = true
			return next(ctx, cmds)
		})
		if !ran {
			for _, cmd := range cmds {
				cmd.SetErr(err)
			}
		}
		return err
	}
}

func (b *breaker) guard(ctx context.Context, blocking bool, run func(context.Context) error) error {
	if ctx.Value(unguardedKey{}) != nil {
		return run(ctx)
	}
	if ctx.Value(bulkKey{}) != nil {
		b.silence.expectLoad()
	}
	usable := b.health.current.Load().usable
	switch {
	case usable.Err() != nil:
		return ErrDown
	case ctx.Err() != nil:
		return ctx.Err()
	case blocking:
		ctx = unguarded(ctx)
	default:
		ctx = usable // The caller's deadline cannot tell a busy Redis from a silent one.
	}
	err := run(ctx)
	if err == nil {
		return nil
	}
	if cause, known := refusal(err); known {
		b.health.report(cause, err)
	} else if isOutage(ctx, err) {
		b.health.report(unreachable, err)
	} else if usable.Err() != nil && !IsReply(err) {
		return ErrDown
	}
	return err
}

// isOutage reports whether Redis failed. An error reply is no outage, nor is a caller that stopped waiting.
func isOutage(ctx context.Context, err error) bool {
	if err == nil || IsReply(err) || errors.Is(ctx.Err(), context.Canceled) ||
		errors.Is(err, ErrDown) || errors.Is(err, redis.ErrClosed) || errors.Is(err, net.ErrClosed) ||
		errors.Is(err, redis.ErrPoolTimeout) {
		return false
	}
	// The socket's deadline can fire a moment before the context's.
	deadline, limited := ctx.Deadline()
	return !limited || time.Now().Before(deadline)
}

// IsReply reports whether the error is Redis's own answer.
func IsReply(err error) bool {
	_, ok := errors.AsType[redis.Error](err)
	return ok
}

// noReplay is a hook on each node of a cluster. The cluster client has one setting for following redirections
// and for repeating commands after network errors. This hook hides the type of those errors, so nothing is repeated.
type noReplay struct{ cluster *redis.ClusterClient }

func (noReplay) DialHook(next redis.DialHook) redis.DialHook { return next }

func (noReplay) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return next
}

func (n noReplay) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, cmd redis.Cmder) error {
		err := next(ctx, cmd)
		if !isOutage(ctx, err) {
			return err
		}
		if cmd.Name() != "cluster" && cmd.Name() != "hello" {
			n.cluster.ReloadState(ctx) // The node may have been replaced.
		}
		return errors.New("cluster node: " + err.Error())
	}
}
