package spool

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"mqgateway/producerpool"
)

// Files are a spool that this process does not deliver from. Its methods that only read work beside a
// running gateway, whose cursors on disk are up to half a second old. The others need the lock.
type Files struct{ logs []*topicLog }

// ReadFiles changes nothing. It calls onDamage for what it finds damaged, perhaps from several goroutines at once.
func ReadFiles(dir Dir, onDamage func(topic string, count uint64, what string)) (*Files, error) {
	s := &store{dir: dir, maxBytes: 1 << 62, onDamage: onDamage}
	listed, err := s.list()
	if err != nil {
		return nil, err
	}
	logs, err := s.load(listed)
	return &Files{logs}, err
}

// Topics lists those with files, sorted by name.
func (f *Files) Topics() (names []string) {
	for _, l := range f.logs {
		names = append(names, l.topic)
	}
	return names
}

func (f *Files) log(topic string) *topicLog {
	return f.logs[slices.IndexFunc(f.logs, func(l *topicLog) bool { return l.topic == topic })]
}

// Stats describes one of the Topics.
func (f *Files) Stats(topic string) (TopicStats, error) {
	l := f.log(topic)
	stats := TopicStats{Topic: topic, Messages: int64(l.left()), Bytes: l.usage.bytes.Load(), DeadLetters: int64(l.deadLetters())}
	// This does not use peek, which would report a segment that a running gateway has just delivered as missing.
	var err error
	for s, ok := l.messages.after(l.state.next); ok && stats.Oldest == 0 && err == nil; s, ok = l.messages.after(s.limit) {
		err = scan(l.dir, s, 0, scanChunk, func(sc *scanner) {
			for sc.skipsBadBlocks = true; stats.Oldest == 0 && sc.next(); {
				if !l.state.isDone(sc.header.sequence) {
					stats.Oldest = max(time.Since(time.UnixMilli(sc.header.accepted)), time.Millisecond)
				}
			}
		})
	}
	return stats, errors.Join(err, l.eachMarkedAnywhere(func(group []letter) error {
		stats.DeadLetters += int64(len(group))
		return nil
	}))
}

// EachDead visits the dead letters of one of the Topics, until an error.
func (f *Files) EachDead(topic string, visit func(*Record, *producerpool.Message) error) error {
	return f.log(topic).eachDead(func(one letter) error { return visit(one.record, one.message) })
}

// ClearDead removes the dead letters of one of the Topics.
func (f *Files) ClearDead(topic string) error {
	l := f.log(topic)
	errs := []error{l.eachMarkedAnywhere(func(group []letter) error { return l.setMarks(group, 0) })}
	for _, s := range l.dead.all() {
		errs = append(errs, l.dead.remove(s))
	}
	return l.finishChange(errors.Join(errs...))
}

// Drop discards the undelivered messages of one of the Topics. Its dead letters stay.
func (f *Files) Drop(topic string) error {
	l := f.log(topic)
	l.state.progress = progress{next: l.end()}
	return l.finishChange(nil)
}

// finishChange removes the files that are no longer needed, and makes the change last.
func (l *topicLog) finishChange(err error) error {
	if err == nil {
		_, err = l.retire()
	}
	if err = errors.Join(err, l.dir.Sync()); err != nil {
		return fmt.Errorf("changing the spool %s: %w", l.dir, err)
	}
	return nil
}
