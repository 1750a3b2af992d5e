package inspect

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"

	"mqgateway/internal/backend/rocketmq"
)

// maxHeldBytes bounds the pages that wait for their turn, however many partitions there are.
const maxHeldBytes = 16 << 20

// catchUp prints what the queues hold now. It fails only if the output does: brokers keep their own faults.
func (t *tailer) catchUp(ctx context.Context) error {
	var measuring sync.WaitGroup
	for _, b := range t.brokers {
		measuring.Go(func() { b.measure(ctx, t.Client) })
	}
	measuring.Wait()

	// waiting has the reader with the oldest message last.
	var waiting []*reader
	enqueue := func(r *reader) {
		if !t.load(ctx, r) {
			return
		}
		if t.held > maxHeldBytes {
			t.release(r)
		}
		at, _ := slices.BinarySearchFunc(waiting, r, newestFirst)
		waiting = slices.Insert(waiting, at, r)
	}
	for _, b := range t.brokers {
		for _, r := range b.readers {
			if r.rewoundFrom > 0 {
				t.Notify(fmt.Sprintf("%v has shrunk below offset %d: the topic was made anew, or the broker lost messages; reading on from %d",
					r, r.rewoundFrom, r.next))
				r.rewoundFrom = 0
			}
			enqueue(r)
		}
	}
	for len(waiting) > 0 && ctx.Err() == nil {
		r := waiting[len(waiting)-1]
		waiting = waiting[:len(waiting)-1]
		if !t.load(ctx, r) {
			continue
		}
		if err := t.print(t.take(r), r.partition); err != nil {
			return err
		}
		enqueue(r)
	}
	return nil
}

func newestFirst(a, b *reader) int {
	return cmp.Or(b.head.Compare(a.head), cmp.Compare(b.queue.Broker.Name, a.queue.Broker.Name), cmp.Compare(b.queue.ID, a.queue.ID))
}

// load reports whether the reader has a message for this round, after pulling one if need be.
func (t *tailer) load(ctx context.Context, r *reader) bool {
	for r.next < r.end && len(r.page.Messages) == 0 && r.broker.fault == nil {
		t.pull(ctx, r)
	}
	if r.next >= r.end || len(r.page.Messages) == 0 {
		t.release(r)
		return false
	}
	r.head = r.page.Messages[0].StoredAt()
	return true
}

func (t *tailer) pull(ctx context.Context, r *reader) {
	t.release(r)
	limit := min(r.end-r.next, rocketmq.MaxPull)
	if t.held > maxHeldBytes/2 {
		limit = 1
	}
	ctx, cancel := within(ctx, requestTimeout)
	defer cancel()
	page, err := t.Client.Pull(ctx, r.queue, r.next, int(limit))
	if err != nil {
		r.broker.fail(err)
		return
	}
	r.page = page
	t.held += page.Bytes
	if len(page.Messages) == 0 {
		t.skipTo(r, page.Next)
	}
}

func (t *tailer) take(r *reader) rocketmq.StoredMessage {
	message := &r.page.Messages[0]
	t.skipTo(r, message.Offset())
	r.next++
	r.page.Messages = r.page.Messages[1:]
	return message.Unpack()
}

func (t *tailer) skipTo(r *reader, offset int64) {
	if offset > r.next {
		t.Notify(fmt.Sprintf("%v no longer holds offsets %d to %d", r, r.next, offset-1))
		r.next = offset
	}
}

func (t *tailer) release(r *reader) {
	t.held -= r.page.Bytes
	r.page = rocketmq.Page{}
}
