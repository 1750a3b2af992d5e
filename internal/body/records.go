package body

import (
	"bufio"
	"bytes"
	"errors"
	"io"
)

// Window is how much is read at once. Only a longer record has to ask for memory.
const Window = 32 << 10

// A framing finds where records begin and end.
type framing interface {
	// scan consumes n bytes, of which content belongs to the record, and reports whether that has ended.
	scan(window []byte) (content []byte, n int, ended bool, err error)
	// end is told that the stream is over. It fails if that leaves something unfinished.
	end() error
}

// A Reader returns one record after another.
type Reader struct {
	in       *bufio.Reader
	framing  framing
	limit    int
	memory   Memory
	skipping bool
	cutShort bool
}

// Lines returns a Reader of lines of up to limit bytes. Each keeps its line end.
// Before a record takes more than Window bytes, memory is asked for them.
func Lines(from io.Reader, limit int, memory Memory) *Reader {
	return &Reader{in: bufio.NewReaderSize(from, Window), framing: lines{}, limit: limit, memory: memory}
}

// Elements is Lines for the elements of one JSON array. It does not check that they are valid JSON.
func Elements(from io.Reader, limit int, memory Memory) *Reader {
	r := Lines(from, limit, memory)
	r.framing = &array{}
	return r
}

// Next returns a record that the caller may keep, or io.EOF. A record that a failed read cut short is never returned.
// After ErrTooLong, the next call skips the rest of that record.
func (r *Reader) Next() ([]byte, error) {
	var record []byte
	for granted := 0; ; {
		if _, err := r.in.Peek(1); err != nil {
			return r.last(record, err)
		}
		window, _ := r.in.Peek(r.in.Buffered())
		content, n, ended, err := r.framing.scan(window)
		if err != nil {
			return nil, err
		}
		_, _ = r.in.Discard(n) // They are buffered.

		size := len(record) + len(content)
		switch {
		case r.skipping:
			r.skipping = !ended
			continue
		case size > r.limit:
			r.skipping = !ended
			return nil, ErrTooLong
		case size > Window && size > granted:
			room := min(size+size/2, r.limit)
			if err := r.memory.Grow(int64(room - granted)); err != nil {
				return nil, err
			}
			record, granted = append(make([]byte, 0, room), record...), room
		}
		if record = append(record, content...); ended {
			return record, nil
		}
	}
}

// CutShort reports whether a read failed in the middle of a record.
func (r *Reader) CutShort() bool { return r.cutShort }

func (r *Reader) last(record []byte, cause error) ([]byte, error) {
	if !errors.Is(cause, io.EOF) {
		r.cutShort = len(record) > 0
		return nil, cause
	}
	if err := r.framing.end(); err != nil {
		return nil, err
	}
	if len(record) == 0 {
		return nil, io.EOF
	}
	return record, nil
}

type lines struct{}

func (lines) scan(window []byte) (content []byte, n int, ended bool, err error) {
	if at := bytes.IndexByte(window, '\n'); at >= 0 {
		return window[:at+1], at + 1, true, nil
	}
	return window, len(window), false, nil
}

func (lines) end() error { return nil }
