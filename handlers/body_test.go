package handlers_test

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"mqgateway/api"
	"mqgateway/internal/testkit/gatewaytest"
	"mqgateway/producerpool"
)

// A rawCaller writes HTTP by hand, as clients do that read nothing until they have sent everything.
type rawCaller struct {
	t      *testing.T
	g      *gatewaytest.Gateway
	conn   *net.TCPConn
	reader *bufio.Reader
}

func dial(t *testing.T, g *gatewaytest.Gateway) *rawCaller {
	t.Helper()
	conn, err := net.Dial("tcp", g.Address)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.Close() })
	if err := conn.SetDeadline(time.Now().Add(time.Minute)); err != nil {
		t.Fatal(err)
	}
	return &rawCaller{t, g, conn.(*net.TCPConn), bufio.NewReader(conn)}
}

func (c *rawCaller) post(query, headers, body string) *rawCaller {
	c.t.Helper()
	if _, err := fmt.Fprintf(c.conn, "POST %s?%s HTTP/1.1\r\nHost: gateway\r\n%s\r\n\r\n%s", messages, query, headers, body); err != nil {
		c.t.Fatal(err)
	}
	return c
}

func (c *rawCaller) reply() *gatewaytest.Reply {
	c.t.Helper()
	response, err := http.ReadResponse(c.reader, c.g.Request(http.MethodPost, messages, nil))
	if err != nil {
		c.t.Fatal(err)
	}
	defer response.Body.Close()
	return c.g.Read(response)
}

func unsized(g *gatewaytest.Gateway, size int) *gatewaytest.Reply {
	return g.Do(g.Request(http.MethodPost, messages, io.MultiReader(strings.NewReader(strings.Repeat("x", size)))))
}

func TestPayloadSizeIsBoundedToTheByte(t *testing.T) {
	for _, limit := range []int{100, 4096, 8192, 10_000} {
		g := start(t, gatewaytest.Options{Topic: func(c *producerpool.TopicConfig) { c.MaxMessageBytes = limit }})
		wantFault(t, g.Post(messages, ""), api.CodeInvalidRequest, "body", "empty")
		wantFault(t, dial(t, g).post("", "Transfer-Encoding: chunked", "0\r\n\r\n").reply(), api.CodeInvalidRequest, "body", "empty")
		wantFault(t, g.Post(messages, strings.Repeat("x", limit+1)), api.CodeTooLarge, "body", "--max-message-bytes")
		wantFault(t, unsized(g, limit+1), api.CodeTooLarge, "body", fmt.Sprint(limit))
		wantNothingSent(t, g)
		for _, reply := range []*gatewaytest.Reply{g.Post(messages, strings.Repeat("x", limit)), unsized(g, limit)} {
			if size := len(find(t, g, reply).Body); size != limit {
				t.Errorf("%d bytes of %d were stored", size, limit)
			}
		}
	}
}

func TestBodyBeingReadCountsAgainstMemory(t *testing.T) {
	g := start(t, gatewaytest.Options{Pool: func(c *producerpool.Config) { c.MaxPendingBytes = 100_000 }})
	// The go-ahead comes with the first read, so by then the memory must be reserved.
	slow := dial(t, g).post("", "Content-Length: 60000\r\nExpect: 100-continue", "")
	if goAhead, err := http.ReadResponse(slow.reader, nil); err != nil || goAhead.StatusCode != http.StatusContinue {
		t.Fatal(goAhead, err)
	} else {
		goAhead.Body.Close()
	}
	if held := g.Pool.Stats().PendingBytes; held < 60_000 {
		t.Errorf("only %d bytes are reserved", held)
	}
	g.Post(messages, strings.Repeat("x", 60_000)).Problem(api.CodeMemoryFull)
	if _, err := io.WriteString(slow.conn, strings.Repeat("x", 60_000)); err != nil {
		t.Fatal(err)
	}
	find(t, g, slow.reply())
}

func TestUnsizedBodyCannotOutgrowMemory(t *testing.T) {
	g := start(t, gatewaytest.Options{Pool: func(c *producerpool.Config) { c.MaxPendingBytes = 100_000 }})
	if reply := unsized(g, 200_000); reply.Status != http.StatusTooManyRequests && reply.Status != http.StatusRequestEntityTooLarge {
		t.Errorf("got %d %s", reply.Status, reply.Body)
	}
	wantNothingSent(t, g)
}

func TestUnfinishedUploadIsNoMessage(t *testing.T) {
	g := start(t, gatewaytest.Options{})
	for _, c := range [][2]string{{"Content-Length: 10", "half"}, {"Transfer-Encoding: chunked", "4\r\nhalf\r\n"}} {
		dial(t, g).post("timeout=30ms", c[0], c[1]).reply().Problem(api.CodeRequestTimeout)

		broken := dial(t, g).post("", c[0], c[1])
		if err := broken.conn.CloseWrite(); err != nil {
			t.Fatal(err)
		}
		wantFault(t, broken.reply(), api.CodeInvalidRequest, "body", "send it again")
	}
	wantNothingSent(t, g)
}

func TestEarlyRefusalReachesEveryKindOfCaller(t *testing.T) {
	g := start(t, gatewaytest.Options{})
	const size = 24 << 20 // more than socket buffers hold
	length := fmt.Sprint("Content-Length: ", size)
	dial(t, g).post("", length, strings.Repeat("x", size)).reply().Problem(api.CodeTooLarge)
	dial(t, g).post("", length, "the rest never comes").reply().Problem(api.CodeTooLarge)
	dial(t, g).post("", length+"\r\nExpect: 100-continue", "").reply().Problem(api.CodeTooLarge)
	dial(t, g).post("tga=a", "Content-Length: 10\r\nExpect: 100-continue", "").reply().Problem(api.CodeInvalidRequest)
	dial(t, g).post("tga=a", "Content-Length: 10", "half").reply().Problem(api.CodeInvalidRequest)
	wantNothingSent(t, g)
}

func TestRefusalKeepsTheConnection(t *testing.T) {
	g := start(t, gatewaytest.Options{})
	caller := dial(t, g)
	caller.post("tga=a", "Content-Length: 3", "bad").reply().Problem(api.CodeInvalidRequest)
	if stored := find(t, g, caller.post("tag=a", "Content-Length: 4", "good").reply()); string(stored.Body) != "good" {
		t.Errorf("the body is %q", stored.Body)
	}
}
