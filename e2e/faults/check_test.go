package main

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"mqgateway/e2e/harness"
)

func second(n int) time.Time { return time.Unix(int64(1000+n), 0) }

// correctHistory returns a history in which a, b and c are stored in order, d is not, and e is queued and stored.
func correctHistory() *history {
	h := &history{held: map[string][]harness.Message{}, lost: map[int]int{}, unclean: map[string]int{}}
	for i, outcome := range []string{stored, stored, stored, notStored, queued} {
		name, a := string(rune('a'+i)), attempt{outcome: outcome, timed: true, period: period{second(10 * i), second(10*i + 1)}}
		found := harness.Message{Body: []byte(name), Offset: int64(len(h.held["t"])), StoredAt: a.ended, Properties: map[string]string{"GATEWAY_LAYOUT": "1"}}
		if i == 0 {
			a.place = new(placeOf(found))
		}
		if h.messages = append(h.messages, &message{name: name, topic: "t", key: "k", attempts: []attempt{a}}); outcome != notStored {
			h.held["t"] = append(h.held["t"], found)
		}
	}
	return h
}

func TestCheckerFindsEachKindOfViolationAndItsException(t *testing.T) {
	drop := func(i int) func(*history) {
		return func(h *history) { h.held["t"] = slices.Delete(h.held["t"], i, i+1) }
	}
	add := func(name string) func(*history) {
		return func(h *history) {
			h.held["t"] = append(h.held["t"], harness.Message{Body: []byte(name), Offset: 9, Properties: h.held["t"][0].Properties, StoredAt: second(50)})
		}
	}
	retriedAfterUnknown := func(h *history) {
		h.messages[1].attempts = slices.Insert(h.messages[1].attempts, 0, attempt{outcome: unknown})
	}
	swap := func(h *history) { h.held["t"][1].Offset, h.held["t"][2].Offset = 2, 1 }
	oldLayoutAfterNew := func(h *history) { h.held["t"][1].Properties = map[string]string{"GATEWAY_LAYOUT": "2"} }
	idle := func(h *history) {
		h.windows = []window{{name: "Redis", gateway: -1, unaffected: "t", period: period{second(2), second(9)}}}
	}

	if v := check(correctHistory()); len(v.violations) > 0 || v.figures.stored != 3 {
		t.Fatalf("a correct history gave %+v", v)
	}
	expectViolations(t, correctHistory, map[string]violationCase{
		"stored and missing":   {"lost", drop(1), func(h *history) { h.deleted = "t" }},
		"stored elsewhere":     {"lost", func(h *history) { h.held["t"][0].Offset = -1 }, nil},
		"not stored and found": {"phantom", func(h *history) { h.messages[3].key = ""; add("d")(h) }, func(h *history) { h.messages[3].attempts[0].outcome = unknown }},
		"never sent":           {"phantom", add("z"), nil},
		"a second copy":        {"doubled", add("b"), retriedAfterUnknown},
		"swapped":              {"reordered", swap, retriedAfterUnknown},
		"a key in two queues":  {"reordered", func(h *history) { h.held["t"][0].Queue.ID, h.messages[0].attempts[0].place = 1, nil }, nil},
		"queued, uncounted":    {"queued lost", drop(3), func(h *history) { h.lost[0] = 1 }},
		"queued, not killed":   {"queued lost", drop(3), func(h *history) { h.crashes = []crash{{0, second(41)}} }},
		"an old layout":        {"layout", oldLayoutAfterNew, func(h *history) { h.unclean["t"] = 1 }},
		"unclean when healthy": {"layout", func(h *history) { h.healthy, h.unclean["t"] = true, 1 }, nil},
		"an overrun deadline": {"late", func(h *history) { h.messages[0].attempts[0].ended = second(4) },
			func(h *history) { h.windows = []window{{period: period{second(1), second(3)}}} }},
		"no progress": {"starved", idle, func(h *history) { h.windows[0].ended = second(12) }},
	})
}

// A violationCase breaks a correct history in one way. Its exception, if any, then makes that allowed.
type violationCase struct {
	kind                 string
	violation, exception func(*history)
}

func expectViolations(t *testing.T, correct func() *history, cases map[string]violationCase) {
	t.Helper()
	for name, c := range cases {
		h := correct()
		c.violation(h)
		if got := check(h).violations; len(got) != 1 || !strings.HasPrefix(got[0], c.kind+":") {
			t.Errorf("%s gave %q, want one of the kind %s", name, got, c.kind)
		}
		if c.exception != nil {
			if c.exception(h); len(check(h).violations) > 0 {
				t.Errorf("%s, with its exception, gave %q", name, check(h).violations)
			}
		}
	}
}

func TestSeedFixesTheScheduleAndAFewCoverEveryFault(t *testing.T) {
	for _, c := range []struct {
		mode  harness.Mode
		seeds uint64
		want  []fault
	}{{"", 20, faults()}, {harness.DLedger, 5, groupFaults()}, {onPulsar, 20, pulsarFaults()}} {
		seen := map[string]bool{}
		for seed := uint64(1); seed <= c.seeds; seed++ {
			steps := plan(c.mode, seed, defaultFaults, defaultLength)
			if fmt.Sprint(steps) != fmt.Sprint(plan(c.mode, seed, defaultFaults, defaultLength)) {
				t.Errorf("seed %d gives two schedules", seed)
			}
			for _, s := range steps {
				seen[s.fault.name] = true
			}
		}
		for _, f := range c.want {
			if !seen[f.name] {
				t.Errorf("%d seeds in mode %q never %s", c.seeds, c.mode, f.name)
			}
		}
	}
}
