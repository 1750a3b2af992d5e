package transaction

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
	"golang.org/x/time/rate"

	"mqgateway/internal/redisconn"
)

// In Redis a record is a string: a random stamp that changes with each write, and then JSON. A sorted set for each
// group and shard lists the open records as TOPIC:ID, by their Due.
const (
	stampBytes = 16
	// duePerShard bounds one poll.
	duePerShard = 1024
)

// A fleet reads and writes the records in Redis.
type fleet struct {
	redis                  redis.UniversalClient
	name, group            string
	script                 *redis.Script
	batcher                *redisconn.Batcher[*command]
	logger                 *slog.Logger
	failureLog, corruptLog rate.Sometimes
	// failedAt is the time of the last failure, or else of the start, in milliseconds since the epoch.
	failedAt atomic.Int64
}

func newFleet(config Config) *fleet {
	f := &fleet{
		redis: config.Redis, name: config.Fleet, group: config.Group, script: redis.NewScript(swapScript), logger: config.Logger,
		failureLog: rate.Sometimes{Interval: 10 * time.Second}, corruptLog: rate.Sometimes{Interval: time.Second},
	}
	f.failedAt.Store(time.Now().UnixMilli())
	f.batcher = redisconn.NewBatcher(f.send)
	return f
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
	if r.LeaseEndsAtTTL = 0; r.Owner != 0 {
		r.LeaseEndsAtTTL = r.expires.Sub(r.leaseEnds).Milliseconds()
	}
	newStamp := strconv.FormatUint(rand.Uint64()|1<<63, 16)
	text, err := json.Marshal(r)
	if err != nil {
		return f.failed(err)
	}
	cmd := &command{dueList: dueList{group: r.Group}, key: k, stamp: stamp, value: append([]byte(newStamp), text...), ttl: max(time.Until(r.expires).Milliseconds(), 1)}
	if withDue {
		cmd.due = strconv.FormatInt(r.Due, 10)
	}
	result := f.run(cmd)
	if !result.conflict {
		result.stamp = newStamp
	}
	return result
}

// confirm only asks whether Redis still has the record with that stamp.
func (f *fleet) confirm(k key, stamp string) swapResult {
	return f.run(&command{dueList: dueList{group: f.group}, key: k, stamp: stamp})
}

// reindex leaves a failure to the next poll.
func (f *fleet) reindex(k key, stamp string, r *record) {
	due := int64(0)
	if r.Group == f.group {
		due = r.Due
	}
	f.run(&command{dueList: dueList{group: f.group}, key: k, stamp: stamp, due: strconv.FormatInt(due, 10)})
}

func (f *fleet) run(cmd *command) swapResult {
	cmd.shard = shardOf(cmd.topic)
	switch f.batcher.Do(cmd); {
	case cmd.err != nil:
		return f.failed(cmd.err)
	case !cmd.conflict:
		return swapResult{stamp: cmd.stamp}
	}
	found, err := parseRecord(cmd.found, time.Duration(cmd.foundTTL)*time.Millisecond)
	if err != nil {
		f.corruptLog.Do(func() {
			f.logger.Warn("ignoring corrupt data in Redis", "key", redisconn.TransactionKey(f.name, cmd.shard, cmd.topic+":"+cmd.id), "error", err)
		})
	}
	return swapResult{conflict: true, stamp: strings.Clone(cmd.found[:min(len(cmd.found), stampBytes)]), record: found}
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

// due also renews the lists' expiry, so that they go with the group's last sidecar.
func (f *fleet) due(ctx context.Context, now int64) (keys []key) {
	var lists [shards]*redis.StringSliceCmd
	_, err := f.redis.Pipelined(ctx, func(pipe redis.Pipeliner) error {
		for shard := range lists {
			name := redisconn.DueTransactionsKey(f.name, shard, f.group)
			lists[shard] = pipe.ZRangeByScore(ctx, name, &redis.ZRangeBy{Min: "-inf", Max: strconv.FormatInt(now, 10), Count: duePerShard})
			pipe.PExpire(ctx, name, openLife)
		}
		return nil
	})
	if err != nil && ctx.Err() == nil {
		f.failed(err)
	}
	for _, names := range lists {
		for _, name := range names.Val() {
			topic, id, _ := strings.Cut(name, ":")
			keys = append(keys, key{topic, id})
		}
	}
	return keys
}

func (f *fleet) failedSince(millis int64) bool { return f.failedAt.Load() > millis }

func (f *fleet) failed(err error) swapResult {
	f.failedAt.Store(time.Now().UnixMilli())
	if !errors.Is(err, redisconn.ErrDown) { // The outage has been logged.
		f.failureLog.Do(func() {
			f.logger.Warn("cannot share transactions through Redis; this sidecar remembers its own", "error", err)
		})
	}
	return swapResult{failed: true}
}
