package spool

import (
	"bufio"
	"errors"
	"io"
	"math"
	"os"
	"slices"
	"sync"

	"mqgateway/producerpool"
)

// A segment is one file of records.
type segment struct {
	name   string
	serial uint64
	// It holds the sequence numbers from first to below limit. A failed write may have left records
	// beyond that, whose numbers the next segment uses again.
	first, limit uint64
	// size is how much may be read. bytes also counts what a failed write may have left.
	size, bytes int64
}

// A series is a topic's segments of one kind, oldest first. Reading is safe at any time. Its owner
// must not let append overlap with another append, or with the removal of the last segment.
type series struct {
	*store
	topic string
	kind  kind
	usage *usage

	mu       sync.Mutex
	segments []segment
	// end is the sequence number of the next record.
	end uint64
	// appendable is set if this process wrote the last segment, and without an error.
	appendable bool
}

// bounds returns the first sequence number on disk, and the end.
func (s *series) bounds() (first, end uint64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.segments) == 0 {
		return s.end, s.end
	}
	return s.segments[0].first, s.end
}

// after returns the first segment that may hold this sequence number or a higher one.
func (s *series) after(sequence uint64) (segment, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, candidate := range s.segments {
		if candidate.limit > max(sequence, candidate.first) {
			return candidate, true
		}
	}
	return segment{}, false
}

// before returns the segments that hold only lower sequence numbers. The one that append would use is among them only withLast.
func (s *series) before(sequence uint64, withLast bool) []segment {
	s.mu.Lock()
	defer s.mu.Unlock()
	n := 0
	for n < len(s.segments) && s.segments[n].limit <= sequence && (withLast || !s.appendable || n < len(s.segments)-1) {
		n++
	}
	return slices.Clone(s.segments[:n])
}

func (s *series) all() []segment { return s.before(math.MaxUint64, true) }

func (s *series) remove(old segment) error {
	if err := removeFile(s.dir, old.name); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if i := slices.IndexFunc(s.segments, func(other segment) bool { return other.serial == old.serial }); i >= 0 {
		s.appendable = s.appendable && i < len(s.segments)-1
		s.usage.add(-s.segments[i].bytes)
		s.segments = slices.Delete(s.segments, i, i+1)
	}
	return nil
}

// errMaybeWritten is part of an error of append if the records may come back after a restart.
var errMaybeWritten = errors.New("the write could not be undone")

// append writes the records, and syncs them. It takes over their size, which the caller has added to the usage.
func (s *series) append(size int64, records func(*recordWriter)) error {
	last, file, err := s.openLast()
	if err != nil {
		s.usage.add(-size)
		return err
	}
	defer file.Close()

	w := s.newWriter(io.NewOffsetWriter(file, last.size), last)
	defer s.writers.Put(w)
	records(w)
	if err = w.out.Flush(); err == nil {
		err = file.Sync()
	}
	if err == nil {
		s.changeLast(func(last *segment) {
			last.size, last.bytes, last.limit = last.size+size, last.bytes+size, w.sequence
			s.end, s.appendable = w.sequence, last.size < s.segmentBytes()
		})
		return nil
	}
	// After a failed sync the file's cached pages cannot be trusted, so it is not appended to again.
	if file.Truncate(last.size) != nil || file.Sync() != nil {
		s.changeLast(func(last *segment) { last.bytes, s.appendable = last.bytes+size, false })
		return errors.Join(err, errMaybeWritten)
	}
	s.usage.add(-size)
	s.seal(last)
	return err
}

// seal ends the appends to the last segment, and removes it if it is empty. So a full disk does not gather files.
func (s *series) seal(last segment) {
	s.changeLast(func(*segment) { s.appendable = false })
	if last.size == 0 {
		_ = s.remove(last) // An empty segment does no harm, and goes with the delivered ones.
	}
}

func (s *series) changeLast(change func(last *segment)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change(&s.segments[len(s.segments)-1])
}

// openLast opens the segment to append to. A new one is in the synced directory before it gets a record.
func (s *series) openLast() (last segment, file File, err error) {
	s.mu.Lock()
	appendable, end := s.appendable, s.end
	if appendable {
		last = s.segments[len(s.segments)-1]
	}
	s.mu.Unlock()
	if appendable {
		if file, err = s.dir.Open(last.name, os.O_WRONLY); err != nil {
			s.seal(last)
		}
		return last, file, err
	}

	name := fileName{topic: s.topic, kind: s.kind, serial: s.serial.Add(1), first: end}
	last = segment{name: name.String(), serial: name.serial, first: end, limit: end}
	if file, err = s.dir.Open(last.name, os.O_WRONLY|os.O_CREATE|os.O_EXCL); err != nil {
		return last, nil, err
	}
	s.mu.Lock()
	s.segments, s.appendable = append(s.segments, last), true
	s.mu.Unlock()
	if err = s.dir.Sync(); err != nil {
		file.Close()
		s.seal(last)
	}
	return last, file, err
}

// A recordWriter numbers records and buffers them. Its errors come from out.Flush.
type recordWriter struct {
	out              *bufio.Writer
	serial, sequence uint64
	scratch          []byte
}

func (s *series) newWriter(to io.Writer, last segment) *recordWriter {
	const bufferBytes = 128 << 10
	w, ok := s.writers.Get().(*recordWriter)
	if !ok {
		w = &recordWriter{out: bufio.NewWriterSize(nil, bufferBytes), scratch: make([]byte, headerBytes)}
	}
	w.out.Reset(to)
	w.serial, w.sequence = last.serial, last.limit
	return w
}

func (w *recordWriter) write(r *Record, m *producerpool.Message) {
	w.scratch = appendFields(w.scratch[:headerBytes], r, m)
	fields := w.scratch[headerBytes:]
	header{
		length: uint32(len(fields) + len(m.Payload)), sequence: w.sequence, accepted: r.Accepted.UnixMilli(),
		bodySum: checksum(checksum(0, fields), m.Payload),
	}.put(w.scratch, w.serial)
	w.sequence++
	_, _ = w.out.Write(w.scratch)
	_, _ = w.out.Write(m.Payload)
}

// recordBytes is how much write adds for a message.
func recordBytes(r *Record, m *producerpool.Message) int64 {
	var scratch [256]byte
	return int64(headerBytes + len(appendFields(scratch[:0], r, m)) + len(m.Payload))
}
