package producerpool

import (
	"cmp"
	"container/heap"
	"fmt"
	"slices"
	"time"

	"mqgateway/routecache"
)

// applyVerdicts applies the verdicts of the partition's attempt to its messages.
func (t *topic) applyVerdicts(p *partition, now time.Time) {
	a := p.attempt
	for i, it := range a.items {
		v, messages, before := a.request(i)
		if v.Outcome != Stored && v.Err == nil {
			v.Err = &Error{Code: CodeOutcomeUnknown, Detail: "the attempt ended without a reason; the message may have been stored"}
		}
		it.maybeStored = it.maybeStored || v.Outcome == Unknown
		switch {
		case it.state == finished:
		case v.Outcome == Stored:
			t.markStored(it, p, v, before)
		case !it.call.retries(v, messages) || it.message.Keyed() && !a.keyed:
			// After a cut-over a keyed message is not retried: later messages with its key may be stored already.
			it.state = answered
			t.fail(it, causeOf(v, messages))
		case v.Outcome == NotStored && v.Retry == RetryPipelined:
			p.broker.pipelined = true
		default:
			it.cause, it.alone = causeOf(v, messages), it.alone || v.Retry == RetrySingly
		}
	}
	t.updateHealth(p, a.worst(), now)
	for _, it := range slices.Backward(a.items) {
		if it.state == inFlight {
			p.putBack(it)
		}
		it.call.inFlight--
		it.call.releaseMemory()
	}

	if a.keyed {
		t.keyedInFlight--
		t.keyedAnsweredAt = now
	}
	a.reset()
}

// splits reports whether the verdict refuses a batch whose messages may be accepted one by one.
func splits(v *Verdict, messages int) bool {
	return v.Outcome == NotStored && messages > 1 && (v.Retry == RetrySingly || v.Retry == RetryPipelined)
}

func (c *call) retries(v *Verdict, messages int) bool {
	return v.Outcome == NotStored && v.Retry == RetryLater || splits(v, messages) ||
		v.Outcome == Unknown && c.resendUnknown
}

// causeOf is what a message fails with if it gets no further attempt. The refusal of a batch may be another message's fault.
func causeOf(v *Verdict, messages int) *Error {
	if splits(v, messages) {
		return &Error{Code: CodeDeadlineExceeded, Detail: "the broker refused the batch that held the message, " +
			"and there was no time to send it singly; retry, or allow a longer timeout"}
	}
	return v.Err
}

// markStored finishes an item that was stored. before counts the messages ahead of it in its request.
func (t *topic) markStored(it *item, p *partition, v *Verdict, before int) {
	partition, queue, offset := p.attempt.partition, p.queue, v.Offset
	if v.Queue != nil {
		queue.ID = *v.Queue
		partition = slices.Index(t.layout.Queues, queue)
	}
	if v.Owner != "" {
		queue = routecache.Queue{Broker: v.Owner, ID: -1}
	}
	if offset >= 0 {
		offset += int64(before)
	}
	*it.result = Result{
		Outcome: Stored, ID: it.result.ID, Partition: partition, Broker: queue.Broker, Queue: queue.ID,
		Offset: offset, DeliverAt: v.DeliverAt, Unconfirmed: v.Unconfirmed, Handle: v.Handle, Position: v.Position,
	}
	if entry := it.message.FromSpool; entry != nil {
		entry.stored.Store(true)
	}
	t.finish(it)
}

// updateHealth applies a verdict to the back-off of the partition and its broker.
func (t *topic) updateHealth(p *partition, v *Verdict, now time.Time) {
	b := p.broker
	b.silent = false
	if a := p.attempt; len(a.Messages) == 1 && a.Broker.Address == b.Address {
		switch kind := a.Messages[0].encoded.Kind; {
		case v.Outcome == Stored && !slices.Contains(b.kinds, kind):
			b.kinds = append(b.kinds, kind)
		case v.Outcome == NotStored && v.Retry != RetryLater:
			b.kinds = slices.DeleteFunc(b.kinds, func(other int) bool { return other == kind })
		}
	}
	switch {
	case v.Outcome == Stored:
		p.health, b.health = health{}, health{}
		if now.Sub(b.maybeStoredAt) > lateStoreTime {
			b.maybeStoredAt = time.Time{}
		}
	case v.Outcome == Unknown:
		b.health.fail(now, nil)
		if p.attempt.keyed {
			b.maybeStoredAt = now
		}
	case v.Retry == RetryLater && v.Err.Code == CodePartitionUnavailable:
		p.health.fail(now, v.Err)
	case v.Retry == RetryLater:
		b.health.fail(now, v.Err)
	}
	// A send that created the topic has changed its route too.
	if v.StaleRoute || v.Outcome == Stored && p.attempt.Broker.Template {
		t.pool.config.Routes.Hint(t.name)
	}
}

func (t *topic) failedToConnect(p *partition, cause *Error, now time.Time) {
	if b := p.broker; b.Address == p.attempt.Broker.Address {
		b.silent = false
		b.health.fail(now, cause)
		t.pool.config.Routes.Hint(t.name)
		t.rejectPending()
	}
}

// expire ends the calls whose deadline has passed.
func (t *topic) expire(now time.Time) {
	for len(t.calls) > 0 && !now.Before(t.calls[0].deadline) {
		t.end(t.calls[0], nil)
	}
}

// end fails the messages of a call that have no result yet. A nil cause means the most specific one known.
func (t *topic) end(c *call, cause *Error) {
	// Note first why these items found no room, because failing the others frees some.
	for _, it := range c.unadmitted {
		it.cause = c.shared(t.noRoom(it))
	}
	for i := range c.items {
		if it := &c.items[i]; it.state != finished {
			t.fail(it, cmp.Or(cause, t.causeOfWait(it)))
		}
	}
	c.unadmitted = nil
	c.answerQueued()
}

func (t *topic) causeOfWait(it *item) *Error {
	p := it.partition
	if p == nil {
		return it.cause
	}
	b := p.broker
	switch known := cmp.Or(it.cause, p.health.cause, b.health.cause); {
	case it.state == inFlight:
		return &Error{Code: CodeOutcomeUnknown, Detail: fmt.Sprintf("%s at %s had not answered by the deadline; "+
			"the message may have been stored, so sending it again may duplicate it", b.Name, b.Address)}
	case !b.live:
		return &Error{Code: CodePartitionUnavailable, Detail: fmt.Sprintf("%s, which has this partition, has no master; "+
			"retry once it is back (its keys move after --key-hold)", b.Name)}
	case known != nil:
		return known
	case p.state == connecting && b.Owner:
		return &Error{Code: CodePartitionUnavailable, Detail: fmt.Sprintf("%s had not opened %s by the deadline; retry shortly", b.Address, b.Name)}
	case p.state == connecting:
		return &Error{Code: CodeBrokerUnreachable, Detail: fmt.Sprintf("%s at %s had not accepted a connection by the "+
			"deadline; check that this address, its brokerIP1, can be reached from here", b.Name, b.Address)}
	case !p.writable:
		return &Error{Code: CodePartitionUnavailable, Detail: fmt.Sprintf("queue %d of %s takes no writes; retry shortly", p.queue.ID, b.Name)}
	default:
		return &Error{Code: CodeDeadlineExceeded, Detail: fmt.Sprintf("the message was still queued for %s at its "+
			"deadline; retry, or allow a longer timeout", b.Name)}
	}
}

// fail is the one place that decides between NotStored and Unknown.
func (t *topic) fail(it *item, cause *Error) {
	switch {
	case it.maybeStored || it.state == inFlight:
		it.result.Outcome, it.result.Err = Unknown, unknownOutcome(cause)
	case it.predecessorFailed():
		it.result.Outcome, it.result.Err = NotStored, &Error{Code: CodePredecessorFailed, Detail: "an earlier message " +
			"with this key failed or had no answer, so this one was held back to keep their order; send both again"}
	default:
		it.result.Outcome, it.result.Err = NotStored, cause
	}
	it.result.Err = it.call.shared(it.result.Err)
	it.breakOrder()
	if it.state != unadmitted && !it.call.fromSpool {
		t.pool.failed.Add(1)
		if it.call.queued && it.call.answer != nil {
			it.call.lost++
			t.pool.losses.add(t.name, it.result)
		}
	}
	t.finish(it)
}

func unknownOutcome(cause *Error) *Error {
	const advice = "; the message may have been stored, so sending it again may duplicate it"
	switch {
	case cause == nil:
		return &Error{Code: CodeOutcomeUnknown, Detail: "an attempt had no answer" + advice}
	case cause.Code == CodeOutcomeUnknown:
		return cause
	default:
		return &Error{Code: CodeOutcomeUnknown, Detail: "an attempt had no answer, and then: " + cause.Detail + advice}
	}
}

// finish is the one place where a message stops being pending. Its result has been set.
func (t *topic) finish(it *item) {
	if it.state == enqueued {
		it.partition.dequeue(it)
	}
	if it.state != unadmitted {
		it.partition.pending--
		t.pending--
	}
	it.state = finished
	c := it.call
	if it.result.Outcome == Stored || !c.fromSpool {
		t.counts.add(it.result)
	}

	if c.open--; c.open > 0 {
		return
	}
	heap.Remove(&t.calls, c.heapIndex)
	c.releaseMemory()
	c.nextFinished, t.finished = t.finished, c
	if t.drained != nil && len(t.calls) == 0 {
		close(t.drained)
		t.drained = nil
	}
}

func (c *call) releaseMemory() {
	if c.open == 0 && c.inFlight == 0 {
		c.memory.Release()
	}
}
