package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"net/url"
	"strings"
	"testing/iotest"
	"time"

	"mqgateway/e2e/harness"
)

const (
	// maxPerCaller bounds what one schedule can write.
	maxPerCaller  = 100_000
	keysPerCaller = 8
	retries       = 4
	// After the schedule's planned end callers slow to this, or they would take the CPU from a JVM that is restarting.
	// With sendTimeout it stays within progressTime.
	latePace = 900 * time.Millisecond
)

// A caller makes one request after another, so its messages have an order. It has keys of its own.
type caller struct {
	owner   *scheduleRun
	name    string
	topic   string
	gateway int
	pace    time.Duration
	send    func(*caller, context.Context)
	random  *rand.Rand
	sent    []*message
}

func (t *scheduleRun) newCallers() (callers []*caller) {
	add := func(topic string, gateway int, paceMillis int, send func(*caller, context.Context)) {
		n := len(callers)
		callers = append(callers, &caller{
			owner: t, name: fmt.Sprint("c", n), topic: topic, gateway: gateway, pace: time.Duration(paceMillis) * time.Millisecond, send: send,
			random: rand.New(rand.NewPCG(t.seed, uint64(n))),
		})
	}
	for g := range t.gateways {
		add(t.topics.main, g, 40, (*caller).single)
		add(t.topics.main, g, 200, (*caller).batch)
		add(t.topics.main, g, 800, (*caller).stream)
		add(t.topics.main, g, 600, (*caller).confirm)
		add(t.topics.main, g, 150, (*caller).enqueue)
		add(t.topics.main, g, 60, (*caller).idempotent)
		add(t.topics.main, g, 200, (*caller).misbehave)
		add(t.topics.deletable, g, 100, (*caller).single)
		add(t.topics.only[0], g, 250, (*caller).batch)
		add(t.topics.only[1], g, 250, (*caller).batch)
		add(t.topics.spooled, g, 60, (*caller).spoolSingle)
		add(t.topics.spooled, g, 200, (*caller).spoolBatch)
		add(t.topics.spooled, g, 800, (*caller).spoolStream)
		add(t.topics.spooled, g, 200, (*caller).spoolThenStore)
	}
	return callers
}

func (c *caller) run(ctx context.Context, plannedEnd time.Time, stop <-chan struct{}) {
	for len(c.sent) < maxPerCaller {
		c.send(c, ctx)
		pace := c.pace
		if time.Now().After(plannedEnd) {
			pace = latePace
		}
		select {
		case <-stop:
			return
		case <-time.After(pace):
		}
	}
}

func (c *caller) compose(n int) []*message {
	for range n {
		m := &message{name: fmt.Sprint(c.name, "-", len(c.sent), "."), topic: c.topic}
		if c.random.IntN(3) > 0 {
			m.key = fmt.Sprint(c.name, "-", c.random.IntN(keysPerCaller))
		}
		c.sent = append(c.sent, m)
	}
	return c.sent[len(c.sent)-n:]
}

func objects(messages []*message) (all []string) {
	for _, m := range messages {
		if m.key == "" {
			all = append(all, fmt.Sprintf(`{"text":%q}`, m.name))
		} else {
			all = append(all, fmt.Sprintf(`{"text":%q,"key":%q}`, m.name, m.key))
		}
	}
	return all
}

// An answer is any reply, or one result in it. It is defined here, as a caller would define it.
type answer struct {
	State, Code, Outcome, ID string
	Broker                   string
	MessageID                string `json:"message_id"`
	Unconfirmed              string
	Queue                    *int
	Offset                   int64
	Line                     int
	Error                    *answer
	Results, Failures        []answer
	Stored, Spooled          int
	NextLine                 int `json:"next_line"`
}

// post returns the attempt as the reply's top level describes it.
func (c *caller) post(ctx context.Context, gateway int, route string, query url.Values, body io.Reader) (attempt, answer) {
	return c.postAndRead(ctx, gateway, route, query, body, func(from *json.Decoder, reply *answer) error { return from.Decode(reply) })
}

func (c *caller) postAndRead(ctx context.Context, gateway int, route string, query url.Values, body io.Reader, read func(*json.Decoder, *answer) error) (a attempt, reply answer) {
	a = attempt{gateway: gateway, period: period{began: time.Now()}, timed: true, spooled: query.Get("ack") == spooled}
	err := c.exchange(ctx, c.owner.gateways[gateway].API.URL("/v1/topics/"+c.topic+route+"?"+query.Encode()), body, func(from *json.Decoder) error { return read(from, &reply) })
	a.ended = time.Now()
	failure, ok := errors.AsType[*net.OpError](err)
	switch {
	case ok && failure.Op == "dial":
		reply = answer{Outcome: notStored, Code: "(no connection)"}
	case err != nil:
		reply = answer{Outcome: unknown, Code: "(no reply)"}
	}
	return a.with(reply), reply
}

func (c *caller) exchange(ctx context.Context, target string, body io.Reader, read func(*json.Decoder) error) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, target, body)
	if err != nil {
		return err
	}
	response, err := c.owner.client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	return read(json.NewDecoder(response.Body))
}

func (a attempt) with(result answer) attempt {
	if result.Error != nil {
		result = *result.Error
	}
	a.outcome, a.code, a.place = result.State+result.Outcome, result.Code, nil
	a.unconfirmed, a.id = result.Unconfirmed, result.ID
	if result.Queue != nil {
		a.place = &place{harness.Queue{Broker: result.Broker, ID: *result.Queue}, result.Offset}
	} else if result.MessageID != "" {
		at, _ := pulsarPlace(result.MessageID) // No message is found at a malformed one.
		a.place = &at
	}
	a.settled = result.Broker != "" && a.place == nil
	return a
}

func (c *caller) note(m *message, a attempt) (outcome string) {
	switch m.attempts = append(m.attempts, a); {
	case a.outcome != stored && a.outcome != queued && a.outcome != spooled && a.outcome != notStored && a.outcome != unknown,
		a.code == "internal", a.code == "topic_not_found" && m.topic != c.owner.topics.deletable:
		c.owner.reportViolation("a wrong reply: %v", m)
	}
	return a.outcome
}

func (m *message) query() url.Values {
	if m.key == "" {
		return url.Values{}
	}
	return url.Values{"key": {m.key}}
}

func (c *caller) single(ctx context.Context) {
	m := c.compose(1)[0]
	a, _ := c.post(ctx, c.gateway, "/messages", m.query(), strings.NewReader(m.name))
	c.note(m, a)
}

// idempotent takes each retry to the next gateway.
func (c *caller) idempotent(ctx context.Context) {
	m := c.compose(1)[0]
	query := m.query()
	query.Set("idempotency_key", m.name)
	for i := 0; i < retries && m.had(stored) == 0; i++ {
		a, _ := c.post(ctx, (c.gateway+i)%len(c.owner.gateways), "/messages", query, strings.NewReader(m.name))
		c.note(m, a)
	}
}

func (c *caller) batch(ctx context.Context) { c.postBatch(ctx, c.compose(1+c.random.IntN(60)), nil) }

func (c *caller) enqueue(ctx context.Context) {
	c.postBatch(ctx, c.compose(1+c.random.IntN(20)), url.Values{"ack": {"queued"}})
}

func (c *caller) postBatch(ctx context.Context, messages []*message, query url.Values) {
	a, reply := c.post(ctx, c.gateway, "/batch", query, strings.NewReader(`{"messages":[`+strings.Join(objects(messages), ",")+`]}`))
	for i, m := range messages {
		if len(reply.Results) == len(messages) {
			a = a.with(reply.Results[i])
		}
		c.note(m, a)
	}
}

func (c *caller) stream(ctx context.Context) {
	messages := c.compose(1 + c.random.IntN(400))
	c.postStream(ctx, messages, nil, strings.NewReader(strings.Join(objects(messages), "\n")))
}

func (c *caller) postStream(ctx context.Context, messages []*message, query url.Values, body io.Reader) {
	a, reply := c.post(ctx, c.gateway, "/stream", query, body)
	a.timed = false
	results := make([]answer, len(messages))
	for i := range results {
		switch {
		case reply.Failures == nil:
			results[i] = reply
		case reply.NextLine > 0 && i+1 >= reply.NextLine:
			results[i] = answer{Outcome: notStored, Code: "(never admitted)"}
		case a.spooled:
			results[i].State = spooled
		default:
			results[i].State = stored
		}
	}
	for _, failure := range reply.Failures {
		results[failure.Line-1] = failure
	}
	for i, m := range messages {
		c.note(m, a.with(results[i]))
		reply.Stored -= m.had(stored)
		reply.Spooled -= m.had(spooled)
	}
	if reply.Stored != 0 || reply.Spooled != 0 {
		c.owner.reportViolation("a wrong reply: a stream's counts are off by %d and %d: %v", reply.Stored, reply.Spooled, messages[0])
	}
}

// misbehave hangs up, trickles, or ends an upload in the middle of a line.
func (c *caller) misbehave(ctx context.Context) {
	switch c.random.IntN(6) {
	case 0:
		m := c.compose(1)[0]
		a, _ := c.post(ctx, c.gateway, "/messages", m.query(), trickle{strings.NewReader(m.name), time.Duration(c.random.IntN(450)) * time.Millisecond})
		a.timed = false
		c.note(m, a)
	case 1:
		// No message has the last line's name, so the checker takes it for a phantom if it appears.
		m := c.compose(1)[0]
		a, _ := c.post(ctx, c.gateway, "/stream", url.Values{"format": {"lines"}},
			io.MultiReader(strings.NewReader(m.name+"\ncut off"), trickle{strings.NewReader("!"), 20 * time.Millisecond}, iotest.ErrReader(io.ErrClosedPipe)))
		m.key, a.timed = "", false
		c.note(m, a)
	default:
		ctx, hangUp := context.WithTimeout(ctx, time.Duration(c.random.IntN(3000))*time.Microsecond)
		defer hangUp()
		c.postBatch(ctx, c.compose(3), nil)
	}
}

// A trickle yields a byte at a time.
type trickle struct {
	from  io.Reader
	pause time.Duration
}

func (t trickle) Read(p []byte) (int, error) {
	time.Sleep(t.pause)
	return t.from.Read(p[:min(len(p), 1)])
}
