package transaction

import (
	"container/list"
	"sync"
	"time"
)

// A table is the records in this process's memory. With Redis it is a cache, which also carries
// transactions through an outage of Redis.
type table struct {
	limit int

	mu      sync.Mutex
	entries map[key]*entry
	// byWorth holds the entries that are not in use, the longest unused first.
	byWorth [worths]list.List
}

// A worth says how much is lost with an entry.
type worth int

const (
	// A done entry is finished, and Redis has it or there is no Redis.
	done worth = iota
	// A watched entry is open and in Redis, or finished and not yet in Redis.
	watched
	// An irreplaceable entry is open, and only this process knows its state. It is never dropped for room.
	irreplaceable
	worths
)

type entry struct {
	key key
	// The table's mutex guards these.
	users int
	worth worth
	place *list.Element

	// mu is held during an update. While there are no users, the table's mutex guards the rest.
	mu     sync.Mutex
	record record
	// stamp names the value that Redis had at confirmedAt. unshared is set if record is newer.
	stamp       string
	confirmedAt time.Time
	unshared    bool
}

// acquire returns the key's entry, locked. It may have no record.
func (t *table) acquire(k key) *entry {
	t.mu.Lock()
	e := t.entries[k]
	if e == nil {
		e = &entry{key: k.clone()}
		t.entries[e.key] = e
	} else if e.users == 0 {
		t.byWorth[e.worth].Remove(e.place)
	}
	e.users++
	t.mu.Unlock()
	e.mu.Lock()
	if !time.Now().Before(e.record.expires) {
		e.record, e.unshared = record{}, false
	}
	return e
}

func (t *table) release(e *entry, hasRedis bool) {
	e.mu.Unlock()
	t.mu.Lock()
	defer t.mu.Unlock()
	if e.users--; e.users > 0 {
		return
	}
	switch open := !e.record.finished(); {
	case e.record.State == "":
		delete(t.entries, e.key)
		return
	case open && (e.unshared || !hasRedis):
		e.worth = irreplaceable
	case open || e.unshared:
		e.worth = watched
	default:
		e.worth = done
	}
	e.place = t.byWorth[e.worth].PushBack(e)
	for w := range irreplaceable {
		for len(t.entries) > t.limit && t.byWorth[w].Len() > 0 {
			t.drop(t.byWorth[w].Front().Value.(*entry))
		}
	}
}

func (t *table) drop(e *entry) {
	t.byWorth[e.worth].Remove(e.place)
	delete(t.entries, e.key)
}

func (t *table) irreplaceable() int {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.byWorth[irreplaceable].Len()
}

func (t *table) isFull() bool { return t.irreplaceable() >= t.limit }

// collect returns the keys of the open or unshared entries that are wanted. It drops expired entries.
func (t *table) collect(wanted func(*entry) bool) (keys []key) {
	t.mu.Lock()
	defer t.mu.Unlock()
	now := time.Now()
	for w := range worths {
		for place := t.byWorth[w].Front(); place != nil; {
			e := place.Value.(*entry)
			if place = place.Next(); !now.Before(e.record.expires) {
				t.drop(e)
			} else if w == done { // The rest expire later, or are dropped when their turn comes.
				break
			} else if wanted(e) {
				keys = append(keys, e.key)
			}
		}
	}
	return keys
}
