package spool

import (
	"errors"
	"sync"
	"time"
)

// A topicLog is one topic's files. One goroutine appends messages, and another reads and removes them.
type topicLog struct {
	*store
	topic          string
	usage          usage
	messages, dead series
	cursor         cursor

	// appending keeps an append apart from the removal of the files that it would use.
	appending sync.Mutex

	// The rest belongs to the reader.
	state checkpoint
	// resume is where a scan for state.next may start. It spares reading a segment from its beginning.
	resume place
	// skipsBadBlocks is passed to the scanners of pending.
	skipsBadBlocks bool
	// leftovers are cursors that are no longer in use.
	leftovers []string
	kept      keptSegments
}

// A place is where a record begins.
type place struct {
	serial uint64
	offset int64
}

func (s *store) newLog(topic string) *topicLog {
	l := &topicLog{store: s, topic: topic, usage: usage{store: s}}
	l.messages = series{store: s, topic: topic, kind: messagesKind, usage: &l.usage}
	l.dead = series{store: s, topic: topic, kind: deadKind, usage: &l.usage}
	l.cursor = cursor{store: s, topic: topic, usage: &l.usage}
	return l
}

// append is series.append for the messages.
func (l *topicLog) append(size int64, records func(*recordWriter)) error {
	l.appending.Lock()
	defer l.appending.Unlock()
	if err := l.cursor.ensure(); err != nil {
		l.usage.add(-size)
		return err
	}
	return l.messages.append(size, records)
}

func (l *topicLog) end() uint64 {
	_, end := l.messages.bounds()
	return end
}

// left counts the messages that wait for delivery.
func (l *topicLog) left() uint64 { return l.state.left(l.end()) }

// A visit is what a visitor of pending makes of a record.
type visit int

const (
	goOn visit = iota
	stopBefore
	damaged
)

// pending visits the records that are not done, in order, as far as the window reaches. Sequence numbers
// that have no intact record are finished, and reported as damage.
func (l *topicLog) pending(chunk int64, visitor func(*scanner) visit) (err error) {
	expected, end, lost, stopped := l.state.next, l.end(), uint64(0), false
	for !stopped && err == nil && expected < end {
		s, ok := l.messages.after(expected)
		if !ok {
			lost += l.state.skip(expected, end)
			break
		}
		from := int64(0)
		if l.resume.serial == s.serial {
			from = l.resume.offset
		}
		err = scan(l.dir, s, from, chunk, func(sc *scanner) {
			for sc.skipsBadBlocks = l.skipsBadBlocks; !stopped && sc.next(); {
				sequence := sc.header.sequence
				if sequence < expected {
					continue
				}
				lost, expected = lost+l.state.skip(expected, sequence), sequence
				if l.state.isDone(sequence) {
					expected++
				} else if stopped = !l.state.inWindow(sequence); !stopped {
					outcome := visitor(sc)
					if stopped = outcome == stopBefore; outcome == goOn {
						expected++
					}
				}
			}
		})
		if !stopped && err == nil {
			lost, expected = lost+l.state.skip(expected, s.limit), s.limit
		}
	}
	if lost > 0 {
		l.onDamage(l.topic, lost, "records are damaged or missing, and cannot be delivered")
	}
	return err
}

// peek returns the header of the first record that is not done.
func (l *topicLog) peek() (first header, found bool, err error) {
	const chunk = 4 << 10
	err = l.pending(chunk, func(sc *scanner) visit {
		first, found, l.resume = sc.header, true, place{sc.segment.serial, sc.offset}
		return stopBefore
	})
	return first, found, err
}

// saveCursor creates no file for a topic that has only dead letters.
func (l *topicLog) saveCursor() error {
	first, end := l.messages.bounds()
	if l.state.end = end; first == end && !l.cursor.exists.Load() {
		return nil
	}
	return l.cursor.save(l.state)
}

// trim removes the segments that are done. Removing frees space, so it goes on if the cursor cannot be saved.
func (l *topicLog) trim(withLast bool) error {
	if withLast {
		l.appending.Lock()
		defer l.appending.Unlock()
	}
	done := l.messages.before(l.state.next, withLast)
	if len(done) == 0 {
		return nil
	}
	errs := []error{l.saveCursor()}
	for _, s := range done {
		if s.serial <= l.state.markedUpTo && !l.moveMarked(s, time.Now()) {
			continue
		}
		errs = append(errs, l.messages.remove(s))
	}
	return errors.Join(errs...)
}

// retire removes all files but the dead letters, if nothing is left to deliver. It reports whether they are gone.
func (l *topicLog) retire() (gone bool, err error) {
	trimErr := l.trim(true)
	l.appending.Lock()
	defer l.appending.Unlock()
	if l.left() > 0 || len(l.messages.all()) > 0 {
		return false, trimErr
	}
	// Segments that came back without their cursor would be delivered again.
	if err := l.dir.Sync(); err != nil {
		return false, err
	}
	if err := errors.Join(l.removeLeftovers(), l.cursor.remove(l.state)); err != nil {
		return false, err
	}
	return true, nil
}

func (l *topicLog) removeLeftovers() error {
	for ; len(l.leftovers) > 0; l.leftovers = l.leftovers[1:] {
		if err := removeFile(l.dir, l.leftovers[0]); err != nil {
			return err
		}
	}
	return nil
}
