package handlers

import (
	"bytes"
	"context"
	"io"
	"maps"
	"net/http"
	"runtime/debug"
	"sync"
	"time"
)

// serveDetachable serves an HTTP/2 request on another goroutine. If the caller cancels its stream, this
// function returns at once, which frees the stream's slot on the connection. The request goes on without it.
func (s *server) serveDetachable(w http.ResponseWriter, r *http.Request) {
	d := &detachable{header: w.Header().Clone(), w: w, body: r.Body}
	inner := r.WithContext(context.WithoutCancel(r.Context()))
	inner.Body = io.NopCloser(d)
	done := make(chan struct{})
	s.Go(func() {
		defer close(done)
		defer func() {
			if cause := recover(); cause != nil {
				s.Logger.Error("request panicked", "error", cause, "stack", string(debug.Stack()))
			}
		}()
		s.serve(d, inner)
	})
	select {
	case <-done:
		if d.replied {
			return
		}
	case <-r.Context().Done():
		if unread := d.detach(); unread > 0 {
			s.overBudget.Add(unread)
			s.Go(func() {
				<-done
				s.overBudget.Add(-unread)
			})
		}
	}
	panic(http.ErrAbortHandler) // A plain return would send an empty 200.
}

// A detachable stands between a request and net/http, which forbids any use of the ResponseWriter
// and the body after the handler has returned.
type detachable struct {
	header  http.Header
	replied bool

	bodyMu sync.Mutex
	body   io.Reader

	mu sync.Mutex
	w  http.ResponseWriter // nil once detached
}

// detach takes a copy of the part of the body that has arrived but was not read, and returns its size.
func (d *detachable) detach() int64 {
	_ = d.SetReadDeadline(time.Now()) // Ends a read in progress; what has arrived can still be read.
	d.bodyMu.Lock()
	unread, err := io.ReadAll(d.body)
	if d.body = bytes.NewReader(unread); err != nil {
		d.body = io.MultiReader(d.body, failedReader{})
	}
	d.bodyMu.Unlock()

	d.mu.Lock()
	defer d.mu.Unlock()
	d.w = nil
	return int64(len(unread))
}

type failedReader struct{}

func (failedReader) Read([]byte) (int, error) { return 0, io.ErrClosedPipe }

func (d *detachable) Read(p []byte) (int, error) {
	d.bodyMu.Lock()
	defer d.bodyMu.Unlock()
	return d.body.Read(p)
}

func (d *detachable) use(call func(*http.ResponseController) error) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.w == nil {
		return io.ErrClosedPipe
	}
	return call(http.NewResponseController(d.w))
}

func (d *detachable) Header() http.Header { return d.header }

func (d *detachable) WriteHeader(status int) {
	d.replied = d.use(func(*http.ResponseController) error {
		maps.Copy(d.w.Header(), d.header)
		d.w.WriteHeader(status)
		return nil
	}) == nil
}

func (d *detachable) Write(p []byte) (n int, err error) {
	err = d.use(func(*http.ResponseController) (err error) {
		n, err = d.w.Write(p)
		return err
	})
	return n, err
}

func (d *detachable) FlushError() error { return d.use((*http.ResponseController).Flush) }

func (d *detachable) SetReadDeadline(at time.Time) error {
	return d.use(func(c *http.ResponseController) error { return c.SetReadDeadline(at) })
}

func (d *detachable) SetWriteDeadline(at time.Time) error {
	return d.use(func(c *http.ResponseController) error { return c.SetWriteDeadline(at) })
}
