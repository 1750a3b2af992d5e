package producerpool

import (
	"cmp"
	"runtime"
	"slices"
	"time"
)

const (
	// A broker's cost is per request, not per message. So a topic has only a small window of keyless
	// requests in flight to each broker, and the messages that arrive meanwhile are sent as one batch.
	windowSize       = 2
	maxBatchMessages = 1000
	maxBatchBytes    = 512 << 10
	// retryMargin is the least time that a repeated attempt needs. With less, a retry would
	// only turn not_stored into unknown.
	retryMargin = 25 * time.Millisecond
	// Up to maxIdleWorkers goroutines wait for another attempt, because a new goroutine has to grow
	// its stack. That is about a tenth of the cost of a single send.
	maxIdleWorkers = 64
)

// sendable returns the first keyed and the first keyless item that the partition may send now.
func (t *topic) sendable(p *partition, now time.Time) (keyed, keyless *item) {
	if p.writable {
		keyless = p.keyless.head
	}
	if p.broker.live && len(t.snapshot.Route.Queues) > 0 && !t.holding(now) {
		keyed = p.keyed.head
	}
	return keyed, keyless
}

// dispatch starts the partition's producer, if it has something to send and may send it.
func (t *topic) dispatch(p *partition, now time.Time) {
	if p.state != idle || p.queued() == 0 || t.removed {
		return
	}
	keyed, keyless := t.sendable(p, now)
	w := p.broker.window
	switch {
	case keyed == nil && keyless == nil:
	case now.Before(p.retryAt()):
		t.wake(p.retryAt())
	case now.Before(p.lingerUntil):
		t.wake(p.lingerUntil)
	case keyed != nil || p.hasFullBatch():
		t.start(p, now)
	case w.hasRoom():
		w.used++
		p.inWindow = w
		t.start(p, now)
	case !p.awaitsWindow:
		p.awaitsWindow = true
		w.waiters = append(w.waiters, p)
	}
}

func (t *topic) fillWindow(w *window, now time.Time) {
	for len(w.waiters) > 0 && w.hasRoom() {
		p := w.waiters[0]
		w.waiters = slices.Delete(w.waiters, 0, 1)
		p.awaitsWindow = false
		t.dispatch(p, now)
	}
}

func (t *topic) leaveWindow(p *partition) {
	if p.inWindow != nil {
		p.inWindow.used--
		p.inWindow = nil
	}
}

func (t *topic) start(p *partition, now time.Time) {
	if p.attempt == nil {
		p.attempt = &attempt{Batch: Batch{Topic: t.name, Queue: p.queue.ID}}
	}
	p.state, p.since, p.attempt.Broker = connecting, now, p.broker.Broker
	t.producers++
	if t.spareGoroutine {
		t.spareGoroutine, t.handedOver = false, p
		return
	}
	select {
	case t.pool.work <- work{t, p}:
	default:
		t.pool.running.Go(func() { t.pool.runWorker(work{t, p}) })
	}
}

// A work is a partition that is ready for an attempt.
type work struct {
	topic     *topic
	partition *partition
}

func (p *Pool) runWorker(w work) {
	for more := true; more; {
		for next := w.partition; next != nil; {
			next = w.topic.produce(next)
		}
		if more = p.idleWorkers.Add(1) <= maxIdleWorkers; more {
			w, more = <-p.work
		}
		p.idleWorkers.Add(-1)
	}
}

// produce makes one attempt for a partition. It returns the partition that this goroutine serves next, or nil.
func (t *topic) produce(p *partition) *partition {
	// Let callers that are ready to run join the batch. If there are none, this returns at once.
	runtime.Gosched()
	a := p.attempt
	sender, err := t.pool.config.Backend.Connect(t.pool.ctx, a.Broker)
	var cause *Error
	failed := err != nil
	if failed {
		cause = asError(err, CodeBrokerUnreachable)
	}
	t.pool.noteDial(a.Broker, cause)

	t.mu.Lock()
	now := time.Now()
	if failed {
		t.failedToConnect(p, cause, now)
	} else if t.fillBatch(p, now) {
		t.unlock()
		a.send(t.pool.ctx, sender)
		t.mu.Lock()
		now = time.Now()
		failed = a.worst().Outcome != Stored
		t.applyVerdicts(p, now)
	}
	defer t.unlock()
	return t.stop(p, failed, now)
}

// fillBatch moves queued messages into the attempt, in order of admission, and reports whether there were any.
func (t *topic) fillBatch(p *partition, now time.Time) bool {
	t.expire(now)
	a := p.attempt
	if a.Broker.Address != p.broker.Address {
		return false
	}
	a.Broker, a.Layout, a.partition, a.pipelined = p.broker.Broker, t.layout.Version, p.index, p.broker.pipelined
	for size := 0; len(a.items) < maxBatchMessages; {
		it, keyless := t.sendable(p, now)
		if it == nil || keyless != nil && keyless.sequence < it.sequence {
			it = keyless
		}
		if it == nil {
			break
		}
		if it.predecessorFailed() || it.cause != nil && it.call.deadline.Sub(now) < retryMargin {
			t.fail(it, it.cause)
			continue
		}
		if size += it.message.wireSize(); len(a.items) > 0 && (size > maxBatchBytes || !p.broker.mayShareBatch(a.items[0], it) || !a.canPipeline(it)) {
			break
		}
		p.dequeue(it)
		it.state, a.pipelined = inFlight, a.pipelined || it.message.encoded.Pipelined
		it.call.inFlight++
		a.items, a.Messages, a.Deadlines = append(a.items, it), append(a.Messages, it.message), append(a.Deadlines, it.call.deadline)
		a.keyed = a.keyed || it.message.Keyed()
	}
	if len(a.items) == 0 {
		return false
	}
	if a.keyed {
		t.keyedInFlight++
	}
	p.state = sending
	t.advanceCursor(p)
	return true
}

// mayShareBatch is also true for two messages that may be pipelined in one attempt.
func (b *broker) mayShareBatch(first, next *item) bool {
	if first.message.encoded.Pipelined {
		return next.message.encoded.Pipelined
	}
	return b.mayBatch(first) && b.mayBatch(next) && first.message.encoded.Class == next.message.encoded.Class
}

func (b *broker) mayBatch(it *item) bool {
	encoded := &it.message.encoded
	return !it.alone && !encoded.Alone && (encoded.Kind == 0 || slices.Contains(b.kinds, encoded.Kind))
}

// stop ends the partition's attempt, and starts those that were waiting for that. It returns
// the first of them for the calling goroutine to make, which saves waking another.
func (t *topic) stop(p *partition, failed bool, now time.Time) *partition {
	p.state, p.stalled = idle, false
	t.producers--
	left := cmp.Or(p.inWindow, p.broker.window)
	t.leaveWindow(p)

	t.spareGoroutine, t.handedOver = true, nil
	if t.upcoming != nil {
		t.follow(t.snapshot, now)
	}
	if failed {
		t.moveKeyless(now)
	}
	t.admitWaiters(now)
	t.fillWindow(left, now)
	t.dispatch(p, now)
	t.spareGoroutine = false
	return t.handedOver
}
