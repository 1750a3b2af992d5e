package publish

import (
	"context"
	"io"
	"time"

	"mqgateway/api"
	"mqgateway/internal/body"
	"mqgateway/producerpool"
)

const (
	// maxKeptSkips is how many skipped lines a reply lists.
	maxKeptSkips = 1000
	// PermitEvery is how often a waiting stream makes sure that it may go on.
	PermitEvery = time.Second
)

// A StreamBody is the input of a stream. An error from Read is io.EOF or a *api.Problem.
type StreamBody interface {
	io.Reader
	// FixDeadline(true) stops each read from extending the deadline. A long line holds memory while
	// it arrives, and a very slow sender must not hold that for ever.
	FixDeadline(bool)
}

// A Line is the result of one message of a stream, or of a diverted one of a batch.
type Line struct {
	// Number counts from 1, and includes blank lines.
	Number int64
	// Topic is where the message was sent. It is "" and Result is nil if the line was skipped.
	// Problem says why it was skipped or diverted.
	Topic   string
	Result  *producerpool.Result
	Problem *api.Problem
	// MayKeep is set if the stream has reserved memory for the Problem until its end.
	MayKeep bool
}

// A Stream publishes a body of any length. It sends one chunk of lines at a time, which keeps
// their order, while a goroutine reads the next chunk.
type Stream struct {
	Input
	Body StreamBody
	// Permit returns when that many messages may be sent, and says how many lines a chunk may have.
	// It is also called with 0, every PermitEvery.
	Permit func(messages int) (chunkLines int, problem *api.Problem)
	// Report gets each line that is not blank, in order, as soon as its chunk has its results.
	Report func(Line)
	// Begin is called once the stream is sure to begin, and Flush after each chunk. A problem of Flush stops the stream.
	Begin func()
	Flush func() *api.Problem
	// PresentRules is called whenever input has arrived, because a stream can outlast its settings.
	PresentRules func() Rules

	// NextLine is the first line that was not admitted, or 0 if the stream was refused before it began.
	NextLine int64
	// Refused counts the messages that the stream's problem kept from the pool.
	Refused int

	pipeline *Pipeline
	reader   *streamReader
}

// NewStream returns a Stream whose exported fields up to PresentRules must be set before Run.
func (p *Pipeline) NewStream() *Stream { return &Stream{pipeline: p} }

// Timeout is the time that each message has.
func (s *Stream) Timeout() time.Duration { return s.pipeline.timeout(&s.Input) }

// Run returns at the end of the body, after the first chunk in which a message failed, or with
// the problem that stopped the stream. Call Wait afterwards, even after a panic. No wait is unbounded, so ctx need never end.
func (s *Stream) Run(ctx context.Context) *api.Problem {
	stopped, stop := context.WithCancel(ctx)
	defer stop()
	r := newStreamReader(stopped, s)
	if problem := r.checkDefaults(); problem != nil {
		return problem
	}
	s.NextLine = 1
	if problem := s.permit(r, 0); problem != nil {
		return problem
	}
	if err := r.buffers.reserve(ctx, 2*body.Window, r.waitUntil()); err != nil {
		s.Refused = 1
		return ProblemOf(err)
	}
	s.Begin()
	s.reader = r
	go r.run()

	for tick := time.Tick(PermitEvery); ; {
		select {
		case <-tick:
			if problem := s.permit(r, 0); problem != nil {
				return problem
			}
		case <-s.pipeline.config.Drained:
			return ShuttingDown()
		case <-r.offered:
			c := r.take()
			if c.last {
				defer s.Wait()
			}
			if failed, problem := s.send(ctx, c); failed || problem != nil {
				return problem
			}
			c.lines, c.messages = nil, nil // Their memory has been released, and the flush may take long.
			if problem := s.Flush(); problem != nil {
				return problem
			}
			if c.panicked != nil {
				panic(c.panicked)
			}
			if c.problem != nil && !r.betweenLines {
				s.Refused = 1
			}
			if c.last {
				return c.problem
			}
		}
	}
}

// Reading reports, after Run, whether a goroutine may still be reading the Body.
func (s *Stream) Reading() bool { return s.reader != nil }

// Wait waits for that goroutine, and frees the stream's memory.
func (s *Stream) Wait() {
	if r := s.reader; r != nil {
		<-r.done
		r.buffers.release()
		r.filling.memory.Release()
		s.reader = nil
	}
}

func (s *Stream) permit(r *streamReader, messages int) *api.Problem {
	lines, problem := s.Permit(messages)
	if problem == nil {
		r.chunkLines.Store(int64(lines))
	}
	return problem
}

// send publishes a chunk and reports its lines. After a problem, none of them was admitted or reported.
func (s *Stream) send(ctx context.Context, c *chunk) (failed bool, problem *api.Problem) {
	defer c.memory.Release()
	var results []producerpool.Result
	if len(c.messages) > 0 {
		if problem = s.permit(s.reader, len(c.messages)); problem == nil {
			results, problem = s.pipeline.send(ctx, &s.Input, c.topic, &producerpool.Request{
				Messages: c.messages, Deadline: time.Now().Add(s.reader.timeout), Wait: true, Reservation: c.memory,
			})
		}
		if problem != nil {
			if s.Refused = len(c.messages); c.topic != s.Topic {
				problem = NotDiverted(c.lines[0].Problem, problem)
			}
			return false, problem
		}
	}
	s.NextLine = max(s.NextLine, c.nextLine)
	for _, line := range c.lines {
		if line.Topic != "" {
			line.Result, results = &results[0], results[1:]
			failed = failed || !Succeeded(line.Result)
		}
		s.Report(line)
	}
	return failed, nil
}

// ShuttingDown is the problem of a stream that the drain has ended.
func ShuttingDown() *api.Problem {
	return api.NewProblem(api.CodeShuttingDown, "the gateway is shutting down; continue from next_line once it is back")
}
