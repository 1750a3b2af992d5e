package inspect

import (
	"cmp"
	"context"
	"slices"
	"sync"

	"mqgateway/internal/backend"
)

const (
	// maxHeldBytes bounds the pages that wait to be printed, however many partitions there are.
	maxHeldBytes = 16 << 20
	pageMessages = 32
)

// catchUp prints what the queues hold now. It fails only if the output does. A broker's error goes into its fault.
func (t *tailer) catchUp(ctx context.Context) error {
	var extending sync.WaitGroup
	for _, b := range t.brokers {
		extending.Go(func() { b.extend(ctx) })
	}
	extending.Wait()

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
			enqueue(r)
		}
	}
	for len(waiting) > 0 && ctx.Err() == nil {
		r := waiting[len(waiting)-1]
		waiting = waiting[:len(waiting)-1]
		if !t.load(ctx, r) {
			continue
		}
		message := r.page.Messages[0].Take()
		r.page.Messages = r.page.Messages[1:]
		if t.choose(&message) {
			if err := t.print(message, r.partition); err != nil {
				return err
			}
		}
		enqueue(r)
	}
	return nil
}

func newestFirst(a, b *reader) int {
	return cmp.Or(b.head.Compare(a.head), cmp.Compare(b.broker.Broker.Name, a.broker.Broker.Name), cmp.Compare(b.queue, a.queue))
}

// load reports whether the reader has another message in this round. It fetches a page if it needs one.
func (t *tailer) load(ctx context.Context, r *reader) bool {
	if len(r.page.Messages) == 0 {
		if t.release(r); r.broker.fault == nil {
			t.fetch(ctx, r)
		}
	}
	if len(r.page.Messages) == 0 {
		return false
	}
	r.head = r.page.Messages[0].StoredAt
	return true
}

func (t *tailer) fetch(ctx context.Context, r *reader) {
	limit := pageMessages
	if t.held > maxHeldBytes/2 {
		limit = 1
	}
	ctx, cancel := backend.WithTimeout(ctx, requestTimeout)
	defer cancel()
	var err error
	if r.page, err = r.Peek(ctx, limit); err != nil {
		r.broker.fail(err)
	}
	t.held += r.page.Bytes
}

func (t *tailer) release(r *reader) {
	t.held -= r.page.Bytes
	r.page = backend.Page{}
}
