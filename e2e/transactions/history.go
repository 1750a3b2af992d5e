package main

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"mqgateway/e2e/harness"
)

const (
	// redisRecovery is how long sidecars may take to notice that Redis is back, and to give it what it has missed.
	redisRecovery = 3 * time.Second
	// lookupLag is how long a look-up may miss another sidecar's commit.
	lookupLag = 2 * time.Second
)

// A history is what the relays have seen.
type history struct {
	prepared, checks, lost atomic.Int64

	mu           sync.Mutex
	transactions map[string]*transaction
	// commits are those that reached a broker, by message id.
	commits map[string][]*commit
	outages []outage
}

// A transaction has what sidecars have said about it.
type transaction struct {
	ids                   []string
	prepared              bool
	committed, rolledBack bool
}

type commit struct {
	at       time.Time
	pod      int
	answered atomic.Bool
}

type outage struct {
	victim       victim
	began, ended time.Time
	// broker is the one that is down, if the victim is a broker.
	broker string
}

func (h *history) noteReply(id string, isPrepare bool, reply *harness.Reply) {
	r := parseReceipt(reply)
	h.mu.Lock()
	defer h.mu.Unlock()
	t := h.transactions[id]
	if t == nil {
		t = &transaction{}
		h.transactions[id] = t
	}
	if r.ID != "" && !slices.Contains(t.ids, r.ID) {
		t.ids = append(t.ids, r.ID)
	}
	if r.State == "prepared" && !t.prepared {
		t.prepared = true
		h.prepared.Add(1)
	}
	t.committed = t.committed || r.State == "committed"
	t.rolledBack = t.rolledBack || r.State == "rolled_back" || r.Outcome == "not_stored" && !isPrepare
}

func (h *history) noteCommit(messageID string, pod int) *commit {
	h.mu.Lock()
	defer h.mu.Unlock()
	c := &commit{at: time.Now(), pod: pod}
	h.commits[messageID] = append(h.commits[messageID], c)
	return c
}

func (h *history) beginOutage(v victim, broker string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.outages = append(h.outages, outage{victim: v, began: time.Now(), broker: broker})
}

func (h *history) endOutage() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.outages[len(h.outages)-1].ended = time.Now()
}

// check compares the committed rows with the consumer's messages, and with the sidecars' replies.
func (h *history) check(rows []string, messages []harness.Message) (figures string, violations []string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	violate := func(format string, args ...any) { violations = append(violations, fmt.Sprintf(format, args...)) }
	hasRow, copies := map[string]bool{}, map[string][]harness.Message{}
	for _, m := range messages {
		var order struct{ ID string }
		id := m.Properties["GATEWAY_TRANSACTION"]
		if t := h.transactions[id]; t == nil || json.Unmarshal(m.Body, &order) != nil || order.ID != id || len(t.ids) > 1 || len(t.ids) == 1 && t.ids[0] != m.ID {
			violate("the message %s, %.80q, does not fit its transaction %q: %+v", m.ID, m.Body, id, t)
		}
		copies[id] = append(copies[id], m)
	}
	for _, id := range rows {
		if hasRow[id] = true; len(copies[id]) == 0 {
			violate("the order %s has no message: %+v", id, h.transactions[id])
		}
	}
	causes := map[string]int{}
	for id, t := range h.transactions {
		switch n := len(copies[id]); {
		case n > 0 && !hasRow[id]:
			violate("%s has a message, and no order", id)
		case t.committed && n == 0, t.rolledBack && n > 0:
			violate("%s has %d copies, after the replies %+v", id, n, t)
		case n > 1:
			cause := h.causeOfCopy(copies[id])
			if causes[cause] += n - 1; cause == "" {
				violate("%s has %d copies without a cause:%s", id, n, h.timeline(copies[id]))
			}
		}
	}
	return fmt.Sprintf("%d transactions prepared, %d orders committed, %d kills, %d requests and replies lost, %d check-backs. %d second copies: %v",
		h.prepared.Load(), len(rows), len(h.outages), h.lost.Load(), h.checks.Load(), len(messages)-len(copies), causes), violations
}

// timeline lists a message's copies and commits, and the outages around them.
func (h *history) timeline(copies []harness.Message) string {
	var lines []string
	add := func(at time.Time, what ...any) {
		lines = append(lines, "\n    "+at.Format("15:04:05.000 ")+fmt.Sprint(what...))
	}
	for _, m := range copies {
		add(m.StoredAt, "stored at ", m.Queue.Broker, ", after checks: ", m.Properties["TRANSACTION_CHECK_TIMES"])
	}
	commits := h.commits[copies[0].ID]
	for _, c := range commits {
		add(c.at, "a commit by sidecar ", c.pod, "; answered: ", c.answered.Load())
	}
	for _, o := range h.outages {
		if slices.ContainsFunc(commits, func(c *commit) bool { return c.at.Sub(o.began).Abs() < 20*time.Second }) {
			add(o.began, o.victim, " is down for ", o.ended.Sub(o.began))
		}
	}
	slices.Sort(lines)
	return strings.Join(lines, "")
}

// causeOfCopy returns a cause that docs/transactions.md lists, or "".
func (h *history) causeOfCopy(copies []harness.Message) string {
	commits := h.commits[copies[0].ID]
	if len(commits) < 2 {
		return ""
	}
	first, last := commits[0], commits[len(commits)-1]
	original := slices.MinFunc(copies, func(a, b harness.Message) int { return a.StoredAt.Compare(b.StoredAt) })
	elsewhere := !slices.ContainsFunc(copies, func(m harness.Message) bool {
		return m.Queue.Broker == original.Queue.Broker && m.StoredAt.After(original.StoredAt)
	})
	down := func(c *commit, recovery time.Duration, fits func(outage) bool) bool {
		return slices.ContainsFunc(h.outages, func(o outage) bool {
			return fits(o) && o.began.Before(last.at) && c.at.After(o.began.Add(-time.Second)) && c.at.Before(o.ended.Add(recovery))
		})
	}
	withoutRedis := down(first, redisRecovery, func(o outage) bool { return o.victim == redisKept || o.victim == redisWiped })
	recordLost := slices.ContainsFunc(h.outages, func(o outage) bool {
		return o.victim == redisWiped && o.ended.After(first.at) && o.began.Before(last.at)
	})
	isOriginals := func(o outage) bool { return o.victim == broker && o.broker == original.Queue.Broker }
	switch {
	case withoutRedis && last.at.Sub(first.at) < lookupLag:
		return "Redis was down"
	case (withoutRedis || recordLost) && elsewhere && down(last, lookupLag, isOriginals):
		return "the first copy's broker was down"
	case !first.answered.Load() && down(first, 0, isOriginals):
		return "a broker showed a commit late"
	default:
		return ""
	}
}
