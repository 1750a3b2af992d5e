package transaction

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"log/slog"
	"math/rand/v2"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/redis/go-redis/v9"
	"golang.org/x/time/rate"

	"mqgateway/internal/redisconn"
)

// In Redis a record is a string: a random stamp that changes with each write, and then JSON. A sorted set for each
// group and shard lists the open records as TOPIC:ID, by their Due. A shard is one slot of a Redis Cluster.
const (
	stampBytes = 16
	shards     = 8
	// duePerShard bounds one poll.
	duePerShard = 256
)

// swapScript does nothing unless the record has the stamp ARGV[1], and returns the record and its TTL instead.
// ARGV[2] and ARGV[3] are the new record and its TTL, ARGV[4] and ARGV[5] its Due and name. Empty means no change.
// SET is the first write, because Redis checks maxmemory only there. It also replaces a key of the wrong type.
const swapScript = `
local stamp = redis.pcall('GETRANGE', KEYS[1], 0, 15)
if type(stamp) ~= 'string' then stamp = '' end
if stamp ~= ARGV[1] then
  if stamp == '' then return {'', 0} end
  return {redis.call('GETRANGE', KEYS[1], 0, 65535), redis.call('PTTL', KEYS[1])}
end
if ARGV[2] ~= '' then redis.call('SET', KEYS[1], ARGV[2], 'PX', ARGV[3]) end
if ARGV[4] == '0' then
  redis.call('ZREM', KEYS[2], ARGV[5])
elseif ARGV[4] ~= '' then
  redis.call('ZADD', KEYS[2], ARGV[4], ARGV[5])
end
return 1
`

// A fleet reads and writes the records in Redis.
type fleet struct {
	redis                  redis.UniversalClient
	name, group            string
	script                 *redis.Script
	batcher                *redisconn.Batcher[*command]
	logger                 *slog.Logger
	failureLog, corruptLog rate.Sometimes
}

func newFleet(config Config) *fleet {
	f := &fleet{
		redis: config.Redis, name: config.Fleet, group: config.Group, script: redis.NewScript(swapScript), logger: config.Logger,
		failureLog: rate.Sometimes{Interval: 10 * time.Second}, corruptLog: rate.Sometimes{Interval: time.Second},
	}
	f.batcher = redisconn.NewBatcher(f.send)
	return f
}

type command struct {
	keys  []string
	args  []any
	reply *redis.Cmd
}

type swapResult struct {
	// After failed, the write may have been made or not.
	failed, conflict bool
	// stamp is that of the value in Redis. After a conflict, record is that value.
	stamp  string
	record record
}

// swap writes the record if Redis still has the one with that stamp.
func (f *fleet) swap(k key, stamp string, r *record, withDue bool) swapResult {
	stored := *r
	if stored.LeaseEndsAtTTL = 0; r.Owner != 0 {
		stored.LeaseEndsAtTTL = r.expires.Sub(r.leaseEnds).Milliseconds()
	}
	text, err := json.Marshal(&stored)
	if err != nil {
		return f.failed(err)
	}
	newStamp, due := strconv.FormatUint(rand.Uint64()|1<<63, 16), ""
	if withDue {
		due = strconv.FormatInt(r.Due, 10)
	}
	result := f.run(k, r.Group, stamp, newStamp+string(text), max(time.Until(r.expires).Milliseconds(), 1), due)
	if !result.conflict {
		result.stamp = newStamp
	}
	return result
}

// confirm only asks whether Redis still has the record with that stamp.
func (f *fleet) confirm(k key, stamp string) swapResult { return f.run(k, f.group, stamp, "", 0, "") }

// reindex leaves a failure to the next poll.
func (f *fleet) reindex(k key, stamp string, r *record) {
	due := int64(0)
	if r.Group == f.group {
		due = r.Due
	}
	f.run(k, f.group, stamp, "", 0, strconv.FormatInt(due, 10))
}

func (f *fleet) run(k key, group, stamp, value string, ttl int64, due string) swapResult {
	name := k.topic + ":" + k.id
	shard := int(crc32.ChecksumIEEE([]byte(name)) % shards)
	cmd := &command{
		keys: []string{redisconn.TransactionKey(f.name, shard, name), redisconn.DueTransactionsKey(f.name, shard, group)},
		args: []any{stamp, value, ttl, due, name},
	}
	f.batcher.Do(cmd)
	reply, err := cmd.reply.Result()
	if err != nil {
		return f.failed(err)
	}
	found, conflict := reply.([]any)
	if !conflict || len(found) != 2 {
		return swapResult{stamp: stamp}
	}
	text, _ := found[0].(string)
	left, _ := found[1].(int64)
	result := swapResult{conflict: true, stamp: strings.Clone(text[:min(len(text), stampBytes)])}
	if result.record, err = parseRecord(text, time.Duration(left)*time.Millisecond); err != nil {
		f.corruptLog.Do(func() { f.logger.Warn("ignoring corrupt data in Redis", "key", cmd.keys[0], "error", err) })
	}
	return result
}

// parseRecord returns no record for no text, and after an error.
func parseRecord(text string, ttl time.Duration) (r record, err error) {
	if text == "" {
		return r, nil
	}
	if err := json.Unmarshal([]byte(text[min(len(text), stampBytes):]), &r); err != nil {
		return record{}, err
	}
	if r.rank() == 0 || r.Sum == "" {
		return record{}, fmt.Errorf("a record with the state %.40q and the sum %.40q", r.State, r.Sum)
	}
	if ttl < 0 { // Somebody has removed the expiry. The next write restores it.
		ttl = openLife
	}
	r.expires = time.Now().Add(ttl)
	r.leaseEnds = time.Now().Add(min(ttl-time.Duration(r.LeaseEndsAtTTL)*time.Millisecond, longestLease))
	return r, nil
}

// send takes no context, because a change that is given up halfway is of no use. The Redis client bounds the wait.
func (f *fleet) send(commands []*command) {
	ctx, pipe := context.Background(), f.redis.Pipeline()
	for _, cmd := range commands {
		cmd.reply = f.script.EvalSha(ctx, pipe, cmd.keys, cmd.args...)
	}
	_, _ = pipe.Exec(ctx) // Each command has its own error.
	for _, cmd := range commands {
		if redis.HasErrorPrefix(cmd.reply.Err(), "NOSCRIPT") {
			cmd.reply = f.script.Eval(ctx, pipe, cmd.keys, cmd.args...)
		}
	}
	if pipe.Len() > 0 {
		_, _ = pipe.Exec(ctx)
	}
}

// due also renews the lists' expiry, so that they go with the group's last sidecar.
func (f *fleet) due(ctx context.Context, now int64) (keys []key) {
	var lists [shards]*redis.StringSliceCmd
	_, err := f.redis.Pipelined(ctx, func(pipe redis.Pipeliner) error {
		for shard := range lists {
			list := redisconn.DueTransactionsKey(f.name, shard, f.group)
			lists[shard] = pipe.ZRangeByScore(ctx, list, &redis.ZRangeBy{Min: "-inf", Max: strconv.FormatInt(now, 10), Count: duePerShard})
			pipe.PExpire(ctx, list, openLife)
		}
		return nil
	})
	if err != nil && ctx.Err() == nil {
		f.failed(err)
	}
	for _, list := range lists {
		for _, name := range list.Val() {
			topic, id, _ := strings.Cut(name, ":")
			keys = append(keys, key{topic, id})
		}
	}
	return keys
}

func (f *fleet) failed(err error) swapResult {
	if !errors.Is(err, redisconn.ErrDown) { // The outage has been logged.
		f.failureLog.Do(func() {
			f.logger.Warn("cannot share transactions through Redis; this sidecar remembers its own", "error", err)
		})
	}
	return swapResult{failed: true}
}
