package producerpool

import (
	"cmp"
	"container/heap"
	"fmt"
	"slices"
	"time"
)

// settle applies the verdicts of the partition's flight to its messages.
func (t *topic) settle(p *partition, now time.Time) {
	f := p.flight
	for i, it := range f.items {
		v, messages, before := f.request(i)
		if v.Outcome != Stored && v.Err == nil {
			v.Err = &Error{Code: CodeOutcomeUnknown, Detail: "the attempt ended without a reason; the message may have been stored"}
		}
		it.doubtful = it.doubtful || v.Outcome == Unknown
		switch {
		case it.state == finished:
		case v.Outcome == Stored:
			t.markStored(it, p, v, before)
		case !t.retries(v, messages) || it.message.Keyed() && !f.keyed:
			// After a cut-over a keyed message is not retried: later ones with its key have gone ahead.
			it.state = answered
			t.fail(it, causeOf(v, messages))
		case v.Outcome == NotStored && v.Retry == RetryPipelined:
			p.broker.pipelined = true
		default:
			it.cause, it.alone = causeOf(v, messages), it.alone || v.Retry == RetrySingly
		}
	}
	t.judgeBroker(p, f.worst(), now)
	for _, it := range slices.Backward(f.items) {
		if it.state == flying {
			p.putBack(it)
		}
		it.call.flying--
		it.call.releaseMemory()
	}

	if f.keyed {
		t.keyedFlights--
		t.keyedAnsweredAt = now
	}
	f.reset()
}

// splits reports whether the verdict refuses a batch, whose messages may pass apart.
func splits(v *Verdict, messages int) bool {
	return v.Outcome == NotStored && messages > 1 && (v.Retry == RetrySingly || v.Retry == RetryPipelined)
}

func (t *topic) retries(v *Verdict, messages int) bool {
	return v.Outcome == NotStored && v.Retry == RetryLater || splits(v, messages) ||
		v.Outcome == Unknown && t.settings.OnUnknown == OnUnknownResend
}

// causeOf is what a message fails with if it gets no further attempt. The refusal of a batch may be another message's fault.
func causeOf(v *Verdict, messages int) *Error {
	if splits(v, messages) {
		return &Error{Code: CodeDeadlineExceeded, Detail: "the broker refused the batch that held the message, " +
			"and there was no time to send it singly; retry, or allow a longer timeout"}
	}
	return v.Err
}

// markStored finishes an item that was stored behind that many others of its verdict.
func (t *topic) markStored(it *item, p *partition, v *Verdict, before int) {
	partition, queue, offset := p.flight.partition, p.queue, v.Offset
	if v.Queue != nil {
		queue.ID = *v.Queue
		partition = slices.Index(t.layout.Queues, queue)
	}
	if offset >= 0 {
		offset += int64(before)
	}
	*it.result = Result{
		Outcome: Stored, ID: it.result.ID, Partition: partition, Broker: queue.Broker, Queue: queue.ID,
		Offset: offset, DeliverAt: v.DeliverAt, Unconfirmed: v.Unconfirmed,
	}
	t.finish(it)
}

// judgeBroker draws what a verdict says about later attempts.
func (t *topic) judgeBroker(p *partition, v *Verdict, now time.Time) {
	b := p.broker
	b.silent = false
	if f := p.flight; len(f.Messages) == 1 && f.Broker.Address == b.Address {
		b.kinds.note(f.Messages[0], v)
	}
	switch {
	case v.Outcome == Stored:
		p.health, b.health = health{}, health{}
		if now.Sub(b.doubtedAt) > lateStoreTime {
			b.doubtedAt = time.Time{}
		}
	case v.Outcome == Unknown:
		b.health.fail(now, nil)
		if p.flight.keyed {
			b.doubtedAt = now
		}
	case v.Retry == RetryLater && v.Err.Code == CodePartitionUnavailable:
		p.health.fail(now, v.Err)
	case v.Retry == RetryLater:
		b.health.fail(now, v.Err)
	}
	// A send that made the topic has changed its route too.
	if v.StaleRoute || v.Outcome == Stored && p.flight.Broker.Template {
		t.pool.config.Routes.Hint(t.name)
	}
}

func (t *topic) failedToConnect(p *partition, err error, now time.Time) {
	if b := p.broker; b.Address == p.flight.Broker.Address {
		b.silent = false
		b.health.fail(now, asError(err, CodeBrokerUnreachable))
		t.pool.config.Routes.Hint(t.name)
	}
}

// expire ends the calls whose deadline has passed.
func (t *topic) expire(now time.Time) {
	for len(t.calls) > 0 && !now.Before(t.calls[0].deadline) {
		t.end(t.calls[0], nil)
	}
}

// end fails whatever of a call has no result yet: for the given cause, or else for the best one known.
func (t *topic) end(c *call, cause *Error) {
	// Room that this frees must not change the reason for which the later items had none.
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
	case it.state == flying:
		return &Error{Code: CodeOutcomeUnknown, Detail: fmt.Sprintf("%s at %s had not answered by the deadline; "+
			"the message may have been stored, so sending it again may duplicate it", b.Name, b.Address)}
	case !b.live:
		return &Error{Code: CodePartitionUnavailable, Detail: fmt.Sprintf("%s, which has this partition, has no master; "+
			"retry once it is back (its keys move after --key-hold)", b.Name)}
	case known != nil:
		return known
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
	case it.doubtful || it.state == flying:
		it.result.Outcome, it.result.Err = Unknown, unknownOutcome(cause)
	case it.predecessorFailed():
		it.result.Outcome, it.result.Err = NotStored, &Error{Code: CodePredecessorFailed, Detail: "an earlier message " +
			"with this key failed or had no answer, so this one was held back to keep their order; send both again"}
	default:
		it.result.Outcome, it.result.Err = NotStored, cause
	}
	it.result.Err = it.call.shared(it.result.Err)
	it.breakOrder()
	if it.state != unadmitted {
		t.pool.failed.Add(1)
		if it.call.queued && it.call.answer != nil {
			it.call.lost++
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
	t.counts.add(it.result)

	c := it.call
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
	if c.open == 0 && c.flying == 0 {
		c.memory.Release()
	}
}
