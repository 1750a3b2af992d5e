package inspect

import (
	"context"
	"fmt"
	"maps"
	"time"

	"golang.org/x/sync/errgroup"

	"mqgateway/internal/backend/rocketmq"
)

const (
	requestsPerBroker = 16
	// A failed broker is tried seldom and briefly, so that it holds the others up little.
	retryAfter   = time.Second
	retryTimeout = time.Second
)

// A broker holds the readers of one broker's queues, which fail and recover together.
type broker struct {
	rocketmq.Holder
	readers map[int]*reader
	// seen is when the NameServers last listed its master.
	seen time.Time

	fault    error
	failedAt time.Time
	// saidFault and saidHidden keep each state from being announced twice.
	saidFault, saidHidden bool
}

// A reader is the position in one queue.
type reader struct {
	broker    *broker
	queue     rocketmq.Queue
	partition int

	fromStart, placed bool
	// next is the first offset that has not been printed, and end is where this round stops.
	next, end int64
	// rewoundFrom is the old next of a queue that has shrunk, until that has been said.
	rewoundFrom int64

	// head is the store time of the message at next, and outlasts a page that was given up.
	head time.Time
	page rocketmq.Page
}

// assign gives each readable queue a reader.
func (b *broker) assign(topic string, fromStart, renumber bool) {
	if b.Unreadable == nil {
		maps.DeleteFunc(b.readers, func(id int, _ *reader) bool {
			_, readable := b.Partitions[id]
			return !readable
		})
	}
	for id, partition := range b.Partitions {
		r := b.readers[id]
		if r == nil {
			r = &reader{broker: b, partition: rocketmq.NoPartition, fromStart: fromStart}
			b.readers[id] = r
		}
		r.queue = rocketmq.Queue{Broker: b.Broker, Topic: topic, ID: id}
		if renumber {
			r.partition = partition
		}
	}
}

// measure finds where each queue ends now, and sets or clears the broker's fault.
func (b *broker) measure(ctx context.Context, client *rocketmq.Client) {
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
			ctx, cancel := within(ctx, timeout)
			defer cancel()
			return r.measure(ctx, client)
		})
	}
	if b.fault = group.Wait(); b.fault != nil {
		b.fail(b.fault)
	}
}

func (r *reader) measure(ctx context.Context, client *rocketmq.Client) (err error) {
	if r.end, err = client.EndOffset(ctx, r.queue); err != nil || r.placed && r.next <= r.end {
		return err
	}
	first, err := client.FirstOffset(ctx, r.queue)
	if err != nil {
		return err
	}
	if r.placed {
		r.rewoundFrom = r.next
	}
	if r.next = min(first, r.end); r.placed || !r.fromStart {
		r.next = max(r.next, r.end-lastMessages)
	}
	r.placed = true
	return nil
}

func (b *broker) fail(err error) { b.fault, b.failedAt = err, time.Now() }

// announce says what has changed since it was last called.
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

func (r *reader) String() string {
	return fmt.Sprintf("queue %d of broker %q", r.queue.ID, r.queue.Broker.Name)
}

func within(ctx context.Context, timeout time.Duration) (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(ctx, timeout, fmt.Errorf("no reply within %v", timeout))
}
