package routecache

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"
)

const (
	maxQueues = 1 << 16
	// maxClockLead bounds how far ahead of the clock a stored time may lie. The newer time wins every
	// merge, so a time beyond that could never be overwritten.
	maxClockLead = time.Hour
)

// storedEntry is format version 1 of a topic's entry in Redis. Sidecars of different releases
// read each other's: add fields only, and only ones that an older writer may drop.
type storedEntry struct {
	FetchedAt   int64            `json:"fetched_at"`
	Gone        bool             `json:"gone,omitempty"`
	Brokers     []storedBroker   `json:"brokers,omitempty"`
	Queues      []queueRun       `json:"queues,omitempty"`
	Away        map[string]int64 `json:"away,omitempty"`
	Layout      storedLayout     `json:"layout"`
	Next        storedLayout     `json:"next,omitzero"`
	PausedUntil int64            `json:"paused_until,omitempty"`
	PauseSetAt  int64            `json:"pause_set_at,omitempty"`
}

type storedBroker struct {
	Name     string `json:"name"`
	Address  string `json:"address"`
	Template bool   `json:"template,omitempty"`
	Owner    bool   `json:"owner,omitempty"`
	Proxied  bool   `json:"proxied,omitempty"`
}

type storedLayout struct {
	Version int64      `json:"version"`
	Queues  []queueRun `json:"queues,omitempty"`
}

// A queueRun is consecutive queues of one broker.
type queueRun struct {
	Broker string `json:"broker"`
	First  int    `json:"first"`
	Count  int    `json:"count"`
}

func encodeEntry(e entry) (string, error) {
	stored := storedEntry{
		FetchedAt: e.fetchedAt, Gone: e.gone, Queues: toRuns(e.route.Queues), Away: e.away,
		Layout:      storedLayout{e.layout.version, toRuns(e.layout.queues)},
		Next:        storedLayout{e.next.version, toRuns(e.next.queues)},
		PausedUntil: e.pausedUntil, PauseSetAt: e.pauseSetAt,
	}
	for _, b := range e.route.Brokers {
		stored.Brokers = append(stored.Brokers, storedBroker(b))
	}
	text, err := json.Marshal(stored)
	return string(text), err
}

func decodeEntry(text string, now int64) (entry, error) {
	var stored storedEntry
	if err := json.Unmarshal([]byte(text), &stored); err != nil {
		return entry{}, err
	}
	if err := stored.check(now); err != nil {
		return entry{}, err
	}
	e := entry{
		fetchedAt: stored.FetchedAt, gone: stored.Gone, away: stored.Away,
		route:       Route{Queues: fromRuns(stored.Queues)},
		layout:      partitioning{stored.Layout.Version, fromRuns(stored.Layout.Queues)},
		next:        partitioning{stored.Next.Version, fromRuns(stored.Next.Queues)},
		pausedUntil: stored.PausedUntil, pauseSetAt: stored.PauseSetAt,
	}
	for _, b := range stored.Brokers {
		e.route.Brokers = append(e.route.Brokers, Broker(b))
	}
	e.route = e.route.sorted()
	return e, nil
}

func (s storedEntry) check(now int64) error {
	horizon := now + maxClockLead.Milliseconds()
	switch {
	case s.FetchedAt <= 0 || s.Layout.Version <= 0:
		return errors.New("it has no fetch time or no layout version")
	case s.Next.Version != 0 && (s.Next.Version <= s.Layout.Version || len(s.Next.Queues) == 0):
		return errors.New("its next layout is empty, or does not follow the current one")
	case max(s.FetchedAt, s.Layout.Version, s.Next.Version, s.PauseSetAt) > horizon,
		s.PausedUntil > horizon+maxPause.Milliseconds():
		return errors.New("its times lie far ahead of Redis's clock")
	}
	for _, b := range s.Brokers {
		if b.Name == "" || !strings.Contains(b.Address, ":") || strings.ContainsFunc(b.Address, func(r rune) bool { return r <= ' ' }) {
			return fmt.Errorf("the broker %.80q at %.80q has no name, or its address is not host:port", b.Name, b.Address)
		}
	}
	return errors.Join(checkRuns(s.Queues), checkRuns(s.Layout.Queues), checkRuns(s.Next.Queues))
}

func checkRuns(runs []queueRun) error {
	total := 0
	for _, r := range runs {
		if r.Broker == "" || r.First < 0 || r.First > maxQueues || r.Count <= 0 || r.Count > maxQueues-total {
			return fmt.Errorf("a run of %d queues from %d is out of range, or has no broker", r.Count, r.First)
		}
		total += r.Count
	}
	return nil
}

func toRuns(queues []Queue) []queueRun {
	var runs []queueRun
	for _, q := range queues {
		if n := len(runs) - 1; n >= 0 && runs[n].Broker == q.Broker && runs[n].First+runs[n].Count == q.ID {
			runs[n].Count++
		} else {
			runs = append(runs, queueRun{Broker: q.Broker, First: q.ID, Count: 1})
		}
	}
	return runs
}

func fromRuns(runs []queueRun) []Queue {
	var queues []Queue
	for _, r := range runs {
		for i := range r.Count {
			queues = append(queues, Queue{Broker: r.Broker, ID: r.First + i})
		}
	}
	return queues
}
