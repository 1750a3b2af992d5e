package app

import (
	"bufio"
	"errors"
	"io"
	"net"
	"net/http"
	"testing"
	"time"

	"mqgateway/api"
)

// A busy gateway may take a while to read a request that has arrived.
func TestAConnectionWithAnUnreadRequestIsNotIdle(t *testing.T) {
	inner, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	listener := &limitedListener{Listener: inner, connections: &connections{}, limit: 3}
	defer listener.Close()
	var accepted []*connection
	for _, sent := range []string{"GET", ""} {
		caller, err := net.Dial("tcp", inner.Addr().String())
		if err != nil {
			t.Fatal(err)
		}
		defer caller.Close()
		_, writeErr := io.WriteString(caller, sent)
		conn, err := listener.Accept()
		if err != nil || writeErr != nil {
			t.Fatal(err, writeErr)
		}
		defer conn.Close()
		listener.onState(conn, http.StateNew)
		accepted = append(accepted, conn.(*connection))
		conn.(*connection).reading.Store(true) // as if its goroutine had not been woken yet
	}
	if _, err := accepted[0].Conn.Read(make([]byte, 1)); err != nil { // The rest has then arrived too.
		t.Fatal(err)
	}

	listener.limit = 2
	accepted[0].lastUsed, accepted[1].lastUsed = time.Time{}, time.Time{}
	listener.makeRoom()
	if _, err := accepted[1].Read(make([]byte, 9)); !errors.Is(err, io.EOF) || accepted[0].element == nil {
		t.Errorf("only the silent connection should have been closed; its read got %v", err)
	}
	if listener.idleBytes != connectionBytes || listener.open.Load() != 1 {
		t.Errorf("%d bytes are counted for %d connections", listener.idleBytes, listener.open.Load())
	}
}

// A pausedConn stops after a read, as a goroutine does that has lost its processor.
type pausedConn struct {
	*net.TCPConn
	afterRead func()
}

func (c pausedConn) Read(buffer []byte) (int, error) {
	defer c.afterRead()
	return c.TCPConn.Read(buffer)
}

func TestARequestThatIsReadJustBeforeItsConnectionClosesIsAnswered(t *testing.T) {
	inner, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer inner.Close()
	caller, dialErr := net.Dial("tcp", inner.Addr().String())
	socket, err := inner.Accept()
	if err := errors.Join(dialErr, err); err != nil {
		t.Fatal(err)
	}
	defer caller.Close()
	defer socket.Close()
	listener := &limitedListener{connections: &connections{}, limit: 1}
	conn := &connection{listener: listener, header: len("POST /v1/topic")} // net/http has looked for HTTP/2.
	conn.Conn = pausedConn{socket.(*net.TCPConn), func() {
		if conn.lastUsed = (time.Time{}); !listener.makeRoom() {
			t.Error("the connection was not taken for idle")
		}
	}}
	listener.onState(conn, http.StateNew)

	_, callErr := io.WriteString(caller, "GET")
	n, readErr := conn.Read(make([]byte, 9))
	_, replyErr := io.WriteString(conn, "200")
	_, hearErr := io.ReadFull(caller, make([]byte, 3))
	if err := errors.Join(callErr, readErr, replyErr, hearErr); err != nil || n != 3 || listener.open.Load() != 1 {
		t.Errorf("read %d bytes, and counts %d connections: %v", n, listener.open.Load(), err)
	}
}

func TestABodyThatTheGatewayCutIsNotBlamedOnTheCaller(t *testing.T) {
	inner, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer inner.Close()
	for _, gatewayCloses := range []bool{true, false} {
		caller, dialErr := net.Dial("tcp", inner.Addr().String())
		socket, err := inner.Accept()
		if err := errors.Join(dialErr, err); err != nil {
			t.Fatal(err)
		}
		listener := &limitedListener{connections: &connections{}, limit: 1}
		conn := &connection{listener: listener}
		conn.Conn = pausedConn{socket.(*net.TCPConn), func() {
			if conn.lastUsed = (time.Time{}); gatewayCloses && !conn.busy {
				conn.reading.Store(true)
				listener.makeRoom()
			}
		}}
		listener.onState(conn, http.StateNew)
		_, callErr := io.WriteString(caller, "POST / HTTP/1.1\r\nHost: a\r\nContent-Length: 9\r\n\r\nhalf")
		request, err := http.ReadRequest(bufio.NewReader(conn))
		if err := errors.Join(callErr, err); err != nil {
			t.Fatal(err)
		}
		listener.onState(conn, http.StateActive)
		if !gatewayCloses {
			_ = caller.Close()
		}
		_, err = io.ReadAll(request.Body)
		problem, explained := errors.AsType[*api.Problem](err)
		if err == nil || explained != gatewayCloses || explained && problem.Code != api.CodeRequestTimeout {
			t.Errorf("the gateway closed it: %t; reading the body gave %v", gatewayCloses, err)
		}
		_, _ = caller.Close(), socket.Close()
	}
}
