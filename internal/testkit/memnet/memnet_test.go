package memnet_test

import (
	"bytes"
	"errors"
	"io"
	"net"
	"os"
	"strings"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"mqgateway/internal/testkit/memnet"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func wantError(t *testing.T, got, want error) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Fatalf("got error %v, want %v", got, want)
	}
}

// connected runs test in fake time with both ends of one connection.
func connected(t *testing.T, test func(t *testing.T, client, server net.Conn)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		network := memnet.New()
		listener := must(network.Listen("127.0.0.1:0"))
		client := must(network.Dial(t.Context(), "tcp", listener.Addr().String()))
		server := must(listener.Accept())
		test(t, client, server)
		_, _, _ = client.Close(), server.Close(), listener.Close()
	})
}

func TestConcurrentWritesLargerThanTheBufferArriveWhole(t *testing.T) {
	connected(t, func(t *testing.T, client, server net.Conn) {
		a, b := strings.Repeat("a", 3*memnet.BufferSize), strings.Repeat("b", 3*memnet.BufferSize)
		var writers sync.WaitGroup
		for _, text := range []string{a, b} {
			writers.Go(func() { must(io.WriteString(client, text)) })
		}
		got := make([]byte, len(a)+len(b))
		must(io.ReadFull(server, got))
		writers.Wait()
		if string(got) != a+b && string(got) != b+a {
			t.Error("the two writes were mixed")
		}
	})
}

func TestWriteToAPeerThatDoesNotReadEndsAtTheDeadline(t *testing.T) {
	connected(t, func(t *testing.T, client, _ net.Conn) {
		start := time.Now()
		wantError(t, client.SetDeadline(start.Add(time.Hour)), nil)
		n, err := client.Write(make([]byte, memnet.BufferSize+1))
		wantError(t, err, os.ErrDeadlineExceeded)
		if n != memnet.BufferSize || time.Since(start) != time.Hour {
			t.Errorf("wrote %d bytes in %v", n, time.Since(start))
		}
	})
}

func TestDeadlineReachesAWaitingReadAndCanBeLifted(t *testing.T) {
	connected(t, func(t *testing.T, client, server net.Conn) {
		time.AfterFunc(time.Minute, func() { _ = client.SetReadDeadline(time.Now()) })
		_, err := client.Read(make([]byte, 1))
		wantError(t, err, os.ErrDeadlineExceeded)
		wantError(t, client.SetReadDeadline(time.Time{}), nil)
		must(server.Write([]byte("x")))
		_, err = client.Read(make([]byte, 1))
		wantError(t, err, nil)
	})
}

func TestBytesWrittenBeforeCloseAreStillRead(t *testing.T) {
	connected(t, func(t *testing.T, client, server net.Conn) {
		must(client.Write([]byte("last words")))
		wantError(t, client.Close(), nil)
		_, err := server.Write([]byte("reply"))
		wantError(t, err, syscall.EPIPE)
		if got := must(io.ReadAll(server)); !bytes.Equal(got, []byte("last words")) {
			t.Errorf("read %q", got)
		}
		_, err = client.Read(make([]byte, 1))
		wantError(t, err, net.ErrClosed)
	})
}

func TestAddressLife(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const address = "127.0.0.1:9876"
		network := memnet.New()
		listener := must(network.Listen(address))
		_, err := network.Listen(address)
		wantError(t, err, syscall.EADDRINUSE)

		unaccepted := must(network.Dial(t.Context(), "tcp", address))
		wantError(t, listener.Close(), nil)
		_, err = unaccepted.Read(make([]byte, 1))
		wantError(t, err, io.EOF)
		_, err = listener.Accept()
		wantError(t, err, net.ErrClosed)
		_, err = network.Dial(t.Context(), "tcp", address)
		wantError(t, err, syscall.ECONNREFUSED)
		if !strings.Contains(err.Error(), address) {
			t.Errorf("%q does not name the address", err)
		}
		wantError(t, must(network.Listen(address)).Close(), nil)
	})
}
