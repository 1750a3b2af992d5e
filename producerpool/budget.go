package producerpool

import (
	"context"
	"math"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
)

// A budget counts the bytes of the whole pool, and of each topic. Its mutex is taken only while a request waits.
type budget struct {
	limit   int64
	used    atomic.Int64
	waiting atomic.Int32
	// shares maps topic names to *share.
	shares sync.Map
	// admitting ends when the pool's Close begins, and every wait for memory ends with it.
	admitting context.Context

	mu      sync.Mutex
	waiters []*memoryWaiter
}

// A share counts the bytes reserved under one topic name, whether or not the topic has a route.
type share struct {
	topic string
	bytes atomic.Int64
	// users counts the reservations, and the topic while the pool has it. It is negative once the share is deleted.
	users atomic.Int64
}

// join returns the topic's share, which exists until every caller of join has called leave.
func (b *budget) join(topic string) *share {
	for {
		value, found := b.shares.Load(topic)
		if !found {
			name := strings.Clone(topic) // It may be a slice of a large request.
			value, _ = b.shares.LoadOrStore(name, &share{topic: name})
		}
		s := value.(*share)
		if s.users.Add(1) > 0 {
			return s
		}
		b.shares.CompareAndDelete(s.topic, s) // Its last user has just left.
	}
}

func (b *budget) leave(s *share) {
	if s.users.Add(-1) == 0 && s.users.CompareAndSwap(0, math.MinInt64) {
		b.shares.CompareAndDelete(s.topic, s)
	}
}

type memoryWaiter struct {
	reservation *Reservation
	bytes       int64
	granted     chan struct{}
}

func (b *budget) free(bytes int64) {
	b.used.Add(-bytes)
	if b.waiting.Load() > 0 {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.waiters = slices.DeleteFunc(b.waiters, (*memoryWaiter).grant) // One that does not fit blocks no later one.
	}
}

func (w *memoryWaiter) grant() bool {
	fits := w.reservation.take(w.bytes)
	if fits {
		close(w.granted)
	}
	return fits
}

func (b *budget) enqueue(w *memoryWaiter) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.waiting.Add(1)
	if !w.grant() { // Memory may have been freed since the caller tried.
		b.waiters = append(b.waiters, w)
	}
}

// dequeue ends a wait, and reports whether the memory was granted.
func (b *budget) dequeue(w *memoryWaiter) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.waiting.Add(-1)
	i := slices.Index(b.waiters, w)
	if i >= 0 {
		b.waiters = slices.Delete(b.waiters, i, i+1)
	}
	return i < 0
}
