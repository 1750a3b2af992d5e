package routecache

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"time"
)

// An entry is what a fleet agrees on about one topic. Times are milliseconds on the fleet's clock.
// Its three parts (route, layout, pause) each carry their own time, so that any two entries
// can be merged without asking who wrote them. Entries are values: their slices and maps never change.
type entry struct {
	route Route
	// fetchedAt is when the look-up of the route began, so that the result of a slow look-up does not count as new.
	fetchedAt int64
	// gone records a deleted topic, so that no sidecar mistakes the deletion for a flush and writes the route back.
	gone bool
	// away says since when each broker of the layout has been missing from the route, or has been
	// without the topic while others had it.
	away map[string]int64

	layout partitioning
	next   partitioning // version 0 if none is scheduled
	// private marks a layout that was chosen while Redis was unreachable. The fleet's layout replaces it.
	private bool

	pausedUntil, pauseSetAt int64
}

// A partitioning is a layout without the local times of its cut-over. Its version is the time at which it starts.
type partitioning struct {
	version int64
	queues  []Queue
}

const (
	never int64 = math.MaxInt64
	// minCreationTime is how long a broker has to create a new topic, however short the hold.
	minCreationTime = time.Minute
)

func (e entry) hasRoute() bool { return e.fetchedAt != 0 && !e.gone }

func (e entry) latest() partitioning {
	if e.next.version != 0 {
		return e.next
	}
	return e.layout
}

// merge takes the newer of each part. On a tie shared wins, so that all sidecars agree in the end.
func merge(held, shared entry) entry {
	e, older := shared, held
	if held.fetchedAt > shared.fetchedAt {
		e.route, e.fetchedAt, e.gone, e.away, older = held.route, held.fetchedAt, held.gone, held.away, shared
	}
	if shared.layout.version == 0 || !held.private && held.latest().version > shared.latest().version {
		e.layout, e.next, e.private = held.layout, held.next, held.private
	}
	if held.pauseSetAt > shared.pauseSetAt {
		e.pausedUntil, e.pauseSetAt = held.pausedUntil, held.pauseSetAt
	}
	// The route may come from a sidecar that never saw all of the layout's brokers.
	return e.withAbsences(older.away)
}

// withRoute records a look-up that began at the given time.
func (e entry) withRoute(r Route, at int64) entry {
	e.route, e.fetchedAt, e.gone = r.sorted(), max(at, e.fetchedAt+1), false
	return e.withAbsences(nil)
}

// withAbsences makes away agree with the route and the layout. A broker's time away counts from
// when this entry first lacked it, or else from the time in others.
func (e entry) withAbsences(others map[string]int64) entry {
	own := e.away
	if e.away = nil; len(e.route.Brokers) > 0 && e.route.Brokers[0].Owner {
		return e // Such a route names every partition, so one that it lacks has been deleted.
	}
	notCreated := e.route.onlyTemplate()
	for _, q := range e.latest().queues {
		if b, live := e.route.Broker(q.Broker); live && (notCreated || !b.Template) {
			continue
		}
		if e.away == nil {
			e.away = map[string]int64{}
		}
		e.away[q.Broker] = cmp.Or(own[q.Broker], others[q.Broker], e.fetchedAt)
	}
	return e
}

func (e entry) awayBrokers() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(e.away)), func(name string) bool {
		_, live := e.route.Broker(name)
		return live
	})
}

// withoutOverdue is the route without the brokers that have not created the topic within the hold.
// Otherwise a Source would keep them however long they are silent, and their keys would never move.
func (e entry) withoutOverdue(hold time.Duration) Route {
	overdue := func(broker string) bool {
		since, away := e.away[broker]
		b, _ := e.route.Broker(broker)
		return away && b.Template && e.fetchedAt-since >= max(hold, minCreationTime).Milliseconds()
	}
	return Route{
		Brokers: slices.DeleteFunc(slices.Clone(e.route.Brokers), func(b Broker) bool { return overdue(b.Name) }),
		Queues:  slices.DeleteFunc(slices.Clone(e.route.Queues), func(q Queue) bool { return overdue(q.Broker) }),
	}
}

// deleted keeps only the version, because a new topic with this name needs a higher one.
func (e entry) deleted(at int64) entry {
	return entry{gone: true, fetchedAt: max(at, e.fetchedAt+1), layout: partitioning{version: e.latest().version + 1}}
}

// wantedQueues is what keys should hash over: the route's queues, and those of brokers that have
// been away for less than hold. Time away is measured between look-ups, so that an outage of the
// NameServers moves no key.
func (e entry) wantedQueues(hold time.Duration) []Queue {
	current := e.latest().queues
	if len(e.route.Queues) == 0 {
		return current
	}
	var held []Queue
	for _, q := range current {
		since, away := e.away[q.Broker]
		if away && e.fetchedAt-since < hold.Milliseconds() && !slices.Contains(e.route.Queues, q) {
			held = append(held, q)
		}
	}
	if len(held) == 0 {
		return e.route.Queues
	}
	// Nothing but the absence has changed: keep the order, which need not be the sorted one.
	present := slices.DeleteFunc(slices.Clone(current), func(q Queue) bool { return slices.Contains(held, q) })
	if slices.Equal(present, e.route.Queues) {
		return current
	}
	return slices.SortedFunc(slices.Values(append(held, e.route.Queues...)), compareQueues)
}

// planning holds what decides whether, and for when, a cut-over is scheduled.
type planning struct {
	now  int64
	hold time.Duration
	// lead is how far ahead the cut-over is scheduled; zero switches at once.
	lead time.Duration
	// floor is the highest version that this process has used. The fleet's next version must be higher.
	floor int64
	// postponeGrowth keeps a layout whose partitions all still exist.
	postponeGrowth bool
}

// planned brings the layout in line with the route. A scheduled layout is never withdrawn:
// some sidecar may be switching to it already.
func (e entry) planned(p planning) entry {
	if e.next.version != 0 && p.now >= e.next.version {
		e.layout, e.next = e.next, partitioning{}
	}
	if e.gone || e.next.version != 0 {
		return e
	}
	wanted := e.wantedQueues(p.hold)
	upcoming := partitioning{version: max(p.now, e.layout.version+1, p.floor+1), queues: wanted}
	switch {
	case e.layout.version == 0:
		e.layout = upcoming
	case slices.Equal(wanted, e.layout.queues) && p.floor <= e.layout.version:
	case p.postponeGrowth && len(e.layout.queues) > 0 && containsAll(wanted, e.layout.queues):
	case p.lead == 0 || len(e.layout.queues) == 0:
		e.layout = upcoming
	default:
		upcoming.version = max(upcoming.version, p.now+p.lead.Milliseconds())
		e.next = upcoming
	}
	return e
}

// replanAt is when planned may next have something to do, if the route stays as it is.
func (e entry) replanAt(hold time.Duration) int64 {
	if e.next.version != 0 {
		return e.next.version
	}
	if !slices.Equal(e.wantedQueues(hold), e.layout.queues) {
		return 0
	}
	at := never
	for since := range maps.Values(e.away) {
		if expiry := since + hold.Milliseconds(); hold != HoldForever && expiry > e.fetchedAt {
			at = min(at, expiry)
		}
	}
	return at
}

// sameEffect reports whether the fleet would behave the same with both entries.
func (e entry) sameEffect(other entry) bool {
	return e.gone == other.gone && e.route.equal(other.route) &&
		e.latest().version == other.latest().version && e.pauseSetAt == other.pauseSetAt
}

func containsAll(set, queues []Queue) bool {
	members := make(map[Queue]bool, len(set))
	for _, q := range set {
		members[q] = true
	}
	return !slices.ContainsFunc(queues, func(q Queue) bool { return !members[q] })
}
