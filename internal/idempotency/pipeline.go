package idempotency

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/redis/go-redis/v9"

	"mqgateway/internal/redisconn"
)

// A scriptCall is a short script for any number of commands, or the full script of one.
type scriptCall struct {
	commands []*command
	short    bool
}

// send takes one round trip, and one more for the keys that the short scripts leave.
func (f *fleet) send(commands []*command) {
	var calls []scriptCall
	var claims, stores []*command
	for i, cmd := range commands {
		switch {
		case !cmd.usual:
			calls = append(calls, scriptCall{commands: commands[i : i+1]})
		case f.oneKeyEach.Load():
			calls = append(calls, scriptCall{commands: commands[i : i+1], short: true})
		case cmd.scripts == &f.claiming:
			claims = append(claims, cmd)
		default:
			stores = append(stores, cmd)
		}
	}
	for _, group := range [][]*command{stores, claims} {
		if len(group) > 0 {
			calls = append(calls, scriptCall{commands: group, short: true})
		}
	}
	for len(calls) > 0 {
		calls = f.pipeline(calls)
	}
}

// pipeline returns the calls that must follow. It takes no context, because a half-finished
// claim would block the caller's retry. The Redis client bounds the wait.
func (f *fleet) pipeline(calls []scriptCall) (next []scriptCall) {
	ctx, runs := context.Background(), make([]*redisconn.ScriptCall, len(calls))
	bulk := false
	for i, call := range calls {
		runs[i] = call.encode()
		bulk = bulk || slices.ContainsFunc(call.commands, func(cmd *command) bool { return cmd.bulk })
	}
	if bulk {
		ctx = redisconn.Bulk(ctx)
	}
	redisconn.RunScripts(ctx, f.redis, runs)
	for i, call := range calls {
		reply, err := runs[i].Reply.Slice()
		if redis.HasErrorPrefix(err, "CROSSSLOT") { // A server that is sharded behind one address.
			f.oneKeyEach.Store(true)
		}
		next = f.takeReply(call, reply, err, next)
	}
	return next
}

func (c scriptCall) encode() *redisconn.ScriptCall {
	first, keys := c.commands[0], make([]string, len(c.commands))
	for i, cmd := range c.commands {
		keys[i] = cmd.key
	}
	if c.short {
		return &redisconn.ScriptCall{Script: first.scripts.short, Keys: keys, Args: shortArguments(c.commands)}
	}
	args := []any{first.owner, first.state, first.record, first.lifetime, first.number}
	if first.corrupt != nil {
		args = append(args, *first.corrupt)
	}
	return &redisconn.ScriptCall{Script: first.scripts.full, Keys: keys, Args: args}
}

func shortArguments(commands []*command) []any {
	args := make([]any, 0, len(commands)+4)
	for len(commands) > 0 {
		first, n := commands[0], 1
		for n < len(commands) && commands[n].owner == first.owner && commands[n].lifetime == first.lifetime && commands[n].number == first.number {
			n++
		}
		args = append(args, n, first.owner, first.lifetime, first.number)
		for _, cmd := range commands[:n] {
			args = append(args, cmd.record)
		}
		commands = commands[n:]
	}
	return args
}

// takeReply gives the commands their replies, and appends to next those that need their full script.
func (f *fleet) takeReply(call scriptCall, reply []any, err error, next []scriptCall) []scriptCall {
	again := func(i int) { next = append(next, scriptCall{commands: call.commands[i : i+1]}) }
	switch {
	case call.short && redisconn.IsReply(err): // A full Redis can still answer for the keys that it has.
		for i := range call.commands {
			again(i)
		}
	case err != nil:
		for _, cmd := range call.commands {
			cmd.lost = !redisconn.IsReply(err) && !errors.Is(err, redisconn.ErrDown)
		}
		f.failed(err)
	case call.short:
		for i, cmd := range call.commands {
			if len(reply) > 0 && reply[0] == int64(i) {
				reply = reply[1:]
				again(i)
			} else {
				cmd.reply = []any{}
			}
		}
	default:
		if call.commands[0].reply = reply; len(reply) > 0 && reply[len(reply)-1] != "" {
			f.logCorrupt(call.commands[0].key, fmt.Sprint(reply[len(reply)-1]))
		}
	}
	return next
}
