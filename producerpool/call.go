package producerpool

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"
)

// A call is one request on its way through the pool. After submission its topic's mutex guards it.
type call struct {
	items   []item
	results []Result
	// answer is what Publish returns: the results, or for a queued request what was known at admission.
	answer   []Result
	answered sync.WaitGroup
	settled  func([]Result)
	memory   Reservation

	began, deadline time.Time
	queued          bool
	// waitForRoom makes the first message wait for room too. Later ones always do.
	waitForRoom                              bool
	fromSpool, resendUnknown, rejectWhenDown bool

	// unadmitted are the items that still wait for room, in request order.
	unadmitted []*item
	// open counts items without a result, and inFlight those that a Sender is reading.
	// The memory is free when both are zero.
	open, inFlight int
	lost           int
	// brokenAt holds, for a key, the index after which its messages must not be sent.
	brokenAt map[orderKey]int
	// errors holds one copy of each error in the results.
	errors map[Error]*Error

	heapIndex    int
	nextFinished *call

	// Most requests have one message, which then needs no allocation of its own.
	oneItem   [1]item
	oneResult [1]Result
}

// An item is one message of a call.
type item struct {
	call    *call
	index   int
	message *Message
	result  *Result

	partition  *partition
	prev, next *item
	// sequence is the order of admission within the topic.
	sequence uint64
	// cause is why its last attempt failed, or why it found no room.
	cause *Error

	state itemState
	// maybeStored is set by an attempt with an unknown outcome. From then on the item cannot be NotStored.
	maybeStored bool
	// alone is set once a batch with this item was refused as a whole.
	alone bool
}

type itemState uint8

const (
	unadmitted itemState = iota
	enqueued
	inFlight
	// An answered item has a verdict, and is about to get its result.
	answered
	finished
)

// An orderKey names the messages whose order is kept.
type orderKey struct {
	key       string
	partition int
}

func newCall(request *Request, settings *TopicConfig) *call {
	n := len(request.Messages)
	c := &call{
		began: time.Now(), deadline: request.Deadline, open: n,
		queued: request.Queued, waitForRoom: request.Wait || settings.WhenFull == WhenFullWait,
	}
	c.fromSpool = request.Messages[0].FromSpool != nil
	c.resendUnknown = cmp.Or(request.OnUnknown, settings.OnUnknown) == OnUnknownResend && !c.fromSpool
	c.rejectWhenDown = cmp.Or(request.WhenDown, settings.WhenDown) == WhenDownReject
	if c.deadline.IsZero() {
		c.deadline = c.began.Add(settings.SendTimeout)
	}
	if c.queued {
		c.settled = request.Settled
	}
	c.items, c.results = c.oneItem[:], c.oneResult[:]
	if n > 1 {
		c.items, c.results = make([]item, n), make([]Result, n)
	}
	for i := range c.items {
		c.items[i] = item{call: c, index: i, message: &request.Messages[i], result: &c.results[i]}
		c.results[i].ID = request.Messages[i].ID()
	}
	c.answered.Add(1)
	return c
}

// charge takes the caller's reservation over, and adds what the messages need beyond it.
func (c *call) charge(ctx context.Context, b *budget, request *Request) *Error {
	if reserved := request.Reservation; reserved != nil && reserved.joined {
		c.memory, reserved.bytes, reserved.joined = *reserved, 0, false
	}
	if err := c.memory.moveTo(b, request.Topic); err != nil {
		return err
	}
	// Without pastShare, bodies that are already read and together fill the topic's share would wait for each other.
	// So would a spool's delivery, and the requests that wait for it.
	c.memory.pastShare = c.waitForRoom && c.memory.bytes > 0 || c.fromSpool
	missing := -c.memory.bytes
	for i := range c.items {
		missing += c.items[i].message.memorySize()
	}
	if missing <= 0 || c.memory.take(missing) {
		return nil
	}
	return c.memory.await(ctx, missing, c.deadline, c.waitForRoom)
}

// answerQueued lets a queued request return, now that each message is admitted or has failed.
func (c *call) answerQueued() {
	if !c.queued || c.answer != nil {
		return
	}
	c.answer = make([]Result, len(c.items))
	for i := range c.items {
		if it := &c.items[i]; it.state == finished && it.result.Outcome != Stored {
			c.answer[i] = *it.result
		} else {
			c.answer[i] = Result{Outcome: Queued, ID: it.result.ID}
		}
	}
	c.answered.Done()
}

// finalResults leaves out a spool's failures, which are not final.
func (c *call) finalResults() []Result {
	failed := func(r Result) bool { return r.Outcome != Stored }
	if c.fromSpool && slices.ContainsFunc(c.results, failed) {
		return slices.DeleteFunc(slices.Clone(c.results), failed)
	}
	return c.results
}

// shared returns the call's one copy of an error. Results outlive the call's reservation, so they must stay small.
func (c *call) shared(err *Error) *Error {
	if len(c.items) == 1 {
		return err
	}
	if c.errors == nil {
		c.errors = map[Error]*Error{}
	}
	if c.errors[*err] == nil {
		c.errors[*err] = err
	}
	return c.errors[*err]
}

func (it *item) orderKey() orderKey { return orderKey{it.message.Key, it.message.Partition} }

// breakOrder keeps the request's later messages with this key from overtaking this one.
func (it *item) breakOrder() {
	c := it.call
	if it.index == len(c.items)-1 || !it.message.Keyed() || it.predecessorFailed() {
		return
	}
	if c.brokenAt == nil {
		c.brokenAt = map[orderKey]int{}
	}
	c.brokenAt[it.orderKey()] = it.index
}

func (it *item) predecessorFailed() bool {
	if it.call.brokenAt == nil || !it.message.Keyed() {
		return false
	}
	at, broken := it.call.brokenAt[it.orderKey()]
	return broken && at < it.index
}

// byDeadline is a heap of the calls that lack a result.
type byDeadline []*call

func (h byDeadline) Len() int           { return len(h) }
func (h byDeadline) Less(i, j int) bool { return h[i].deadline.Before(h[j].deadline) }

func (h byDeadline) Swap(i, j int) {
	h[i], h[j] = h[j], h[i]
	h[i].heapIndex, h[j].heapIndex = i, j
}

func (h *byDeadline) Push(value any) {
	c := value.(*call)
	c.heapIndex, *h = len(*h), append(*h, c)
}

func (h *byDeadline) Pop() any {
	last := len(*h) - 1
	c := (*h)[last]
	(*h)[last], *h = nil, (*h)[:last]
	return c
}
