package main

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	"mqgateway/e2e/harness"
)

const (
	sendTimeout = 2 * time.Second
	// deadlineSlack is how long a reply may take beyond its request's deadline.
	deadlineSlack = time.Second
	// progressTime is how long a fault must be the only one before an unaffected topic must have stored something.
	progressTime = 3 * time.Second
)

// A verdict is what the checker found in a history.
type verdict struct {
	violations []string
	figures    figures
}

type figures struct {
	messages, stored, queued, notStored, unknown int
	// unknownFound were stored after all. copies are the extra ones, of retried messages.
	unknownFound, copies, queuedLost, settled int
	cutovers, progressChecks                  int
	worstOverrun                              time.Duration
	spool                                     spoolFigures
}

type checker struct {
	*history
	verdict
	copies map[string][]harness.Message
	// mustBeCounted counts each gateway's queued messages that were lost, or stored late, while it kept running.
	mustBeCounted map[int]int
	// mustBeLogged counts each gateway's second copies of spooled messages that no crash explains.
	mustBeLogged map[int]int
}

func check(h *history) verdict {
	c := &checker{history: h, copies: map[string][]harness.Message{}, mustBeCounted: map[int]int{}, mustBeLogged: map[int]int{}}
	c.violations = slices.Clone(h.liveViolations)
	c.findPhantoms()
	for _, m := range h.messages {
		c.checkResult(m)
		c.checkDeadlines(m)
	}
	c.checkOrder()
	c.checkSpoolOrder()
	c.checkLayouts()
	c.checkProgress()
	for gateway, n := range c.mustBeCounted {
		if n > h.lost[gateway] {
			c.violate("queued lost", "gateway %d lost or misplaced %d queued messages, and counted %d", gateway, n, h.lost[gateway])
		}
	}
	return c.verdict
}

func (c *checker) violate(kind, format string, args ...any) {
	c.violations = append(c.violations, kind+": "+fmt.Sprintf(format, args...))
}

func (c *checker) findPhantoms() {
	sentTo := make(map[string]string, len(c.messages))
	for _, m := range c.messages {
		sentTo[m.name] = m.topic
	}
	for topic, held := range c.held {
		for _, found := range held {
			name := string(found.Body)
			if c.copies[name] = append(c.copies[name], found); sentTo[name] != topic {
				c.violate("phantom", "%s holds %.80q at %v, which nobody sent there", topic, name, placeOf(found))
			}
		}
	}
}

func (c *checker) checkResult(m *message) {
	copies, f := c.copies[m.name], &c.figures
	f.messages++
	last := m.attempts[len(m.attempts)-1]
	if last.settled {
		f.settled++
	}
	atItsPlace := slices.ContainsFunc(copies, func(found harness.Message) bool { return last.place == nil || placeOf(found) == *last.place })
	switch {
	case last.outcome == stored:
		if f.stored++; !atItsPlace && m.topic != c.deleted {
			c.violate("lost", "%v; it has %d copies, none there", m, len(copies))
		}
	case last.outcome == queued:
		if f.queued++; len(copies) == 0 && m.topic != c.deleted {
			f.queuedLost++
			c.expectCounted(last)
		}
	case last.outcome == spooled:
	case m.had(unknown) > 0:
		f.unknown++
		f.unknownFound += min(len(copies), 1)
	default:
		if f.notStored++; len(copies) > 0 {
			c.violate("phantom", "%v; it is at %v", m, placeOf(copies[0]))
		}
	}

	if last.spooled {
		c.checkSpooled(m)
		return
	}
	f.copies += max(len(copies)-1, 0)
	allowed := m.had(unknown)
	if last.outcome == stored || last.outcome == queued {
		allowed++
	}
	if len(copies) > max(allowed, 1) {
		c.violate("doubled", "%v; it has %d copies", m, len(copies))
	}
}

// expectCounted requires the gateway to have counted the message, unless it crashed while that was pending.
func (c *checker) expectCounted(a attempt) {
	pending := period{a.began, a.began.Add(sendTimeout + deadlineSlack)}
	if !slices.ContainsFunc(c.crashes, func(d crash) bool { return d.gateway == a.gateway && pending.overlaps(period{d.at, d.at}) }) {
		c.mustBeCounted[a.gateway]++
	}
}

func (c *checker) checkDeadlines(m *message) {
	for _, a := range m.attempts {
		if !a.timed || slices.ContainsFunc(c.windows, func(w window) bool { return w.gateway == a.gateway && w.overlaps(a.period) }) {
			continue
		}
		overrun := a.ended.Sub(a.began) - sendTimeout
		if c.figures.worstOverrun = max(c.figures.worstOverrun, overrun); overrun > deadlineSlack {
			c.violate("late", "%v", m)
		}
	}
}

func layoutOf(m harness.Message) int64 {
	version, _ := strconv.ParseInt(m.Properties["GATEWAY_LAYOUT"], 10, 64) // A keyless message has none.
	return version
}

// checkOrder walks backwards, so that of two messages out of order the one that came late is blamed.
func (c *checker) checkOrder() {
	type sequence struct {
		topic, key string
		layout     int64
	}
	successors := map[sequence]harness.Message{}
	for _, m := range slices.Backward(c.messages) {
		if m.key == "" || m.had(unknown) > 0 || len(c.copies[m.name]) == 0 || m.topic == c.deleted || m.topic == c.spoolTopic {
			continue
		}
		found, last := c.copies[m.name][0], m.attempts[len(m.attempts)-1]
		s := sequence{m.topic, m.key, layoutOf(found)}
		switch next, ok := successors[s]; {
		case s.layout == 0:
			c.violate("reordered", "%v; it carries no layout", m)
		case !ok || found.Queue == next.Queue && found.Offset < next.Offset:
			successors[s] = found
		case last.outcome == queued && found.Queue == next.Queue:
			c.expectCounted(last) // Its attempt may have ended unknown, which its caller was not told.
		default:
			c.violate("reordered", "%v; it is at %v, and the later %s at %v", m, placeOf(found), next.Body, placeOf(next))
		}
	}
}

func (c *checker) checkLayouts() {
	for topic, held := range c.held {
		spans := map[int64]period{}
		for _, m := range held {
			if version := layoutOf(m); version != 0 {
				span, seen := spans[version]
				if !seen || m.StoredAt.Before(span.began) {
					span.began = m.StoredAt
				}
				if m.StoredAt.After(span.ended) {
					span.ended = m.StoredAt
				}
				spans[version] = span
			}
		}
		versions := slices.Sorted(maps.Keys(spans))
		for i := 1; i < len(versions); i++ {
			c.figures.cutovers++
			old, next := spans[versions[i-1]], spans[versions[i]]
			crashed := slices.ContainsFunc(c.crashes, func(d crash) bool { return d.at.Before(old.ended.Add(deadlineSlack)) })
			if old.ended.After(next.began) && c.unclean[topic] == 0 && !crashed && topic != c.deleted {
				c.violate("layout", "%s stored under layout %d until %s, and under %d from %s; no sidecar reported it",
					topic, versions[i-1], clock(old.ended), versions[i], clock(next.began))
			}
		}
		if c.healthy && c.unclean[topic] > 0 {
			c.violate("layout", "%s had %d unclean cut-overs in a healthy run", topic, c.unclean[topic])
		}
	}
}

// checkProgress requires stores in a topic beside a stuck one, and beside a lost Redis or NameServer.
func (c *checker) checkProgress() {
	for i, w := range c.windows {
		alone := w.period
		for j, other := range c.windows {
			if j == i || !other.overlaps(alone) {
				continue
			}
			if other.began.Sub(alone.began) > alone.ended.Sub(other.ended) {
				alone.ended = other.began
			} else {
				alone.began = other.ended
			}
		}
		if w.unaffected == "" || alone.ended.Sub(alone.began) < progressTime {
			continue
		}
		c.figures.progressChecks++
		if !slices.ContainsFunc(c.held[w.unaffected], func(m harness.Message) bool {
			return m.StoredAt.After(alone.began) && m.StoredAt.Before(alone.ended)
		}) {
			c.violate("starved", "%s stored nothing from %s to %s, when the only fault was: %s", w.unaffected, clock(alone.began), clock(alone.ended), w.name)
		}
	}
}

func (f *figures) add(other figures) {
	f.messages += other.messages
	f.stored += other.stored
	f.queued += other.queued
	f.notStored += other.notStored
	f.unknown += other.unknown
	f.unknownFound += other.unknownFound
	f.copies += other.copies
	f.settled += other.settled
	f.queuedLost += other.queuedLost
	f.spool.add(other.spool)
	f.cutovers += other.cutovers
	f.progressChecks += other.progressChecks
	f.worstOverrun = max(f.worstOverrun, other.worstOverrun)
}

func (f *figures) String() string {
	return fmt.Sprintf("%d messages: %d stored (%d of them settled by a resend), %d not stored, %d unknown (%d of them found), %d queued (%d of them lost); "+
		"%d extra copies; %v; %d cut-overs; %d single faults left another topic working; the latest reply came %v after its deadline",
		f.messages, f.stored, f.settled, f.notStored, f.unknown, f.unknownFound, f.queued, f.queuedLost,
		f.copies, f.spool, f.cutovers, f.progressChecks, f.worstOverrun.Round(time.Millisecond))
}
