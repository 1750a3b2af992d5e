package app

import (
	"io"
	"log/slog"
	"net/http"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"mqgateway/handlers"
	"mqgateway/internal/config"
	"mqgateway/internal/testkit/simtest"
	"mqgateway/internal/testkit/testcluster"
	"mqgateway/producerpool"
)

func TestSlowClientsAreCutOff(t *testing.T) {
	const (
		get  = "GET /healthz HTTP/1.1\r\nHost: localhost\r\n"
		post = "POST /v1/topics/orders/messages HTTP/1.1\r\nHost: localhost\r\n"
		part = "Content-Length: 10\r\n\r\nabc"
		h2c  = "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\x00\x00\x00\x04\x00\x00\x00\x00\x00"
	)
	for name, c := range map[string]struct {
		ops         bool
		sent, reply string
		after       time.Duration
	}{
		"silence":     {false, "", "", 10 * time.Second},
		"headers":     {false, get, "", 10 * time.Second},
		"body":        {false, post + part, "request_timeout", 20 * time.Second}, // half of it discarding
		"idle":        {false, get + "\r\n", "200 OK", 2 * time.Minute},
		"idle h2c":    {false, h2c, "", 2 * time.Minute},
		"ops silence": {true, "", "", 10 * time.Second},
		"ops headers": {true, get, "", 10 * time.Second},
		"ops body":    {true, get + part, "", 30 * time.Second},
		"ops idle":    {true, get + "\r\n", "404", 2 * time.Minute},
	} {
		simtest.Run(t, testcluster.Config{}, func(t *testing.T, w *simtest.World) {
			sidecar, logger := w.Sidecar(simtest.Options{NoRedis: true}), slog.New(slog.DiscardHandler)
			handler, err := handlers.New(handlers.Config{Pool: sidecar.Pool, Routes: sidecar.Routes})
			listener, listenErr := w.Network.Listen("127.0.0.1:80")
			if err != nil || listenErr != nil {
				t.Fatal(err, listenErr)
			}
			server := newServer(handler, logger)
			if c.ops { // Its handlers set no deadlines of their own.
				server = newOpsServer(http.NotFoundHandler(), logger)
			}
			var serving sync.WaitGroup
			defer serving.Wait()
			defer server.Close()
			serving.Go(func() { _ = server.Serve(listener) })

			conn, err := w.Network.Dial(t.Context(), "tcp", "127.0.0.1:80")
			if err != nil {
				t.Fatal(err)
			}
			defer conn.Close()
			began := time.Now()
			if _, err := io.WriteString(conn, c.sent); err != nil || conn.SetDeadline(began.Add(time.Hour)) != nil {
				t.Fatal(err)
			}
			reply, _ := io.ReadAll(conn) // A reset ends it as well as a close.
			took := time.Since(began)
			if took < c.after || took > c.after+2*time.Second || !strings.Contains(string(reply), c.reply) {
				t.Errorf("%s: closed after %v with %q, want %v and %q", name, took, reply, c.after, c.reply)
			}
		})
	}
}

func TestAnyUserWhoReachesTheSocketMayConnect(t *testing.T) {
	t.Chdir(t.TempDir()) // A socket's path must be short.
	listener, err := listen(t.Context(), "listen", config.Address{Network: "unix", Address: "s"})
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	if info, err := os.Stat("s"); err != nil || info.Mode().Perm() != 0o666 {
		t.Errorf("got %v, %v", info, err)
	}
}

// serveInFakeTime returns a client of a server whose budget is 4 MiB, and whose topics wait for room.
func serveInFakeTime(t *testing.T, w *simtest.World, protocols *http.Protocols) (*http.Client, *simtest.Sidecar) {
	t.Helper()
	sidecar := w.Sidecar(simtest.Options{NoRedis: true, MaxPendingBytes: 4 << 20,
		Topic: func(c *producerpool.TopicConfig) { c.WhenFull = producerpool.WhenFullWait }})
	handler, err := handlers.New(handlers.Config{Pool: sidecar.Pool, Routes: sidecar.Routes})
	listener, listenErr := w.Network.Listen("127.0.0.1:80")
	if err != nil || listenErr != nil {
		t.Fatal(err, listenErr)
	}
	server, transport := newServer(handler, slog.New(slog.DiscardHandler)), &http.Transport{DialContext: w.Network.Dial, Protocols: protocols}
	var serving sync.WaitGroup
	serving.Go(func() { _ = server.Serve(listener) })
	t.Cleanup(func() {
		transport.CloseIdleConnections()
		server.Close()
		serving.Wait()
	})
	return &http.Client{Transport: transport}, sidecar
}

func TestALongWaitForMemoryFailsNeitherItsUploadNorAnother(t *testing.T) {
	for _, http2 := range []bool{false, true} {
		simtest.Run(t, testcluster.Config{}, func(t *testing.T, w *simtest.World) {
			var protocols http.Protocols
			protocols.SetHTTP1(!http2)
			protocols.SetUnencryptedHTTP2(http2)
			client, sidecar := serveInFakeTime(t, w, &protocols)
			post := func(timeout string, size int) {
				reply, err := client.Post("http://127.0.0.1/v1/topics/orders/messages?timeout="+timeout, "", strings.NewReader(strings.Repeat("x", size)))
				if err != nil {
					t.Error(err)
					return
				}
				if reply.Body.Close(); reply.StatusCode != http.StatusOK {
					t.Errorf("HTTP/2: %v; %d bytes got %s", http2, size, reply.Status)
				}
			}
			held, err := sidecar.Pool.Reserve(t.Context(), "other", 3<<20, time.Now(), false)
			if err != nil {
				t.Fatal(err)
			}
			var waiting sync.WaitGroup
			waiting.Go(func() { post("2m", 2<<20) })
			w.Pass(35 * time.Second)
			post("10s", 100)
			held.Release()
			waiting.Wait()
		})
	}
}
