package idempotency_test

import (
	"context"
	"fmt"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"mqgateway/internal/testkit/simtest"
	"mqgateway/internal/testkit/testcluster"
	"mqgateway/producerpool"
)

func batch(name any, n int) (messages []message) {
	for i := range n {
		messages = append(messages, msg(fmt.Sprint(name, "-", i)))
	}
	return messages
}

func TestABusyRedisIsKept(t *testing.T) {
	run(t, simtest.Options{}, func(t *testing.T, r *rig) {
		const batches, size = 3, 260
		r.Redis.SlowScripts(5 * time.Millisecond)
		for i, outcome := range []string{"stored ", "replayed "} {
			var results [batches][]result
			var callers sync.WaitGroup
			for n := range batches {
				callers.Go(func() {
					results[n] = []*simtest.Sidecar{r.one, r.two}[i].Publish(within(time.Minute, batch(n, size)...))
				})
			}
			callers.Wait()
			for n := range batches {
				want(t, results[n], strings.Repeat(outcome, size))
			}
		}
		if r.one.Logged("WARN") || r.two.Logged("WARN") {
			t.Error("a warning was logged")
		}
	})
}

func TestAKeyThatRedisHadNoTimeForIsNotSent(t *testing.T) {
	run(t, simtest.Options{}, func(t *testing.T, r *rig) {
		want(t, send(r.one, batch("x", 300)...), strings.Repeat("stored ", 300))
		r.Redis.SlowScripts(20 * time.Millisecond)
		results := r.two.Publish(within(time.Second, batch("x", 300)...))
		want(t, results[:1], "replayed")
		if last := results[299]; last.Outcome != producerpool.Unknown || !strings.Contains(last.Err.Detail, "waiting for Redis") {
			t.Errorf("the last message got %+v, %v", last, last.Err)
		}
		if stored := len(r.Messages(topic)); stored != 300 {
			t.Errorf("the topic holds %d messages", stored)
		}
	})
}

// A stallingConn stands for a process that is not scheduled between a request and its reply.
type stallingConn struct {
	net.Conn
	stall *atomic.Bool
	due   bool
}

func (c *stallingConn) Write(p []byte) (int, error) {
	c.due = c.due || strings.Contains(string(p), ":idem:") && c.stall.Swap(false)
	return c.Conn.Write(p)
}

func (c *stallingConn) Read(p []byte) (int, error) {
	if c.due {
		c.due = false
		time.Sleep(3 * time.Second)
	}
	return c.Conn.Read(p)
}

func TestASidecarThatWasNotScheduledKeepsRedis(t *testing.T) {
	simtest.Run(t, testcluster.Config{}, func(t *testing.T, w *simtest.World) {
		w.CreateTopic(topic, 1)
		var stall atomic.Bool
		s := w.Sidecar(simtest.Options{RedisDial: func(ctx context.Context, network, address string) (net.Conn, error) {
			conn, err := w.Network.Dial(ctx, network, address)
			return &stallingConn{Conn: conn, stall: &stall}, err
		}})
		want(t, send(w.Sidecar(simtest.Options{}), msg("x")), "stored")
		stall.Store(true)
		want(t, s.Publish(within(time.Minute, msg("x"))), "replayed")
		if stall.Load() || s.Logged("WARN") {
			t.Error("the sidecar did not stall, or logged a warning")
		}
	})
}
