package producerpool

import (
	"context"
	"fmt"
	"time"
)

const (
	// messageOverhead is about what the pool's own records of one message take.
	messageOverhead = 512
	// firstMessageRoom is reserved in addition to a body, so that a single message seldom needs more.
	firstMessageRoom = 2 * messageOverhead
)

// A Reservation is a part of the byte budget. It belongs to one goroutine at a time.
type Reservation struct {
	budget *budget
	share  *share
	bytes  int64
	// joined is set while it is one of its share's users.
	joined bool
	// pastShare lets it grow until its topic holds three quarters of the budget.
	pastShare bool
}

// Reserve sets memory aside, for example for a body that is about to be read. The bytes count towards
// the topic's share, whether or not its route is known; the topic "" is limited only by the whole budget.
// Without room it waits until the deadline, if wait is set or the topic's WhenFull says so. The error is an *Error.
func (p *Pool) Reserve(ctx context.Context, topic string, bytes int64, deadline time.Time, wait bool) (*Reservation, error) {
	r := &Reservation{budget: &p.memory, share: p.memory.join(topic), joined: true}
	bytes += firstMessageRoom
	if r.take(bytes) {
		return r, nil
	}
	if err := r.await(ctx, bytes, deadline, wait || p.Settings(topic).WhenFull == WhenFullWait); err != nil {
		r.Release()
		return nil, err
	}
	return r, nil
}

// Grow adds to the reservation. It never waits: two half-read bodies would wait for each other.
// The error is an *Error.
func (r *Reservation) Grow(bytes int64) error {
	if !r.joined {
		r.share, r.joined = r.budget.join(r.share.topic), true
	}
	if !r.take(bytes) {
		return r.refusal(bytes)
	}
	return nil
}

// Release gives the memory back. It does nothing once Publish has taken the reservation over.
func (r *Reservation) Release() {
	if r == nil || !r.joined {
		return
	}
	r.share.bytes.Add(-r.bytes)
	r.budget.leave(r.share)
	if r.bytes != 0 {
		r.budget.free(r.bytes)
	}
	r.bytes, r.joined = 0, false
}

// take reserves more bytes if there is room. A topic can use half of what the other topics leave free:
// with 64 MiB, a stuck topic stops at about 32 MiB.
func (r *Reservation) take(bytes int64) bool {
	b := r.budget
	for {
		used := b.used.Load()
		if bytes > b.limit-used || r.overShare(b.limit-used) {
			return false
		}
		if b.used.CompareAndSwap(used, used+bytes) {
			break
		}
	}
	r.bytes += bytes
	r.share.bytes.Add(bytes)
	return true
}

func (r *Reservation) overShare(free int64) bool {
	others := r.share.bytes.Load() - r.bytes
	return others > free && r.share.topic != "" && (!r.pastShare || others > r.budget.limit/4*3)
}

// moveTo counts the bytes for a topic, if they were reserved for another one or for none.
func (r *Reservation) moveTo(b *budget, topic string) *Error {
	if r.joined {
		if r.share.topic == topic {
			return nil
		}
		r.share.bytes.Add(-r.bytes)
		b.leave(r.share)
	}
	r.budget, r.share, r.joined = b, b.join(topic), true
	if r.bytes > 0 && r.share.bytes.Add(r.bytes) > b.limit/2+r.bytes {
		return r.refusal(0)
	}
	return nil
}

func (r *Reservation) refusal(bytes int64) *Error {
	limit := r.budget.limit
	if bytes > limit-r.bytes {
		return &Error{Code: CodeTooLarge, Detail: fmt.Sprintf("the request needs %d bytes of memory, and the gateway "+
			"has %d in all; send less at once, or raise --max-pending-bytes", r.bytes+bytes, limit)}
	}
	return &Error{Code: CodeMemoryFull, Detail: fmt.Sprintf("pending requests use %d of %d bytes, and a topic can use "+
		"half of what the other topics leave free; retry shortly, or raise --max-pending-bytes", r.budget.used.Load(), limit)}
}

// await waits for the bytes that take has just refused.
func (r *Reservation) await(ctx context.Context, bytes int64, deadline time.Time, wait bool) *Error {
	b := r.budget
	if !wait || bytes > b.limit-r.bytes {
		return r.refusal(bytes)
	}
	w := &memoryWaiter{reservation: r, bytes: bytes, granted: make(chan struct{})}
	b.enqueue(w)
	select {
	case <-w.granted:
	case <-time.After(time.Until(deadline)):
	case <-ctx.Done():
	case <-b.admitting.Done():
	}
	switch {
	case b.dequeue(w):
		return nil
	case b.admitting.Err() != nil:
		return shuttingDown()
	default:
		return r.refusal(bytes)
	}
}
