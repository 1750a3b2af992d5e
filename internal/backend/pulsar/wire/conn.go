package wire

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// Silence is how long a server may send nothing, pings included, before its connection is closed.
	Silence   = 30 * time.Second
	pingEvery = Silence / 3

	clientName, tokenMethod, tlsMethod = "mqgateway", "token", "tls"
)

// ErrClosed is the cause of a connection that this side has closed.
var ErrClosed = errors.New("the connection was closed")

// A Greeting is what a client says when it connects.
type Greeting struct {
	// Token is called again whenever the server asks. It is nil without one.
	Token func() string
	// Certified says that the client's TLS certificate names its role. A Token takes precedence.
	Certified bool
	// Owner is the host:port of the broker that a proxy should pass the connection to, or "".
	Owner string
}

// A Conn is a client's connection. Any number of goroutines may use it.
type Conn struct {
	// Server names the server's release. MaxBytes is its limit on an entry, and
	// Discreet is set if it can tell whether a topic exists without creating it.
	Server   string
	MaxBytes int
	Discreet bool

	socket net.Conn
	token  func() string
	out    *outbox
	frames atomic.Int64
	done   chan struct{}

	mu       sync.Mutex
	lastID   int64
	requests map[int64]chan *Frame
	streams  map[int64]func(*Frame)
	usedAt   time.Time
}

// Open takes the socket over, and greets the server. If the server refuses, the error is a *Refusal.
func Open(ctx context.Context, socket net.Conn, greeting Greeting) (*Conn, error) {
	in := NewReader(socket)
	stop := context.AfterFunc(ctx, func() { _ = socket.Close() })
	reply, err := greet(socket, in, greeting)
	if !stop() {
		return nil, context.Cause(ctx)
	} else if err != nil {
		_ = socket.Close() // The cause is known already.
		return nil, err
	}
	c := &Conn{
		Server: reply.Text(ConnectedServer), MaxBytes: int(min(reply.IntOr(ConnectedMaxBytes, StockMaxBytes), MaxFrameBytes/2)),
		Discreet: reply.Bytes(ConnectedFlags).Bool(FlagMetadataWithoutCreating),
		socket:   socket, token: greeting.Token, out: newOutbox(), done: make(chan struct{}),
		requests: map[int64]chan *Frame{}, streams: map[int64]func(*Frame){}, usedAt: time.Now(),
	}
	go c.run(in) // Close waits for it.
	return c, nil
}

func greet(socket net.Conn, in *Reader, greeting Greeting) (*Frame, error) {
	fields := Fields{}.WithText(ConnectClient, clientName).WithInt(ConnectVersion, ProtocolVersion).
		WithBytes(ConnectFlags, Fields{}.WithBool(FlagAuthRefresh, true).WithBool(FlagMetadataWithoutCreating, true))
	if greeting.Token != nil {
		fields = fields.WithText(ConnectAuthMethod, tokenMethod).WithText(ConnectAuthData, greeting.Token())
	} else if greeting.Certified {
		fields = fields.WithText(ConnectAuthMethod, tlsMethod).WithText(ConnectAuthData, "")
	}
	if greeting.Owner != "" {
		fields = fields.WithText(ConnectOwner, greeting.Owner)
	}
	if _, err := socket.Write(AppendCommand(nil, Connect, fields)); err != nil {
		return nil, err
	}
	switch reply, err := in.Read(); {
	case err != nil:
		return nil, err
	case reply.Type == Failure:
		return nil, reply.Refusal()
	case reply.Type != Connected:
		return nil, fmt.Errorf("%w: its greeting is command %d", ErrMalformed, reply.Type)
	default:
		return reply, nil
	}
}

// Done is closed once the connection has ended, and every frame that came has been handled.
func (c *Conn) Done() <-chan struct{} { return c.done }

// Err is nil until the connection begins to close.
func (c *Conn) Err() error { return c.out.err() }

// Written is how many of the bytes given to Write have left this process. It is valid only after Done.
func (c *Conn) Written() int64 { return c.out.written }

// Close waits for the connection's goroutines.
func (c *Conn) Close() {
	c.fail(ErrClosed)
	<-c.done
}

func (c *Conn) fail(cause error) {
	if c.out.close(cause) {
		_ = c.socket.Close() // The cause is known already.
	}
}

// Idle is how long the connection has had no request and no stream.
func (c *Conn) Idle() time.Duration {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.requests)+len(c.streams) > 0 {
		return 0
	}
	return time.Since(c.usedAt)
}

// Write queues the frames that add appends, once there is room. base plus the length of add's
// buffer is a place in the count of Written. After an error, add has not been called.
func (c *Conn) Write(ctx context.Context, add func(frames []byte, base int64) []byte) error {
	return c.out.addWhenRoom(ctx, add)
}

// Tell queues a command at once. A connection that is closing drops it.
func (c *Conn) Tell(t Type, fields Fields) {
	if field := t.RequestField(); field != 0 {
		fields = fields.WithInt(field, c.nextID(func(int64) {}))
	}
	c.out.addCommand(t, fields)
}

// Ask adds a request id to the command, and returns its reply. If the server refuses, the error is a *Refusal.
func (c *Conn) Ask(ctx context.Context, t Type, fields Fields) (*Frame, error) {
	replies := make(chan *Frame, 1)
	id := c.nextID(func(id int64) { c.requests[id] = replies })
	defer c.forget(id)
	err := c.Write(ctx, func(frames []byte, _ int64) []byte {
		return AppendCommand(frames, t, fields.WithInt(t.RequestField(), id))
	})
	if err != nil {
		return nil, err
	}
	select {
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	case <-c.done:
		return nil, c.Err()
	case reply := <-replies:
		if refusal := reply.Refusal(); refusal != nil {
			return nil, refusal
		}
		return reply, nil
	}
}

// Listen returns a new id for a producer or a consumer, and gives handle its frames until stop is called.
// handle must keep no part of a frame, and holds up the whole connection while it runs.
func (c *Conn) Listen(handle func(*Frame)) (id int64, stop func()) {
	id = c.nextID(func(id int64) { c.streams[id] = handle })
	return id, func() { c.forget(id) }
}

func (c *Conn) nextID(register func(id int64)) int64 {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.lastID++
	register(c.lastID)
	return c.lastID
}

func (c *Conn) forget(id int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.requests, id)
	delete(c.streams, id)
	c.usedAt = time.Now()
}

func (c *Conn) run(in *Reader) {
	defer close(c.done)
	var workers sync.WaitGroup
	defer workers.Wait()
	workers.Go(func() { c.fail(c.out.writeTo(c.socket)) })
	workers.Go(c.watchSilence)
	for {
		frame, err := in.Read()
		if err != nil {
			c.fail(fmt.Errorf("the connection ended: %w", err))
			return
		}
		c.frames.Add(1)
		c.dispatch(frame)
	}
}

func (c *Conn) watchSilence() {
	ticker := time.NewTicker(pingEvery)
	defer ticker.Stop()
	for seen, silent := int64(0), time.Duration(0); silent < Silence; {
		select {
		case <-c.out.closing:
			return
		case <-ticker.C:
		}
		if now := c.frames.Load(); now != seen {
			seen, silent = now, 0
		} else {
			silent += pingEvery
			c.Tell(Ping, nil)
		}
	}
	c.fail(fmt.Errorf("the server was silent for %v", Silence))
}

// dispatch ignores commands that it does not know, and replies that nobody waits for any more.
func (c *Conn) dispatch(frame *Frame) {
	switch frame.Type {
	case Ping:
		c.Tell(Pong, nil)
	case AuthChallenge:
		c.answerChallenge()
	case SendReceipt, SendError, Message, CloseProducer, CloseConsumer:
		c.mu.Lock()
		handle := c.streams[frame.Int(Stream)]
		c.mu.Unlock()
		if handle != nil {
			handle(frame)
		}
	default:
		id := frame.Int(frame.Type.RequestField())
		if frame.Type == Failure && id == -1 { // It is about the connection, such as a token that has expired.
			c.fail(frame.Refusal())
		}
		c.mu.Lock()
		defer c.mu.Unlock()
		if replies := c.requests[id]; replies != nil && len(replies) == 0 {
			replies <- frame.Clone()
		}
	}
}

// answerChallenge cannot renew a certificate, so without a token the server closes the connection.
func (c *Conn) answerChallenge() {
	if c.token != nil {
		c.Tell(AuthResponse, Fields{}.WithText(AuthClient, clientName).WithInt(AuthVersion, ProtocolVersion).
			WithBytes(AuthContent, Fields{}.WithText(AuthMethod, tokenMethod).WithText(AuthData, c.token())))
	}
}
