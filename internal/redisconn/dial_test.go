package redisconn

import (
	"context"
	"log/slog"
	"net"
	"os"
	"sync/atomic"
	"testing"

	"github.com/redis/go-redis/v9"

	"mqgateway/internal/testkit/loopback"
)

// An opaqueConn hides its socket, as TLS does, and counts itself among the failures once a read fails.
type opaqueConn struct {
	net.Conn
	failures *atomic.Int32
	failed   bool
}

func (c *opaqueConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if err != nil && !os.IsTimeout(err) && !c.failed {
		c.failed = true
		c.failures.Add(1)
	}
	return n, err
}

func TestDeadConnectionsDoNotProlongAnOutage(t *testing.T) {
	t.Parallel()
	server, log := loopback.Redis(t), make(logLines, 100)
	var failures atomic.Int32
	conn, err := Open(Config{
		Target: &Target{addresses: []string{server.Addr()}}, Logger: slog.New(slog.NewTextHandler(log, nil)),
		Dial: func(ctx context.Context, network, address string) (net.Conn, error) {
			socket, err := new(net.Dialer).DialContext(ctx, network, address)
			return &opaqueConn{Conn: socket, failures: &failures}, err
		},
	})
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	log.await(t, "Redis answers")
	var held []*redis.Conn
	for range 6 {
		one := conn.Client().(*redis.Client).Conn()
		if err := one.Ping(t.Context()).Err(); err != nil {
			t.Fatal(err)
		}
		held = append(held, one)
	}
	for _, one := range held {
		one.Close()
	}

	server.Close()
	if err := server.Restart(); err != nil {
		t.Fatal(err)
	}
	log.await(t, "Redis is unusable")
	log.await(t, "Redis answers")
	if n := failures.Load(); n > 1 {
		t.Errorf("%d dead connections were tried; want at most one", n)
	}
}
