package handlers_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"mqgateway/api"
	"mqgateway/handlers"
	"mqgateway/internal/testkit/gatewaytest"
	"mqgateway/producerpool"
)

func oneMessageOnEachRoute() map[string]string {
	return map[string]string{messages: "x", batch: batchOf(`{"text":"x"}`), stream: `{"text":"x"}`}
}

// watchCancel serves the gateway, and reports when net/http has cancelled a request's context.
func watchCancel(t *testing.T, g *gatewaytest.Gateway) *atomic.Bool {
	cancelled := new(atomic.Bool)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		defer context.AfterFunc(r.Context(), func() { cancelled.Store(true) })()
		g.Handler.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	g.Address = server.Listener.Addr().String()
	return cancelled
}

func TestATopicsFirstMessageIsStoredAfterItsCallerHangsUp(t *testing.T) {
	// A partition and an idempotency key each wait for the route at another step.
	for _, c := range [][3]string{
		{messages, "", "x"}, {messages, "partition=1", "x"}, {messages, "ack=queued", "x"}, {messages, "idempotency_key=a", "x"},
		{batch, "", batchOf(`{"text":"x"}`)}, {batch, "partition=1", batchOf(`{"text":"x"}`)},
		{stream, "", `{"text":"x"}`}, {stream, "", `{"text":"x","partition":1}`},
	} {
		for _, halfClose := range []bool{false, true} {
			t.Run(fmt.Sprint(c, halfClose), func(t *testing.T) {
				g := start(t, gatewaytest.Options{})
				cancelled, nameServer := watchCancel(t, g), g.Cluster.NameServers()[0]
				nameServer.Freeze()
				caller := dial(t, g)
				fmt.Fprintf(caller.conn, "POST %s?timeout=1m&%s HTTP/1.1\r\nHost: gateway\r\nContent-Length: %d\r\n\r\n%s", c[0], c[1], len(c[2]), c[2])
				if !halfClose {
					caller.conn.Close()
				} else if err := caller.conn.CloseWrite(); err != nil {
					t.Fatal(err)
				}
				await(t, "the cancellation", cancelled.Load)
				nameServer.Thaw()
				await(t, "the message", func() bool { return len(g.Cluster.Messages("orders")) == 1 })
				if reply, _ := io.ReadAll(caller.reader); halfClose && !strings.HasPrefix(string(reply), "HTTP/1.1 20") {
					t.Errorf("got %s", reply)
				}
			})
		}
	}
}

// startH2C returns a gateway, and one HTTP/2 connection to it that allows 250 streams.
func startH2C(t *testing.T, options gatewaytest.Options) (*gatewaytest.Gateway, *http.ClientConn) {
	var detached sync.WaitGroup
	t.Cleanup(detached.Wait)
	options.Handlers = func(c *handlers.Config) { c.Go = detached.Go }
	g := start(t, options)
	protocols := new(http.Protocols)
	protocols.SetUnencryptedHTTP2(true)
	server := httptest.NewUnstartedServer(g.Handler)
	server.Config.Protocols, server.Config.HTTP2 = new(*protocols), &http.HTTP2Config{MaxConcurrentStreams: 250}
	server.Config.Protocols.SetHTTP1(true)
	server.Start()
	t.Cleanup(server.Close)
	g.Address = server.Listener.Addr().String()
	conn, err := (&http.Transport{Protocols: protocols}).NewClientConn(t.Context(), "http", g.Address)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.Close() })
	return g, conn
}

func postH2C(ctx context.Context, g *gatewaytest.Gateway, conn *http.ClientConn, target string, body io.Reader) (*gatewaytest.Reply, error) {
	response, err := conn.RoundTrip(g.Request(http.MethodPost, target, body).WithContext(ctx))
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	return g.Read(response), nil
}

func TestCancelledHTTP2StreamsFreeTheirSlotsAndAreStillPublished(t *testing.T) {
	for target, body := range oneMessageOnEachRoute() {
		t.Run(target, func(t *testing.T) {
			g, conn := startH2C(t, gatewaytest.Options{})
			frozen := g.Cluster.Broker(g.Get(orders).Topic().Partitions[0].Broker)
			frozen.Freeze()
			ctx, cancel := context.WithCancel(t.Context())
			var callers sync.WaitGroup
			for range 250 {
				callers.Go(func() {
					if reply, err := postH2C(ctx, g, conn, target+"?partition=0&timeout=5m", strings.NewReader(body)); err == nil {
						t.Errorf("a frozen broker gave %s", reply.Body)
					}
				})
			}
			await(t, "250 pending messages", func() bool { return g.Get(orders).Topic().Partitions[0].Pending == 250 })
			cancel()
			callers.Wait()

			ctx, cancel = context.WithTimeout(t.Context(), time.Minute)
			defer cancel()
			reply, err := postH2C(ctx, g, conn, messages+"?partition=7", strings.NewReader("healthy"))
			if err != nil {
				t.Fatal(err)
			}
			find(t, g, reply)
			if pending := g.Get(orders).Topic().Partitions[0].Pending; pending != 250 {
				t.Errorf("the healthy send waited until only %d were pending", pending)
			}
			frozen.Thaw()
			await(t, "all messages", func() bool { return len(g.Cluster.Messages("orders")) == 251 })
			await(t, "all memory to be freed", func() bool { return g.Pool.Stats().PendingBytes == 0 })
		})
	}
}

// sentReader reports when the client has taken all of a body.
type sentReader struct {
	io.Reader
	sent func()
}

func (r sentReader) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	if err != nil {
		r.sent()
	}
	return n, err
}

func TestAnHTTP2BodyThatWaitsUnreadIsPublishedOnlyIfItIsWhole(t *testing.T) {
	const limit = 1 << 20
	g, conn := startH2C(t, gatewaytest.Options{
		Topic: func(c *producerpool.TopicConfig) { c.WhenFull = producerpool.WhenFullWait },
		Pool:  func(c *producerpool.Config) { c.MaxPendingBytes = limit },
	})
	all, err := g.Pool.Reserve(t.Context(), "", limit-1024, time.Now(), false)
	if err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	endless, feed := io.Pipe()
	defer feed.Close()
	var callers, sent sync.WaitGroup
	sent.Add(2)
	for _, body := range []io.Reader{
		sentReader{strings.NewReader("whole"), sync.OnceFunc(sent.Done)},
		struct {
			io.Reader
			io.Closer
		}{io.MultiReader(sentReader{strings.NewReader("half"), sync.OnceFunc(sent.Done)}, endless), endless},
	} {
		callers.Go(func() { _, _ = postH2C(ctx, g, conn, messages+"?timeout=1m", body) })
	}
	sent.Wait()
	// A reply on the same connection shows that the server has read the frames sent before.
	roundTrip := func() {
		for range 20 { // The client writes a body's last frame just after reading it.
			if _, err := postH2C(t.Context(), g, conn, "/nowhere", nil); err != nil {
				t.Fatal(err)
			}
		}
	}
	roundTrip()
	cancel()
	callers.Wait()
	roundTrip()

	all.Release()
	await(t, "both requests to end", func() bool { return len(g.Cluster.Messages("orders")) > 0 && g.Pool.Stats().PendingBytes == 0 })
	wantPayloads(t, g, "whole")
}

func TestRepliesOverHTTP2AreTheSame(t *testing.T) {
	g, conn := startH2C(t, gatewaytest.Options{})
	post := func(target, body string) *gatewaytest.Reply {
		reply, err := postH2C(t.Context(), g, conn, target, strings.NewReader(body))
		if err != nil {
			t.Fatal(err)
		}
		return reply
	}
	storedBatch(t, g, post(batch, batchOf(many(1000, `{"text":"#"}`)...)))
	wantFault(t, post(messages+"?tga=a", "x"), api.CodeInvalidRequest, "tga", "did you mean")
	if reply := post(orders, ""); reply.Status != http.StatusMethodNotAllowed || reply.Header.Get("Allow") != "GET, HEAD" {
		t.Errorf("got %d %v", reply.Status, reply.Header)
	}
}
