package handlers

import (
	"cmp"
	"context"
	"slices"
	"sync/atomic"
	"time"

	"mqgateway/api"
	"mqgateway/internal/body"
	"mqgateway/producerpool"
)

const (
	maxListedSkips = 1000
	resumeAdvice   = "send those in failures again, then go on from next_line"
)

// A stream publishes chunks one at a time, which keeps its order, while its intake gathers the next.
type stream struct {
	*composer
	x     *exchange
	tally api.StreamReply
	// nextLine is the first line that the tally does not account for.
	nextLine    int64
	listedSkips int
	// chunkLines is the most that the intake gathers, which follows the caller's rate.
	chunkLines atomic.Int64
}

func (s *server) postStream(x *exchange) (reply, *api.Problem) {
	composer, problem := s.newComposer(x, streamRoute)
	if problem != nil {
		return reply{}, problem
	}
	encoding, problem := x.contentEncoding()
	if problem != nil {
		return reply{}, problem
	}
	st := &stream{composer: composer, x: x, nextLine: 1}
	if problem := st.checkDefaults(); problem != nil {
		return reply{}, problem
	}
	st.tally.Failures = []api.Result{}

	problem = st.run(encoding)
	x.span.count(st.tally.Stored + st.tally.Queued)
	slices.SortFunc(st.tally.Failures, func(a, b api.Result) int { return cmp.Compare(a.Line, b.Line) })
	if problem != nil {
		if problem.Outcome == api.OutcomeNotStored && st.anyTaken() {
			problem.Outcome = api.OutcomePartial
		}
		st.tally.NextLine, problem.Stream = st.nextLine, &st.tally
		return reply{}, problem
	}
	answer, problem := s.jsonReply(st.tally)
	return s.success(&st.query.options, st.query.queued(), answer.body), problem
}

func (st *stream) anyTaken() bool { return st.tally.Stored+st.tally.Queued > 0 }

// run returns the first failure, or nil once the whole body is accounted for.
func (st *stream) run(encoding encoding) *api.Problem {
	s, x := st.server, st.x
	buffers, problem := s.reserveForStream(x.r.Context(), 2*body.Window, time.Now().Add(st.timeout))
	if problem != nil {
		return problem
	}
	st.chunkLines.Store(chunkLines(x.caller))
	recheck := time.Tick(recheckEvery)
	in := startIntake(st, encoding, buffers)
	x.intake, x.atStake = in, true
	defer in.stop()
	for {
		var c *chunk
		select {
		case <-in.offered:
			c = in.take()
		case <-recheck:
			if problem := st.recheck(); problem != nil {
				return problem
			}
			continue
		case <-s.Drained:
			return streamDrained()
		}
		if c.last {
			in.await(time.Time{})
			x.intake, x.bodyRead, x.stack = nil, in.body.ended, in.stack
		}
		if problem := st.send(c); problem != nil {
			return problem
		}
		if c.last {
			if c.problem != nil {
				x.refused = 1
			}
			return c.problem
		}
	}
}

func streamDrained() *api.Problem {
	return api.NewProblem(api.CodeShuttingDown, "the gateway is shutting down; go on from next_line once it is back")
}

// send publishes a chunk and adds it to the tally. A chunk that is refused whole leaves no trace there.
func (st *stream) send(c *chunk) *api.Problem {
	s, x := st.server, st.x
	defer c.memory.Release()
	var results []producerpool.Result
	if len(c.messages) > 0 {
		problem := st.awaitTurn(len(c.messages))
		if problem == nil {
			// A broken upload ends the request's context, and the lines before the break are still due.
			results, problem = s.publish(context.WithoutCancel(x.r.Context()), x, &producerpool.Request{
				Topic: x.topic, Messages: c.messages, Deadline: time.Now().Add(st.timeout),
				Queued: st.query.queued(), Wait: true, Reservation: c.memory,
			})
		}
		if problem != nil {
			x.refused = len(c.messages)
			return problem
		}
	}

	st.nextLine = max(st.nextLine, c.nextLine)
	for _, skipped := range c.skipped {
		st.tally.Skipped++
		s.OnProblem(Report{Topic: x.topic, Problem: skipped.Error, Refused: 1})
		if st.listedSkips < maxListedSkips {
			st.listedSkips++
			st.tally.Failures = append(st.tally.Failures, skipped)
		}
	}
	listed := len(st.tally.Failures)
	for i := range results {
		st.count(c.lines[i], &results[i])
	}
	return worstOf(st.tally.Failures[listed:], st.anyTaken(), resumeAdvice)
}

func (st *stream) count(line int64, result *producerpool.Result) {
	switch result.Outcome {
	case producerpool.Stored:
		st.tally.Stored++
	case producerpool.Queued:
		st.tally.Queued++
	default:
		failure := describeResult(st.topic, result)
		failure.Line = line
		st.tally.Failures = append(st.tally.Failures, failure)
	}
	if result.Replayed {
		st.tally.Replayed++
	}
}
