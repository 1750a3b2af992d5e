package routecache

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	"mqgateway/internal/redisconn"
	"mqgateway/internal/wait"

	"github.com/redis/go-redis/v9"
)

const (
	// listenTime is the length of one blocking read, and so the time in which a flush is noticed.
	listenTime     = time.Second
	relistenAfter  = 500 * time.Millisecond
	changesKept    = 1000
	changesPerRead = 256
)

// positionScript keeps the change stream from expiring, and returns the epoch, the stream's last id and any
// corrupt key that it deleted. The epoch is a random value that changes when Redis has lost its data.
const positionScript = `
local removed = ''
for i, wanted in ipairs({'stream', 'string'}) do
  local kind = redis.call('TYPE', KEYS[i]).ok
  if kind ~= wanted and kind ~= 'none' then
    redis.call('SET', KEYS[i], '')
    redis.call('DEL', KEYS[i])
    removed = 'a ' .. kind .. ' where a ' .. wanted .. ' belongs'
  end
end
redis.call('SET', KEYS[2], ARGV[1], 'NX')
redis.call('PEXPIRE', KEYS[1], ARGV[2])
redis.call('PEXPIRE', KEYS[2], ARGV[2])
local last = redis.call('XREVRANGE', KEYS[1], '+', '-', 'COUNT', 1)[1]
return {redis.call('GETRANGE', KEYS[2], 0, 63), last and last[1] or '0-0', removed}
`

const announceScript = `return redis.call('XADD', KEYS[1], 'MAXLEN', '~', ARGV[1], '*', 'topic', ARGV[2])`

// announce tells every sidecar to read the topic's entry again. Unlike pub/sub, a stream
// loses nothing while a reader reconnects.
func (f *fleet) announce(topic string) error {
	return f.call(f.announceScript, redisconn.ChangesKey(f.name), changesKept, topic).Err()
}

func (f *fleet) position(ctx context.Context) (epoch, lastID string, err error) {
	ctx, cancel := context.WithTimeout(ctx, redisWait)
	defer cancel()
	keys := []string{redisconn.ChangesKey(f.name), redisconn.EpochKey(f.name)}
	reply, err := f.positionScript.Run(ctx, f.redis, keys, rand.Text(), keepFor.Milliseconds()).StringSlice()
	if err != nil {
		return "", "", err
	}
	if len(reply) != 3 {
		return "", "", fmt.Errorf("a script answered with %d values, not 3", len(reply))
	}
	f.warnCorrupt(keys[0], reply[2])
	return reply[0], reply[1], nil
}

// changesAfter waits a moment for announcements, and returns them oldest first.
func (f *fleet) changesAfter(ctx context.Context, id string) ([]redis.XMessage, error) {
	ctx, cancel := context.WithTimeout(ctx, listenTime+time.Second)
	defer cancel()
	streams, err := f.redis.XRead(ctx, &redis.XReadArgs{
		Streams: []string{redisconn.ChangesKey(f.name), id}, Count: changesPerRead, Block: listenTime,
	}).Result()
	if errors.Is(err, redis.Nil) || err == nil && len(streams) == 0 {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	return streams[0].Messages, nil
}

// hasRoutes looks among the topics last announced for one whose route is still there.
func (f *fleet) hasRoutes(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, 2*redisWait)
	defer cancel()
	changes, err := f.redis.XRevRangeN(ctx, redisconn.ChangesKey(f.name), "+", "-", 32).Result()
	if err != nil {
		return false
	}
	for _, change := range changes {
		if ctx.Err() != nil {
			return false
		}
		if v, err := f.load(changedTopic(change), noFetch, decoded{}); err == nil && v.entry.hasRoute() {
			return true
		}
	}
	return false
}

func changedTopic(change redis.XMessage) string {
	topic, _ := change.Values["topic"].(string)
	return topic
}

// watch follows the fleet's announcements until the cache is closed.
func (c *Cache) watch() {
	for ; c.ctx.Err() == nil; _ = wait.For(c.ctx, relistenAfter) {
		if err := c.followChanges(); err != nil {
			c.redisFailed(err)
		}
	}
}

// followChanges first compares every topic with Redis, since anything may have happened while
// this process was not listening. That also writes back whatever Redis has lost.
func (c *Cache) followChanges() error {
	var knownEpoch, id string
	for c.ctx.Err() == nil {
		epoch, lastID, err := c.fleet.position(c.ctx)
		if err != nil {
			return err
		}
		if epoch != knownEpoch || id == "" {
			knownEpoch, id = epoch, lastID
			for t := range c.allTopics {
				if err := c.reread(t.name); err != nil {
					return err
				}
			}
		}
		changes, err := c.fleet.changesAfter(c.ctx, id)
		if err != nil {
			return err
		}
		for _, change := range changes {
			id = change.ID
			if err := c.reread(changedTopic(change)); err != nil {
				return err
			}
		}
	}
	return nil
}

// reread applies a topic's entry in Redis, if the topic is in use here.
func (c *Cache) reread(name string) error {
	if c.topic(name) == nil {
		return nil
	}
	u := c.newUpdate(name)
	u.load(noFetch)
	if u.redisErr == nil {
		_, _ = u.commit() // The next send to the topic meets any error again, such as a deleted topic.
	}
	return u.redisErr
}
