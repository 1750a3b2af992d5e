package app

import (
	"io"
	"net"
	"net/http"
	"testing"
	"time"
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
	if accepted[0].SetDeadline(time.Time{}) != nil || accepted[1].SetDeadline(time.Time{}) == nil {
		t.Error("only the silent connection should have been closed")
	}
	if listener.idleBytes != connectionBytes || listener.open.Load() != 1 {
		t.Errorf("%d bytes are counted for %d connections", listener.idleBytes, listener.open.Load())
	}
}
