package embedded

import (
	"context"
	"fmt"
	"net"
	"time"

	"mqgateway/internal/backend/rocketmq/wire"
	"mqgateway/internal/wait"
)

// Listen serves the brokers and one NameServer on free loopback ports, until Close. It returns the NameServer's address.
func (c *Cluster) Listen() (string, error) {
	for _, b := range c.brokers {
		address, err := c.listen(b.Handle)
		if err != nil {
			return "", err
		}
		b.Register(address)
	}
	return c.listen(c.NewNameServer().Handle)
}

func (c *Cluster) listen(handle func(*Request) *wire.Frame) (string, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", fmt.Errorf("embedded cluster: %w", err)
	}
	context.AfterFunc(c.ctx, func() { _ = listener.Close() })
	c.running.Go(func() {
		for c.ctx.Err() == nil {
			if conn, err := listener.Accept(); err == nil {
				c.running.Go(func() { c.serve(conn, handle) })
			} else {
				_ = wait.For(c.ctx, 50*time.Millisecond) // The cluster has closed, or no file descriptor is free.
			}
		}
	})
	return listener.Addr().String(), nil
}

// serve ends at an undecodable frame with no reply, as a real server does.
func (c *Cluster) serve(conn net.Conn, handle func(*Request) *wire.Frame) {
	defer conn.Close()
	defer context.AfterFunc(c.ctx, func() { _ = conn.Close() })()
	for frames := wire.NewReader(conn, wire.MaxFrameBytes); ; {
		frame, err := frames.Read()
		if err != nil {
			return
		}
		if !frame.IsReply() {
			request := NewRequest(frame, conn)
			c.Answer(conn, request, handle(request))
		}
	}
}

// Answer writes a reply, unless it is nil. It ignores a failed write: a server goes on with the requests of a client that has gone.
func (c *Cluster) Answer(conn net.Conn, request *Request, reply *wire.Frame) {
	if reply == nil || request.IsOneWay() {
		return
	}
	reply.Flag, reply.Opaque, reply.Version = wire.FlagReply, request.Opaque, c.config.Version
	if !c.is5x() {
		reply.Format = request.Format
	}
	if encoded, err := wire.AppendFrame(nil, reply); err != nil {
		_ = conn.Close()
	} else {
		_, _ = conn.Write(encoded)
	}
}
