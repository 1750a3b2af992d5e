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
	"mqgateway/producerpool"
	"mqgateway/routecache"
)

const (
	dialTimeout = 3 * time.Second
	// dialPause is how long a failed dial answers for later ones.
	dialPause = 250 * time.Millisecond
	// draftsPerLink bounds the batches that are copied before a slow connection has room for them.
	// The byte budget does not count such copies, and thousands of partitions may be waiting.
	draftsPerLink = 4
)

// links shares one connection per address. An entry lasts only as long as its dial, its
// connection or the pause after a failure, so the table never outgrows the addresses in use.
type links struct {
	client    *Client
	timeout   time.Duration
	byAddress sync.Map // of *link
}

// A link is one dial and the connection that came of it.
type link struct {
	client   *Client
	dialed   chan struct{} // closed once conn or err is set
	conn     *wire.Conn
	err      error
	drafting chan struct{}
	brokers  sync.Map // of *cachedSettings, by broker name
}

// connect returns the address's link. A caller that gives up does not end the dial for the others.
func (ls *links) connect(ctx context.Context, address string) (*link, error) {
	l := ls.find(address)
	if l.isDialed() && l.err == nil && l.conn.Closed() {
		ls.byAddress.CompareAndDelete(address, l)
		l = ls.find(address)
	}
	if !l.isDialed() {
		select {
		case <-l.dialed:
		case <-ctx.Done():
			return nil, fmt.Errorf("still connecting: %w", context.Cause(ctx))
		}
	}
	if l.err != nil {
		return nil, l.err
	}
	return l, nil
}

func (ls *links) find(address string) *link {
	if known, ok := ls.byAddress.Load(address); ok {
		return known.(*link)
	}
	l := &link{client: ls.client, dialed: make(chan struct{}), drafting: make(chan struct{}, draftsPerLink)}
	if known, raced := ls.byAddress.LoadOrStore(address, l); raced {
		return known.(*link)
	}
	if err := ls.client.spawn(func() { ls.maintain(address, l) }); err != nil {
		l.err = err
		close(l.dialed)
		ls.byAddress.CompareAndDelete(address, l)
	}
	return l
}

// maintain owns a link from its dial to its removal.
func (ls *links) maintain(address string, l *link) {
	defer ls.byAddress.CompareAndDelete(address, l)
	l.conn, l.err = ls.dial(address)
	close(l.dialed)
	if l.err != nil {
		select {
		case <-time.After(dialPause):
		case <-ls.client.ctx.Done():
		}
		return
	}
	select {
	case <-l.conn.Done():
	case <-ls.client.ctx.Done():
		l.conn.Close()
	}
}

func (ls *links) dial(address string) (*wire.Conn, error) {
	address, err := dialable(address)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ls.client.ctx, dialTimeout)
	defer cancel()
	socket, err := ls.client.config.Dial(ctx, "tcp", address)
	if err == nil && ls.client.config.TLS.Enabled {
		if socket, err = ls.client.secure(socket, address); err != nil {
			return nil, err
		}
	}
	switch {
	case err == nil:
		return wire.NewConn(socket, ls.timeout), nil
	case errors.Is(ctx.Err(), context.DeadlineExceeded):
		return nil, fmt.Errorf("no connection within %v", dialTimeout)
	default:
		return nil, err
	}
}

func (l *link) isDialed() bool {
	select {
	case <-l.dialed:
		return true
	default:
		return false
	}
}

func (l *link) call(ctx context.Context, code int, fields wire.Fields, body []byte) (response, error) {
	return l.callAndRelease(ctx, code, fields, body, func() {})
}

// callAndRelease is the one way out for every request, and adds what they all carry. It may append
// to fields, and calls release once it is done with them and the body.
func (l *link) callAndRelease(ctx context.Context, code int, fields wire.Fields, body []byte, release func()) (reply response, err error) {
	if config := &l.client.config; config.Namespace != "" && config.NamespaceMode == NamespaceHeader {
		fields = append(fields, wire.Field{Name: "ns", Value: config.Namespace}, wire.Field{Name: "nsd", Value: "true"})
	}
	if l.client.keys != nil {
		reply.keys = l.client.keys.Get()
		fields = append(fields, wire.Field{Name: "AccessKey", Value: reply.keys.access})
		reply.signature = reply.keys.signature(fields, body)
		fields = append(fields, wire.Field{Name: "Signature", Value: reply.signature})
	}
	reply.Frame, err = l.conn.CallAndRelease(ctx, &wire.Frame{
		Format: wire.Binary, Code: code, Version: wire.Version533, Fields: fields, Body: body,
	}, release)
	if err != nil {
		return response{}, l.explainHangUp(ctx, err)
	}
	if reply.Code == wire.ReplyGoAway {
		l.conn.Retire()
	}
	return reply, nil
}

// Connect returns the broker's shared connection, after dialling it if need be.
// An error is a *producerpool.Error.
func (c *Client) Connect(ctx context.Context, broker routecache.Broker) (producerpool.Sender, error) {
	l, err := c.brokerLinks.connect(ctx, c.reach(broker))
	if err != nil {
		return nil, &producerpool.Error{Code: producerpool.CodeBrokerUnreachable, Detail: c.unreachable(broker, err).Error()}
	}
	return l, nil
}

// reach returns the address to dial for the broker.
func (c *Client) reach(broker routecache.Broker) string {
	if mapped, ok := c.config.BrokerAddresses[escapeAddress(broker.Address)]; ok {
		return mapped
	}
	return broker.Address
}

// escapeAddress percent-encodes the white space that a brokerIP1 with a comment has. A route with
// such an address can then be shared through Redis, where sidecars take white space for damage.
func escapeAddress(advertised string) string {
	isBlank := func(r rune) bool { return r <= ' ' }
	if !strings.ContainsFunc(advertised, isBlank) {
		return advertised
	}
	return url.PathEscape(advertised)
}

func (c *Client) describe(broker routecache.Broker) string {
	if mapped := c.reach(broker); mapped != broker.Address {
		return fmt.Sprintf("broker %.200q at %q (advertised as %.300q)", broker.Name, mapped, broker.Address)
	}
	return fmt.Sprintf("broker %.200q at %.300q", broker.Name, broker.Address)
}

// unreachable says why a broker could not be dialled, and how to mend that.
func (c *Client) unreachable(broker routecache.Broker, cause error) error {
	if _, ok := errors.AsType[*handshakeError](cause); ok {
		return fmt.Errorf("cannot use %s: %w", c.describe(broker), cause)
	}
	return fmt.Errorf("cannot reach %s: %w. If the broker is up, set its brokerIP1 to an address that the gateway can reach, "+
		"or map this one with --broker-address OLD=NEW", c.describe(broker), cause)
}
