package rocketmq

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"sync"
	"time"

	"mqgateway/internal/backend/rocketmq/wire"
	"mqgateway/internal/wait"
	"mqgateway/producerpool"
	"mqgateway/routecache"
)

const (
	dialTimeout = 3 * time.Second
	// dialPause is how long the error of a failed dial is returned without a new dial.
	dialPause = 250 * time.Millisecond
	// buffersPerConn bounds the batches that are copied before a slow connection has room for them.
	// The byte budget does not count such copies, and thousands of partitions may be waiting.
	buffersPerConn = 4
)

// connTable shares one connection per address. An entry lasts only as long as its dial, its
// connection or the pause after a failure, so the table never outgrows the addresses in use.
type connTable struct {
	client    *Client
	timeout   time.Duration
	onRequest func(*wire.Frame) // or nil
	lost      chan struct{}     // or nil; it gets a value, if there is room, when a connection has ended
	byAddress sync.Map          // of *sharedConn
}

// A sharedConn is one dial and the resulting connection. All requests to its address use it.
type sharedConn struct {
	client      *Client
	dialed      chan struct{} // closed once conn or err is set
	conn        *wire.Conn
	err         error
	since       time.Time // when the dial began
	bufferSlots chan struct{}
	brokers     sync.Map // of *cachedSettings, by broker name
}

// connect returns the address's sharedConn. A caller that gives up does not end the dial for the others.
func (t *connTable) connect(ctx context.Context, address string) (*sharedConn, error) {
	sc := t.find(address)
	if sc.isDialed() && sc.err == nil && sc.conn.Closed() {
		t.byAddress.CompareAndDelete(address, sc)
		sc = t.find(address)
	}
	if !sc.isDialed() {
		select {
		case <-sc.dialed:
		case <-ctx.Done():
			return nil, fmt.Errorf("still connecting: %w", context.Cause(ctx))
		}
	}
	if sc.err != nil {
		return nil, sc.err
	}
	return sc, nil
}

func (t *connTable) find(address string) *sharedConn {
	if known, ok := t.byAddress.Load(address); ok {
		return known.(*sharedConn)
	}
	sc := &sharedConn{client: t.client, since: time.Now(), dialed: make(chan struct{}), bufferSlots: make(chan struct{}, buffersPerConn)}
	if known, raced := t.byAddress.LoadOrStore(address, sc); raced {
		return known.(*sharedConn)
	}
	if err := t.client.spawn(func() { t.maintain(address, sc) }); err != nil {
		sc.err = err
		close(sc.dialed)
		t.byAddress.CompareAndDelete(address, sc)
	}
	return sc
}

// maintain owns a sharedConn from its dial to its removal.
func (t *connTable) maintain(address string, sc *sharedConn) {
	defer t.byAddress.CompareAndDelete(address, sc)
	sc.conn, sc.err = t.dial(address)
	close(sc.dialed)
	if sc.err != nil {
		_ = wait.For(t.client.ctx, dialPause)
		return
	}
	select {
	case <-sc.conn.Done():
		select {
		case t.lost <- struct{}{}:
		default:
		}
	case <-t.client.ctx.Done():
		sc.conn.Close()
	}
}

func (t *connTable) dial(address string) (*wire.Conn, error) {
	address, err := dialable(address)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(t.client.ctx, dialTimeout)
	defer cancel()
	socket, err := t.client.config.Dial(ctx, "tcp", address)
	if err == nil && t.client.config.TLS.Enabled {
		if socket, err = t.client.secure(socket, address); err != nil {
			return nil, err
		}
	}
	switch {
	case err == nil:
		return wire.NewListeningConn(socket, t.timeout, t.onRequest), nil
	case errors.Is(ctx.Err(), context.DeadlineExceeded):
		return nil, fmt.Errorf("no connection within %v", dialTimeout)
	default:
		return nil, err
	}
}

func (sc *sharedConn) isDialed() bool {
	select {
	case <-sc.dialed:
		return true
	default:
		return false
	}
}

func (sc *sharedConn) call(ctx context.Context, code int, fields wire.Fields, body []byte) (response, error) {
	return sc.callAndRelease(ctx, code, fields, body, func() {})
}

// callAndRelease sends every request, and adds the namespace and the signature. It may append
// to fields, and calls release once it is done with them and the body.
func (sc *sharedConn) callAndRelease(ctx context.Context, code int, fields wire.Fields, body []byte, release func()) (reply response, err error) {
	if config := &sc.client.config; config.Namespace != "" && config.NamespaceInHeader {
		fields = append(fields, wire.Field{Name: "ns", Value: config.Namespace}, wire.Field{Name: "nsd", Value: "true"})
	}
	if sc.client.keys != nil {
		reply.keys = sc.client.keys.Get()
		fields = append(fields, wire.Field{Name: "AccessKey", Value: reply.keys.access})
		reply.signature = reply.keys.signature(fields, body)
		fields = append(fields, wire.Field{Name: "Signature", Value: reply.signature})
	}
	reply.Frame, err = sc.conn.Call(ctx, &wire.Frame{
		Format: wire.Binary, Code: code, Version: wire.Version533, Fields: fields, Body: body,
	}, release)
	if err != nil {
		return response{}, sc.explainHangUp(ctx, err)
	}
	if reply.Code == wire.ReplyGoAway {
		sc.conn.Retire()
	}
	return reply, nil
}

// callBroker makes a request that does no harm if it is repeated on a fresh connection.
func (c *Client) callBroker(ctx context.Context, broker routecache.Broker, code int, fields wire.Fields, body []byte) (response, error) {
	for retried := false; ; retried = true {
		sc, err := c.brokerConns.connect(ctx, c.dialAddress(broker))
		if err != nil {
			return response{}, c.unreachable(broker, err)
		}
		reply, err := sc.call(ctx, code, fields, body)
		if err == nil {
			return reply, nil
		}
		if retried || ctx.Err() != nil || errors.Is(err, wire.ErrNoReply) {
			return response{}, fmt.Errorf("%s did not answer: %w", c.describe(broker), err)
		}
	}
}

// Connect returns the broker's shared connection, after dialling it if need be.
// An error is a *producerpool.Error.
func (c *Client) Connect(ctx context.Context, broker routecache.Broker) (producerpool.Sender, error) {
	sc, err := c.brokerConns.connect(ctx, c.dialAddress(broker))
	if err != nil {
		return nil, &producerpool.Error{Code: producerpool.CodeBrokerUnreachable, Detail: c.unreachable(broker, err).Error()}
	}
	return sc, nil
}

// dialAddress returns the address to dial for the broker.
func (c *Client) dialAddress(broker routecache.Broker) string {
	if mapped, ok := c.config.BrokerAddresses[escapeAddress(broker.Address)]; ok {
		return mapped
	}
	return broker.Address
}

// escapeAddress percent-encodes the white space in an address, such as a brokerIP1 that is followed by a
// comment. The route can then be shared through Redis, where sidecars treat white space as corrupt.
func escapeAddress(advertised string) string {
	if !strings.ContainsFunc(advertised, func(r rune) bool { return r <= ' ' }) {
		return advertised
	}
	return url.PathEscape(advertised)
}

func (c *Client) describe(broker routecache.Broker) string {
	if mapped := c.dialAddress(broker); mapped != broker.Address {
		return fmt.Sprintf("broker %.200q at %q (advertised as %.300q)", broker.Name, mapped, broker.Address)
	}
	return fmt.Sprintf("broker %.200q at %.300q", broker.Name, broker.Address)
}

// unreachable says why a broker could not be dialled, and how to fix that.
func (c *Client) unreachable(broker routecache.Broker, cause error) error {
	if _, ok := errors.AsType[*hintedError](cause); ok {
		return fmt.Errorf("cannot use %s: %w", c.describe(broker), cause)
	}
	return fmt.Errorf("cannot reach %s: %w. If the broker is up, set its brokerIP1 to an address that the gateway can reach, "+
		"or map this one with --broker-address OLD=NEW", c.describe(broker), cause)
}

// A hintedError already says how to fix it, so no general advice about the address is added.
type hintedError struct{ error }

func hinted(format string, args ...any) error { return &hintedError{fmt.Errorf(format, args...)} }
