package publish

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"time"

	"mqgateway/api"
	"mqgateway/producerpool"
)

const (
	// MaxChunkLines is the most that Stream.Permit may allow.
	MaxChunkLines = 1000
	maxChunkBytes = 1 << 20
)

// A chunk is consecutive lines of a stream.
type chunk struct {
	// topic is that of all its messages. So a diverted line waits for the lines before it, and holds up those after it.
	topic string
	// lines leaves out the blank ones. Each line with a Topic has the next of messages.
	lines    []Line
	messages []producerpool.Message
	// nextLine follows the chunk's last line; it is 0 while the chunk has none.
	nextLine int64
	bytes    int64
	memory   *producerpool.Reservation
	// last is set if reading ended here: at the end of the body, with a problem, or with a panic.
	last     bool
	problem  *api.Problem
	panicked any
}

// A streamReader is the goroutine that reads a stream's body into chunks. It waits while its chunk
// is full, and that slows the upload down. Its ctx ends when the stream stops.
type streamReader struct {
	builder
	body    StreamBody
	buffers streamMemory
	// presentRules is the stream's.
	presentRules func() Rules
	// chunkLines follows the caller's rate.
	chunkLines atomic.Int64
	// lineMemory is for a line that needs more than the read window, while that line is being read.
	lineMemory *producerpool.Reservation
	keptSkips  int
	// readErr is the body's own error, which a decompressor may replace.
	readErr error
	// betweenLines is set if that error cost no message.
	betweenLines bool

	// offered tells the stream that the chunk is worth taking, and taken says that it has been taken.
	offered, taken chan struct{}
	done           chan struct{}

	mu      sync.Mutex
	filling *chunk
}

func newStreamReader(ctx context.Context, s *Stream) *streamReader {
	r := &streamReader{
		builder: builder{Input: &s.Input, pipeline: s.pipeline, ctx: ctx, timeout: s.Timeout(), rules: s.Rules},
		body:    s.Body, buffers: streamMemory{pipeline: s.pipeline}, filling: &chunk{}, presentRules: s.PresentRules,
		offered: make(chan struct{}, 1), taken: make(chan struct{}, 1), done: make(chan struct{}),
	}
	r.memory = r
	return r
}

func (r *streamReader) run() {
	var problem *api.Problem
	defer close(r.done)
	defer func() {
		cause := recover()
		if cause != nil {
			cause = fmt.Sprintf("%v\n%s", cause, debug.Stack())
		}
		r.lineMemory.Release()
		r.locked(func(c *chunk) { c.last, c.problem, c.panicked = true, problem, cause })
		signal(r.offered)
	}()
	problem = r.readLines()
}

// Read offers the chunk before it waits for input, so that no line waits for the next one to arrive.
func (r *streamReader) Read(p []byte) (n int, err error) {
	r.locked(func(c *chunk) {
		if c.nextLine != 0 {
			signal(r.offered)
		}
	})
	if r.readErr == nil {
		n, r.readErr = r.body.Read(p)
		r.rules = r.presentRules()
	}
	return n, r.readErr
}

func signal(channel chan<- struct{}) {
	select {
	case channel <- struct{}{}:
	default:
	}
}

func (r *streamReader) locked(use func(*chunk)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	use(r.filling)
}

func (r *streamReader) take() (taken *chunk) {
	r.locked(func(c *chunk) {
		taken, r.filling = c, &chunk{}
		signal(r.taken)
	})
	return taken
}

// handOver returns once the stream has taken a chunk, and so has finished with the one before.
func (r *streamReader) handOver() error {
	r.locked(func(*chunk) {
		select {
		case <-r.taken:
		default:
		}
		signal(r.offered)
	})
	select {
	case <-r.taken:
		return nil
	case <-r.ctx.Done():
		return errors.New("the stream has stopped")
	}
}

// add puts a line into the chunk, or waits to begin another chunk with it. The message is nil for a skipped line.
func (r *streamReader) add(line Line, m *producerpool.Message, size int64) error {
	topic := cmp.Or(line.Topic, r.Topic)
	put := func(c *chunk) {
		if c.lines = append(c.lines, line); m != nil {
			c.messages = append(c.messages, *m)
		}
		c.topic, c.nextLine, c.bytes = topic, line.Number+1, c.bytes+size
	}
	added, begun := false, false
	r.locked(func(c *chunk) {
		begun = c.memory != nil
		full := int64(len(c.lines)) >= r.chunkLines.Load() || c.bytes >= maxChunkBytes || c.topic != topic
		if added = begun && !full && c.memory.Grow(size) == nil; added {
			put(c)
		}
	})
	if added {
		return nil
	}
	if begun {
		if err := r.handOver(); err != nil {
			return err
		}
	}
	memory := r.lineMemory
	if r.lineMemory = nil; memory == nil {
		var err error
		if memory, err = r.pipeline.config.Pool.Reserve(r.ctx, topic, size+r.Retained, r.waitUntil(), true); err != nil {
			return ProblemOf(err)
		}
	}
	r.locked(func(c *chunk) {
		c.memory = memory
		put(c)
	})
	return nil
}

// Grow reserves memory for a long line, and starts the time in which the line must arrive. It waits only for this stream's own chunks, because
// two half-read lines of different streams would wait for each other.
func (r *streamReader) Grow(bytes int64) error {
	r.body.FixDeadline(true)
	for handOvers := 0; ; handOvers++ {
		var err error
		if r.lineMemory == nil {
			r.lineMemory, err = r.pipeline.config.Pool.Reserve(r.ctx, r.Topic, bytes+r.Retained, time.Now(), false)
		} else {
			err = r.lineMemory.Grow(bytes)
		}
		if err == nil {
			return nil
		}
		if handOvers == 2 { // The second chunk is taken once the first has been sent.
			return ProblemOf(err)
		}
		if err := r.handOver(); err != nil {
			return err
		}
	}
}
