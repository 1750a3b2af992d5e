// Package contract is the one suite of HTTP tests that the gateway must pass on every kind of broker, real or fake.
package contract

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"mqgateway/api"
	"mqgateway/internal/wait"
)

const awaitTimeout = time.Minute

// A Target is a cluster, and a way to run gateways. Each function may be called by parallel tests.
type Target struct {
	// Start runs `gateway serve` until the test ends or stop is called, and returns its listener's address.
	Start func(t *testing.T, args ...string) (address string, stop func())
	// Flags name the cluster. Unreachable names one of its kind at that address instead.
	Flags       []string
	Unreachable func(address string) []string
	// Brokers are the addresses that the brokers advertise.
	Brokers []string
	// Redis returns the URL of one that runs until the test ends.
	Redis func(t *testing.T) string

	// CreateTopic and Grow take an even number of partitions.
	CreateTopic func(t *testing.T, partitions int) string
	Grow        func(t *testing.T, topic string, partitions int)
	// Read returns all of a topic's messages, with each partition's in order.
	Read func(t *testing.T, topic string) []Message
}

// A Message is what a consumer gets.
type Message struct {
	// Place is MESSAGE_ID or BROKER/QUEUE/OFFSET, and Partition is the same for all messages of one.
	Place, Partition string
	ID, Key, Body    string
	Properties       map[string]string
}

// Run runs the suite.
func Run(t *testing.T, target Target) {
	for name, test := range map[string]func(*session){
		"single messages": singles, "batches": batches, "streams": streams, "keys": keys, "delays": delays, "compression": compression,
		"pending limits": pendingLimits, "idempotency keys": idempotencyKeys, "spool": spool, "growth": growth, "cold start": coldStart,
		"a reply for each line": answers, "senders": senders,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(&session{T: t, Target: target, topic: target.CreateTopic(t, 4)})
		})
	}
}

type session struct {
	*testing.T
	Target
	topic string
}

type gateway struct {
	*session
	address string
	stop    func()
	client  *http.Client
}

func (s *session) gateway(args ...string) gateway { return s.gatewayOn(s.Flags, args...) }

func (s *session) gatewayOn(cluster []string, args ...string) gateway {
	g := gateway{session: s, client: &http.Client{Timeout: awaitTimeout, Transport: &http.Transport{MaxIdleConnsPerHost: 16}}}
	// A cold broker on a busy machine needs more than the default.
	g.address, g.stop = s.Start(s.T, append(append([]string{"--send-timeout=40s", "--drain-timeout=0s"}, cluster...), args...)...)
	s.Cleanup(g.client.CloseIdleConnections)
	return g
}

// A reply has the fields of every kind of reply.
type reply struct {
	api.Result
	Code, Outcome string
	Results       []api.Result
	Stored        int
	Partitions    []api.Partition
	Layout        int64
	Route         api.Route
	Spool         api.Spool

	text string
}

// do may be called by any goroutine.
func (g gateway) do(method, path, body string) (r reply) {
	request, err := http.NewRequestWithContext(g.Context(), method, "http://"+g.address+"/v1/topics/"+g.topic+path, strings.NewReader(body))
	var response *http.Response
	if err == nil {
		response, err = g.client.Do(request)
	}
	if err == nil {
		text, readErr := io.ReadAll(response.Body)
		r.text = fmt.Sprintf("%d %.600s", response.StatusCode, text)
		if response.Header.Get("Content-Type") == "application/x-ndjson" { // Its lines become the Results.
			text = fmt.Appendf(nil, `{"results":[%s]}`, bytes.ReplaceAll(bytes.TrimSpace(text), []byte("\n"), []byte(",")))
		}
		err = errors.Join(readErr, json.Unmarshal(text, &r), response.Body.Close())
	}
	if err != nil {
		g.Errorf("%s %.100s: %v", method, path, err)
	}
	return r
}

// post requires that state, or else that code.
func (g gateway) post(path, body, want string) reply {
	g.Helper()
	r := g.do(http.MethodPost, path, body)
	if string(r.State)+r.Code != want {
		g.Errorf("%.100s gave %s, want %q", path, r.text, want)
	}
	return r
}

func (g gateway) describe() reply { return g.do(http.MethodGet, "", "") }

func (s *session) await(what string, done func() bool) {
	s.Helper()
	ctx, cancel := context.WithTimeout(s.Context(), awaitTimeout)
	defer cancel()
	for !done() {
		if wait.For(ctx, 50*time.Millisecond) != nil {
			s.Fatalf("waited in vain for %s", what)
		}
	}
}

// stored requires that many messages, each once, and returns them by id.
func (s *session) stored(want int) map[string]Message {
	s.Helper()
	all, byID := s.Read(s.T, s.topic), map[string]Message{}
	for _, m := range all {
		byID[m.ID] = m
	}
	if len(all) != want || len(byID) != want {
		s.Errorf("consumers get %d messages with %d ids, want %d", len(all), len(byID), want)
	}
	return byID
}

// expectAt requires that the message is where its result says.
func (s *session) expectAt(stored map[string]Message, result api.Result, body string) {
	s.Helper()
	place := result.MessageID
	if result.Queue != nil && result.Offset != nil {
		place += fmt.Sprintf("%s/%d/%d", result.Broker, *result.Queue, *result.Offset)
	}
	if m := stored[result.ID]; m.Place != place || m.Body != body || result.Partition == nil || result.Broker == "" {
		s.Errorf("the result is %+v at %q for %.40q; consumers get %.40q at %q", result, place, body, m.Body, m.Place)
	}
}
