package idempotency

import (
	"cmp"
	"container/list"
	"log/slog"
	"strings"
	"sync"
	"time"

	"golang.org/x/time/rate"
)

// memory holds the keys that this process has seen. It is also written while Redis works, so that
// it has the recent keys when Redis fails.
type memory struct {
	limit   int
	logger  *slog.Logger
	warning rate.Sometimes
	// backlogged signals a new entry in the backlog. It is nil without Redis.
	backlogged chan struct{}

	mu sync.Mutex
	// held are the keys of running requests, which the pool's byte budget bounds.
	held   map[string]struct{}
	stored storedKeys
	// entries are the keys that are unknown, or in the backlog.
	entries map[string]*list.Element
	// Each list has the oldest entry first. They are separate, so that stored keys never evict an unknown one.
	// A freed key is kept only until Redis has dropped its claim.
	storedUnshared, maybeStored, freed list.List
	// backlog has the entries that Redis has yet to get, oldest first.
	backlog list.List
}

type entry struct {
	id      string
	record  record
	expires time.Time
	shared  bool
	// unwritten is the entry's place in the backlog, and lease is that of its request. Both may be nil.
	unwritten *list.Element
	lease     *lease
}

func newMemory(limit int, logger *slog.Logger) *memory {
	return &memory{
		limit: limit, logger: logger, warning: rate.Sometimes{Interval: time.Minute},
		held: map[string]struct{}{}, entries: map[string]*list.Element{}, stored: storedKeys{numbers: map[digest]int{}},
	}
}

func entryOf(element *list.Element) *entry { return element.Value.(*entry) }

// claim copies the key's record into c. It also reserves the key, unless that is busy or stored.
func (m *memory) claim(c *claim, now time.Time) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if element := m.entries[c.id]; element != nil && now.Before(entryOf(element).expires) && !entryOf(element).record.free() {
		c.unshared = !entryOf(element).shared
		if c.record = entryOf(element).record; c.record.Stored != nil {
			return
		}
	} else if r, found := m.stored.find(c.id, now); found {
		c.record = r
		return
	}
	if _, c.busy = m.held[c.id]; !c.busy {
		m.held[c.id], c.held = struct{}{}, true
	}
}

func (m *memory) release(l lease, claims []*claim) {
	now := time.Now()
	m.mu.Lock()
	defer m.mu.Unlock()
	var kept *lease
	for _, c := range claims {
		delete(m.held, c.id)
		if c.busy || c.record.free() && (c.shared || !c.claimed) {
			continue
		}
		lifetime := cmp.Or(c.remaining, c.record.lifetime(l.window))
		expires, backlogged := now.Add(lifetime), !c.shared && m.backlogged != nil
		if earlier := m.entries[c.id]; earlier != nil {
			m.forget(earlier)
		}
		if c.record.Stored != nil && !backlogged {
			m.stored.add(c.id, c.marshal(), expires)
			m.limitStored(now)
			continue
		}
		e := &entry{id: c.id, record: c.record, expires: expires, shared: c.shared}
		if backlogged {
			if kept == nil {
				kept = &lease{topic: strings.Clone(l.topic), owner: l.owner} // The topic may be a slice of a request.
			}
			e.lease, e.unwritten = kept, m.backlog.PushBack(e)
		}
		m.remember(e, now)
	}
	if kept != nil {
		m.signalBacklog()
	}
}

func (m *memory) remember(e *entry, now time.Time) {
	kind := m.listOf(e)
	m.entries[e.id] = kind.PushBack(e)
	m.limitStored(now)
	if kind.Len() <= m.limit {
		return
	}
	oldest := entryOf(kind.Front())
	m.forget(kind.Front())
	if !oldest.shared && !oldest.record.free() && now.Before(oldest.expires) {
		m.warnOfLoss()
	}
}

// limitStored counts both kinds of stored keys, but drops those that Redis has first.
func (m *memory) limitStored(now time.Time) {
	if outdated := len(m.stored.queue) - len(m.stored.numbers); outdated > m.limit/8 {
		m.stored.sweep(now) // Keys that expire and come again must not push out the others.
	}
	if n := len(m.stored.queue); n == 0 || n+m.storedUnshared.Len() <= m.limit {
		return
	}
	if expires := m.stored.dropOldest(); m.backlogged == nil && now.Before(expires) {
		m.warnOfLoss()
	}
}

func (m *memory) warnOfLoss() {
	m.warning.Do(func() {
		m.logger.Warn("forgetting idempotency keys before their window ends, so a repeat of one is stored again; "+
			"set --redis, or bring it back if it is down", "limit", m.limit)
	})
}

func (m *memory) listOf(e *entry) *list.List {
	switch {
	case e.record.Stored != nil:
		return &m.storedUnshared
	case e.record.MaybeStored:
		return &m.maybeStored
	}
	return &m.freed
}

func (m *memory) forget(element *list.Element) {
	e := entryOf(element)
	m.listOf(e).Remove(element)
	delete(m.entries, e.id)
	m.leaveBacklog(e)
}

func (m *memory) sweep() {
	now := time.Now()
	m.mu.Lock()
	defer m.mu.Unlock()
	m.stored.sweep(now)
	for _, element := range m.entries {
		if !now.Before(entryOf(element).expires) {
			m.forget(element)
		}
	}
	// A map keeps its memory when it is emptied.
	if len(m.entries) == 0 && len(m.held) == 0 {
		m.entries, m.held = map[string]*list.Element{}, map[string]struct{}{}
	}
}
