package routecache

import (
	"context"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	"mqgateway/internal/redisconn"

	"github.com/redis/go-redis/v9"
	"golang.org/x/time/rate"
)

const (
	// redisWait is the deadline of one Redis command. The gateway's own client waits
	// longer for a command that has begun, while Redis makes progress.
	redisWait = 250 * time.Millisecond
	// leaseTime is how long only one sidecar may look a topic up. The lease is kept after a failure,
	// so this is also the time between a fleet's retries.
	leaseTime = 2 * time.Second
	// keepFor outlasts a long weekend without traffic; keepBrieflyFor is for topics that do not exist.
	keepFor        = 7 * 24 * time.Hour
	keepBrieflyFor = 10 * time.Minute
	maxEntryBytes  = 4 << 20
)

// Every script touches one key, so that Redis Cluster can run it. Each first deletes a corrupt key.
// It returns the time, the entry, 1 if it granted the lease or made the write, and what it deleted.
//
// Redis checks maxmemory only at a script's first write, and lets DEL, HDEL and PEXPIRE pass. So
// the first write of every script here is a SET or an HSET.
const scriptPrelude = `
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)
local key, removed = KEYS[1], ''
local kind = redis.call('TYPE', key).ok
if kind ~= 'hash' and kind ~= 'none' then
  removed = 'a ' .. kind .. ' where a hash belongs'
elseif redis.call('HSTRLEN', key, 'entry') > tonumber(ARGV[1]) then
  removed = 'an oversized entry'
end
if removed ~= '' then
  redis.call('SET', key, '')
  redis.call('DEL', key)
end
local fields = redis.call('HMGET', key, 'entry', 'fetched_at', 'lease_until')
local entry = fields[1] or ''
`

// readScript grants the lease if the entry is at least ARGV[2] ms old and nobody else holds it.
const readScript = scriptPrelude + `
local maxAge, lease = tonumber(ARGV[2]), tonumber(ARGV[3])
local age, leased = now - (tonumber(fields[2]) or 0), (tonumber(fields[3]) or 0) - now
if maxAge < 0 or (entry ~= '' and age >= -lease and age < maxAge) or (leased > 0 and leased <= lease) then
  return {now, entry, 0, removed}
end
redis.call('HSET', key, 'lease_until', string.format('%.0f', now + lease))
if entry == '' then redis.call('PEXPIRE', key, lease) end
return {now, entry, 1, removed}
`

// writeScript replaces the entry only if it still is ARGV[2].
const writeScript = scriptPrelude + `
if entry ~= ARGV[2] then return {now, entry, 0, removed} end
redis.call('HSET', key, 'entry', ARGV[3], 'fetched_at', ARGV[4])
if fields[2] ~= ARGV[4] then redis.call('HDEL', key, 'lease_until') end
redis.call('PEXPIRE', key, ARGV[5])
return {now, '', 1, removed}
`

const releaseScript = `return redis.call('HDEL', KEYS[1], 'lease_until')`

// fleet reads and writes the entries in Redis.
type fleet struct {
	redis                                   redis.UniversalClient
	name                                    string
	readScript, writeScript, positionScript *redis.Script
	announceScript, releaseScript           *redis.Script
	// batcher takes all work on single topics. They share round trips, and leave connections free for idempotency keys.
	batcher         *redisconn.Batcher[*redisconn.ScriptCall]
	log             *slog.Logger
	corruptWarnings rate.Sometimes
	// lastClock gives the fleet's time while Redis is down.
	lastClock atomic.Pointer[clock]
}

// decoded is an entry with its text in Redis.
type decoded struct {
	entry entry
	text  string
}

// A view is a topic's entry as Redis held it at one moment.
type view struct {
	decoded
	clock clock
	// granted says that the lease was given, or that the write was made.
	granted bool
}

func newFleet(ctx context.Context, client redis.UniversalClient, name string, log *slog.Logger) *fleet {
	return &fleet{
		batcher: redisconn.NewBatcher(func(calls []*redisconn.ScriptCall) {
			ctx, cancel := context.WithTimeout(ctx, redisWait)
			defer cancel()
			redisconn.RunScripts(ctx, client, calls)
		}),
		redis: client, name: name, log: log, corruptWarnings: rate.Sometimes{Interval: warningSpacing},
		readScript: redis.NewScript(readScript), writeScript: redis.NewScript(writeScript), positionScript: redis.NewScript(positionScript),
		announceScript: redis.NewScript(announceScript), releaseScript: redis.NewScript(releaseScript),
	}
}

// load reads a topic's entry, and asks for the lease if it is maxAge old or older.
// If it is still the last one, it is not decoded again.
func (f *fleet) load(topic string, maxAge time.Duration, last decoded) (view, error) {
	return f.run(f.readScript, topic, last, maxAge.Milliseconds(), leaseTime.Milliseconds())
}

// swap stores text in place of the entry that was seen. If it has changed, the new one is returned.
func (f *fleet) swap(topic string, seen view, e entry, text string) (view, error) {
	keep := keepFor
	if e.gone || e.route.onlyTemplate() {
		keep = max(keepBrieflyFor, time.Duration(e.pausedUntil-seen.clock.now())*time.Millisecond)
	}
	return f.run(f.writeScript, topic, seen.decoded, seen.text, text, e.fetchedAt, keep.Milliseconds())
}

// release gives the lease back after a look-up that left nothing to store.
func (f *fleet) release(topic string) error {
	return f.call(f.releaseScript, redisconn.TopicKey(f.name, topic)).Err()
}

func (f *fleet) call(script *redis.Script, key string, args ...any) *redis.Cmd {
	call := &redisconn.ScriptCall{Script: script, Keys: []string{key}, Args: args}
	f.batcher.Do(call)
	return call.Reply
}

func (f *fleet) run(script *redis.Script, topic string, last decoded, args ...any) (view, error) {
	key, before := redisconn.TopicKey(f.name, topic), time.Now()
	reply, err := f.call(script, key, append([]any{maxEntryBytes}, args...)...).Slice()
	if err != nil {
		return view{}, err
	}
	if len(reply) != 4 {
		return view{}, fmt.Errorf("a script answered with %d values, not 4", len(reply))
	}
	now, _ := reply[0].(int64)
	text, _ := reply[1].(string)
	v := view{decoded: decoded{text: text}, granted: reply[2] == int64(1), clock: clock{millis: now, before: before, after: time.Now()}}
	f.lastClock.Store(new(v.clock))
	removed, _ := reply[3].(string)
	f.warnCorrupt(key, removed)
	if text == last.text && last.entry.fetchedAt != 0 {
		v.decoded = last
	} else if text != "" {
		if v.entry, err = decodeEntry(text, now); err != nil {
			f.warnCorrupt(key, err.Error())
		}
	}
	return v, nil
}

// warnCorrupt does nothing if the cause is empty.
func (f *fleet) warnCorrupt(key, cause string) {
	if cause != "" {
		f.corruptWarnings.Do(func() { f.log.Warn("replacing corrupt data in Redis", "key", key, "error", cause) })
	}
}
