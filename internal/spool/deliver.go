package spool

import (
	"context"
	"log/slog"
	"math/rand/v2"
	"time"

	"mqgateway/internal/wait"
	"mqgateway/producerpool"
)

const (
	// saveEvery bounds the deliveries that a crash can repeat.
	saveEvery = 500 * time.Millisecond
	// idleTime is how long an empty topic keeps its files, since creating them takes three more syncs.
	idleTime = 10 * time.Second
	// gatherTime spaces the rounds of a topic that keeps up with its callers. Brokers and the disk charge
	// by the request, so many tiny rounds would take the CPU from the callers.
	gatherTime = 20 * time.Millisecond
	// The pause after a failed round doubles from firstPause to lastPause.
	firstPause, lastPause = 25 * time.Millisecond, time.Second
	// It goes on to lastUnknownPause while each round may store second copies.
	lastUnknownPause = 30 * time.Second
	// stuckAfter is how long failures must last before they are logged, and before a drain gives up.
	stuckAfter = time.Second
)

// A delivery sends one topic's records on, a round at a time, and removes the files that are done.
type delivery struct {
	*queue
	spool *Spool
	// limit bounds the records of the next round.
	limit int
	// oldest is when the first record that is not done was accepted, and failure is why the last round left it.
	oldest  time.Time
	failure *producerpool.Error

	// unknownRounds counts those in a row that had an unknown outcome, and did not finish the first record.
	unknownRounds int
	// These are zero unless reads fail, or the topic lacks a message's partition.
	unreadableSince, noPartitionSince time.Time

	// caughtUp is set if the round that began at roundAt finished all that was there.
	caughtUp         bool
	roundAt, savedAt time.Time
	// stuck and diskFailing are set once that has been logged.
	stuck, diskFailing bool
}

// startDelivery needs mu.
func (s *Spool) startDelivery(q *queue) {
	if q.delivering {
		return
	}
	q.delivering = true
	s.delivering.Add(1)
	s.workers.Go(func() {
		defer s.delivering.Add(-1)
		(&delivery{queue: q, spool: s, limit: window}).run()
	})
}

func (d *delivery) run() {
	d.upkeep(d.removeLeftovers)
	for d.deliverAll() {
		if !d.awaitAppend() {
			return
		}
	}
	d.upkeep(d.saveCursor)
}

// deliverAll returns true once nothing is left, and false if the spool stops first.
func (d *delivery) deliverAll() bool {
	s, pause, movedAt, draining := d.spool, firstPause, time.Now(), false
	for d.left() > 0 {
		if s.running.Err() != nil {
			return false
		}
		if !draining && s.accepting.Err() != nil {
			draining, pause, movedAt = true, firstPause, time.Now()
		}
		if rest := gatherTime - time.Since(d.roundAt); rest > 0 && d.caughtUp && !d.isAwaited() {
			_ = wait.For(s.accepting, rest)
		}
		before, end := d.state.progress, d.end()
		d.roundAt = time.Now()
		d.failure = d.round()
		d.caughtUp = d.state.next >= end
		d.show()
		d.tidy()
		if d.state.progress != before {
			pause, movedAt = firstPause, time.Now()
		}
		if d.failure == nil {
			continue
		}
		if d.unknownRounds == 0 {
			pause = min(pause, lastPause)
		}
		interrupt := s.accepting
		if stuck := time.Since(movedAt) >= stuckAfter; stuck && draining {
			return false
		} else if draining {
			interrupt, pause = s.running, min(pause, stuckAfter/4)
		} else if stuck && !d.stuck {
			d.stuck = true
			s.log(slog.LevelWarn, "the spool cannot deliver; it keeps the messages, and keeps trying",
				"topic", d.topic, "messages", d.left(), "code", string(d.failure.Code), "cause", d.failure.Error())
		}
		d.pause(interrupt, pause-rand.N(pause/4))
		pause = min(2*pause, lastUnknownPause)
	}
	d.noPartitionSince = time.Time{}
	if d.stuck {
		d.stuck = false
		s.log(slog.LevelInfo, "the spool has delivered its backlog", "topic", d.topic)
	}
	return true
}

// pause saves the cursor first if that would be overdue afterwards.
func (d *delivery) pause(ctx context.Context, length time.Duration) {
	if length >= saveEvery/2 {
		d.upkeep(d.saveCursor)
	}
	_ = wait.For(ctx, length)
}

// awaitAppend returns true when there is more to deliver, and false once the delivery has ended.
func (d *delivery) awaitAppend() bool {
	s, idleSince := d.spool, time.Now()
	for d.left() == 0 {
		draining := s.accepting.Done()
		stopping := s.accepting.Err() != nil
		if !d.isWriting() && (stopping || time.Since(idleSince) >= idleTime) {
			gone := false
			d.upkeep(func() (err error) { gone, err = d.retire(); return err })
			if d.show(); (gone || stopping) && d.leave(gone) {
				return false
			}
		}
		if stopping {
			draining = nil // The last append ends this wait.
		}
		select {
		case <-d.appended:
		case <-draining:
		case <-time.After(saveEvery - min(time.Since(d.savedAt), saveEvery)):
			d.tidy()
			d.show()
		}
	}
	return true
}

// isAwaited reports whether a request waits for the backlog.
func (d *delivery) isAwaited() bool {
	d.spool.mu.Lock()
	defer d.spool.mu.Unlock()
	return d.advanced != nil
}

func (d *delivery) isWriting() bool {
	d.spool.mu.Lock()
	defer d.spool.mu.Unlock()
	return d.writing
}

// leave ends the delivery, unless a request has come meanwhile.
func (d *delivery) leave(filesGone bool) bool {
	s := d.spool
	s.mu.Lock()
	defer s.mu.Unlock()
	if d.writing || d.left() > 0 || filesGone && d.cursor.exists.Load() {
		return false
	}
	if d.delivering = false; filesGone && d.usage.bytes.Load() == 0 {
		delete(s.queues, d.topic)
		s.store.topics.Store(int64(len(s.queues)))
	}
	return true
}

// tidy saves the cursor when that is due, and removes segments that are done.
func (d *delivery) tidy() {
	s, due := d.spool, time.Since(d.savedAt) >= saveEvery
	if due {
		d.savedAt = time.Now()
		d.upkeep(d.saveCursor)
	}
	// The last segment goes early only if space is short, because the next append must then create one.
	withLast := due && (s.store.used.Load() > s.store.maxBytes/2 || !s.HasRoom())
	if len(d.messages.before(d.state.next, withLast)) > 0 {
		d.upkeep(func() error { return d.trim(withLast) })
	}
}

// upkeep does work whose failure loses nothing. It is tried again later.
func (d *delivery) upkeep(work func() error) {
	var err error
	if d.spool.useDisk(func() { err = work() }); err != nil && !d.diskFailing {
		d.diskFailing = true
		d.spool.log(slog.LevelWarn, "the spool cannot record its progress or free space, so a restart may repeat deliveries; check its disk",
			"topic", d.topic, "error", err)
	}
}

// show makes the delivery's state visible, and wakes the requests that wait for it.
func (d *delivery) show() {
	d.spool.mu.Lock()
	defer d.spool.mu.Unlock()
	now, shown := time.Now(), &d.shown
	if shown.next != d.state.next {
		shown.next, shown.movedAt = d.state.next, now
		if d.advanced != nil {
			close(d.advanced)
			d.advanced = nil
		}
	}
	shown.ahead, shown.deadLetters = d.state.ahead(), d.deadLetters()
	shown.oldest, shown.failure, shown.failedAt = d.oldest, d.failure, now
	if d.left() == 0 {
		shown.oldest, shown.failure = time.Time{}, nil
	}
}
