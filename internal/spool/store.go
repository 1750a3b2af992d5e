package spool

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/errgroup"
)

const (
	minSegmentBytes, maxSegmentBytes = 4 << 10, 4 << 20
	// parallelLoads is how many topics are read at once at the start.
	parallelLoads = 16
)

// A store is what the files of all topics share.
type store struct {
	dir      Dir
	maxBytes int64
	used     atomic.Int64
	// topics counts those that have files.
	topics  atomic.Int64
	serial  atomic.Uint64
	writers sync.Pool // of *recordWriter
	// onDamage is told of each loss once.
	onDamage func(topic string, count uint64, what string)
}

// segmentBytes is where a segment ends. Space comes back only by whole segments, so all topics'
// last ones together should take a small part of the spool.
func (s *store) segmentBytes() int64 {
	return min(max(s.maxBytes/8/max(s.topics.Load(), 1), minSegmentBytes), maxSegmentBytes)
}

type listedFile struct {
	fileName
	size int64
}

// list returns each topic's files, oldest first. Other files are left alone.
func (s *store) list() (map[string][]listedFile, error) {
	sizes, err := s.dir.List()
	if err != nil {
		return nil, unusable(s.dir, err)
	}
	byTopic, highest := map[string][]listedFile{}, uint64(0)
	for text, size := range sizes {
		if version := versionOf(text); version > formatVersion {
			return nil, fmt.Errorf("the spool %s has format version %d (see %q), and this gateway reads up to version %d; "+
				"run the newer gateway until the spool is empty, or give this one another --spool-dir", s.dir, version, text, formatVersion)
		}
		if name, ok := parseName(text); ok {
			byTopic[name.topic], highest = append(byTopic[name.topic], listedFile{name, size}), max(highest, name.serial)
		}
	}
	for _, files := range byTopic {
		slices.SortFunc(files, func(a, b listedFile) int { return cmp.Compare(a.serial, b.serial) })
	}
	s.serial.Store(highest + rand.Uint64N(1<<32)) // The checksums start from it, so callers must not be able to guess it.
	return byTopic, nil
}

// load opens the listed topics, sorted by name. It changes nothing, and reads only each topic's cursor and last record.
func (s *store) load(byTopic map[string][]listedFile) ([]*topicLog, error) {
	var logs []*topicLog
	var loads errgroup.Group
	loads.SetLimit(parallelLoads)
	for _, topic := range slices.Sorted(maps.Keys(byTopic)) {
		l := s.newLog(topic)
		logs = append(logs, l)
		loads.Go(func() error { return l.load(byTopic[topic]) })
	}
	if err := loads.Wait(); err != nil {
		return nil, unusable(s.dir, err)
	}
	return logs, nil
}

func (l *topicLog) load(files []listedFile) error {
	for _, file := range files {
		if file.kind == cursorKind {
			l.leftovers = append(l.leftovers, file.String())
		}
	}
	intactSlots := 0
	// Only the newest counts. The numbers of an older one are from before the topic's log was last empty.
	if newest := len(l.leftovers) - 1; newest >= 0 {
		var err error
		if intactSlots, err = l.cursor.load(l.leftovers[newest]); err != nil {
			return err
		}
		if l.cursor.exists.Load() {
			l.leftovers = l.leftovers[:newest]
		}
	}
	l.state = l.cursor.latest
	if err := cmp.Or(l.messages.load(files, l.state.end), l.dead.load(files, 0)); err != nil {
		return err
	}
	first, end := l.messages.bounds()
	if intactSlots == 0 {
		l.state = checkpoint{progress: progress{next: first}, end: end}
		l.cursor.latest = l.state
	}
	if intactSlots < 2 && first < end {
		l.onDamage(l.topic, 1, "the cursor is missing or damaged, so messages that were delivered may be delivered again")
	}
	return nil
}

// load takes the series' segments from a topic's files. Its end is at least leastEnd.
func (s *series) load(files []listedFile, leastEnd uint64) error {
	for _, file := range files {
		if file.kind != s.kind {
			continue
		}
		if n := len(s.segments); n > 0 {
			s.segments[n-1].limit = file.first
		}
		s.segments = append(s.segments, segment{
			name: file.String(), serial: file.serial, first: file.first, limit: math.MaxInt64, size: file.size, bytes: file.size,
		})
		s.usage.add(file.size)
	}
	if s.end = leastEnd; len(s.segments) == 0 {
		return nil
	}
	last := &s.segments[len(s.segments)-1]
	end, err := s.findEnd(*last)
	s.end = max(s.end, end)
	last.limit = s.end
	return err
}

// findEnd reads ever more of a segment's tail, until that has a record. Bytes after the last one count as a damaged record.
func (s *series) findEnd(last segment) (end uint64, err error) {
	const firstTail = 16 << 10
	end, lastByte, badUpTo := last.first, int64(0), int64(0)
	for tail, from := int64(firstTail), last.size; from > 0 && lastByte == 0 && err == nil; tail *= 8 {
		from = max(0, last.size-tail)
		err = scan(s.dir, last, from, firstTail, func(sc *scanner) {
			for sc.skipsBadBlocks = true; sc.next(); {
				end, lastByte = max(end, sc.header.sequence+1), sc.end
			}
			badUpTo = max(badUpTo, sc.badUpTo)
		})
	}
	if lastByte < last.size {
		// A bad block may be readable later, so the numbers of all records that could be in it must stay free.
		end += 1 + uint64(max(0, badUpTo-lastByte)/headerBytes)
	}
	return end, err
}
