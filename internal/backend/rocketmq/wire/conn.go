package wire

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"runtime"
	"sync"
	"sync/atomic"
	"time"
)

// Causes of a failed call. They are returned wrapped.
var (
	// ErrNotWritten is a promise that no byte of the request left, or ever will.
	// After any other error the server may have acted on it, or may yet.
	ErrNotWritten = errors.New("the request was not sent")
	ErrNoReply    = errors.New("no reply")
	ErrClosed     = errors.New("the connection is closed")
)

const (
	// Calls wait while maxQueuedBytes of frames are unwritten. The last frame may exceed the limit.
	maxQueuedBytes = 512 << 10
	// maxKeptBytes is the largest write buffer that is used again.
	maxKeptBytes = 1 << 20
	// An unused connection is closed after one or two idleCheck periods. Servers close it after
	// 120 s, and a request sent at that moment would have an unknown outcome.
	idleCheck = 45 * time.Second
)

// A Conn carries many calls at once over one connection. Once it has failed it stays closed.
type Conn struct {
	socket    net.Conn
	timeout   time.Duration
	onRequest func(*Frame)

	version atomic.Int32
	replies atomic.Uint64 // counts replies, to tell a slow request from a dead connection
	closed  atomic.Bool   // no more calls are taken, and the last one closes the connection; set under mu
	spare   sync.Pool     // of *call

	wake    chan struct{} // tells the writer that frames are queued, or that the connection is closing
	closing chan struct{}
	done    chan struct{} // closed once both goroutines have ended and every call has its result

	mu         sync.Mutex
	cause      error // why the connection closed; once set, nothing more is queued
	calls      map[int32]*call
	lastOpaque int32
	queued     []byte
	position   int64         // the stream offset of the end of queued
	room       chan struct{} // if not nil, closed when the writer takes queued
}

// A call gets exactly one result, from whoever removes it from Conn.calls.
type call struct {
	opaque int32
	start  int64 // the stream offset of the frame's first byte
	result chan result
	timer  *time.Timer
}

type result struct {
	reply *Frame
	err   error
}

// NewConn takes the socket over. The timeout bounds each call and each write.
func NewConn(socket net.Conn, timeout time.Duration) *Conn {
	return NewListeningConn(socket, timeout, nil)
}

// NewListeningConn is NewConn with a function for the server's own requests, or nil. No reply is read while it runs.
func NewListeningConn(socket net.Conn, timeout time.Duration, onRequest func(*Frame)) *Conn {
	c := &Conn{
		socket:    socket,
		timeout:   timeout,
		onRequest: onRequest,
		wake:      make(chan struct{}, 1),
		closing:   make(chan struct{}),
		done:      make(chan struct{}),
		calls:     make(map[int32]*call),
	}
	c.spare.New = func() any { return &call{result: make(chan result, 1), timer: time.NewTimer(timeout)} }
	go c.run()
	return c
}

// Version returns the release number in the server's last reply, or 0 before the first.
func (c *Conn) Version() int { return int(c.version.Load()) }

// Closed reports whether new calls are certain to fail.
func (c *Conn) Closed() bool { return c.closed.Load() }

// Done is closed when the connection has ended, and its goroutines with it.
func (c *Conn) Done() <-chan struct{} { return c.done }

// Close fails the calls in progress, and waits for the connection's goroutines.
func (c *Conn) Close() {
	c.fail(ErrClosed)
	<-c.done
}

// Retire takes no more calls, and closes the connection once those in progress have ended.
func (c *Conn) Retire() {
	c.mu.Lock()
	c.closed.Store(true)
	unused := len(c.calls) == 0
	c.mu.Unlock()
	if unused {
		c.fail(ErrClosed)
	}
}

// Call sends the request under an Opaque of its own, and returns the reply, whatever its code.
// It calls release as soon as it needs the request no more. If the server answers nothing at all
// for the whole timeout, the connection is closed.
func (c *Conn) Call(ctx context.Context, request *Frame, release func()) (*Frame, error) {
	replies := c.replies.Load()
	pending, err := c.enqueue(ctx, request)
	release()
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrNotWritten, err)
	}
	defer c.recycle(pending)

	select {
	case r := <-pending.result:
		return r.reply, r.err
	case <-ctx.Done():
		err = context.Cause(ctx)
	case <-pending.timer.C:
		err = fmt.Errorf("%w within %v", ErrNoReply, c.timeout)
		if c.replies.Load() == replies {
			c.fail(err)
		}
	}
	// On a closing connection run is about to deliver a result, which says whether the request was written.
	select {
	case <-c.closing:
	default:
		if c.remove(pending.opaque) != nil {
			return nil, err
		}
	}
	r := <-pending.result
	return r.reply, r.err
}

func (c *Conn) enqueue(ctx context.Context, request *Frame) (*call, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	// The write deadline bounds each wait.
	for len(c.queued) >= maxQueuedBytes && c.cause == nil && ctx.Err() == nil {
		if c.room == nil {
			c.room = make(chan struct{})
		}
		room := c.room
		c.mu.Unlock()
		select {
		case <-room:
		case <-c.closing:
		case <-ctx.Done():
		}
		c.mu.Lock()
	}
	if c.cause != nil {
		return nil, c.cause
	}
	if c.closed.Load() {
		return nil, ErrClosed
	}
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}

	// Opaques are negative: a Proxy that fails to forward a request answers under a positive one of its own.
	c.lastOpaque = (c.lastOpaque - 1) | math.MinInt32
	frame := *request
	frame.Opaque = c.lastOpaque
	queued, err := AppendFrame(c.queued, &frame)
	if err != nil {
		return nil, err
	}
	pending := c.spare.Get().(*call)
	pending.timer.Reset(c.timeout)
	pending.opaque, pending.start = frame.Opaque, c.position
	c.calls[frame.Opaque] = pending
	c.position += int64(len(queued) - len(c.queued))
	c.queued = queued
	c.wakeWriter()
	return pending, nil
}

func (c *Conn) wakeWriter() {
	select {
	case c.wake <- struct{}{}:
	default:
	}
}

func (c *Conn) recycle(finished *call) {
	finished.timer.Stop()
	c.spare.Put(finished)
	if c.closed.Load() {
		c.Retire() // This may have been the last call.
	}
}

func (c *Conn) remove(opaque int32) *call {
	c.mu.Lock()
	defer c.mu.Unlock()
	pending := c.calls[opaque]
	delete(c.calls, opaque)
	return pending
}

func (c *Conn) fail(cause error) {
	c.mu.Lock()
	first := c.cause == nil
	if first {
		c.cause = cause
		c.closed.Store(true)
		close(c.closing)
		c.wakeWriter()
	}
	c.mu.Unlock()
	if first {
		_ = c.socket.Close() // the cause is already known
	}
}

// run fails the unanswered calls only after the last write has returned, when the count of bytes
// written is final.
func (c *Conn) run() {
	defer close(c.done)
	var written int64
	var workers sync.WaitGroup
	workers.Go(func() { c.fail(c.readReplies()) })
	workers.Go(func() { written = c.writeRequests() })
	c.retireWhenIdle()
	workers.Wait()

	c.mu.Lock()
	defer c.mu.Unlock()
	notWritten := fmt.Errorf("%w: %w", ErrNotWritten, c.cause)
	for _, pending := range c.calls {
		if pending.start >= written {
			pending.result <- result{err: notWritten}
		} else {
			pending.result <- result{err: c.cause}
		}
	}
	c.calls, c.queued = nil, nil
}

func (c *Conn) readReplies() error {
	in := NewReader(c.socket, MaxFrameBytes)
	for {
		frame, err := in.Read()
		if errors.Is(err, io.EOF) {
			return errors.New("the server closed the connection")
		}
		if err != nil {
			return fmt.Errorf("reading a reply: %w", err)
		}
		// A server's own requests have their own numbering, and none needs a reply.
		if !frame.IsReply() {
			if c.onRequest != nil {
				c.onRequest(frame)
			}
			continue
		}
		c.version.Store(int32(frame.Version))
		c.replies.Add(1)
		if pending := c.remove(frame.Opaque); pending != nil {
			pending.result <- result{reply: frame}
		}
	}
}

// writeRequests writes all queued frames with one system call, until the connection closes.
func (c *Conn) writeRequests() (written int64) {
	var buffer []byte
	for {
		<-c.wake
		runtime.Gosched() // Calls that are about to be made can then share the system call.
		var open bool
		if buffer, open = c.takeQueued(buffer); !open {
			return written
		}
		if len(buffer) == 0 {
			continue
		}
		_ = c.socket.SetWriteDeadline(time.Now().Add(c.timeout)) // It fails only on a closed socket, and then so does the write.
		n, err := c.socket.Write(buffer)
		written += int64(n)
		if err != nil {
			c.fail(fmt.Errorf("writing a request: %w", err))
			return written
		}
		if cap(buffer) > maxKeptBytes {
			buffer = nil
		}
	}
}

func (c *Conn) takeQueued(used []byte) (frames []byte, open bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	frames, c.queued = c.queued, used[:0]
	if c.room != nil {
		close(c.room)
		c.room = nil
	}
	return frames, c.cause == nil
}

// retireWhenIdle returns once the connection is closing.
func (c *Conn) retireWhenIdle() {
	for {
		replies := c.replies.Load()
		select {
		case <-c.closing:
			return
		case <-time.After(idleCheck):
		}
		c.mu.Lock()
		idle := len(c.calls) == 0 && c.replies.Load() == replies
		c.mu.Unlock()
		if idle {
			c.Retire()
		}
	}
}
