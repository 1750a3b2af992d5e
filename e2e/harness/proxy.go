package harness

import (
	"context"
	"io"
	"net"
	"sync"
)

// A Pump copies one direction of a connection. When it returns, both ends are closed and ctx ends.
// It reports no error: the client sees every error as a broken connection.
type Pump func(ctx context.Context, to, from *net.TCPConn)

// Forward is the Pump that changes nothing.
func Forward(_ context.Context, to, from *net.TCPConn) { _, _ = io.Copy(to, from) }

// A Proxy runs in front of a server, on a loopback port of its own.
type Proxy struct {
	Address, Target string

	requests, replies Pump
	listener          *net.TCPListener
	stop              context.CancelFunc
	running           sync.WaitGroup
}

// StartProxy passes connections on to the target until Close.
func StartProxy(target string, requests, replies Pump) (*Proxy, error) {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancel(context.Background())
	p := &Proxy{Address: listener.Addr().String(), Target: target, requests: requests, replies: replies, listener: listener, stop: stop}
	p.running.Go(func() {
		for {
			client, err := listener.AcceptTCP()
			if err != nil {
				return
			}
			p.running.Go(func() { p.serve(ctx, client) })
		}
	})
	return p, nil
}

// Mapping is the value of --broker-address that sends a gateway through the proxy.
func (p *Proxy) Mapping() string { return p.Target + "=" + p.Address }

// Close ends every connection, and waits for the pumps.
func (p *Proxy) Close() {
	p.listener.Close()
	p.stop()
	p.running.Wait()
}

func (p *Proxy) serve(ctx context.Context, client *net.TCPConn) {
	defer client.Close()
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", p.Target)
	if err != nil {
		return
	}
	defer conn.Close()
	server := conn.(*net.TCPConn)
	ctx, end := context.WithCancel(ctx)
	defer end()
	p.running.Go(func() { p.requests(ctx, server, client); end() })
	p.running.Go(func() { p.replies(ctx, client, server); end() })
	<-ctx.Done()
}
