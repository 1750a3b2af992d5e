package idempotency

import (
	"crypto/sha256"
	"encoding/json"
	"slices"
	"time"
)

// storedKeys holds the records that will not change again, which is nearly all of them. Each is one block
// without pointers, because the garbage collector would otherwise spend a tenth of the process's time on them.
type storedKeys struct {
	// queue has the oldest first. A key's number is its place in queue, plus first.
	queue   []storedKey
	first   int
	numbers map[digest]int
}

type digest [16]byte

func digestOf(id string) digest {
	sum := sha256.Sum256([]byte(id))
	return digest(sum[:len(digest{})])
}

type storedKey struct {
	id      digest
	expires time.Time
	record  []byte
}

func (s *storedKeys) add(id string, record []byte, expires time.Time) {
	key := storedKey{digestOf(id), expires, record}
	s.numbers[key.id] = s.first + len(s.queue)
	s.queue = append(s.queue, key)
}

func (s *storedKeys) find(id string, now time.Time) (r record, found bool) {
	number, found := s.numbers[digestOf(id)]
	if !found || !now.Before(s.queue[number-s.first].expires) {
		return record{}, false
	}
	return unmarshalOwn(s.queue[number-s.first].record), true
}

// unmarshalOwn is a function of its own, so that find allocates nothing for a new key.
func unmarshalOwn(text []byte) (r record) {
	_ = json.Unmarshal(text, &r) // marshal wrote it.
	return r
}

// dropOldest returns when that key would have expired.
func (s *storedKeys) dropOldest() time.Time {
	oldest := s.queue[0]
	if s.numbers[oldest.id] == s.first { // Otherwise the key has expired, and was stored again.
		delete(s.numbers, oldest.id)
	}
	s.queue[0] = storedKey{}
	s.queue, s.first = s.queue[1:], s.first+1
	return oldest.expires
}

// sweep makes a new queue and a new map, because the old ones would keep their size.
func (s *storedKeys) sweep(now time.Time) {
	expired := func(key storedKey) bool { return !now.Before(key.expires) }
	if !slices.ContainsFunc(s.queue, expired) {
		return
	}
	s.queue = append([]storedKey(nil), slices.DeleteFunc(s.queue, expired)...)
	s.first, s.numbers = 0, make(map[digest]int, len(s.queue))
	for number, key := range s.queue {
		s.numbers[key.id] = number
	}
}
