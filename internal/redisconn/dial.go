package redisconn

import (
	"context"
	"errors"
	"net"
	"sync/atomic"
	"syscall"

	"github.com/redis/go-redis/v9"
)

var errStale = errors.New("the connection is from before an outage")

// dialing is a hook that makes each connection a dataConn, which is not used again after an outage.
// go-redis notices a dead idle connection only if it is plain TCP and was closed. So each
// dead TLS connection in its pool would fail one more command, and open the breaker again.
type dialing struct {
	outages *atomic.Uint64
	limit   *silenceLimit
}

func (d dialing) DialHook(next redis.DialHook) redis.DialHook {
	return func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := dialInSteps(ctx, func(ctx context.Context) (net.Conn, error) { return next(ctx, network, address) })
		if err != nil {
			return nil, err
		}
		return &dataConn{Conn: conn, limit: d.limit, outages: d.outages, outagesAtDial: d.outages.Load()}, nil
	}
}

func (dialing) ProcessHook(next redis.ProcessHook) redis.ProcessHook { return next }

func (dialing) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return next
}

// SyscallConn is how go-redis checks a connection that it takes from its pool.
func (c *dataConn) SyscallConn() (syscall.RawConn, error) {
	if c.outages.Load() != c.outagesAtDial {
		return nil, errStale
	}
	if socket, ok := c.Conn.(syscall.Conn); ok {
		return socket.SyscallConn()
	}
	return unchecked{}, nil
}

// unchecked passes every check.
type unchecked struct{}

func (unchecked) Control(func(uintptr)) error    { return nil }
func (unchecked) Read(func(uintptr) bool) error  { return nil }
func (unchecked) Write(func(uintptr) bool) error { return nil }
