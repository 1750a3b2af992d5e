package loopback

import (
	"testing"

	"github.com/alicebob/miniredis/v2"
)

// Redis is like miniredis.RunT, for a test that closes or restarts the server.
func Redis(t testing.TB) *miniredis.Miniredis {
	t.Helper()
	var ports Ports
	t.Cleanup(ports.Release)
	listener, err := ports.Listen(AnyPort)
	if err != nil {
		t.Fatal(err)
	}
	_ = listener.Close()
	redis := miniredis.NewMiniRedis()
	if err := untilFree(func() error { return redis.StartAddr(listener.Addr().String()) }); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(redis.Close)
	return redis
}
