package wire_test

import (
	"context"
	"errors"
	"io"
	"net"
	"strconv"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"mqgateway/internal/backend/rocketmq/wire"
	"mqgateway/internal/testkit/memnet"
)

const timeout = 10 * time.Second

// A pair is a Conn and the far end of its socket, where the test acts as the server.
type pair struct {
	t      *testing.T
	conn   *wire.Conn
	socket *countedSocket
	server net.Conn
	in     *wire.Reader
}

type countedSocket struct {
	net.Conn
	writes atomic.Int32
}

func (s *countedSocket) Write(b []byte) (int, error) {
	s.writes.Add(1)
	return s.Conn.Write(b)
}

func withPair(t *testing.T, test func(*testing.T, *pair)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		network := memnet.New()
		listener, err := network.Listen("127.0.0.1:0")
		if err != nil {
			t.Fatal(err)
		}
		defer listener.Close()
		client, err := network.Dial(t.Context(), "tcp", listener.Addr().String())
		if err != nil {
			t.Fatal(err)
		}
		p := &pair{t: t, socket: &countedSocket{Conn: client}}
		if p.server, err = listener.Accept(); err != nil {
			t.Fatal(err)
		}
		defer p.server.Close()
		p.conn, p.in = wire.NewConn(p.socket, timeout), wire.NewReader(p.server, wire.MaxFrameBytes)
		defer p.conn.Close()
		test(t, p)
	})
}

type callResult struct {
	reply *wire.Frame
	err   error
}

// start makes a call, and returns once that can get no further.
func (p *pair) start(ctx context.Context, body string) <-chan callResult {
	ended := make(chan callResult, 1)
	go func() {
		reply, err := p.conn.Call(ctx, &wire.Frame{Format: wire.Binary, Code: 310, Body: []byte(body)}, func() {})
		ended <- callResult{reply, err}
	}()
	synctest.Wait()
	return ended
}

func (p *pair) call(body string) <-chan callResult { return p.start(p.t.Context(), body) }

func (p *pair) read() *wire.Frame {
	p.t.Helper()
	request, err := p.in.Read()
	if err != nil {
		p.t.Fatal(err)
	}
	return request
}

func (p *pair) write(raw []byte) {
	p.t.Helper()
	if _, err := p.server.Write(raw); err != nil {
		p.t.Fatal(err)
	}
	synctest.Wait()
}

func (p *pair) echo(request *wire.Frame) {
	p.t.Helper()
	p.write(encode(p.t, nil, &wire.Frame{Flag: wire.FlagReply, Version: 407, Opaque: request.Opaque, Body: request.Body}))
}

func wantEcho(t *testing.T, call <-chan callResult, body string) {
	t.Helper()
	if e := <-call; e.err != nil || string(e.reply.Body) != body {
		t.Errorf("the call of %.20q got another's reply, or none: %v", body, e.err)
	}
}

func wantUnknown(t *testing.T, call <-chan callResult) callResult {
	t.Helper()
	e := <-call
	if e.err == nil || errors.Is(e.err, wire.ErrNotWritten) {
		t.Errorf("a request that may have arrived gave %v", e.err)
	}
	return e
}

func wantNotWritten(t *testing.T, call <-chan callResult) callResult {
	t.Helper()
	e := <-call
	if !errors.Is(e.err, wire.ErrNotWritten) {
		t.Errorf("a request that never left gave %v", e.err)
	}
	return e
}

// blockingBody is a body that blocks the writer until the server reads.
func blockingBody() string { return string(make([]byte, 3*memnet.BufferSize)) }

func TestRepliesFindTheirCallsInAnyOrder(t *testing.T) {
	withPair(t, func(t *testing.T, p *pair) {
		calls := []<-chan callResult{p.call("0"), p.call("1"), p.call("2")}
		requests := []*wire.Frame{p.read(), p.read(), p.read()}
		for _, i := range []int{2, 0, 1} {
			p.echo(requests[i])
			wantEcho(t, calls[i], strconv.Itoa(i))
		}
		if version := p.conn.Version(); version != 407 {
			t.Errorf("the version is %d", version)
		}
	})
}

func TestServersOwnRequestIsNoReply(t *testing.T) {
	withPair(t, func(t *testing.T, p *pair) {
		call := p.call("ours")
		request := p.read()
		for _, flag := range []int{0, wire.FlagOneWay} {
			p.write(encode(t, nil, &wire.Frame{Code: 39, Flag: flag, Opaque: request.Opaque, Body: []byte("theirs")}))
		}
		p.echo(request)
		wantEcho(t, call, "ours")
	})
}

func TestLateReplyNeverReachesAnotherCall(t *testing.T) {
	withPair(t, func(t *testing.T, p *pair) {
		ctx, cancel := context.WithCancel(t.Context())
		abandoned := p.start(ctx, "late")
		cancel()
		if err := wantUnknown(t, abandoned).err; !errors.Is(err, context.Canceled) {
			t.Errorf("the cause is %v", err)
		}
		wantNotWritten(t, p.start(ctx, "never"))
		next := p.call("next")
		p.echo(p.read())
		p.echo(p.read())
		wantEcho(t, next, "next")
	})
}

func TestQueuedCallsShareOneWrite(t *testing.T) {
	withPair(t, func(t *testing.T, p *pair) {
		p.call(blockingBody())
		var calls []<-chan callResult
		for i := range 50 {
			calls = append(calls, p.call(strconv.Itoa(i)))
		}
		p.read()
		for i, call := range calls {
			p.echo(p.read())
			wantEcho(t, call, strconv.Itoa(i))
		}
		if writes := p.socket.writes.Load(); writes != 2 {
			t.Errorf("one call, and 50 behind it, took %d writes", writes)
		}
	})
}

func TestBrokenWriteTellsNotWrittenFromUnknown(t *testing.T) {
	withPair(t, func(t *testing.T, p *pair) {
		p.call(blockingBody())
		whole, cut, behind := p.call("whole"), p.call(blockingBody()), p.call("in the next write")
		p.read()
		p.read()
		synctest.Wait()
		p.server.Close()
		wantUnknown(t, whole)
		wantUnknown(t, cut)
		wantNotWritten(t, behind)
		wantNotWritten(t, p.call("afterwards"))
	})
}

func TestWriteThatBreaksBetweenTwoFramesGivesExactResults(t *testing.T) {
	for left, want := range map[int]func(*testing.T, <-chan callResult) callResult{0: wantNotWritten, 1: wantUnknown} {
		withPair(t, func(t *testing.T, p *pair) {
			const header = 8 + 21
			first := p.call(string(make([]byte, memnet.BufferSize-header-left)))
			second := p.call("second")
			p.conn.Close()
			wantUnknown(t, first)
			want(t, second)
			if arrived, err := io.ReadAll(p.server); err != nil || len(arrived) != memnet.BufferSize {
				t.Errorf("%d bytes arrived: %v", len(arrived), err)
			}
		})
	}
}

func TestPeerThatStopsReadingBlocksNoCallPastTheTimeout(t *testing.T) {
	withPair(t, func(t *testing.T, p *pair) {
		began := time.Now()
		cut, queued, waiting := p.call(blockingBody()), p.call(blockingBody()), p.call("no room")
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if err := wantNotWritten(t, p.start(ctx, "short deadline")).err; !errors.Is(err, context.DeadlineExceeded) || time.Since(began) != time.Second {
			t.Errorf("a call with 1s to wait for room got %v after %v", err, time.Since(began))
		}
		wantUnknown(t, cut)
		wantNotWritten(t, queued)
		wantNotWritten(t, waiting)
		if took := time.Since(began); took != timeout || !p.conn.Closed() {
			t.Errorf("after %v, Closed is %v", took, p.conn.Closed())
		}
	})
}

func TestSilenceClosesTheConnectionButOneSlowCallDoesNot(t *testing.T) {
	withPair(t, func(t *testing.T, p *pair) {
		slow, quick := p.call("slow"), p.call("quick")
		p.read()
		p.echo(p.read())
		wantEcho(t, quick, "quick")
		if err := wantUnknown(t, slow).err; !errors.Is(err, wire.ErrNoReply) || p.conn.Closed() {
			t.Errorf("a slow call gave %v, and Closed is %v", err, p.conn.Closed())
		}
		began := time.Now()
		if err := wantUnknown(t, p.call("unanswered")).err; !errors.Is(err, wire.ErrNoReply) || !p.conn.Closed() || time.Since(began) != timeout {
			t.Errorf("silence gave %v after %v, and Closed is %v", err, time.Since(began), p.conn.Closed())
		}
	})
}

func TestOnlyAnOversizedRequestIsTooLarge(t *testing.T) {
	withPair(t, func(t *testing.T, p *pair) {
		if err := wantNotWritten(t, p.call(string(make([]byte, wire.MaxFrameBytes)))).err; !errors.Is(err, wire.ErrTooLarge) {
			t.Errorf("the cause is %v", err)
		}
		next := p.call("next")
		p.echo(p.read())
		wantEcho(t, next, "next")

		p.write([]byte("SSH-2.0\r\n"))
		if err := wantNotWritten(t, p.call("small")).err; errors.Is(err, wire.ErrTooLarge) || !errors.Is(err, wire.ErrMalformed) {
			t.Errorf("after another protocol's greeting, the cause is %v", err)
		}
	})
}

func TestRetiredConnectionFinishesItsCallsAndThenCloses(t *testing.T) {
	withPair(t, func(t *testing.T, p *pair) {
		began := time.Now()
		call := p.call("last")
		p.conn.Retire()
		wantNotWritten(t, p.call("refused"))
		p.echo(p.read())
		wantEcho(t, call, "last")
		if f, err := p.in.Read(); !errors.Is(err, io.EOF) || time.Since(began) != 0 {
			t.Errorf("after %v the server read %+v, %v", time.Since(began), f, err)
		}
	})
	withPair(t, func(t *testing.T, p *pair) {
		began := time.Now()
		p.conn.Retire()
		if <-p.conn.Done(); time.Since(began) != 0 {
			t.Errorf("an unused connection took %v to close", time.Since(began))
		}
	})
}

func TestIdleConnectionClosesBeforeTheServerWould(t *testing.T) {
	withPair(t, func(t *testing.T, p *pair) {
		for range 10 {
			time.Sleep(40 * time.Second)
			call := p.call("busy")
			p.echo(p.read())
			wantEcho(t, call, "busy")
		}
		began := time.Now()
		if <-p.conn.Done(); time.Since(began) >= 120*time.Second {
			t.Errorf("it stayed open for %v", time.Since(began))
		}
	})
}
