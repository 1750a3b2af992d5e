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
	// partitionTime is how long a message waits for a partition that its topic lacks. Its broker may be about to come back.
	partitionTime = 5 * time.Minute
)

// prepare returns the messages that can be sent. None of them overtakes one that must wait.
func (d *delivery) prepare(b batch, dead *deadLetters) (ready batch, held *producerpool.Error) {
	config, deadline := &d.spool.config, time.Now().Add(roundTime/2)
	ready = batch{entries: make([]*entry, 0, len(b.entries)), messages: b.messages[:0]}
	for i, e := range b.entries {
		m := &b.messages[i]
		if held != nil && m.HasPartition {
			continue
		}
		err := config.Pool.Prepare(d.topic, m)
		if err == nil {
			err = config.Check(d.spool.running, d.topic, m, deadline)
		}
		switch cause := producerpool.RouteError(err); {
		case cause == nil:
			ready.entries, ready.messages = append(ready.entries, e), append(ready.messages, *m)
		case !isFinal(cause):
			return ready, cause
		case cause.Field == "partition" && d.awaitsPartition():
			held = cause
		default:
			dead.add(e, *m, cause)
		}
	}
	return ready, held
}

// awaitsPartition gives a whole backlog one wait, and not each of its messages.
func (d *delivery) awaitsPartition() bool {
	if d.noPartitionSince.IsZero() {
		d.noPartitionSince = time.Now()
	}
	return time.Since(d.noPartitionSince) < partitionTime
}

// send publishes the batch, and finishes what was stored.
func (d *delivery) send(b batch, dead *deadLetters) (failure *producerpool.Error) {
	if len(b.messages) == 0 {
		return nil
	}
	head := d.state.next
	results, err := d.publish(d.spool.running, b)
	if err != nil {
		return producerpool.RouteError(err)
	}
	unknown := d.logUnknown(results)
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
	// If the same records keep ending unknown, each try may store a copy. So only the first is tried again.
	if d.unknownRounds++; !unknown || d.state.next != head {
		d.unknownRounds = 0
	} else if d.unknownRounds > 1 {
		d.limit = 1
	}
	if settled == 0 {
		return cmp.Or(failure, heldBack)
	}
	return failure
}

// logUnknown explains the second copies that consumers may get, and reports whether there can be any.
func (d *delivery) logUnknown(results []producerpool.Result) bool {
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
	return len(unknown) > 0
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
