package redisconn

import (
	"context"

	"github.com/redis/go-redis/v9"
)

// A ScriptCall is one run of a script.
type ScriptCall struct {
	Script *redis.Script
	Keys   []string
	Args   []any
	// Reply is set by RunScripts, and holds the call's result or its error.
	Reply *redis.Cmd
}

// RunScripts makes the calls in one round trip, and in one more if Redis lacks a script.
// After a network error, a cluster client may make a call twice.
func RunScripts(ctx context.Context, client redis.Cmdable, calls []*ScriptCall) {
	pipe := client.Pipeline()
	for _, call := range calls {
		call.Reply = call.Script.EvalSha(ctx, pipe, call.Keys, call.Args...)
	}
	_, _ = pipe.Exec(ctx) // Each call has its own error.
	for _, call := range calls {
		if redis.HasErrorPrefix(call.Reply.Err(), "NOSCRIPT") {
			call.Reply = call.Script.Eval(ctx, pipe, call.Keys, call.Args...)
		}
	}
	_, _ = pipe.Exec(ctx) // An empty pipeline sends nothing.
}
