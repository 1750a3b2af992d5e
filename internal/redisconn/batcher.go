package redisconn

import (
	"runtime"
	"sync"
	"time"
)

const (
	// A batch collects commands while usualBatches are in flight, but for no longer than collectWait.
	usualBatches = 2
	collectWait  = 2 * time.Millisecond
	maxBatches   = 4
	// MaxBatchSize and maxBatches bound the work that one Batcher has waiting at Redis.
	MaxBatchSize = 256
)

// A Batcher lets concurrent requests share a round trip to Redis, which costs both sides far
// more than the commands in it. A request that is alone does not wait.
type Batcher[Command any] struct {
	send            func([]Command)
	usual, inFlight chan struct{} // semaphores of usualBatches and maxBatches

	mu   sync.Mutex
	open *batch[Command]
}

type batch[Command any] struct {
	commands []Command
	done     chan struct{}
}

// NewBatcher takes the function that makes a round trip, and puts each reply into its command.
func NewBatcher[Command any](send func([]Command)) *Batcher[Command] {
	return &Batcher[Command]{send: send, usual: make(chan struct{}, usualBatches), inFlight: make(chan struct{}, maxBatches)}
}

// Do returns when send has had the commands, of which there may be up to MaxBatchSize.
// The request that opens a batch also sends it.
func (b *Batcher[Command]) Do(commands ...Command) {
	joined, opened := b.add(commands)
	if !opened {
		<-joined.done
		return
	}
	defer close(joined.done)
	select {
	case b.usual <- struct{}{}:
		defer func() { <-b.usual }()
		runtime.Gosched() // Requests that are ready to run can still join.
	case <-time.After(collectWait):
	}
	b.inFlight <- struct{}{}
	defer func() { <-b.inFlight }()
	b.mu.Lock()
	if b.open == joined {
		b.open = nil
	}
	b.mu.Unlock()
	b.send(joined.commands)
}

func (b *Batcher[Command]) add(commands []Command) (joined *batch[Command], opened bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if opened = b.open == nil || len(b.open.commands)+len(commands) > MaxBatchSize; opened {
		b.open = &batch[Command]{done: make(chan struct{})}
	}
	b.open.commands = append(b.open.commands, commands...)
	return b.open, opened
}
