package spool

import (
	"cmp"
	"time"

	"mqgateway/producerpool"
)

const (
	parallelRounds, turnTime = 64, 50 * time.Millisecond
	// badBlockTime is how long reads must fail before their records count as damaged.
	badBlockTime = time.Minute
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
		return d.readFailed(err)
	} else if !found {
		d.readWorked()
		return nil
	}
	d.oldest = time.UnixMilli(first.accepted)
	d.show()

	// The route comes first, so that a topic that cannot be sent to holds no memory.
	limit, failure := d.roomInPool()
	if failure != nil {
		d.readWorked()
		return failure
	}
	defer s.awaitTurn()()
	memory, err := s.memory.take(s.running, s.delivering.Load(), first.size()+messageOverhead)
	if err != nil {
		return shuttingDown()
	}
	defer memory.shrink(0)
	var b batch
	s.useDisk(func() { b, err = d.readBatch(min(limit, d.limit), memory.bytes) })
	if memory.shrink(b.bytes); err != nil && len(b.entries) == 0 { // Otherwise the next round meets the error.
		return d.readFailed(err)
	}
	d.readWorked()
	defer d.noteFirstLeft(b.entries)

	var dead deadLetters
	b, held := d.prepare(b, &dead)
	failure = cmp.Or(d.send(b, &dead), held)
	return cmp.Or(d.buryAll(&dead), failure)
}

// awaitTurn keeps a thousand topics from sending at once, which would take as many goroutines in each stage.
// A turn ends by itself after turnTime, so that stuck topics do not hold up the others.
func (s *Spool) awaitTurn() (end func()) {
	s.turns <- struct{}{}
	timer := time.AfterFunc(turnTime, func() { <-s.turns })
	return func() {
		if timer.Stop() {
			<-s.turns
		}
	}
}

// readFailed lets the next round pass over bad blocks, once they have failed for long on a disk that otherwise works.
func (d *delivery) readFailed(cause error) *producerpool.Error {
	if d.unreadableSince.IsZero() {
		d.unreadableSince = time.Now()
	} else if time.Since(d.unreadableSince) >= badBlockTime {
		d.spool.useDisk(func() { d.skipsBadBlocks = d.cursor.rewrite() == nil })
	}
	return refusal(codeUnavailable, "the spool cannot be read (%v); check its disk", cause)
}

func (d *delivery) readWorked() { d.skipsBadBlocks, d.unreadableSince = false, time.Time{} }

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
