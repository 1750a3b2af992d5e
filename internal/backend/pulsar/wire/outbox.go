package wire

import (
	"context"
	"fmt"
	"net"
	"runtime"
	"sync"
	"time"
)

const (
	// Frames wait for room while maxQueuedBytes are queued. Small commands do not wait,
	// and are dropped at maxBytes: a server that reads nothing cannot miss them.
	maxQueuedBytes, maxBytes = 256 << 10, MaxFrameBytes
	// maxKeptBytes bounds a buffer that is used again.
	maxKeptBytes = 1 << 20
)

// An outbox collects the frames of many goroutines, so that they share a system call.
type outbox struct {
	wake, closing chan struct{}
	// written belongs to writeTo until that returns.
	written int64

	mu     sync.Mutex
	queued []byte
	// base counts the bytes before queued.
	base  int64
	room  chan struct{} // nil unless somebody waits
	cause error
}

func newOutbox() *outbox { return &outbox{wake: make(chan struct{}, 1), closing: make(chan struct{})} }

func (o *outbox) err() error {
	select {
	case <-o.closing:
		return o.cause
	default:
		return nil
	}
}

// close reports whether this was the first call.
func (o *outbox) close(cause error) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.cause != nil {
		return false
	}
	o.cause = cause
	close(o.closing)
	return true
}

func (o *outbox) addWhenRoom(ctx context.Context, add func([]byte, int64) []byte) error {
	o.mu.Lock()
	for len(o.queued) >= maxQueuedBytes && o.cause == nil {
		if o.room == nil {
			o.room = make(chan struct{})
		}
		room := o.room
		o.mu.Unlock()
		select {
		case <-room:
		case <-o.closing:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
		o.mu.Lock()
	}
	defer o.mu.Unlock()
	if o.cause == nil {
		o.queued = add(o.queued, o.base)
		o.wakeWriter()
	}
	return o.cause
}

func (o *outbox) addCommand(t Type, fields Fields) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.cause == nil && len(o.queued) < maxBytes {
		o.queued = AppendCommand(o.queued, t, fields)
		o.wakeWriter()
	}
}

func (o *outbox) wakeWriter() {
	select {
	case o.wake <- struct{}{}:
	default:
	}
}

// writeTo returns when the outbox is closed, or a write fails.
func (o *outbox) writeTo(socket net.Conn) error {
	for frames := []byte(nil); ; {
		select {
		case <-o.wake:
		case <-o.closing:
			return o.cause
		}
		runtime.Gosched() // Goroutines that are about to add frames can then share the system call.
		frames = o.swap(frames)
		_ = socket.SetWriteDeadline(time.Now().Add(Silence)) // It fails only on a closed socket, and then so does the write.
		n, err := socket.Write(frames)
		if o.written += int64(n); err != nil {
			return fmt.Errorf("writing: %w", err)
		}
		if cap(frames) > maxKeptBytes {
			frames = nil
		}
	}
}

func (o *outbox) swap(used []byte) (frames []byte) {
	o.mu.Lock()
	defer o.mu.Unlock()
	frames, o.queued, o.base = o.queued, used[:0], o.base+int64(len(o.queued))
	if o.room != nil {
		close(o.room)
		o.room = nil
	}
	return frames
}
