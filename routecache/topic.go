package routecache

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// cutoverGap is the time that keyed writes under an old layout get to be answered.
const cutoverGap = time.Second

// A topic is one name in use.
type topic struct {
	name     string
	keyHold  time.Duration
	snapshot atomic.Pointer[Snapshot]
	// used is set by sends and cleared by the idle check.
	used atomic.Bool
	// controlLock lets one refresh, pause or resume run at a time.
	controlLock chan struct{}

	mu sync.Mutex
	localState
	// privateLayout is set while the current layout is one that the fleet never agreed to.
	privateLayout bool
	schedule
}

// A localState is what this process knows of a topic. An update starts from a copy of it.
type localState struct {
	entry entry
	clock clock
	// unsharedSince is when writing the entry to Redis began to fail. It is zero while that works, and without Redis.
	unsharedSince time.Time
	mustAnnounce  bool
	// lastShared is what Redis held after the last update that reached it.
	lastShared decoded
}

// state also returns the version of the layout that applies now.
func (t *topic) state() (localState, int64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.localState, t.snapshot.Load().LayoutAt(time.Now()).Version
}

func (t *topic) fetchedAt(on clock) int64 {
	held, _ := t.state()
	return held.entry.translated(held.clock, on).fetchedAt
}

// touch writes only when it must, so that senders on different cores do not contend.
func (t *topic) touch() {
	if !t.used.Load() {
		t.used.Store(true)
	}
}

// adopt publishes what the update knows, unless another update has already published something newer.
// It returns the snapshot that this replaces, which is nil at first, and the new one.
func (t *topic) adopt(u *update) (old, current *Snapshot) {
	t.mu.Lock()
	defer t.mu.Unlock()
	old = t.snapshot.Load()
	t.entry = t.entry.translated(t.clock, u.view.clock)
	e := merge(t.entry, u.known)
	if !u.shared && t.entry.latest().version > e.latest().version {
		e.layout, e.next, e.private = t.entry.layout, t.entry.next, t.entry.private
	}

	current = &Snapshot{
		Topic: t.name, Route: e.route, Origin: t.originOf(e, u, old),
		FetchedAt: u.view.clock.latest(e.fetchedAt), Shared: u.shared,
	}
	if !u.settings.AutoCreate {
		current.Route = e.route.withoutTemplate() // Another sidecar may create topics; this one never does.
	}
	if e.pausedUntil != 0 {
		current.PausedUntil = u.view.clock.latest(e.pausedUntil)
	}
	current.Layout, current.Next = t.layoutsOf(e, u, old)
	t.privateLayout = e.private || t.privateLayout && current.Layout.Version != e.layout.version

	t.entry, t.clock, t.mustAnnounce = e, u.view.clock, u.announce
	switch {
	case u.redisErr == nil:
		t.unsharedSince, t.lastShared = time.Time{}, u.view.decoded
	case t.unsharedSince.IsZero():
		t.unsharedSince = time.Now()
	}
	t.snapshot.Store(current)
	return old, current
}

func (t *topic) originOf(e entry, u *update, old *Snapshot) Origin {
	switch {
	case e.route.onlyTemplate():
		return FromTemplate
	case u.fetched:
		return FromNameServer
	case old != nil && e.fetchedAt == t.entry.fetchedAt:
		return old.Origin
	default:
		u.cache.lookups.redis.Add(1)
		return FromRedis
	}
}

// layoutsOf never returns a lower version than before, and keeps the cut-over times of a known layout.
func (t *topic) layoutsOf(e entry, u *update, old *Snapshot) (layout, next *Layout) {
	if old != nil {
		current := old.LayoutAt(time.Now())
		if current.Version > e.layout.version && current.Version != e.next.version {
			layout = current
		}
	}
	if layout == nil {
		layout = t.scheduleLayout(e.layout, e, u, old)
	}
	if e.next.version > layout.Version {
		next = t.scheduleLayout(e.next, e, u, old)
	}
	return layout, next
}

func (t *topic) scheduleLayout(p partitioning, e entry, u *update, old *Snapshot) *Layout {
	if old != nil {
		for _, known := range []*Layout{old.Layout, old.Next} {
			if known != nil && known.Version == p.version && slices.Equal(known.Queues, p.queues) {
				return known
			}
		}
	}
	now := time.Now()
	layout := &Layout{Version: p.version, Queues: p.queues}
	if u.cache.fleet == nil || e.private {
		layout.HoldAt, layout.StartAt, layout.SettleBy = now, now, now.Add(cutoverGap)
	} else {
		layout.SettleBy, layout.StartAt = u.view.clock.earliest(p.version), u.view.clock.latest(p.version)
		layout.HoldAt = layout.SettleBy.Add(-cutoverGap)
	}
	hadKeys := old != nil && len(old.Layout.Queues) > 0
	layout.Late = hadKeys && (e.private || t.privateLayout || now.After(layout.SettleBy))
	return layout
}
