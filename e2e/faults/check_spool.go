package main

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"mqgateway/e2e/harness"
)

// repeatTime is how long before a crash a delivery may lie, and still be repeated.
const repeatTime = 1500 * time.Millisecond

type spoolFigures struct {
	accepted, refusedByDisk int
	// These count second copies by their cause.
	afterCrash, afterUnknown int
}

func (f *spoolFigures) add(other spoolFigures) {
	f.accepted += other.accepted
	f.refusedByDisk += other.refusedByDisk
	f.afterCrash += other.afterCrash
	f.afterUnknown += other.afterUnknown
}

func (f spoolFigures) String() string {
	return fmt.Sprintf("%d spooled, with %d second copies after a crash and %d after an unknown attempt; a full disk refused %d",
		f.accepted, f.afterCrash, f.afterUnknown, f.refusedByDisk)
}

// storeOrder is 0 for messages of two queues that were stored in the same millisecond.
func storeOrder(a, b harness.Message) int {
	if a.Queue == b.Queue {
		return cmp.Compare(a.Offset, b.Offset)
	}
	return a.StoredAt.Compare(b.StoredAt)
}

// checkSpooled requires a first copy, and for every other one the same id and a cause.
func (c *checker) checkSpooled(m *message) {
	a, copies := m.attempts[0], c.copies[m.name]
	if a.code == "spool_unavailable" {
		c.figures.spool.refusedByDisk++
	}
	if a.outcome == spooled {
		if c.figures.spool.accepted++; len(copies) == 0 {
			c.violate("lost", "%v; it has no copy", m)
		}
	}
	slices.SortStableFunc(copies, storeOrder)
	for i, found := range copies {
		if found.ID != cmp.Or(a.id, copies[0].ID) {
			c.violate("renamed", "%v; it has the id %s, and a copy has %s", m, a.id, found.ID)
		}
		if i == 0 {
			continue
		}
		// A frozen broker may store the earlier attempt after the later one.
		between := period{copies[i-1].StoredAt, found.StoredAt}
		switch {
		case slices.ContainsFunc(c.crashes, func(d crash) bool { return d.gateway == a.gateway && c.mayRepeat(d, a, between) }):
			c.figures.spool.afterCrash++
		case slices.ContainsFunc(c.windows, func(w window) bool {
			return w.hidesOutcomes && between.overlaps(period{w.began.Add(-deadlineSlack), w.ended.Add(deadlineSlack)})
		}):
			c.figures.spool.afterUnknown++
			c.mustBeLogged[a.gateway]++
		default:
			c.violate("doubled", "%v; it was stored at %s and again at %s, with no fault to cause that", m, clock(between.began), clock(between.ended))
		}
	}
}

// mayRepeat reports whether the earlier copy was stored just before the crash, or was still on its way then.
func (c *checker) mayRepeat(d crash, accepted attempt, copies period) bool {
	return accepted.began.Before(d.at) && copies.began.After(d.at.Add(-repeatTime)) && copies.ended.After(d.at) &&
		(copies.began.Before(d.at.Add(deadlineSlack)) ||
			slices.ContainsFunc(c.windows, func(w window) bool { return w.hidesOutcomes && w.overlaps(period{d.at, d.at}) }))
}

// checkSpoolOrder requires each key's first copies in the order of acceptance, even across layouts.
func (c *checker) checkSpoolOrder() {
	latest := map[string]harness.Message{}
	for _, m := range c.messages {
		if m.topic != c.spoolTopic || m.key == "" || m.had(unknown) > 0 || len(c.copies[m.name]) == 0 {
			continue
		}
		first := slices.MinFunc(c.copies[m.name], storeOrder)
		if before, ok := latest[m.key]; ok && storeOrder(first, before) < 0 {
			c.violate("reordered", "%v; its first copy is at %v, and that of the earlier %s at %v", m, placeOf(first), before.Body, placeOf(before))
		}
		latest[m.key] = first
	}
	for gateway, n := range c.mustBeLogged {
		if n > c.resent[gateway] {
			c.violate("doubled", "gateway %d stored %d second copies without a crash, and logged %d", gateway, n, c.resent[gateway])
		}
	}
}
