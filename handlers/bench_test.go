package handlers_test

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"io"
	"math"
	"net"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"mqgateway/internal/backend/rocketmq"
	"mqgateway/internal/testkit/gatewaytest"
	"mqgateway/internal/testkit/testcluster"
)

// A hotPath is one kind of request, from ServeHTTP to the broker's socket and back. net/http is left out.
type hotPath struct {
	name, target, body string
	allocations        float64
}

func hotPaths() []hotPath {
	payload := strings.Repeat("x", 1024)
	return []hotPath{
		{"single", messages, payload, 15},
		{"keyed", messages + "?key=order-7", payload, 15},
		{"fields", messages + "?key=order-7&tag=paid&lookup_keys=a&prop.region=eu&prop.tier=gold&timeout=5s", payload, 28},
		{"batch", batch, batchOf(many(100, `{"text":"`+payload+`"}`)...), 226},
	}
}

func BenchmarkHotPath(b *testing.B) {
	for _, path := range hotPaths() {
		b.Run(path.name, func(b *testing.B) {
			post := path.warm(b)
			b.ReportAllocs()
			for b.Loop() {
				post()
			}
		})
	}
}

func TestTheHotPathAllocatesNoMore(t *testing.T) {
	for _, path := range hotPaths() {
		// The least, because timers allocate too, and the race detector empties pools at random.
		post, least := path.warm(t), math.Inf(1)
		for range 200 {
			least = min(least, testing.AllocsPerRun(1, post))
		}
		if least > path.allocations {
			t.Errorf("%s allocates %v times, want at most %v", path.name, least, path.allocations)
		}
	}
}

func (h hotPath) warm(t testing.TB) (post func()) {
	cluster, sink := testcluster.ForTest(t, testcluster.Config{}), startSink(t)
	g := start(t, gatewaytest.Options{Cluster: cluster, RocketMQ: func(c *rocketmq.Config) {
		c.BrokerAddresses = map[string]string{cluster.Broker("broker-a").Address(): sink, cluster.Broker("broker-b").Address(): sink}
	}})
	payload := []byte(h.body)
	body, writer := bytes.NewReader(payload), &nullWriter{header: http.Header{}}
	request := httptest.NewRequest(http.MethodPost, h.target, body)
	request.Header.Set("Content-Type", "application/json")
	post = func() {
		body.Reset(payload)
		if g.Handler.ServeHTTP(writer, request); writer.status != http.StatusOK {
			t.Fatalf("got %d", writer.status)
		}
	}
	post()
	return post
}

type nullWriter struct {
	header http.Header
	status int
}

func (w *nullWriter) Header() http.Header            { return w.header }
func (w *nullWriter) WriteHeader(status int)         { w.status = status }
func (*nullWriter) Write(p []byte) (int, error)      { return len(p), nil }
func (*nullWriter) SetReadDeadline(time.Time) error  { return nil }
func (*nullWriter) SetWriteDeadline(time.Time) error { return nil }

// startSink is a broker that acknowledges every request on one connection, and allocates nothing for it.
func startSink(t testing.TB) (address string) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	var serving sync.WaitGroup
	t.Cleanup(func() {
		listener.Close()
		serving.Wait()
	})
	serving.Go(func() {
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		defer conn.Close()
		const prefixBytes, opaqueAt = 8, 13
		in, head, reply := bufio.NewReader(conn), make([]byte, opaqueAt+4), make([]byte, prefixBytes, 512)
		for err == nil {
			if _, err = io.ReadFull(in, head); err != nil {
				return
			}
			if _, err = in.Discard(int(binary.BigEndian.Uint32(head)) + 4 - len(head)); err != nil {
				return
			}
			reply = append(reply[:prefixBytes], `{"code":0,"extFields":{"queueId":"0","msgId":"7F00","queueOffset":"0"},"flag":1,"version":479,"opaque":`...)
			reply = append(strconv.AppendInt(reply, int64(int32(binary.BigEndian.Uint32(head[opaqueAt:]))), 10), '}')
			binary.BigEndian.PutUint32(reply, uint32(len(reply)-4))
			binary.BigEndian.PutUint32(reply[4:], uint32(len(reply)-prefixBytes))
			_, err = conn.Write(reply)
		}
	})
	return listener.Addr().String()
}
