package contract

import (
	"context"
	"net"
	"sync"
	"sync/atomic"
)

// A tap stands between a gateway and all brokers, and can swallow what goes either way.
type tap struct {
	// flags lead a gateway through it.
	flags                       []string
	losesRequests, losesReplies atomic.Bool

	running sync.WaitGroup
	mu      sync.Mutex
	conns   []net.Conn
}

func (s *session) listen() net.Listener {
	listener, err := new(net.ListenConfig).Listen(s.Context(), "tcp", "127.0.0.1:0")
	if err != nil {
		s.Fatal(err)
	}
	return listener
}

// nowhere returns the flags of a cluster that refuses every connection at once.
func (s *session) nowhere() []string {
	listener := s.listen()
	var accepting sync.WaitGroup
	accepting.Go(func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			_ = conn.Close()
		}
	})
	s.Cleanup(func() {
		_ = listener.Close()
		accepting.Wait()
	})
	return s.Unreachable(listener.Addr().String())
}

func (s *session) tap() *tap {
	t := new(tap)
	s.Cleanup(t.running.Wait)
	for _, broker := range s.Brokers {
		listener := s.listen()
		context.AfterFunc(s.Context(), func() { _ = listener.Close() })
		t.flags = append(t.flags, "--broker-address="+broker+"="+listener.Addr().String())
		t.running.Go(func() {
			defer t.heal()
			for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
				server, err := new(net.Dialer).DialContext(s.Context(), "tcp", broker)
				if err != nil {
					_ = client.Close()
					continue
				}
				t.mu.Lock()
				t.conns = append(t.conns, client)
				t.mu.Unlock()
				t.running.Go(func() { pass(server, client, &t.losesRequests) })
				t.running.Go(func() { pass(client, server, &t.losesReplies) })
			}
		})
	}
	return t
}

func pass(to, from net.Conn, loses *atomic.Bool) {
	defer to.Close()
	defer from.Close()
	for buffer, broken := make([]byte, 32<<10), false; ; {
		n, err := from.Read(buffer)
		if broken = broken || n > 0 && loses.Load(); err == nil && !broken {
			_, err = to.Write(buffer[:n])
		}
		if err != nil {
			return
		}
	}
}

// heal cuts the connections, and lets new ones pass.
func (t *tap) heal() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.losesRequests.Store(false)
	t.losesReplies.Store(false)
	for _, conn := range t.conns {
		_ = conn.Close()
	}
	t.conns = nil
}
