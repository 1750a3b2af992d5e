package idempotency

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"
	"golang.org/x/time/rate"

	"mqgateway/internal/redisconn"
)

// claimGrace is the time after a request's deadline in which it must have recorded its results.
const claimGrace = 2 * time.Second

// fleet reads and writes the keys in Redis. If Redis fails, only this process's memory decides a claim.
type fleet struct {
	redis               redis.UniversalClient
	name                string
	claiming, releasing *redis.Script
	batcher             redisBatcher
	// Large requests take separate turns for results, so that those do not wait for the claims of later requests.
	claimTurns, resultTurns chan struct{}
	logger                  *slog.Logger
	failureLog, corruptLog  rate.Sometimes
}

func newFleet(client redis.UniversalClient, name string, logger *slog.Logger) *fleet {
	f := &fleet{
		redis: client, name: name, logger: logger,
		claiming: redis.NewScript(claimScript), releasing: redis.NewScript(releaseScript),
		failureLog: rate.Sometimes{Interval: 10 * time.Second}, corruptLog: rate.Sometimes{Interval: time.Second},
		claimTurns: make(chan struct{}, largeAtOnce), resultTurns: make(chan struct{}, largeAtOnce),
	}
	f.batcher = newRedisBatcher(f.send)
	return f
}

// A command is one script's run on one key. Its reply is nil if it failed.
type command struct {
	script *redis.Script
	claim  *claim
	key    string
	args   []any
	reply  []any
	// lost is set if the command may have run, although it has no reply.
	lost bool
	// bulk is set if the request has many commands.
	bulk bool
	// deadline is the last moment at which it may be sent.
	deadline time.Time
	sent     bool
}

func (f *fleet) command(script *redis.Script, l lease, c *claim, lifetime time.Duration, more ...any) *command {
	state := stateNew
	switch {
	case c.record.Stored != nil:
		state = stateStored
	case c.record.MaybeStored:
		state = stateUnknown
	}
	text, err := json.Marshal(&c.record)
	if err != nil {
		f.failed(err)
	}
	return &command{
		script: script, claim: c, key: redisconn.IdempotencyKey(f.name, l.topic, c.id),
		args: append([]any{l.owner, state, text, lifetime.Milliseconds()}, more...),
	}
}

// claim claims in Redis the keys that were already claimed in memory.
func (f *fleet) claim(l lease, claims []*claim) {
	term := max(time.Until(l.deadline), 0) + claimGrace
	commands := make([]*command, len(claims))
	for i, c := range claims {
		commands[i] = f.command(f.claiming, l, c, term+c.record.lifetime(l.window), term.Milliseconds())
	}
	// The second pass replaces the records that the first could not read.
	for range 2 {
		f.batcher.run(commands, l.deadline, f.claimTurns)
		var corrupt []*command
		for _, cmd := range commands {
			if !cmd.sent {
				cmd.claim.busy, cmd.claim.timedOut = true, true
			}
			if cmd.claim.claimed = cmd.reply != nil || cmd.lost; len(cmd.reply) != 4 {
				continue
			}
			state, _ := cmd.reply[0].(string)
			text, _ := cmd.reply[1].(string)
			number, _ := cmd.reply[2].(int64)
			if err := cmd.claim.adopt(state, text, number); err != nil {
				f.logCorrupt(cmd.key, err.Error())
				cmd.args, cmd.reply = append(cmd.args, text), nil
				corrupt = append(corrupt, cmd)
			}
		}
		commands = corrupt
	}
}

// adopt copies claimScript's answer into the claim.
func (c *claim) adopt(state, text string, number int64) error {
	if state == stateNew {
		return nil
	}
	var r record
	if err := json.Unmarshal([]byte(text), &r); err != nil {
		return err
	}
	if len(r.Sum) != 2*sumBytes || r.Delay < 0 || r.Delay > maxDelayMillis || (r.Stored != nil) != (state == stateStored) {
		return fmt.Errorf("a record that does not fit the state %s", state)
	}
	switch state {
	case stateBusy:
		c.busy = true
		return nil
	case stateStored:
		r.MaybeStored = r.MaybeStored || c.record.MaybeStored
		c.shared, c.remaining = true, time.Duration(max(number, 1))*time.Millisecond
	default:
		r.MaybeStored, r.absentSince = true, number
		if own := &c.record; own.Sum == r.Sum {
			if r.Since = min(r.Since, own.Since); own.MaybeStored {
				r.Delay, r.Brokers = max(r.Delay, own.Delay), union(r.Brokers, own.Brokers)
			}
		}
		if c.unshared {
			r.absentSince = 0 // Redis missed an attempt, which may be newer than the brokers' answers.
		}
	}
	c.record = r
	return nil
}

// release also writes the keys that could not be claimed in Redis, in case it is up again.
func (f *fleet) release(l lease, claims []*claim) {
	var commands []*command
	for _, c := range claims {
		if !c.busy && !c.shared {
			commands = append(commands, f.command(f.releasing, l, c, c.record.lifetime(l.window), c.record.absentSince))
		}
	}
	f.write(commands, l.deadline)
}

// write runs releases, and marks the claims that Redis took. The rest are left to the backlog.
func (f *fleet) write(commands []*command, deadline time.Time) {
	f.batcher.run(commands, deadline, f.resultTurns)
	for _, cmd := range commands {
		cmd.claim.shared = cmd.reply != nil
	}
}

// send takes one round trip, or two if a server does not know a script yet.
func (f *fleet) send(commands []*command) {
	if unknown := f.pipeline((*redis.Script).EvalSha, commands); len(unknown) > 0 {
		f.pipeline((*redis.Script).Eval, unknown)
	}
}

type evaluator func(*redis.Script, context.Context, redis.Scripter, []string, ...any) *redis.Cmd

// pipeline returns the commands that were answered with NOSCRIPT. It takes no context,
// because a half-finished claim would block the caller's retry. The Redis client bounds the wait.
func (f *fleet) pipeline(evaluate evaluator, commands []*command) (unknown []*command) {
	ctx, pipe := context.Background(), f.redis.Pipeline()
	if slices.ContainsFunc(commands, func(cmd *command) bool { return cmd.bulk }) {
		ctx = redisconn.Bulk(ctx)
	}
	answers := make([]*redis.Cmd, len(commands))
	for i, cmd := range commands {
		answers[i] = evaluate(cmd.script, ctx, pipe, []string{cmd.key}, cmd.args...)
	}
	_, _ = pipe.Exec(ctx) // Each command has its own error.
	for i, cmd := range commands {
		reply, err := answers[i].Slice()
		cmd.reply = reply
		switch {
		case redis.HasErrorPrefix(err, "NOSCRIPT"):
			unknown = append(unknown, cmd)
		case err != nil:
			cmd.lost = !redisconn.IsReply(err) && !errors.Is(err, redisconn.ErrDown)
			f.failed(err)
		case len(reply) > 0 && reply[len(reply)-1] != "":
			f.logCorrupt(cmd.key, fmt.Sprint(reply[len(reply)-1]))
		}
	}
	return unknown
}

func (f *fleet) failed(err error) {
	if !errors.Is(err, redisconn.ErrDown) { // The outage has been logged.
		f.failureLog.Do(func() {
			f.logger.Warn("cannot share idempotency keys through Redis; this sidecar remembers its own", "error", err)
		})
	}
}

func (f *fleet) logCorrupt(key, cause string) {
	f.corruptLog.Do(func() { f.logger.Warn("replacing corrupt data in Redis", "key", key, "error", cause) })
}
