// Package memnet is a TCP-like network held in memory. Every wait on it blocks durably under
// testing/synctest, so a test can run clients and servers over the real wire protocol in fake time.
package memnet

import (
	"context"
	"net"
	"net/netip"
	"sync"
	"syscall"
)

const (
	firstFreePort = 20000
	backlog       = 128
)

// Network joins dialers to listeners by address. Under synctest, make it inside the bubble.
type Network struct {
	mu        sync.Mutex
	listeners map[string]*listener
	lastPort  uint16
}

// New returns a network on which nothing listens.
func New() *Network {
	return &Network{listeners: map[string]*listener{}}
}

// Listen opens an IP:port address. Port 0 picks a free port.
func (n *Network) Listen(address string) (net.Listener, error) {
	at, err := netip.ParseAddrPort(address)
	if err != nil {
		return nil, &net.OpError{Op: "listen", Net: "tcp", Err: err}
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	if at.Port() == 0 {
		at = n.freePort(at.Addr())
	}
	l := &listener{
		network: n,
		address: net.TCPAddrFromAddrPort(at),
		waiting: make(chan *conn, backlog),
		closed:  make(chan struct{}),
	}
	if n.listeners[l.address.String()] != nil {
		return nil, &net.OpError{Op: "listen", Net: "tcp", Addr: l.address, Err: syscall.EADDRINUSE}
	}
	n.listeners[l.address.String()] = l
	return l, nil
}

// Dial has the shape of net.Dialer.DialContext. As with TCP it succeeds before the server accepts,
// and fails with ECONNREFUSED where nothing listens. It resolves no names.
func (n *Network) Dial(ctx context.Context, _, address string) (net.Conn, error) {
	refuse := func(cause error) (net.Conn, error) {
		return nil, &net.OpError{Op: "dial", Net: "tcp", Addr: dialed(address), Err: cause}
	}
	if err := ctx.Err(); err != nil {
		return refuse(err)
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	l := n.listeners[address]
	if l == nil {
		return refuse(syscall.ECONNREFUSED)
	}
	local := net.TCPAddrFromAddrPort(n.freePort(l.address.AddrPort().Addr()))
	up, down := newPipe(), newPipe()
	select {
	case l.waiting <- &conn{in: up, out: down, local: l.address, remote: local}:
		return &conn{in: down, out: up, local: local, remote: l.address}, nil
	default:
		return refuse(syscall.ECONNREFUSED)
	}
}

// freePort counts upwards, so a port that was just closed is not handed out again soon.
func (n *Network) freePort(ip netip.Addr) netip.AddrPort {
	for {
		n.lastPort = max(n.lastPort+1, firstFreePort)
		if at := netip.AddrPortFrom(ip, n.lastPort); n.listeners[at.String()] == nil {
			return at
		}
	}
}

// dialed is an address as the caller wrote it, for error messages.
type dialed string

func (dialed) Network() string  { return "tcp" }
func (d dialed) String() string { return string(d) }

type listener struct {
	network *Network
	address *net.TCPAddr
	waiting chan *conn
	closed  chan struct{}
}

func (l *listener) Addr() net.Addr { return l.address }

func (l *listener) Accept() (net.Conn, error) {
	select {
	case c := <-l.waiting:
		return c, nil
	case <-l.closed:
		return nil, &net.OpError{Op: "accept", Net: "tcp", Addr: l.address, Err: net.ErrClosed}
	}
}

// Close frees the address and hangs up on connections that were never accepted.
func (l *listener) Close() error {
	l.network.mu.Lock()
	defer l.network.mu.Unlock()
	if l.network.listeners[l.address.String()] != l {
		return &net.OpError{Op: "close", Net: "tcp", Addr: l.address, Err: net.ErrClosed}
	}
	delete(l.network.listeners, l.address.String())
	close(l.closed)
	for {
		select {
		case c := <-l.waiting:
			_ = c.Close()
		default:
			return nil
		}
	}
}
