package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
	"time"
)

const (
	// sendTimeout is the gateway's default, so no reply may report a time-out sooner.
	sendTimeout = 10 * time.Second
	maxShown    = 5
)

// An exchange is one request and its outcome.
type exchange struct {
	group      *group
	topic      string
	wasIdle    bool // The connection was reused, or the caller was slow to send.
	took       time.Duration
	err        error
	status     int
	retryAfter string
	reply      []byte
}

// An answer holds the fields of any route's reply that are checked.
type answer struct {
	State, Code, Outcome string
	Stored, Queued       int64
	// Replayed is a flag on a message and a count on a stream.
	Replayed          any
	Results, Failures []answer
}

// counts are what callers were told about one topic's messages.
type counts struct{ stored, queued, unknown int64 }

func (a counts) plus(b counts) counts {
	return counts{a.stored + b.stored, a.queued + b.queued, a.unknown + b.unknown}
}

func (a *answer) counts() counts {
	sum := counts{stored: a.Stored, queued: a.Queued}
	switch {
	case a.Replayed == true:
	case a.State == "stored":
		sum.stored++
	case a.State == "queued":
		sum.queued++
	case a.State == "unknown", a.Outcome == "unknown" && a.Results == nil && a.Failures == nil:
		sum.unknown++
	}
	for _, part := range slices.Concat(a.Results, a.Failures) {
		sum = sum.plus(part.counts())
	}
	return sum
}

// results gather the exchanges of one gateway.
type results struct {
	mu           sync.Mutex
	offeredBytes int64
	// times is by status and code.
	times      map[string][]time.Duration
	topics     map[string]counts
	wrong      []error
	wrongCount int
}

func newResults() *results {
	return &results{times: map[string][]time.Duration{}, topics: map[string]counts{}}
}

func (t *results) record(e *exchange) {
	kind, told, err := classify(e)
	t.mu.Lock()
	defer t.mu.Unlock()
	t.offeredBytes += int64(len(e.group.body.bytes))
	t.times[kind] = append(t.times[kind], e.took)
	if e.topic != "" {
		t.topics[e.topic] = t.topics[e.topic].plus(told)
	}
	if err != nil {
		if t.wrongCount++; len(t.wrong) < maxShown {
			t.wrong = append(t.wrong, fmt.Errorf("%s/%s after %v: %w: %.300q", e.topic, e.group.route, e.took, err, e.reply))
		}
	}
}

// classify returns an error for a reply that a busy gateway may not give.
func classify(e *exchange) (kind string, told counts, err error) {
	switch {
	case e.group.behaviour == stall && e.err == nil:
		return "stalled", counts{}, nil
	case e.err != nil && e.group.header != nil: // The gateway closes connections with large headers when memory is low.
		return "closed", counts{unknown: int64(e.group.body.messages)}, nil
	case e.err != nil && e.wasIdle && e.status == 0 && !errors.Is(e.err, os.ErrDeadlineExceeded):
		// An idle connection may be closed too. checkStored fails if such a request was stored.
		return "closed while idle", counts{}, nil
	case e.err != nil:
		return "no reply", counts{unknown: int64(e.group.body.messages)}, e.err
	case e.group.behaviour == hangUpAfterBody:
		return "hung up", counts{unknown: int64(e.group.body.messages)}, nil
	case e.group.behaviour == hangUpInBody:
		return "hung up", counts{}, nil
	}
	var a answer
	if err := json.Unmarshal(e.reply, &a); err != nil {
		return "unreadable", counts{}, err
	}
	kind, told = strings.TrimSpace(fmt.Sprint(e.status, " ", a.Code)), a.counts()
	route, _, _ := strings.Cut(e.group.route, "?")
	allowed := false
	switch e.status {
	case http.StatusOK, http.StatusAccepted:
		allowed = a.Replayed == true || told.stored+told.queued == int64(e.group.body.messages)
	case http.StatusTooManyRequests, http.StatusServiceUnavailable:
		allowed = e.retryAfter != "" && told.unknown == 0
	case http.StatusRequestTimeout:
		allowed = (e.took >= sendTimeout || e.wasIdle) && told.unknown == 0
	case http.StatusGatewayTimeout:
		allowed = e.took >= sendTimeout && told.unknown > 0
	}
	if e.group.invalid {
		allowed = e.status == http.StatusBadRequest
	}
	if e.group.mustStore {
		allowed = allowed && e.status == http.StatusOK
	}
	if !allowed {
		err = fmt.Errorf("unexpected %s", kind)
	}
	return route + " " + kind, told, err
}

func (t *results) offered() int64 {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.offeredBytes
}

// report prints the replies, and returns the wrong ones.
func (t *results) report() error {
	for _, kind := range slices.Sorted(maps.Keys(t.times)) {
		times := t.times[kind]
		slices.Sort(times)
		at := func(percent int) time.Duration {
			return times[(len(times)-1)*percent/100].Round(100 * time.Microsecond)
		}
		fmt.Printf("  %-34s %7d   p50 %-9v p99 %-9v max %v\n", kind, len(times), at(50), at(99), at(100))
	}
	if t.wrongCount > 0 {
		return fmt.Errorf("%d wrong replies, such as:\n%w", t.wrongCount, errors.Join(t.wrong...))
	}
	return nil
}
