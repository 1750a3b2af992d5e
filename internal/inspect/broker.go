package inspect

import (
	"context"
	"fmt"
	"maps"
	"time"

	"golang.org/x/sync/errgroup"

	"mqgateway/internal/backend"
)

const (
	requestsPerBroker = 16
	// A failed broker gets a pause and a short time-out, so that it hardly delays the others.
	retryAfter   = time.Second
	retryTimeout = time.Second
)

// A broker holds the readers of one broker's queues, which fail and recover together.
type broker struct {
	backend.Holder
	readers map[int]*reader
	// seen is when the NameServers last listed its master.
	seen time.Time

	fault    error
	failedAt time.Time
	// saidFault and saidHidden keep each state from being announced twice.
	saidFault, saidHidden bool
}

// A reader reads one queue.
type reader struct {
	backend.Cursor
	broker           *broker
	queue, partition int
	page             backend.Page
	// head is the store time of the next message. It is kept when the page is dropped to save memory.
	head time.Time
}

// assign gives each readable queue a reader.
func (b *broker) assign(client backend.Client, start backend.CursorConfig, renumber bool) {
	if b.Unreadable == nil {
		maps.DeleteFunc(b.readers, func(id int, _ *reader) bool {
			_, readable := b.Partitions[id]
			return !readable
		})
	}
	for id, partition := range b.Partitions {
		if b.readers[id] == nil {
			start.Queue = id
			b.readers[id] = &reader{Cursor: client.NewCursor(start), broker: b, queue: id, partition: backend.NoPartition}
		}
		if renumber {
			b.readers[id].partition = partition
		}
	}
}

// extend finds where each queue ends now, and sets or clears the broker's fault.
func (b *broker) extend(ctx context.Context) {
	timeout := requestTimeout
	switch {
	case b.Unreadable != nil:
		b.fail(b.Unreadable)
		return
	case b.fault != nil && time.Since(b.failedAt) < retryAfter:
		return
	case b.fault != nil:
		timeout = retryTimeout
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(requestsPerBroker)
	for _, r := range b.readers {
		group.Go(func() error {
			ctx, cancel := backend.WithTimeout(ctx, timeout)
			defer cancel()
			return r.Extend(ctx, b.Broker)
		})
	}
	if b.fault = group.Wait(); b.fault != nil {
		b.fail(b.fault)
	}
}

func (b *broker) fail(err error) { b.fault, b.failedAt = err, time.Now() }

// announce reports a new fault or a recovery.
func (b *broker) announce(notify func(string)) {
	if b.fault != nil && !b.saidFault {
		notify(fmt.Sprintf("%v. Its messages are missing until it can be read; trying again", b.fault))
	} else if b.fault == nil && b.saidFault {
		notify(fmt.Sprintf("broker %q can be read again", b.Broker.Name))
	}
	if b.Hidden != nil && !b.saidHidden {
		notify(b.Hidden.Error())
	}
	b.saidFault, b.saidHidden = b.fault != nil, b.Hidden != nil
}
