package idempotency_test

import (
	"context"
	"crypto/sha256"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"mqgateway/internal/idempotency"
	"mqgateway/internal/testkit/simtest"
	"mqgateway/internal/testkit/testcluster"
)

// pipelines counts round trips. The route cache sends no pipeline.
type pipelines struct{ atomic.Int32 }

func (*pipelines) DialHook(next redis.DialHook) redis.DialHook          { return next }
func (*pipelines) ProcessHook(next redis.ProcessHook) redis.ProcessHook { return next }

func (p *pipelines) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return func(ctx context.Context, cmds []redis.Cmder) error {
		p.Add(1)
		return next(ctx, cmds)
	}
}

func TestRoundTrips(t *testing.T) {
	run(t, simtest.Options{}, func(t *testing.T, r *rig) {
		want(t, send(r.one, msg("x"), msg("first")), "stored stored")
		want(t, send(r.two, msg("first")), "replayed") // Redis now knows every script that follows.
		var trips pipelines
		r.two.Redis.Client().AddHook(&trips)
		takes := func(n int32, outcome string, messages ...message) {
			t.Helper()
			want(t, send(r.two, messages...), outcome)
			if got := trips.Swap(0); got != n {
				t.Errorf("%d round trips, want %d", got, n)
			}
		}
		takes(0, "stored", plain("p"))
		takes(2, "stored stored stored", msg("y"), plain("q"), onB(msg("z")))
		takes(3, "stored replayed stored", msg("t"), msg("x"), msg("u"))
		takes(0, "replayed replayed", msg("x"), msg("y"))
		if err := r.one.Redis.Client().ScriptFlush(t.Context()).Err(); err != nil {
			t.Fatal(err)
		}
		takes(4, "stored stored", msg("v"), msg("w"))
		want(t, send(r.one, msg("v"), msg("w")), "replayed replayed")
	})
}

func TestWhileRedisIsDownEachSidecarRemembersItsOwn(t *testing.T) {
	run(t, simtest.Options{}, func(t *testing.T, r *rig) {
		want(t, send(r.one, msg("before")), "stored")
		r.Redis.Freeze()
		began := time.Now()
		want(t, send(r.one, msg("before"), msg("during")), "replayed stored")
		want(t, send(r.one, msg("during")), "replayed")
		if took := time.Since(began); took > 250*time.Millisecond {
			t.Errorf("the outage cost %v of fake time", took)
		}
		r.endUnknown(testcluster.StoreThenHangUp(), msg("unknown"))
		r.Redis.Thaw()
		r.Pass(3 * time.Second)
		want(t, send(r.one, msg("during"), msg("unknown")), "replayed replayed")
		want(t, send(r.two, msg("before"), msg("unknown")), "replayed replayed")
		r.wantStored("before during unknown")
	})
}

func TestAResultThatRedisMissedIsFoundAtTheBrokers(t *testing.T) {
	run(t, simtest.Options{}, func(t *testing.T, r *rig) {
		r.nextSend(testcluster.Pass().After(time.Second))
		first := begin(r.one, within(5*time.Second, msg("x")))
		r.Redis.Freeze()
		want(t, <-first, "stored")
		r.one.Stop()
		r.Redis.Thaw()
		r.Pass(3 * time.Second)
		want(t, send(r.two, msg("x")), "replayed")
		r.wantStored("x")
	})
}

func TestAFullMemoryForgetsTheOldestStoredKey(t *testing.T) {
	run(t, simtest.Options{NoRedis: true, Idempotency: func(c *idempotency.Config) { c.MaxKeys = 2 }}, func(t *testing.T, r *rig) {
		r.endUnknown(testcluster.StoreThenHangUp(), msg("unknown"))
		want(t, send(r.one, msg("x"), msg("y"), msg("z")), "stored stored stored")
		want(t, send(r.one, msg("unknown"), msg("x"), msg("y"), msg("z")), "replayed stored replayed replayed")
		if !r.one.Logged("forgetting idempotency keys") {
			t.Error("nothing was logged")
		}
	})
}

func TestExpiredKeysMakeRoomInMemory(t *testing.T) {
	window := time.Hour
	options := simtest.Options{NoRedis: true, Idempotency: func(c *idempotency.Config) {
		c.MaxKeys, c.Window = 3, func(string) time.Duration { return window }
	}}
	run(t, options, func(t *testing.T, r *rig) {
		want(t, send(r.one, msg("long")), "stored")
		window = time.Second
		for range 5 {
			want(t, send(r.one, msg("x")), "stored")
			r.Pass(2 * time.Second)
		}
		want(t, send(r.one, msg("y")), "stored")
		r.Pass(2 * time.Minute)
		window = time.Hour
		want(t, send(r.one, msg("x"), msg("z")), "stored stored")
		want(t, send(r.one, msg("long"), msg("x"), msg("z")), "replayed replayed replayed")
	})
}

func TestAKeyThatIsStoredAgainOutlastsItsExpiredRecord(t *testing.T) {
	options := simtest.Options{NoRedis: true, Idempotency: func(c *idempotency.Config) {
		c.MaxKeys, c.Window = 8, func(string) time.Duration { return time.Second }
	}}
	run(t, options, func(t *testing.T, r *rig) {
		want(t, send(r.one, msg("x")), "stored")
		r.Pass(2 * time.Second)
		want(t, send(r.one, append(batch("y", 7), msg("x"))...), strings.Repeat("stored ", 8))
		want(t, send(r.one, append(batch("y", 7), msg("x"))...), strings.Repeat("replayed ", 8))
		if r.one.Logged("forgetting idempotency keys") {
			t.Error("an expired key was reported as lost")
		}
	})
}

func (r *rig) idOf(m message) string {
	r.t.Helper()
	if err := r.one.Pool.Prepare(topic, &m); err != nil {
		r.t.Fatal(err)
	}
	return m.ID()
}

func TestCorruptDataInRedisIsLoggedAndReplaced(t *testing.T) {
	for name, fields := range map[string][]string{
		"a string":       nil,
		"a foreign hash": {"color", "red"},
		"no JSON":        {"state", "stored", "record", "{"},
		"no receipt":     {"state", "stored", "record", `{"sum":"00000000000000000000000000000000"}`},
		"a long claim":   {"state", "new", "record", "", "owner", "nobody", "until", "9e15"},
	} {
		run(t, simtest.Options{}, func(t *testing.T, r *rig) {
			key := redisKey(r.idOf(msg("x")))
			if fields != nil {
				r.Redis.HSet(key, fields...)
			} else if err := r.Redis.Set(key, "not a hash"); err != nil {
				t.Fatal(err)
			}
			r.Redis.SetTTL(key, time.Hour)
			want(t, send(r.one, msg("x")), "stored")
			want(t, send(r.two, msg("x")), "replayed")
			if !r.one.Logged("corrupt", key) || r.Redis.TTL(key) != 10*time.Minute {
				t.Errorf("%s was not logged, or lasts %v", name, r.Redis.TTL(key))
			}
		})
	}
}

// Sidecars of two releases share Redis during an upgrade, so this record must stay readable.
func TestTheStoredFormatIsKeptAndMayGrow(t *testing.T) {
	run(t, simtest.Options{}, func(t *testing.T, r *rig) {
		m := message{IdempotencyKey: "x", Key: "k", Payload: []byte("payload")}
		key, sum := redisKey(r.idOf(m)), sha256.Sum256([]byte("\x00\x00\x00\x00\x00\x00\x00\x01kpayload"))
		r.Redis.HSet(key, "state", "stored", "novel", "1", "record", fmt.Sprintf(
			`{"sum":"%x","since":1,"novel":[1],"stored":{"partition":5,"broker":"b","queue":1,"offset":9007199254740993}}`, sum[:16]))
		r.Redis.SetTTL(key, time.Minute)
		if got := want(t, send(r.one, m), "replayed")[0]; got.Partition != 5 || got.Broker != "b" || got.Queue != 1 || got.Offset != 1<<53+1 {
			t.Errorf("got %+v", got)
		}
	})
}
