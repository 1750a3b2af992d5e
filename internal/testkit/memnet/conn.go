package memnet

import (
	"bytes"
	"errors"
	"io"
	"net"
	"os"
	"sync"
	"syscall"
	"time"
)

// BufferSize is how many unread bytes a connection holds in each direction before writes block.
const BufferSize = 256 << 10

// pipe is one direction of a connection. It waits on a sync.Cond only, because synctest does not
// count a goroutine that waits for a mutex as blocked.
type pipe struct {
	mu      sync.Mutex
	changed sync.Cond
	buffer  bytes.Buffer
	reader  end
	writer  end
	writing bool // keeps the bytes of concurrent writes apart
}

type end struct {
	closed   bool
	deadline time.Time
	timer    *time.Timer
}

func newPipe() *pipe {
	p := &pipe{}
	p.changed.L = &p.mu
	return p
}

func (e *end) failure() error {
	switch {
	case e.closed:
		return net.ErrClosed
	case !e.deadline.IsZero() && !time.Now().Before(e.deadline):
		return os.ErrDeadlineExceeded
	}
	return nil
}

func (p *pipe) read(b []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for {
		if err := p.reader.failure(); err != nil {
			return 0, err
		}
		if p.buffer.Len() > 0 || len(b) == 0 {
			p.changed.Broadcast()
			return p.buffer.Read(b)
		}
		if p.writer.closed {
			return 0, io.EOF
		}
		p.changed.Wait()
	}
}

func (p *pipe) write(b []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for p.writing {
		p.changed.Wait()
	}
	p.writing = true
	defer func() {
		p.writing = false
		p.changed.Broadcast()
	}()
	for written := 0; ; p.changed.Wait() {
		if err := p.writer.failure(); err != nil {
			return written, err
		}
		if p.reader.closed {
			return written, syscall.EPIPE
		}
		n := min(len(b)-written, BufferSize-p.buffer.Len())
		p.buffer.Write(b[written : written+n])
		if written += n; written == len(b) {
			return written, nil
		}
		if n > 0 {
			p.changed.Broadcast()
		}
	}
}

// update closes an end or moves its deadline, and wakes whoever waits.
func (p *pipe) update(e *end, closed bool, deadline time.Time) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if e.closed {
		return net.ErrClosed
	}
	if e.timer != nil {
		e.timer.Stop()
	}
	*e = end{closed: closed, deadline: deadline}
	if wait := time.Until(deadline); !deadline.IsZero() && wait > 0 {
		e.timer = time.AfterFunc(wait, p.wake)
	}
	p.changed.Broadcast()
	return nil
}

func (p *pipe) wake() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.changed.Broadcast()
}

type conn struct {
	in, out       *pipe
	local, remote *net.TCPAddr
}

func (c *conn) Read(b []byte) (int, error) {
	n, err := c.in.read(b)
	return n, c.describe("read", err)
}

func (c *conn) Write(b []byte) (int, error) {
	n, err := c.out.write(b)
	return n, c.describe("write", err)
}

// Close leaves what was written for the peer to read.
func (c *conn) Close() error {
	_ = c.in.update(&c.in.reader, true, time.Time{}) // both ends close together, so one error says it all
	return c.describe("close", c.out.update(&c.out.writer, true, time.Time{}))
}

func (c *conn) LocalAddr() net.Addr  { return c.local }
func (c *conn) RemoteAddr() net.Addr { return c.remote }

func (c *conn) SetDeadline(t time.Time) error {
	if err := c.SetReadDeadline(t); err != nil {
		return err
	}
	return c.SetWriteDeadline(t)
}

func (c *conn) SetReadDeadline(t time.Time) error {
	return c.describe("set", c.in.update(&c.in.reader, false, t))
}

func (c *conn) SetWriteDeadline(t time.Time) error {
	return c.describe("set", c.out.update(&c.out.writer, false, t))
}

func (c *conn) describe(op string, err error) error {
	if err == nil || errors.Is(err, io.EOF) {
		return err
	}
	return &net.OpError{Op: op, Net: "tcp", Source: c.local, Addr: c.remote, Err: err}
}
