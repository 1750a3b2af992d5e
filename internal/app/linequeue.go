package app

import (
	"bytes"
	"io"
	"sync"
	"sync/atomic"
	"time"
)

const (
	maxQueuedBytes = 1 << 20
	// lastLinesTimeout is how long an exit waits for a slow reader of the output.
	lastLinesTimeout = 500 * time.Millisecond
)

// A lineQueue is a writer that never blocks, in front of one that may, such as a full pipe.
// Each Write is one line. Its goroutine runs only while there are lines to write.
type lineQueue struct {
	output io.Writer
	// dropped counts the lines that found the queue full, or that the output refused.
	dropped atomic.Int64

	mu    sync.Mutex
	lines [][]byte      // the first is being written
	size  int           // of lines, in bytes
	empty chan struct{} // closed when the last line has been written
}

func (q *lineQueue) Write(line []byte) (int, error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.lines) > 0 && q.size+len(line) > maxQueuedBytes {
		q.dropped.Add(1)
		return len(line), nil
	}
	q.lines, q.size = append(q.lines, bytes.Clone(line)), q.size+len(line)
	if len(q.lines) == 1 {
		q.empty = make(chan struct{})
		go q.writeAll()
	}
	return len(line), nil
}

func (q *lineQueue) writeAll() {
	q.mu.Lock()
	defer q.mu.Unlock()
	for len(q.lines) > 0 {
		line := q.lines[0]
		q.mu.Unlock()
		if _, err := q.output.Write(line); err != nil {
			q.dropped.Add(1)
		}
		q.mu.Lock()
		q.lines[0] = nil
		q.lines, q.size = q.lines[1:], q.size-len(line)
	}
	close(q.empty)
}

// flush waits for the queued lines. A blocked write cannot be interrupted, so flush may leave it behind.
func (q *lineQueue) flush() {
	q.mu.Lock()
	empty := q.empty
	q.mu.Unlock()
	if empty != nil {
		select {
		case <-empty:
		case <-time.After(lastLinesTimeout):
		}
	}
}
