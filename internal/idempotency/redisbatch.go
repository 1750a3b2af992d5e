package idempotency

import (
	"runtime"
	"slices"
	"sync"
	"time"
)

const (
	// A batch collects commands while usualBatches are in flight, but for no longer than collectWait.
	usualBatches = 2
	collectWait  = 2 * time.Millisecond
	// These two bound the work that one sidecar has waiting at Redis.
	maxBatches, maxBatchSize = 4, 256

	// Redis answers nobody until it has run a part of every client's commands, so large batches from
	// a whole fleet look like an outage. A request with more than maxWhole commands therefore sends minPart
	// first. It doubles the part after a round trip within quickTrip, and goes back to minPart after a slower one.
	maxWhole, minPart = 64, 16
	quickTrip         = 50 * time.Millisecond
	// Large requests take turns, so that under overload the first ones meet their deadlines.
	largeAtOnce = 2
	// minRedisTime is the time that a request gets for Redis even after its deadline.
	minRedisTime = 250 * time.Millisecond
)

// A redisBatcher lets concurrent requests share a round trip to Redis, which costs both sides far
// more than the commands in it. A request that is alone does not wait.
type redisBatcher struct {
	send            func([]*command)
	usual, inFlight chan struct{} // semaphores of usualBatches and maxBatches

	mu   sync.Mutex
	open *redisBatch
}

type redisBatch struct {
	commands []*command
	done     chan struct{}
}

func newRedisBatcher(send func([]*command)) *redisBatcher {
	return &redisBatcher{send: send, usual: make(chan struct{}, usualBatches), inFlight: make(chan struct{}, maxBatches)}
}

// run sends one request's commands, except those whose turn has not come by the deadline. Many commands
// go in parts, so that small requests can pass them. turns is a semaphore of largeAtOnce.
func (b *redisBatcher) run(commands []*command, deadline time.Time, turns chan struct{}) {
	if soonest := time.Now().Add(minRedisTime); deadline.Before(soonest) {
		deadline = soonest
	}
	for _, cmd := range commands {
		cmd.bulk, cmd.deadline, cmd.sent = len(commands) > maxWhole, deadline, false
	}
	size := minPart
	if len(commands) <= maxWhole {
		size = maxWhole
	} else if len(commands) > maxBatchSize {
		select {
		case turns <- struct{}{}:
			defer func() { <-turns }()
		case <-time.After(time.Until(deadline)):
			return
		}
	}
	for len(commands) > 0 && time.Now().Before(deadline) {
		began, n := time.Now(), min(size, len(commands))
		b.runPart(commands[:n])
		commands, size = commands[n:], min(2*size, maxBatchSize)
		if time.Since(began) > quickTrip {
			size = minPart
		}
	}
}

// runPart returns when the commands have been answered, or dropped at their deadline.
// The request that opens a batch also sends it.
func (b *redisBatcher) runPart(commands []*command) {
	batch, opened := b.add(commands)
	if !opened {
		<-batch.done
		return
	}
	defer close(batch.done)
	select {
	case b.usual <- struct{}{}:
		defer func() { <-b.usual }()
		runtime.Gosched() // Requests that are ready to run can still join.
	case <-time.After(collectWait):
	}
	b.inFlight <- struct{}{}
	defer func() { <-b.inFlight }()
	b.mu.Lock()
	if b.open == batch {
		b.open = nil
	}
	b.mu.Unlock()

	// If Redis is slow, commands that are past their deadline must not delay the later batches.
	now := time.Now()
	due := slices.DeleteFunc(batch.commands, func(cmd *command) bool {
		cmd.sent = !now.After(cmd.deadline)
		return !cmd.sent
	})
	if len(due) > 0 {
		b.send(due)
	}
}

func (b *redisBatcher) add(commands []*command) (batch *redisBatch, opened bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if opened = b.open == nil || len(b.open.commands)+len(commands) > maxBatchSize; opened {
		b.open = &redisBatch{done: make(chan struct{})}
	}
	b.open.commands = append(b.open.commands, commands...)
	return b.open, opened
}
