package producerpool

import (
	"math/rand/v2"
	"time"

	"mqgateway/routecache"
)

const (
	firstBackoff = 20 * time.Millisecond
	maxBackoff   = time.Second
	// lateStoreTime is how long after an unknown outcome a working broker may still store the message.
	lateStoreTime = 30 * time.Second
)

// A partition is one queue and its producer. It holds a goroutine only while it sends.
// Its topic's mutex guards it.
type partition struct {
	queue  routecache.Queue
	broker *broker
	// index is its number in the current layout, or -1 if that layout does not have it.
	index int
	// writable is set while both the layout and the route have it.
	writable bool
	health   health

	// There are two queues, because a cut-over holds back only keyed messages, and a failure moves only keyless ones.
	keyed, keyless itemList
	queuedBytes    int
	// pending counts the messages here that have no result yet, sent or not.
	pending     int
	lingerUntil time.Time

	state producerState
	since time.Time
	// inWindow is the window in which it uses a place, or nil. awaitsWindow is set while it waits for one.
	inWindow              *window
	awaitsWindow, stalled bool
	attempt               *attempt
}

type producerState uint8

const (
	idle producerState = iota
	connecting
	sending
)

// A broker is what one topic knows of one broker group.
type broker struct {
	routecache.Broker
	// live is set while the route has a master for it.
	live bool
	// noMaster is the error for the time that it is not live. It is made once.
	noMaster *Error
	health   health
	// kinds lists the kinds of message that it has stored singly since the route was last fetched.
	// Only those may share a batch, because a broker skips some checks on batches.
	kinds []int
	// pipelined is set if it takes no batches, so that each message of an attempt is a request.
	pipelined bool
	window    *window
	// silent is set when a request stalls, and cleared when any request ends.
	silent bool
	// maybeStoredAt is when a keyed attempt last had an unknown outcome. It is cleared once the broker stores
	// something lateStoreTime after that.
	maybeStoredAt time.Time
}

// A window counts a topic's keyless requests in flight to one server, and lists the partitions that wait to make one.
type window struct {
	used    int
	waiters []*partition
}

func (w *window) hasRoom() bool { return w.used < windowSize }

// health is the recent failures of a partition or a broker.
type health struct {
	failures int
	retryAt  time.Time
	cause    *Error
}

// fail starts a back-off. Failures during that back-off do not lengthen it.
func (h *health) fail(now time.Time, cause *Error) {
	h.cause = cause
	if now.Before(h.retryAt) {
		return
	}
	backoff := min(firstBackoff<<min(h.failures, 10), maxBackoff)
	h.failures++
	h.retryAt = now.Add(backoff - rand.N(backoff/4))
}

func (p *partition) retryAt() time.Time {
	if p.health.retryAt.After(p.broker.health.retryAt) {
		return p.health.retryAt
	}
	return p.broker.health.retryAt
}

func (p *partition) queued() int { return p.keyed.length + p.keyless.length }

func (p *partition) hasFullBatch() bool {
	return p.queued() >= maxBatchMessages || p.queuedBytes >= maxBatchBytes
}

func (p *partition) listOf(it *item) *itemList {
	if it.message.Keyed() {
		return &p.keyed
	}
	return &p.keyless
}

// add makes the item pending here, at the end of the queue.
func (p *partition) add(it *item) {
	p.pending++
	it.partition, it.state = p, enqueued
	p.queuedBytes += it.message.wireSize()
	p.listOf(it).insertBefore(it, nil)
}

// putBack returns an item to the head of the queue after a failed attempt.
func (p *partition) putBack(it *item) {
	it.state = enqueued
	p.queuedBytes += it.message.wireSize()
	list := p.listOf(it)
	list.insertBefore(it, list.head)
}

// dequeue takes the item out of the queue. It stays pending here.
func (p *partition) dequeue(it *item) {
	p.queuedBytes -= it.message.wireSize()
	p.listOf(it).remove(it)
}

func (p *partition) move(it *item, to *partition) {
	p.dequeue(it)
	p.pending--
	to.add(it)
}

// An itemList is linked through its items, so that an expired item is removed in constant time.
type itemList struct {
	head, tail *item
	length     int
}

func (l *itemList) insertBefore(it, next *item) {
	it.next, it.prev = next, l.tail
	if next != nil {
		it.prev, next.prev = next.prev, it
	} else {
		l.tail = it
	}
	if it.prev != nil {
		it.prev.next = it
	} else {
		l.head = it
	}
	l.length++
}

func (l *itemList) remove(it *item) {
	if it.prev != nil {
		it.prev.next = it.next
	} else {
		l.head = it.next
	}
	if it.next != nil {
		it.next.prev = it.prev
	} else {
		l.tail = it.prev
	}
	it.prev, it.next = nil, nil
	l.length--
}
