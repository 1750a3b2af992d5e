package simtest

import (
	"net"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/alicebob/miniredis/v2/server"

	"mqgateway/internal/testkit/memnet"
)

// Redis is miniredis on the in-memory network.
type Redis struct {
	*miniredis.Miniredis
	Address string

	mu          sync.Mutex
	frozen      bool
	connections []net.Conn
}

func startRedis(t *testing.T, network *memnet.Network) *Redis {
	t.Helper()
	r := &Redis{Miniredis: miniredis.NewMiniRedis()}
	if err := r.Start(); err != nil {
		t.Fatal(err)
	}
	// A goroutine that waits on a real socket would keep fake time from passing.
	inner := r.Server()
	inner.Close()

	listener := must(network.Listen("127.0.0.1:0"))(t)
	r.Address = listener.Addr().String()
	var accepting sync.WaitGroup
	accepting.Go(func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			r.mu.Lock()
			r.connections = append(r.connections, conn)
			if !r.frozen {
				inner.ServeConn(conn)
			}
			r.mu.Unlock()
		}
	})
	t.Cleanup(func() {
		_ = listener.Close()
		accepting.Wait()
		r.Freeze()
		r.Close()
	})
	return r
}

// Freeze hangs up on every client. From then on Redis accepts connections and never answers.
func (r *Redis) Freeze() { r.setFrozen(true) }

// Thaw ends a Freeze. The data is as it was.
func (r *Redis) Thaw() { r.setFrozen(false) }

// SlowScripts makes each script take that long. As in Redis, one runs at a time.
func (r *Redis) SlowScripts(each time.Duration) {
	turn := make(chan struct{}, 1)
	r.Server().SetPreHook(func(_ *server.Peer, command string, _ ...string) bool {
		if strings.HasPrefix(command, "EVAL") {
			turn <- struct{}{}
			time.Sleep(each)
			<-turn
		}
		return false
	})
}

func (r *Redis) setFrozen(frozen bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.frozen = frozen
	for _, conn := range r.connections {
		_ = conn.Close() // The client may have been first.
	}
	r.connections = nil
}
