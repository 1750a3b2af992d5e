package main

import (
	"context"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"mqgateway/e2e/harness"
)

// maxBurst is how far a throttle may catch up after it was kept waiting.
const maxBurst = 50 * time.Millisecond

// A throttle is a proxy that lets only so many bytes a second through to the broker, over all its connections.
type throttle struct {
	*harness.Proxy
	rate   int
	passed atomic.Int64

	mu     sync.Mutex
	freeAt time.Time
}

func startThrottle(target string, rate int) (t *throttle, err error) {
	t = &throttle{rate: rate}
	t.Proxy, err = harness.StartProxy(target, t.forward, harness.Forward)
	return t, err
}

func (t *throttle) forward(_ context.Context, to, from *net.TCPConn) {
	_, _ = io.Copy(to, throttled{from, t})
}

// reserve returns when that many more bytes may pass.
func (t *throttle) reserve(bytes int) time.Time {
	t.mu.Lock()
	defer t.mu.Unlock()
	if earliest := time.Now().Add(-maxBurst); t.freeAt.Before(earliest) {
		t.freeAt = earliest
	}
	t.freeAt = t.freeAt.Add(time.Duration(bytes) * time.Second / time.Duration(t.rate))
	return t.freeAt
}

type throttled struct {
	from     io.Reader
	throttle *throttle
}

func (r throttled) Read(p []byte) (int, error) {
	n, err := r.from.Read(p)
	time.Sleep(time.Until(r.throttle.reserve(n)))
	r.throttle.passed.Add(int64(n))
	return n, err
}
