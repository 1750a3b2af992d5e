package app

import (
	"cmp"
	"container/list"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"mqgateway/api"
)

const (
	// connectionBytes is about what net/http holds for any connection: a stack and buffers.
	connectionBytes = 32 << 10
	// headerGrowth is how many bytes net/http holds for each byte of a header of tiny fields.
	headerGrowth = 20
	// maxIdleBytes is what idle connections may hold while memory is low.
	maxIdleBytes = 16 << 20
	// largeIdleBytes is the estimate for a connection with about 24 kB of header.
	largeIdleBytes = 512 << 10
	// firstReads covers what net/http reads of a new request at once: a look for HTTP/2, and 4 KiB.
	firstReads = 5 << 10
	// minIdleTime is how long a connection is left open for its first or next request.
	minIdleTime = 100 * time.Millisecond
)

// connections tracks the connections of both listeners. When file descriptors or memory run low, it closes
// those that have been idle for longest. A connection is idle until a whole request header has arrived.
type connections struct {
	memoryIsLow func() bool
	open        atomic.Int64

	mu        sync.Mutex
	all       list.List // of *connection, by lastUsed, oldest first
	idleBytes int       // the sum of their idleBytes
	checkedAt time.Time // when memoryIsLow was last called
}

type connection struct {
	net.Conn
	listener  *limitedListener
	reading   atomic.Bool
	skipProbe atomic.Bool // set from the start of a request to --listen until its first read of one byte

	// These need connections.mu.
	element    *list.Element // nil once closed
	lastUsed   time.Time
	busy       bool
	halfClosed bool // it has left the list, but can still answer a request that it had read
	readClosed bool // it has been halfClosed, so a read returns EOF where it would have waited
	// header counts the bytes read while idle. net/http keeps parts of the largest one, such as its request line.
	header, largestHeader int
}

// idleBytes estimates the memory that --max-pending-bytes does not count. That includes all requests to the ops listener.
func (c *connection) idleBytes() int {
	if c.element == nil || c.busy && !c.listener.ops {
		return 0
	}
	return connectionBytes + c.largestHeader + headerGrowth*c.header
}

// waitsForCaller is false if a request has arrived that a busy net/http has not yet read or parsed.
func (c *connection) waitsForCaller() bool { return !hasUnreadBytes(c.Conn) && c.reading.Load() }

func (c *connection) isUnused() bool { return !c.busy && time.Since(c.lastUsed) >= minIdleTime }

func (c *connection) Read(buffer []byte) (int, error) {
	// While a handler runs, net/http reads one byte only to notice a hang-up, which changes nothing here.
	// Returning at once saves about a tenth of a request's CPU. Any other reader just tries again.
	if len(buffer) == 1 && c.skipProbe.Swap(false) {
		return 0, nil
	}
	c.reading.Store(len(buffer) > 1)
	n, err := c.Conn.Read(buffer)
	c.reading.Store(false)
	c.listener.update(c, func() { n, err = c.afterRead(n, err) })
	return n, err
}

// afterRead counts header bytes, and returns what net/http should see of a read. It needs connections.mu.
func (c *connection) afterRead(n int, err error) (int, error) {
	if c.halfClosed && n > 0 {
		c.listener.add(c)
	}
	// A request on a closed connection could get no reply, and a header that was cut must not get a 400.
	if c.element == nil || !c.busy && errors.Is(err, io.EOF) {
		_ = c.Close() // It fails only if the connection is closed already.
		return 0, cmp.Or(err, net.ErrClosed)
	}
	if c.readClosed && errors.Is(err, io.EOF) { // The caller did not cut the body, so it must not get a 400 either.
		err = api.NewProblem(api.CodeRequestTimeout,
			"the gateway was closing this idle connection when the request began; send what was not stored again, on a new connection")
	}
	if !c.busy {
		c.header += n
	}
	return n, err
}

// CloseWrite lets net/http deliver a reply to a caller that is still uploading.
func (c *connection) CloseWrite() error {
	return c.Conn.(interface{ CloseWrite() error }).CloseWrite()
}

// onState is an http.Server's ConnState.
func (t *connections) onState(conn net.Conn, state http.ConnState) {
	if encrypted, ok := conn.(*tls.Conn); ok {
		conn = encrypted.NetConn()
	}
	c := conn.(*connection)
	t.update(c, func() {
		switch state {
		case http.StateNew:
			t.add(c)
		case http.StateActive:
			c.busy = true
			c.skipProbe.Store(!c.listener.ops)
		case http.StateIdle:
			c.busy, c.header, c.largestHeader = false, 0, max(c.header, c.largestHeader)
		case http.StateClosed, http.StateHijacked:
			t.remove(c)
		}
	})
}

// update changes a connection and marks it as just used. If memory is low, it then closes idle ones.
func (t *connections) update(c *connection, change func()) {
	now := time.Now()
	t.mu.Lock()
	defer t.mu.Unlock()
	t.idleBytes -= c.idleBytes()
	change()
	t.idleBytes += c.idleBytes()
	c.lastUsed = now
	if c.element != nil {
		t.all.MoveToBack(c.element)
	}
	if t.idleBytes > maxIdleBytes && now.Sub(t.checkedAt) > time.Millisecond {
		if t.memoryIsLow() {
			t.freeMemory(c)
		}
		t.checkedAt = time.Now()
	}
}

// freeMemory closes large headers first, so that a flood of them closes no probe. It needs mu.
func (t *connections) freeMemory(current *connection) {
	tooMuch := func() bool { return t.idleBytes > maxIdleBytes }
	t.closeOldest(tooMuch, func(c *connection) bool { return c != current && c.idleBytes() > largeIdleBytes })
	t.closeOldest(tooMuch, func(c *connection) bool {
		return (c.isUnused() || c.header > 0 && c.idleBytes() > 0) && c.waitsForCaller()
	})
	// Thousands of headers may be growing at once. Those that are past their first reads go too.
	t.closeOldest(func() bool { return t.idleBytes > 2*maxIdleBytes }, func(c *connection) bool { return !c.busy && c.header > firstReads })
}

// closeOldest closes connections for as long as needed. It needs mu.
func (t *connections) closeOldest(needed func() bool, allowed func(*connection) bool) {
	for next := t.all.Front(); next != nil && needed(); {
		c := next.Value.(*connection)
		next = next.Next()
		if allowed(c) {
			t.idleBytes -= c.idleBytes()
			t.remove(c)
			// A reader that the scheduler has paused may have a request already. Otherwise it gets EOF, and closes.
			c.halfClosed = c.header <= firstReads && c.Conn.(interface{ CloseRead() error }).CloseRead() == nil
			if c.readClosed = c.halfClosed; !c.halfClosed {
				_ = c.Close() // It fails only if net/http has just closed it too.
			}
		}
	}
}

func (t *connections) add(c *connection) {
	c.element, c.halfClosed = t.all.PushBack(c), false
	t.open.Add(1)
}

func (t *connections) remove(c *connection) {
	c.halfClosed = false
	if c.element != nil {
		t.all.Remove(c.element)
		t.open.Add(-1)
		c.element = nil
	}
}

// A limitedListener accepts a connection only while fewer than limit are open, on both listeners together.
type limitedListener struct {
	net.Listener
	*connections
	limit  int
	ops    bool
	closed atomic.Bool
}

func (l *limitedListener) Accept() (net.Conn, error) {
	for !l.makeRoom() && !l.closed.Load() {
		time.Sleep(minIdleTime / 10) // New callers wait in the kernel's backlog.
	}
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return &connection{Conn: conn, listener: l}, nil
}

func (l *limitedListener) makeRoom() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	full := func() bool { return l.all.Len() >= l.limit }
	l.closeOldest(full, func(c *connection) bool { return c.isUnused() && c.waitsForCaller() })
	return !full()
}

func (l *limitedListener) Close() error {
	l.closed.Store(true)
	return l.Listener.Close()
}
