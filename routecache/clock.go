package routecache

import (
	"maps"
	"time"
)

// A clock is one reading of the fleet's time, Redis's TIME, between two readings of our own
// monotonic clock. The sidecars' wall clocks need not agree.
type clock struct {
	millis        int64
	before, after time.Time
	// own marks this process's clock, which is used until Redis has first answered.
	own bool
}

func ownClock() clock {
	now := time.Now()
	return clock{millis: now.UnixMilli(), before: now, after: now, own: true}
}

func (c clock) now() int64 { return c.millis + time.Since(c.after).Milliseconds() }

// earliest and latest are the bounds, on our own clock, of the moment at which the fleet's clock shows the given time.
func (c clock) earliest(millis int64) time.Time {
	return c.before.Add(time.Duration(millis-c.millis-1) * time.Millisecond)
}

func (c clock) latest(millis int64) time.Time {
	return c.after.Add(time.Duration(millis-c.millis) * time.Millisecond)
}

// translated moves an entry's times between this process's clock and the fleet's. Versions stay: they may only grow.
func (e entry) translated(from, to clock) entry {
	if from.own == to.own {
		return e
	}
	shift := to.now() - from.now()
	for _, at := range []*int64{&e.fetchedAt, &e.pausedUntil, &e.pauseSetAt} {
		if *at != 0 {
			*at += shift
		}
	}
	e.away = maps.Clone(e.away)
	for broker := range e.away {
		e.away[broker] += shift
	}
	return e
}
