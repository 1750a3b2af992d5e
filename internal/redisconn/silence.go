package redisconn

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"runtime"
	"sync"
	"sync/atomic"
	"time"
)

// Waits are counted in steps, not read from the clock. If this process is not scheduled for a
// second, that counts as one step, so its own delay is not taken for a failure of Redis.
const (
	step = 25 * time.Millisecond
	// A connection has failed when Redis has sent nothing for minSilence. A fleet's load makes Redis
	// slow for everyone, so signs of load raise that limit.
	minSilence  = 500 * time.Millisecond
	bulkSilence = 1500 * time.Millisecond
	maxSilence  = 3 * time.Second
	slowReply   = 100 * time.Millisecond
	halfLife    = 5 * time.Second
	dialWait    = time.Second
	// longestWait bounds a wait that makes progress: for a reply, or for a free connection.
	longestWait = 10 * time.Second
)

var errSilent = errors.New("no answer")

type bulkKey struct{}

// Bulk marks the context of commands that are part of a large job. Other sidecars may have begun
// such a job too, so Redis gets more time at once, without waiting for a slow reply.
func Bulk(ctx context.Context) context.Context { return context.WithValue(ctx, bulkKey{}, true) }

// A silenceLimit says how long Redis may send nothing before that is a failure. All connections share it.
type silenceLimit struct {
	mu sync.Mutex
	// extra is added to minSilence. It is halved for each halfLife without a sign of load.
	extra  time.Duration
	raised time.Time
}

func (l *silenceLimit) current() time.Duration {
	l.mu.Lock()
	defer l.mu.Unlock()
	return minSilence + l.currentExtra()
}

func (l *silenceLimit) currentExtra() time.Duration {
	return l.extra >> (time.Since(l.raised) / halfLife)
}

func (l *silenceLimit) answeredAfter(silence time.Duration) {
	if silence <= slowReply {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.extra, l.raised = min(l.currentExtra()+4*(silence-slowReply), maxSilence-minSilence), time.Now()
}

func (l *silenceLimit) expectLoad() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.currentExtra() <= bulkSilence-minSilence {
		l.extra, l.raised = bulkSilence-minSilence, time.Now()
	}
}

// A dataConn is a connection to a data server. It replaces go-redis's deadlines with a limit on silence,
// because those cover a whole pipeline and keep running while this process is busy. Only a blocking read keeps its deadline.
type dataConn struct {
	net.Conn
	limit *silenceLimit
	// outages counts Redis's outages. A connection from before the last one is not used again.
	outages       *atomic.Uint64
	outagesAtDial uint64
	blocking      bool
	// waited is the sum of the silences since the last request.
	waited time.Duration
	// silent is the error after a silence. It is kept because go-redis reads again after an error.
	silent error
}

func (c *dataConn) SetWriteDeadline(time.Time) error { return nil }

func (c *dataConn) SetReadDeadline(deadline time.Time) error {
	if c.blocking {
		return c.Conn.SetReadDeadline(deadline)
	}
	return nil
}

func (c *dataConn) Write(request []byte) (int, error) {
	_, command, _ := bytes.Cut(request, []byte("\r\n"))
	c.blocking, c.waited = bytes.HasPrefix(command, []byte("$5\r\nxread\r\n")), 0
	// One deadline, as TLS cannot go on after a write has timed out. A write seldom waits at all.
	if err := c.Conn.SetWriteDeadline(time.Now().Add(maxSilence)); err != nil {
		return 0, err
	}
	return c.Conn.Write(request)
}

func (c *dataConn) Read(reply []byte) (int, error) {
	if c.blocking {
		return c.Conn.Read(reply)
	}
	for silence := time.Duration(0); c.silent == nil; {
		if err := c.Conn.SetReadDeadline(time.Now().Add(step)); err != nil {
			return 0, err
		}
		n, err := c.Conn.Read(reply)
		if n > 0 {
			c.limit.answeredAfter(silence)
			return n, nil // An error that came with the bytes comes again on the next read.
		}
		if !errors.Is(err, os.ErrDeadlineExceeded) {
			return 0, err
		}
		silence, c.waited = silence+step, c.waited+step
		if silence >= c.limit.current() || c.waited >= longestWait {
			c.silent = fmt.Errorf("%w from %v after %v", errSilent, c.RemoteAddr(), c.waited)
		}
	}
	return 0, c.silent
}

// dialInSteps gives dial a context that ends after dialWait, counted in steps.
func dialInSteps(ctx context.Context, dial func(context.Context) (net.Conn, error)) (net.Conn, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	counted := make(chan struct{})
	go func() {
		defer close(counted)
		for range dialWait / step {
			select {
			case <-ctx.Done():
				return
			case <-time.After(step):
				runtime.Gosched() // Let the dial run first: the scheduler prefers a goroutine that a timer woke.
			}
		}
		cancel(errSilent)
	}()
	conn, err := dial(ctx)
	cancel(nil)
	<-counted
	if err != nil && errors.Is(context.Cause(ctx), errSilent) {
		return nil, fmt.Errorf("%w after %v of connecting", errSilent, dialWait)
	}
	return conn, err
}
