package idempotency

import (
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"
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
	claiming, releasing scripts
	// oneKeyEach is set for a Cluster, where the keys of a script must share a slot. Ours seldom do.
	oneKeyEach atomic.Bool
	batcher    redisBatcher
	// Large requests take separate turns for results, so that those do not wait for the claims of later requests.
	claimTurns, resultTurns chan struct{}
	logger                  *slog.Logger
	failureLog, corruptLog  rate.Sometimes
}

type scripts struct{ full, short *redis.Script }

func newFleet(client redis.UniversalClient, name string, logger *slog.Logger) *fleet {
	f := &fleet{
		redis: client, name: name, logger: logger,
		claiming:   scripts{redis.NewScript(claimScript), redis.NewScript(shortClaimScript)},
		releasing:  scripts{redis.NewScript(releaseScript), redis.NewScript(shortStoreScript)},
		failureLog: rate.Sometimes{Interval: 10 * time.Second}, corruptLog: rate.Sometimes{Interval: time.Second},
		claimTurns: make(chan struct{}, largeAtOnce), resultTurns: make(chan struct{}, largeAtOnce),
	}
	_, isCluster := client.(*redis.ClusterClient)
	f.oneKeyEach.Store(isCluster)
	f.batcher = newRedisBatcher(f.send)
	return f
}

// A command claims or releases one key. Its reply is nil if it failed, and empty if a short script has done the work.
type command struct {
	scripts           *scripts
	claim             *claim
	key, owner, state string
	record            []byte
	// number is a claim's term, or a release's absent_since. Both it and lifetime are in milliseconds.
	lifetime, number int64
	// corrupt is a record in Redis that could not be read.
	corrupt *string
	// usual is set if the short script may be enough.
	usual bool
	reply []any
	// lost is set if the command may have run, although it has no reply.
	lost bool
	// bulk is set if the request has many commands.
	bulk bool
	// deadline is the last moment at which it may be sent.
	deadline time.Time
	sent     bool
}

func (f *fleet) command(scripts *scripts, l lease, c *claim, lifetime time.Duration, number int64) *command {
	state := stateNew
	switch {
	case c.record.Stored != nil:
		state = stateStored
	case c.record.MaybeStored:
		state = stateUnknown
	}
	return &command{
		scripts: scripts, claim: c, key: redisconn.IdempotencyKey(f.name, l.topic, c.id),
		owner: l.owner, state: state, record: c.marshal(), lifetime: lifetime.Milliseconds(), number: number,
		usual: scripts == &f.claiming && state == stateNew || c.claimed && scripts == &f.releasing && state == stateStored,
	}
}

// claim claims in Redis the keys that were already claimed in memory.
func (f *fleet) claim(l lease, claims []*claim) {
	term := max(time.Until(l.deadline), 0) + claimGrace
	commands := make([]*command, len(claims))
	for i, c := range claims {
		commands[i] = f.command(&f.claiming, l, c, term+c.record.lifetime(l.window), term.Milliseconds())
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
				cmd.corrupt, cmd.usual, cmd.reply = &text, false, nil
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
			commands = append(commands, f.command(&f.releasing, l, c, c.record.lifetime(l.window), c.record.absentSince))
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
