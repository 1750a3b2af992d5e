package pulsar

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"syscall"
	"time"

	"mqgateway/internal/backend"
	"mqgateway/internal/backend/pulsar/wire"
	"mqgateway/internal/wait"
	"mqgateway/routecache"
)

const (
	dialTimeout = 3 * time.Second
	// dialPause is how long the error of a failed dial is returned without a new dial.
	dialPause = 250 * time.Millisecond
)

// A use keeps traffic apart: a broker stops reading a connection whose producer is over its
// rate limit, and a reader's large frames would delay receipts.
type use uint8

const (
	lookingUp use = iota
	sending
	reading
)

// A linkKey has the token, so that a new one, perhaps of another role, gets new connections.
type linkKey struct {
	address, token string
	proxied        bool
	use            use
}

// A link is one dial and its connection. It is listed only while one of them, or the pause after a failure, lasts.
type link struct {
	dialed chan struct{} // closed once conn or err is set
	conn   *wire.Conn
	err    error
}

func (l *link) isDialed() bool {
	select {
	case <-l.dialed:
		return true
	default:
		return false
	}
}

func (c *Client) presentToken() string {
	if c.token == nil {
		return ""
	}
	return c.token.Get()
}

func (c *Client) keyOf(broker routecache.Broker, u use) linkKey {
	return linkKey{broker.Address, c.presentToken(), broker.Proxied, u}
}

// connect returns the shared connection. A caller that gives up does not end the dial for the others.
func (c *Client) connect(ctx context.Context, key linkKey) (*wire.Conn, error) {
	l := c.findLink(key)
	if l.isDialed() && l.err == nil && l.conn.Err() != nil {
		c.conns.CompareAndDelete(key, l)
		l = c.findLink(key)
	}
	select {
	case <-l.dialed:
		return l.conn, l.err
	case <-ctx.Done():
		return nil, fmt.Errorf("still connecting: %w", context.Cause(ctx))
	}
}

func (c *Client) findLink(key linkKey) *link {
	if known, ok := c.conns.Load(key); ok {
		return known.(*link)
	}
	l := &link{dialed: make(chan struct{})}
	if known, raced := c.conns.LoadOrStore(key, l); raced {
		return known.(*link)
	}
	if !c.spawn(func() { c.maintain(key, l) }) {
		l.err = errClosed
		close(l.dialed)
	}
	return l
}

// maintain owns a link from its dial to its removal.
func (c *Client) maintain(key linkKey, l *link) {
	defer c.conns.CompareAndDelete(key, l)
	if key.proxied {
		l.err = c.tryServices(c.ctx, func(ctx context.Context, s *service) (err error) {
			l.conn, err = c.dial(ctx, s.address, key.address)
			return err
		})
	} else {
		l.conn, l.err = c.dial(c.ctx, c.mapped(key.address), "")
	}
	if close(l.dialed); l.err != nil {
		_ = wait.For(c.ctx, dialPause)
		return
	}
	defer l.conn.Close()
	select {
	case <-l.conn.Done():
	case <-c.ctx.Done():
	}
}

func (c *Client) mapped(address string) string {
	if other, ok := c.config.BrokerAddresses[address]; ok {
		return other
	}
	return address
}

// dial connects to a server, or through it to an owner.
func (c *Client) dial(ctx context.Context, address, owner string) (*wire.Conn, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, dialTimeout, fmt.Errorf("no greeting within %v", dialTimeout))
	defer cancel()
	socket, err := c.config.Dial(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	if c.config.TLS.Enabled {
		host, _, _ := net.SplitHostPort(address) // It has been dialled, so it is well formed.
		if socket, err = c.tls.Secure(ctx, socket, host); err != nil {
			// The error is quoted, because it can contain the names in a certificate.
			return nil, fmt.Errorf("the TLS handshake failed: %.300q. %s", err.Error(), handshakeHint(err))
		}
	}
	greeting := wire.Greeting{Owner: owner, Certified: c.config.TLS.CertFile != ""}
	if c.token != nil {
		greeting.Token = c.token.Get
	}
	conn, err := wire.Open(ctx, socket, greeting)
	if err != nil {
		return nil, c.explainGreeting(err)
	}
	return conn, nil
}

func handshakeHint(err error) string {
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return "Name the authority with --broker-ca-file, and dial a name that the certificate has (--pulsar, --broker-address OLD=NEW)"
	}
	return "pulsar+ssl:// needs the TLS port, usually 6651; use pulsar:// for a plain one"
}

func (c *Client) explainGreeting(err error) error {
	hungUp := errors.Is(err, io.EOF) || errors.Is(err, syscall.ECONNRESET) || errors.Is(err, syscall.EPIPE)
	alert, _ := errors.AsType[*net.OpError](err)
	switch {
	case isDenial(err):
		return fmt.Errorf("it %w. %s", err, deniedAdvice)
	case c.config.TLS.Enabled && (hungUp || alert != nil && alert.Op == "remote error"):
		return fmt.Errorf("%w (a server does that if it wants a certificate that it trusts; see --broker-cert-file)", err)
	case hungUp || errors.Is(err, wire.ErrMalformed):
		return fmt.Errorf("%w (if that server is up, check that this is its binary port, usually 6650; a TLS port needs pulsar+ssl://)", err)
	default:
		return err
	}
}

func (c *Client) closeIdleConns() {
	for key, value := range c.conns.Range {
		if l := value.(*link); l.isDialed() && l.err == nil && l.conn.Idle() > idleConn {
			c.conns.CompareAndDelete(key, l)
			l.conn.Close()
		}
	}
}

func (c *Client) describe(broker routecache.Broker) string {
	switch mapped := c.mapped(broker.Address); {
	case broker.Proxied:
		return fmt.Sprintf("the broker %.300q behind --pulsar", broker.Address)
	case mapped != broker.Address:
		return fmt.Sprintf("the broker %q (advertised as %.300q)", mapped, broker.Address)
	default:
		return fmt.Sprintf("the broker %.300q", broker.Address)
	}
}

// connectTo says why a broker could not be dialled, and how to fix that.
func (c *Client) connectTo(ctx context.Context, broker routecache.Broker, u use) (*wire.Conn, error) {
	conn, err := c.connect(ctx, c.keyOf(broker, u))
	switch failed, _ := errors.AsType[*net.OpError](err); {
	case err == nil:
		return conn, nil
	case failed != nil && failed.Op == "dial" && !broker.Proxied:
		return nil, fmt.Errorf("cannot reach %s: %w. If it is up, choose an address that the gateway can reach with --pulsar-listener, "+
			"or map this one with --broker-address OLD=NEW", c.describe(broker), err)
	default:
		return nil, fmt.Errorf("cannot use %s: %w", c.describe(broker), err)
	}
}

// BrokerState returns the address at which the broker is dialled, and the state of that connection.
func (c *Client) BrokerState(broker routecache.Broker) backend.Server {
	server := backend.Server{Name: broker.Address, Address: c.mapped(broker.Address), State: backend.NotConnected}
	known, _ := c.conns.Load(c.keyOf(broker, sending))
	switch l, found := known.(*link); {
	case !found:
	case !l.isDialed():
		server.State = backend.Connecting
	case l.err != nil:
		server.State = backend.Unreachable
	case l.conn.Err() == nil:
		server.State = backend.Connected
	}
	return server
}
