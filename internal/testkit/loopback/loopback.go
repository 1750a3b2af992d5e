// Package loopback gives tests TCP ports that stay theirs while the server is down. The system would hand
// a closed port to the next listener or outgoing connection, and then the server could not come back.
package loopback

import (
	"context"
	"errors"
	"net"
	"strings"
	"sync"
	"syscall"
	"time"

	"mqgateway/internal/wait"
)

// AnyPort asks for a free port.
const AnyPort = "127.0.0.1:0"

// A process that is being started holds copies of our sockets, closed or not, until its exec.
const forkTime, forkPoll = 5 * time.Second, time.Millisecond

// Ports keeps every port that it has opened, until Release. The zero value is ready to use.
type Ports struct {
	mu   sync.Mutex
	held []net.Conn
}

// Listen opens a free port if the address ends in :0, and otherwise opens that port again.
func (p *Ports) Listen(address string) (listener net.Listener, err error) {
	err = untilFree(func() (err error) {
		listener, err = net.Listen("tcp", address)
		return err
	})
	if err != nil || !strings.HasSuffix(address, ":0") {
		return listener, err
	}
	if err := p.hold(listener); err != nil {
		return nil, errors.Join(err, listener.Close())
	}
	return listener, nil
}

// hold keeps one accepted connection. With it the port is not free, but a listener that names it may still bind it.
func (p *Ports) hold(listener net.Listener) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	client, err := net.Dial("tcp", listener.Addr().String())
	if err != nil {
		return err
	}
	p.held = append(p.held, client)
	accepted, err := listener.Accept()
	if err == nil {
		p.held = append(p.held, accepted)
	}
	return err
}

func untilFree(bind func() error) error {
	ctx, cancel := context.WithTimeout(context.Background(), forkTime)
	defer cancel()
	for {
		if err := bind(); !errors.Is(err, syscall.EADDRINUSE) || wait.For(ctx, forkPoll) != nil {
			return err
		}
	}
}

// Release gives the ports back. It closes no listener.
func (p *Ports) Release() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, conn := range p.held {
		_ = conn.Close()
	}
	p.held = nil
}
