package main

import (
	"context"
	"encoding/binary"
	"io"
	"net"
	"sync/atomic"
	"time"

	"mqgateway/e2e/harness"
	"mqgateway/internal/wait"
)

// A frameFault is what a proxy does to frames.
type frameFault int32

const (
	forward frameFault = iota
	delay
	// reset lets a request through, and then resets the connection.
	reset
	// halfClose ends the replies, and goes on passing requests.
	halfClose
	cutRequest
	cutReply
	dropReplies
)

const (
	proxyDelay = 700 * time.Millisecond
	maxFrame   = 16 << 20
	// Only 2 of every hitEvery frames are affected, so that a connection has traffic when it fails.
	hitEvery = 12
)

// A proxy stands between the gateways and one broker.
type proxy struct {
	*harness.Proxy
	frameFault atomic.Int32
	frames     atomic.Int64
}

func startProxy(target string) (p *proxy, err error) {
	p = new(proxy)
	p.Proxy, err = harness.StartProxy(target,
		func(ctx context.Context, to, from *net.TCPConn) { p.relay(ctx, to, from, true) },
		func(ctx context.Context, to, from *net.TCPConn) { p.relay(ctx, to, from, false) })
	return p, err
}

// relay passes whole frames until it should end the connection. Failed calls on a socket only bring that forward.
func (p *proxy) relay(ctx context.Context, to, from *net.TCPConn, requests bool) {
	for muted := false; ; {
		frame, err := readFrame(from)
		if err != nil {
			return
		}
		m := frameFault(p.frameFault.Load())
		switch hit := m != forward && p.frames.Add(1)%hitEvery < 2; {
		case muted, m == dropReplies && !requests && hit:
			continue
		case m == delay && hit:
			_ = wait.For(ctx, proxyDelay)
		case m == reset && requests && hit:
			_, _ = to.Write(frame)
			_ = from.SetLinger(0)
			return
		case m == halfClose && !requests && hit:
			muted = to.CloseWrite() == nil
			continue
		case hit && (m == cutRequest && requests || m == cutReply && !requests):
			_, _ = to.Write(frame[:len(frame)*2/3])
			return
		}
		if _, err := to.Write(frame); err != nil {
			return
		}
	}
}

func readFrame(from io.Reader) ([]byte, error) {
	var prefix [4]byte
	if _, err := io.ReadFull(from, prefix[:]); err != nil {
		return nil, err
	}
	frame := make([]byte, 4+min(binary.BigEndian.Uint32(prefix[:]), maxFrame))
	_, err := io.ReadFull(from, frame[copy(frame, prefix[:]):])
	return frame, err
}
