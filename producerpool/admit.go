package producerpool

import (
	"cmp"
	"container/heap"
	"fmt"
	"slices"
	"time"

	"mqgateway/routecache"
)

// submit admits a call, or refuses all of it. It does neither if the topic has been removed.
func (t *topic) submit(c *call, snapshot *routecache.Snapshot) (removed bool, refusal *Error) {
	t.mu.Lock()
	defer t.unlock()
	if t.pool.admitting.Err() != nil {
		return false, shuttingDown()
	}
	if t.removed {
		return true, nil
	}
	now := time.Now()
	t.follow(snapshot, now)
	if refusal = t.check(c, now); refusal == nil {
		refusal = t.accept(c, now)
	}
	if refusal != nil {
		t.counts.refuseCall(c, refusal)
	}
	return false, refusal
}

func (t *topic) accept(c *call, now time.Time) *Error {
	var down []*item
	for i := range c.items {
		it := &c.items[i]
		if c.rejectWhenDown {
			it.cause = t.downFor(it.message)
		}
		switch {
		case it.cause != nil:
			down = append(down, it)
		case t.admit(it, now):
		case i == len(down) && !c.waitForRoom:
			return t.noRoom(it)
		default:
			c.unadmitted = append(c.unadmitted, it)
		}
	}
	heap.Push(&t.calls, c)
	for _, it := range down {
		t.fail(it, it.cause)
	}
	if len(c.unadmitted) > 0 {
		t.waiters = append(t.waiters, c)
	} else {
		c.answerQueued()
	}
	t.wake(c.deadline)
	t.wake(now.Add(tickEvery))
	return nil
}

func (t *topic) check(c *call, now time.Time) *Error {
	switch {
	case now.Before(t.snapshot.PausedUntil):
		return &Error{Code: CodeTopicPaused, Detail: fmt.Sprintf("the topic %q is paused until %s; retry then, or resume it",
			t.name, t.snapshot.PausedUntil.UTC().Format(time.RFC3339))}
	case len(t.snapshot.Route.Queues) == 0 || len(t.numbered) == 0:
		return cmp.Or(t.allDown(c), noWriteQueue(t.name))
	case !now.Before(c.deadline):
		return &Error{Code: CodeDeadlineExceeded, Detail: "the timeout passed before the message could be queued; allow a longer one"}
	}
	for i := range c.items {
		if err := checkPartition(c.items[i].message, len(t.numbered)); err != nil {
			return err
		}
	}
	return t.allDown(c)
}

// admit is the one place where a message becomes pending. It reports whether there was room.
func (t *topic) admit(it *item, now time.Time) bool {
	if t.pending >= t.settings.MaxPendingAcrossPartitions {
		return false
	}
	var p *partition
	if it.message.Keyed() {
		p = t.partitionOf(it.message)
	} else {
		p, _ = t.pick(now)
	}
	if p == nil || p.pending >= t.settings.MaxPending {
		return false
	}
	if t.settings.Linger > 0 && !it.call.fromSpool {
		// No message lingers for more than half of its time, even in a batch that another message began.
		until := now.Add(min(t.settings.Linger, it.call.deadline.Sub(now)/2))
		if p.queued() == 0 || until.Before(p.lingerUntil) {
			p.lingerUntil = until
		}
	}
	t.pending++
	t.sequence++
	it.sequence = t.sequence
	p.add(it)
	if t.settings.Linger > 0 && t.atLimit(p) {
		t.flush(now)
	}
	t.dispatch(p, now)
	return true
}

func (t *topic) atLimit(p *partition) bool {
	memory := &t.pool.memory
	return p.pending >= t.settings.MaxPending || t.pending >= t.settings.MaxPendingAcrossPartitions ||
		p.hasFullBatch() || t.share.bytes.Load() > memory.limit-memory.used.Load()
}

// flush ends the linger of every partition.
func (t *topic) flush(now time.Time) {
	for _, p := range t.partitions {
		p.lingerUntil = time.Time{}
		t.dispatch(p, now)
	}
}

// partitionOf returns a keyed message's partition, or nil if the layout no longer has its number.
func (t *topic) partitionOf(m *Message) *partition {
	switch {
	case m.Key != "" && len(t.numbered) > 0:
		return t.numbered[t.settings.KeyHash.index(m.keySum, len(t.numbered))]
	case m.HasPartition && m.Partition < len(t.numbered):
		return t.numbered[m.Partition]
	default:
		return nil
	}
}

// admitWaiters admits waiting messages in order of arrival. A full partition blocks only its own messages.
// It stays full for the whole pass, so no key's order changes.
func (t *topic) admitWaiters(now time.Time) {
	t.waiters = slices.DeleteFunc(t.waiters, func(c *call) bool {
		keylessFull := false
		if c.open > 0 && t.pending < t.settings.MaxPendingAcrossPartitions && now.Before(c.deadline) {
			c.unadmitted = slices.DeleteFunc(c.unadmitted, func(it *item) bool {
				switch keyed := it.message.Keyed(); {
				case it.predecessorFailed(), keyed && t.partitionOf(it.message) == nil:
					t.fail(it, partitionGone())
					return true
				case keyed:
					return t.admit(it, now)
				default:
					keylessFull = keylessFull || !t.admit(it, now)
					return !keylessFull
				}
			})
		}
		if len(c.unadmitted) == 0 {
			c.answerQueued()
		}
		return len(c.unadmitted) == 0
	})
}

func (t *topic) noRoom(it *item) *Error {
	limit := t.settings.MaxPending
	if across := t.settings.MaxPendingAcrossPartitions; t.pending >= across {
		return &Error{Code: CodeTopicFull, Detail: fmt.Sprintf("the topic %q has %d messages pending; retry shortly, "+
			"or raise --max-pending-across-partitions", t.name, across)}
	}
	which := "every writable partition"
	if p := t.partitionOf(it.message); p != nil {
		which = fmt.Sprintf("partition %d (%s, queue %d)", p.index, p.queue.Broker, p.queue.ID)
	}
	return &Error{Code: CodePartitionFull, Detail: fmt.Sprintf("%s of the topic %q has %d messages pending; "+
		"retry shortly, or raise --max-pending", which, t.name, limit)}
}

func noWriteQueue(topic string) *Error {
	return &Error{Code: CodePartitionUnavailable, Detail: fmt.Sprintf("no broker takes writes for the topic %q; "+
		"check that a master is up, and that it and the topic have write permission", topic)}
}

func partitionGone() *Error {
	return &Error{Code: CodePartitionUnavailable, Detail: "the topic shrank while the message waited, " +
		"and its partition is gone; send it to another"}
}
