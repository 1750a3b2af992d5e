package spool

import (
	"errors"
	"os"
	"time"

	"mqgateway/producerpool"
)

const (
	// moveRetry is how long marked dead letters stay in place after they could not be moved.
	moveRetry = time.Second
	// scanChunk is how much is read at once when a whole segment is scanned.
	scanChunk = 64 << 10
)

var errNoRoom = errors.New("the spool is full")

// keptSegments are those that are done, but hold dead letters for which there is no space elsewhere.
type keptSegments struct {
	serials map[uint64]bool
	retryAt time.Time
	// letters counts the dead letters that this process has marked and not yet moved.
	letters uint64
}

// A letter is a message that will not be delivered, and where its record is.
type letter struct {
	record  *Record
	message *producerpool.Message
	segment string
	place
}

// bury keeps dead letters in their own files, or else marks them where they are. After an error they must be tried again.
func (l *topicLog) bury(letters []letter) error {
	if l.appendDead(letters...) == nil {
		return nil
	}
	bySegment := map[string][]letter{}
	for _, one := range letters {
		l.state.markedUpTo, bySegment[one.segment] = max(l.state.markedUpTo, one.serial), append(bySegment[one.segment], one)
	}
	for _, some := range bySegment {
		if err := l.setMarks(some, deadMark); err != nil {
			return err
		}
	}
	l.kept.letters += uint64(len(letters))
	return nil
}

// setMarks overwrites the marks of letters in one segment, which needs no free space.
func (l *topicLog) setMarks(letters []letter, mark byte) error {
	file, err := l.dir.Open(letters[0].segment, os.O_WRONLY)
	if err != nil {
		return err
	}
	defer file.Close()
	for _, one := range letters {
		if _, err := file.WriteAt([]byte{mark}, one.offset+markOffset); err != nil {
			return err
		}
	}
	return file.Sync()
}

func (l *topicLog) appendDead(letters ...letter) error {
	var size int64
	for _, one := range letters {
		size += recordBytes(one.record, one.message)
	}
	if !l.usage.takeForDead(size) {
		return errNoRoom
	}
	return l.dead.append(size, func(w *recordWriter) {
		for _, one := range letters {
			w.write(one.record, one.message)
		}
	})
}

// eachMarked visits the intact dead letters that are marked in a segment, a group at a time, until an error.
func (l *topicLog) eachMarked(s segment, visitor func([]letter) error) (visitErr error) {
	var group []letter
	err := scan(l.dir, s, 0, scanChunk, func(sc *scanner) {
		for visitErr == nil && sc.next() {
			one := letter{new(Record), new(producerpool.Message), s.name, place{s.serial, sc.offset}}
			if !sc.header.marked || !l.state.isDone(sc.header.sequence) || !sc.body(one.record, one.message) {
				continue
			}
			if group = append(group, one); sc.end-group[0].offset >= scanChunk {
				group, visitErr = nil, visitor(group)
			}
		}
	})
	if len(group) > 0 {
		visitErr = visitor(group)
	}
	return errors.Join(err, visitErr)
}

// moveMarked moves a segment's dead letters to their own files, and reports whether none is left in it.
func (l *topicLog) moveMarked(s segment, now time.Time) bool {
	if l.kept.serials[s.serial] && now.Before(l.kept.retryAt) {
		return false
	}
	err := l.eachMarked(s, func(group []letter) error {
		if err := l.appendDead(group...); err != nil {
			return err
		}
		l.kept.letters -= min(l.kept.letters, uint64(len(group)))
		_ = l.setMarks(group, 0) // Then the letters may be moved twice, which is better than keeping the segment.
		return nil
	})
	if err == nil {
		delete(l.kept.serials, s.serial)
		return true
	}
	if l.kept.serials == nil {
		l.kept.serials = map[uint64]bool{}
	}
	l.kept.serials[s.serial], l.kept.retryAt = true, now.Add(moveRetry)
	return false
}

// eachMarkedAnywhere is eachMarked for all segments that can have marks.
func (l *topicLog) eachMarkedAnywhere(visitor func([]letter) error) error {
	for _, s := range l.messages.all() {
		if s.serial > l.state.markedUpTo {
			break
		}
		if err := l.eachMarked(s, visitor); err != nil {
			return err
		}
	}
	return nil
}

// eachDead visits all intact dead letters, until an error.
func (l *topicLog) eachDead(visitor func(letter) error) (visitErr error) {
	first, end := l.dead.bounds()
	missing := end - first
	for _, s := range l.dead.all() {
		err := scan(l.dir, s, 0, scanChunk, func(sc *scanner) {
			for visitErr == nil && sc.next() {
				if one := (letter{record: new(Record), message: new(producerpool.Message)}); sc.body(one.record, one.message) {
					missing, visitErr = missing-min(missing, 1), visitor(one)
				}
			}
		})
		if err = errors.Join(err, visitErr); err != nil {
			return err
		}
	}
	if missing > 0 {
		l.onDamage(l.topic, missing, "dead letters are damaged or missing")
	}
	return l.eachMarkedAnywhere(func(group []letter) error {
		for _, one := range group {
			if err := visitor(one); err != nil {
				return err
			}
		}
		return nil
	})
}

// deadLetters counts those in their own files, and those that this process has marked.
func (l *topicLog) deadLetters() uint64 {
	first, end := l.dead.bounds()
	return end - first + l.kept.letters
}
