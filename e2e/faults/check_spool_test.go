package main

import (
	"testing"

	"mqgateway/e2e/harness"
)

// spooledHistory is correctHistory with a, b and c spooled.
func spooledHistory() *history {
	h := correctHistory()
	h.spoolTopic, h.resent, h.messages, h.held["t"] = "t", map[int]int{}, h.messages[:3], h.held["t"][:3]
	for i, m := range h.messages {
		m.attempts[0].spooled, m.attempts[0].outcome, m.attempts[0].id, m.attempts[0].place, h.held["t"][i].ID = true, spooled, m.name, nil, m.name
	}
	return h
}

func TestCheckerFindsEachViolationOfTheSpool(t *testing.T) {
	// b was first stored in second 11.
	again := func(h *history) {
		h.held["t"] = append(h.held["t"], harness.Message{Body: []byte("b"), ID: "b", Offset: 9, StoredAt: second(50)})
	}
	unanswered := func(h *history) {
		again(h)
		h.windows = []window{{gateway: -1, hidesOutcomes: true, period: period{second(10), second(12)}}}
	}
	expectViolations(t, spooledHistory, map[string]violationCase{
		"missing":          {"lost", func(h *history) { h.held["t"] = h.held["t"][1:] }, func(h *history) { h.messages[0].attempts[0].outcome = unknown }},
		"refused, found":   {"phantom", func(h *history) { h.messages[0].attempts[0].outcome = notStored }, nil},
		"another id":       {"renamed", func(h *history) { h.held["t"][0].ID = "z" }, nil},
		"swapped":          {"reordered", func(h *history) { h.held["t"][1].Offset, h.held["t"][2].Offset = 2, 1 }, nil},
		"across queues":    {"reordered", func(h *history) { h.held["t"][2].Queue.ID, h.held["t"][2].StoredAt = 1, second(5) }, nil},
		"without a cause":  {"doubled", again, func(h *history) { h.crashes = []crash{{0, second(12)}} }},
		"a later crash":    {"doubled", func(h *history) { again(h); h.crashes = []crash{{0, second(14)}} }, nil},
		"another's crash":  {"doubled", func(h *history) { again(h); h.crashes = []crash{{1, second(12)}} }, nil},
		"unknown, no word": {"doubled", unanswered, func(h *history) { h.resent[0] = 1 }},
	})
}
