package producerpool

import (
	"cmp"
	"maps"
	"math/rand/v2"
	"slices"
	"time"

	"mqgateway/routecache"
)

// placement is where a topic's messages go.
type placement struct {
	snapshot *routecache.Snapshot
	// layout is the current one, and numbered holds its partitions. upcoming is the one to cut over to, or nil.
	layout, upcoming *routecache.Layout
	numbered         []*partition
	// partitions also has those of older layouts that are still in use.
	partitions []*partition
	brokers    map[string]*broker
	// windows are by the brokers' Server.
	windows map[string]*window

	// rotation is where keyless messages may go, with the brokers taking turns. cursor is where they go now.
	rotation []*partition
	cursor   int

	// keyedInFlight counts requests in flight with keyed messages of the current layout,
	// and keyedAnsweredAt is when the last of them ended.
	keyedInFlight   int
	keyedAnsweredAt time.Time
}

// follow applies a new snapshot, and cuts over when that is due. A nil snapshot changes nothing:
// messages that are pending when their route is dropped keep the last one.
func (t *topic) follow(snapshot *routecache.Snapshot, now time.Time) {
	changed := false
	if snapshot != nil && snapshot != t.snapshot {
		// The caller read it before locking, so there may be a newer one.
		changed = t.setSnapshot(cmp.Or(t.pool.config.Routes.Peek(t.name), snapshot), now)
	}
	for t.upcoming != nil && t.mayCutOver(now) {
		t.cutOver()
		changed = true
	}
	if changed {
		t.applyRoute()
		t.advance(now)
	}
}

// setSnapshot reports whether the snapshot changes where messages go.
func (t *topic) setSnapshot(snapshot *routecache.Snapshot, now time.Time) bool {
	old := t.snapshot
	t.snapshot = snapshot
	if old == nil {
		t.enterLayout(snapshot.LayoutAt(now))
	} else if !old.FetchedAt.Equal(snapshot.FetchedAt) {
		for _, b := range t.brokers {
			b.kinds, b.pipelined = b.kinds[:0], false // The topic or the broker may have changed in ways that no route shows.
		}
	}
	t.upcoming = t.layoutAfter(t.layout)
	return old == nil || !slices.Equal(old.Route.Brokers, snapshot.Route.Brokers) ||
		!slices.Equal(old.Route.Queues, snapshot.Route.Queues)
}

func (t *topic) layoutAfter(current *routecache.Layout) *routecache.Layout {
	same := func(other *routecache.Layout) bool {
		return other == current || other != nil && other.Version == current.Version && slices.Equal(other.Queues, current.Queues)
	}
	switch s := t.snapshot; {
	case same(s.Next):
		return nil
	case same(s.Layout):
		return s.Next
	default:
		return s.Layout
	}
}

// enterLayout numbers the partitions anew. One that is in both layouts keeps its queue and its attempt.
func (t *topic) enterLayout(layout *routecache.Layout) {
	existing := make(map[routecache.Queue]*partition, len(t.partitions))
	for _, p := range t.partitions {
		p.index, existing[p.queue] = -1, p
	}
	t.layout, t.numbered = layout, make([]*partition, len(layout.Queues))
	for i, q := range layout.Queues {
		p := existing[q]
		if p == nil {
			if t.brokers[q.Broker] == nil {
				t.brokers[q.Broker] = &broker{Broker: routecache.Broker{Name: q.Broker}, window: &window{}}
			}
			p = &partition{queue: q, broker: t.brokers[q.Broker]}
			existing[q], t.partitions = p, append(t.partitions, p)
		}
		p.index, t.numbered[i] = i, p
	}
}

// applyRoute marks the partitions that the route lets us write to, and drops those that nothing uses.
func (t *topic) applyRoute() {
	t.partitions = slices.DeleteFunc(t.partitions, func(p *partition) bool {
		return p.index < 0 && p.pending == 0 && p.state == idle
	})
	inUse := map[*broker]bool{}
	for _, p := range t.partitions {
		inUse[p.broker] = true
	}
	maps.DeleteFunc(t.brokers, func(_ string, b *broker) bool { return !inUse[b] })

	route := t.snapshot.Route
	for name, b := range t.brokers {
		listed, live := route.Broker(name)
		if live && (!b.live || listed.Address != b.Address) {
			b.health, b.silent = health{}, false
		}
		if b.live = live; live {
			b.Broker = listed
		}
	}
	writable := make(map[routecache.Queue]bool, len(route.Queues))
	for _, q := range route.Queues {
		writable[q] = true
	}
	for _, p := range t.partitions {
		p.writable = p.index >= 0 && p.broker.live && writable[p.queue]
	}
	t.shareWindows()
	t.arrangeRotation()
}

// shareWindows gives the brokers on one server the same window. Those that waited are dispatched anew afterwards.
func (t *topic) shareWindows() {
	old := t.windows
	t.windows = map[string]*window{}
	for _, b := range t.brokers {
		b.window = cmp.Or(t.windows[b.Server()], old[b.Server()], &window{})
		t.windows[b.Server()], b.window.waiters = b.window, nil
	}
	for _, p := range t.partitions {
		p.awaitsWindow = false
	}
}

func (t *topic) arrangeRotation() {
	var current *partition
	if len(t.rotation) > 0 {
		current = t.rotation[t.cursor]
	}
	t.rotation = slices.DeleteFunc(slices.Clone(t.numbered), func(p *partition) bool { return !p.writable })
	if len(t.rotation) == 0 {
		t.rotation = slices.Clone(t.numbered) // Somewhere to wait until a partition is writable.
	}
	slices.SortStableFunc(t.rotation, func(a, b *partition) int { return cmp.Compare(a.queue.ID, b.queue.ID) })
	if t.cursor = slices.Index(t.rotation, current); t.cursor < 0 {
		t.cursor = rand.N(max(len(t.rotation), 1)) // Sidecars that start together should not all choose one partition.
	}
}
