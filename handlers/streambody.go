package handlers

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"sync"
	"time"

	"mqgateway/api"
	"mqgateway/internal/publish"
)

// A streamBody is a request body whose deadline counts only the time spent waiting for the caller.
// One goroutine reads it, and another may stop it.
type streamBody struct {
	from    io.Reader
	control *http.ResponseController
	idle    time.Duration

	// fixedDeadline, unless it is zero, replaces the idle time.
	fixedDeadline time.Time
	// ended is set once the whole body has been read.
	ended bool

	mu               sync.Mutex
	stopped, reading bool
}

func (b *streamBody) Read(p []byte) (int, error) {
	deadline := b.fixedDeadline
	if deadline.IsZero() {
		deadline = time.Now().Add(b.idle)
	}
	if !b.setReading(true, deadline) {
		return 0, brokenStream()
	}
	n, err := b.from.Read(p)
	b.setReading(false, time.Time{})
	b.ended = errors.Is(err, io.EOF)
	_, explained := errors.AsType[*api.Problem](err)
	switch {
	case err == nil || b.ended || explained:
		return n, err
	case errors.Is(err, os.ErrDeadlineExceeded):
		return n, api.NewProblem(api.CodeRequestTimeout,
			fmt.Sprintf("the stream stalled for %v; continue from next_line, and send a blank line to keep a quiet stream open", b.idle))
	default:
		return n, brokenStream()
	}
}

func brokenStream() *api.Problem {
	return publish.Invalid("body", "broke off before its end, or its chunks are malformed; continue from next_line")
}

// setReading reports false once the body has been stopped.
func (b *streamBody) setReading(reading bool, deadline time.Time) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.reading = reading && !b.stopped
	if !b.stopped {
		_ = b.control.SetReadDeadline(deadline)
	}
	return !b.stopped
}

func (b *streamBody) FixDeadline(fixed bool) {
	if !fixed {
		b.fixedDeadline = time.Time{}
	} else if b.fixedDeadline.IsZero() {
		b.fixedDeadline = time.Now().Add(b.idle)
	}
}

// stop refuses further reads. It ends a read in progress at the deadline, or at once if that is zero.
func (b *streamBody) stop(deadline time.Time) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.stopped = true; deadline.IsZero() {
		deadline = time.Now()
	}
	if b.reading {
		_ = b.control.SetReadDeadline(deadline)
	}
}
