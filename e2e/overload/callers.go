package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"strings"
	"sync"
	"time"
)

const (
	// replyTimeout is longer than a request's upload and deadline, and than all chunks of a stream.
	replyTimeout = time.Minute
	// A body above largeBody is written while the reply is awaited, as curl and Go do it.
	largeBody = 64 << 10
	// idleAfter is a little less than the 100 ms for which the gateway always leaves a new connection open.
	idleAfter = 80 * time.Millisecond
)

// A behaviour is what a caller does with its connection.
type behaviour int

const (
	keepAlive behaviour = iota
	reconnect
	hangUpAfterBody
	hangUpInBody
	// stall sends once, reads nothing, and keeps the connection until the load ends.
	stall
)

// A group is a number of identical callers, each with a connection of its own.
type group struct {
	callers int
	// every is the time from one of a caller's requests to the next, if the reply comes by then.
	every  time.Duration
	topics []string
	// route follows the topic in the path. Each {n} in it becomes a number below spread.
	route     string
	spread    int
	body      body
	behaviour behaviour
	// invalid requests must be answered with 400.
	invalid bool
	// mustStore requests may not be refused.
	mustStore bool
	// header holds more header lines.
	header []byte
	// raw is sent in place of a request, by callers that stall. ops sends it to the ops listener.
	raw []byte
	ops bool
}

type body struct {
	bytes    []byte
	messages int
	// missing is how many more bytes are announced and never sent.
	missing int
}

func single(size int) body { return body{bytes: []byte(strings.Repeat("x", size)), messages: 1} }

func batch(messages, size int) body {
	one := `{"text":"` + strings.Repeat("x", size) + `"}`
	return body{bytes: []byte(`{"messages":[` + strings.Repeat(one+",", messages-1) + one + "]}"), messages: messages}
}

func lines(messages, size int) body {
	return body{bytes: []byte(strings.Repeat(strings.Repeat("x", size)+"\n", messages)), messages: messages}
}

// runLoad returns once every caller has had its last reply. It calls atEnd when they stop making requests.
func runLoad(ctx context.Context, to *gateway, groups []group, length time.Duration, t *results, atEnd func()) {
	ctx, cancel := context.WithTimeout(ctx, length)
	defer cancel()
	var callers sync.WaitGroup
	for i := range groups {
		for range groups[i].callers {
			c := &caller{group: &groups[i], address: to.API.Address}
			if c.ops {
				c.address = to.Ops.Address
			}
			callers.Go(func() { c.run(ctx, t) })
		}
	}
	<-ctx.Done()
	atEnd()
	callers.Wait()
}

// A caller writes HTTP to a plain connection, so that the number of connections is exact and nothing is retried.
type caller struct {
	*group
	address string
	conn    net.Conn
	replies *bufio.Reader
}

func (c *caller) run(ctx context.Context, t *results) {
	defer c.hangUp()
	due := time.Now().Add(rand.N(c.every))
	for ctx.Err() == nil {
		select {
		case <-ctx.Done():
		case <-time.After(time.Until(due)):
			e := exchange{group: c.group}
			if c.raw == nil {
				e.topic = c.topics[rand.N(len(c.topics))]
			}
			began := time.Now()
			if c.behaviour == stall {
				e.err = c.sendAndStall(ctx, e.topic)
			} else {
				e.err = c.post(&e)
			}
			e.took, due = time.Since(began), due.Add(c.every)
			t.record(&e)
		}
	}
}

func (c *caller) hangUp() {
	if c.conn != nil {
		c.conn.Close()
		c.conn = nil
	}
}

// sendAndStall fails only if it cannot connect. The gateway may close the connection at any time.
func (c *caller) sendAndStall(ctx context.Context, topic string) error {
	conn, err := net.DialTimeout("tcp", c.address, replyTimeout)
	if err != nil {
		return err
	}
	defer conn.Close()
	end, _ := ctx.Deadline()
	// A small buffer leaves an unread reply in the gateway, not in the kernel.
	if err := errors.Join(conn.(*net.TCPConn).SetReadBuffer(4*kib), conn.SetDeadline(end)); err != nil {
		return err
	}
	request := &net.Buffers{c.raw}
	if c.raw == nil {
		request = c.request(topic)
	}
	_, _ = request.WriteTo(conn)
	<-ctx.Done()
	return nil
}

func (c *caller) post(e *exchange) (err error) {
	began := time.Now()
	if e.wasIdle = c.conn != nil; c.conn == nil {
		if c.conn, err = net.DialTimeout("tcp", c.address, replyTimeout); err != nil {
			return err
		}
		// Loopback would take megabytes at once, and the run would measure only that copying.
		if err := c.conn.(*net.TCPConn).SetWriteBuffer(largeBody); err != nil {
			return err
		}
		c.replies = bufio.NewReaderSize(c.conn, 1<<10)
	}
	var writer sync.WaitGroup
	keep := false
	defer func() {
		if !keep {
			c.hangUp()
		}
		writer.Wait()
	}()
	conn := c.conn
	if err := conn.SetDeadline(time.Now().Add(replyTimeout)); err != nil {
		return err
	}

	request := c.request(e.topic)
	var rest []byte
	if len(c.body.bytes) > largeBody {
		*request, rest = (*request)[:len(*request)-1], (*request)[len(*request)-1]
	}
	_, err = request.WriteTo(conn)
	// This is measured after the write, because a caller on a busy machine can be paused just before it.
	e.wasIdle = e.wasIdle || time.Since(began) >= idleAfter
	if err != nil {
		return err
	}
	if rest != nil {
		writer.Go(func() { _, _ = conn.Write(rest) }) // If this fails too early, no reply comes.
	} else if c.behaviour == hangUpAfterBody || c.behaviour == hangUpInBody {
		return nil
	}
	reply, err := http.ReadResponse(c.replies, nil)
	if err != nil {
		return err
	}
	defer reply.Body.Close()
	e.status, e.retryAfter = reply.StatusCode, reply.Header.Get("Retry-After")
	e.reply, err = io.ReadAll(reply.Body)
	keep = err == nil && !reply.Close && c.behaviour == keepAlive
	return err
}

func (c *caller) request(topic string) *net.Buffers {
	route, sent := c.route, c.body.bytes
	if c.spread > 0 {
		route = strings.ReplaceAll(route, "{n}", fmt.Sprint(rand.N(c.spread)))
	}
	if c.behaviour == hangUpInBody {
		sent = sent[:len(sent)/2]
	}
	head := fmt.Appendf(nil, "POST /v1/topics/%s/%s HTTP/1.1\r\nHost: %s\r\nContent-Length: %d\r\n", topic, route, c.address, len(c.body.bytes)+c.body.missing)
	return &net.Buffers{head, c.header, []byte("\r\n"), sent}
}
