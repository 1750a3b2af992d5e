package spool

import (
	"cmp"
	"context"
	"log/slog"
	"time"

	"mqgateway/producerpool"
)

const (
	// roundTime bounds the wait for brokers. What is unanswered by then is sent again.
	roundTime = 10 * time.Second
	// messageOverhead is about what a message takes here and in the later stages, apart from its record.
	messageOverhead = 1024
	maxReadChunk    = 256 << 10
)

// An entry is a record that one round has read.
type entry struct {
	Record
	place
	segment  string
	sequence uint64
	spool    producerpool.SpoolEntry
}

// A batch is what one round has read. entries[i] belongs to messages[i].
type batch struct {
	entries  []*entry
	messages []producerpool.Message
	// bytes is about the memory that they hold until the round ends.
	bytes int64
}

// round reads the first records that are not done, sends them, and notes their results. It returns
// why one of them must be tried again after a pause, or nil.
func (d *delivery) round() *producerpool.Error {
	s := d.spool
	var first header
	var found bool
	var err error
	s.useDisk(func() { first, found, err = d.peek() })
	if err != nil {
		return readFailed(err)
	} else if !found {
		return nil
	}
	d.oldest = time.UnixMilli(first.accepted)
	d.show()

	// The route comes first, so that a topic that cannot be sent to holds no memory.
	limit, failure := d.roomInPool()
	if failure != nil {
		return failure
	}
	memory, err := s.memory.take(s.running, s.delivering.Load(), first.size()+messageOverhead)
	if err != nil {
		return shuttingDown()
	}
	defer memory.shrink(0)
	var b batch
	s.useDisk(func() { b, err = d.readBatch(min(limit, d.limit), memory.bytes) })
	if memory.shrink(b.bytes); err != nil && len(b.entries) == 0 { // Otherwise the next round meets the error.
		return readFailed(err)
	}
	defer d.noteFirstLeft(b.entries)

	var dead deadLetters
	b, held := d.prepare(b, &dead)
	failure = cmp.Or(d.send(b, &dead), held)
	return cmp.Or(d.buryAll(&dead), failure)
}

// roomInPool returns how many messages a round may have, so that other requests still find room.
func (d *delivery) roomInPool() (int, *producerpool.Error) {
	s := d.spool
	snapshot, err := s.config.Routes.Get(s.running, d.topic)
	if err != nil {
		return 0, producerpool.RouteError(err)
	}
	settings := s.config.Pool.Settings(d.topic)
	return max(1, min(settings.MaxPendingAcrossPartitions, settings.MaxPending*len(snapshot.Route.Queues))/2), nil
}

// readBatch takes up to limit records, within that much memory. The first is always taken.
func (l *topicLog) readBatch(limit int, share int64) (b batch, err error) {
	limit = int(min(int64(limit), int64(l.left()), share/messageOverhead+1))
	entries := make([]entry, limit)
	b.entries, b.messages = make([]*entry, 0, limit), make([]producerpool.Message, limit)
	var counted *scanner
	var countedBytes int64
	err = l.pending(min(share/4, maxReadChunk), func(sc *scanner) visit {
		n := len(b.entries)
		if n == limit || n > 0 && b.bytes+sc.header.size()+messageOverhead > share {
			return stopBefore
		}
		e, m := &entries[n], &b.messages[n]
		if !sc.body(&e.Record, m) {
			return damaged
		}
		e.place, e.segment, e.sequence, e.spool.ID = place{sc.segment.serial, sc.offset}, sc.segment.name, sc.header.sequence, e.ID
		m.FromSpool, b.entries = &e.spool, append(b.entries, e)

		if sc != counted {
			counted, countedBytes = sc, 0
		}
		// The fields are copied twice more, when they are parsed and when they are encoded.
		b.bytes += sc.bytesRead - countedBytes + messageOverhead + 2*(int64(sc.header.length)-int64(len(m.Payload)))
		if countedBytes = sc.bytesRead; m.IdempotencyKey != "" {
			b.bytes += messageOverhead
		}
		return goOn
	})
	b.messages = b.messages[:len(b.entries)]
	return b, err
}

// noteFirstLeft spares the next round the records that are done.
func (d *delivery) noteFirstLeft(read []*entry) {
	for _, e := range read {
		if d.resume, d.oldest = e.place, e.Accepted; !d.state.isDone(e.sequence) {
			return
		}
	}
}

// prepare returns the messages that can be sent. They end before the first that must wait, so that none overtakes it.
func (d *delivery) prepare(b batch, dead *deadLetters) (ready batch, held *producerpool.Error) {
	config, deadline := &d.spool.config, time.Now().Add(roundTime/2)
	ready = batch{entries: make([]*entry, 0, len(b.entries)), messages: b.messages[:0]}
	for i, e := range b.entries {
		m := &b.messages[i]
		err := config.Pool.Prepare(d.topic, m)
		if err == nil {
			err = config.Check(d.spool.running, d.topic, m, deadline)
		}
		switch cause := producerpool.RouteError(err); {
		case cause == nil:
			ready.entries, ready.messages = append(ready.entries, e), append(ready.messages, *m)
		case !isFinal(cause), cause.Field == "partition" && e.partitionChecked: // That partition's broker may come back.
			return ready, cause
		default:
			dead.add(e, *m, cause)
		}
	}
	return ready, nil
}

// send publishes the batch, and finishes what was stored.
func (d *delivery) send(b batch, dead *deadLetters) (failure *producerpool.Error) {
	if len(b.messages) == 0 {
		return nil
	}
	results, err := d.publish(d.spool.running, b)
	if err != nil {
		return producerpool.RouteError(err)
	}
	d.logUnknown(results)
	var heldBack *producerpool.Error
	settled := 0
	for i, e := range b.entries {
		switch cause := results[i].Err; {
		case cause == nil:
			d.state.finish(e.sequence)
			settled++
		case isFinal(cause) && cause.Field != "partition": // The layout has just changed, and prepare will judge the number.
			dead.add(e, b.messages[i], cause)
			settled++
		case cause.Code == producerpool.CodePredecessorFailed:
			heldBack = cause
		default:
			failure = cmp.Or(failure, cause)
		}
	}
	// Each dead letter holds back the later messages with its key. If there are many, long rounds are wasted.
	if d.limit = min(4*d.limit, window); heldBack != nil && failure == nil {
		d.limit = min(2*settled+2, window)
	}
	if settled == 0 {
		return cmp.Or(failure, heldBack)
	}
	return failure
}

// logUnknown explains the second copies that consumers may get.
func (d *delivery) logUnknown(results []producerpool.Result) {
	var unknown []*producerpool.Result
	for i := range results {
		if err := results[i].Err; err != nil && err.Code == producerpool.CodeOutcomeUnknown {
			unknown = append(unknown, &results[i])
		}
	}
	if len(unknown) > 0 {
		d.spool.log(slog.LevelWarn, "spooled messages may have been stored, and will be sent again under the same ids",
			"topic", d.topic, "count", len(unknown), "first_id", unknown[0].ID, "cause", unknown[0].Err.Error())
	}
}

// publish goes on saving the cursor while it waits, because one slow broker can hold a round up for long.
func (d *delivery) publish(ctx context.Context, b batch) (results []producerpool.Result, err error) {
	returned := make(chan struct{})
	go func() {
		defer close(returned)
		results, err = d.spool.config.Next.Publish(ctx, &producerpool.Request{
			Topic: d.topic, Messages: b.messages, Deadline: time.Now().Add(roundTime), Wait: true,
			WhenDown: producerpool.WhenDownReject, OnUnknown: producerpool.OnUnknownResend,
		})
	}()
	for tick := time.Tick(saveEvery); ; {
		select {
		case <-returned:
			return results, err
		case <-tick:
			for _, e := range b.entries {
				if e.spool.Stored() {
					d.state.finish(e.sequence)
				}
			}
			d.noteFirstLeft(b.entries)
			d.show()
			d.upkeep(d.saveCursor)
		}
	}
}

// deadLetters are the messages of a round that were refused for good.
type deadLetters struct {
	letters   []letter
	sequences []uint64
	results   []producerpool.Result
}

func (dead *deadLetters) add(e *entry, m producerpool.Message, cause *producerpool.Error) {
	e.Cause = string(cause.Code) + ": " + cause.Error()
	dead.letters, dead.sequences = append(dead.letters, letter{&e.Record, &m, e.segment, e.place}), append(dead.sequences, e.sequence)
	dead.results = append(dead.results, producerpool.Result{Outcome: producerpool.NotStored, ID: e.ID, Err: cause})
}

func (d *delivery) buryAll(dead *deadLetters) *producerpool.Error {
	if len(dead.letters) == 0 {
		return nil
	}
	s := d.spool
	var err error
	if s.useDisk(func() { err = d.bury(dead.letters) }); err != nil {
		return refusal(codeUnavailable, "a dead letter can be neither written nor marked (%v); check the spool's disk", err)
	}
	for _, sequence := range dead.sequences {
		d.state.finish(sequence)
	}
	s.config.OnDead(producerpool.Report{Topic: d.topic, Results: dead.results})
	s.log(slog.LevelWarn, "spooled messages were refused for good; `gateway spool dead TOPIC` prints them",
		"topic", d.topic, "count", len(dead.letters), "first_id", dead.results[0].ID, "cause", dead.letters[0].record.Cause)
	return nil
}
