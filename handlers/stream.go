package handlers

import (
	"cmp"
	"time"

	"mqgateway/api"
	"mqgateway/internal/publish"
	"mqgateway/producerpool"
)

// A stream is one request to /stream. It adds up the lines' results for the summary.
type stream struct {
	*publish.Stream
	server *server
	x      *exchange
	body   streamBody
	tally  api.StreamReply
	// answers is nil without reply=each.
	answers   *answers
	uncounted outcomeRun
}

func (s *server) postStream(x *exchange) (reply, *api.Problem) {
	st := &stream{Stream: s.pipeline.NewStream(), server: s, x: x, tally: api.StreamReply{Failures: []api.Result{}}}
	if problem := s.parseInput(x, streamRoute, &st.Input); problem != nil {
		return reply{}, problem
	}
	st.body.from, st.body.control, st.body.idle = x.r.Body, x.control(), max(maxUploadTime, st.Timeout())
	st.Body, st.Permit, st.Report, st.Begin, st.Flush = &st.body, st.permit, st.report, func() {}, st.flush
	st.PresentRules = func() publish.Rules { return s.Defaults(st.Topic).rules(st.Topic) }
	if st.Options.Reply == "each" {
		st.answers = &answers{server: s, x: x, idle: st.body.idle, summary: &st.tally}
		st.Begin = st.answers.begin
	}

	x.stream, x.admitted = st, true
	problem := st.Run(x.context())
	st.uncounted.flush(s, x)
	if x.refused = st.Refused; !st.Reading() {
		x.stream, x.bodyRead = nil, x.bodyRead || st.body.ended
	}
	if st.NextLine == 0 {
		x.admitted = false
		return reply{}, x.spellAsSent(problem, &st.Fields)
	}

	tally := st.tally
	st.tally = api.StreamReply{} // The stream may stay in memory longer than its reply.
	if st.answers != nil {
		st.answers.summary = &tally
	}
	taken := tally.Stored + tally.Queued + tally.Spooled + tally.Diverted
	x.span.count(taken)
	anyTaken := taken > 0
	problem = cmp.Or(problem, worstOf(tally.Failures, anyTaken, "send those in failures again, then continue from next_line"))
	if problem == nil {
		tally.ErrorsOmitted += publish.LimitErrors(tally.Failures, 0)
		answer, problem := s.jsonReply(tally)
		return s.success(&st.Options, st.Options.Ack == api.AckQueued || st.Options.Ack == api.AckSpooled, answer.body), problem
	}
	if problem.Outcome == api.OutcomeNotStored && anyTaken {
		problem.Outcome = api.OutcomePartial
	}
	tally.ErrorsOmitted += publish.LimitErrors(tally.Failures, len(problem.Errors))
	problem.ErrorsOmitted += tally.ErrorsOmitted
	tally.NextLine, problem.Stream = st.NextLine, &tally
	return reply{}, problem
}

func (st *stream) report(line publish.Line) {
	tally := &st.tally
	if line.Problem == nil {
		st.countResult(line.Result)
	}
	var result api.Result
	switch {
	case line.Result == nil:
		st.server.reportRefusal(st.x, line.Problem, 1)
		result = api.Result{Line: line.Number, State: api.StateSkipped, Error: line.Problem}
		if tally.Skipped++; line.MayKeep {
			tally.Failures = append(tally.Failures, result)
		} else {
			tally.ErrorsOmitted += int64(len(line.Problem.Errors)) + line.Problem.ErrorsOmitted
		}
	case line.Problem != nil:
		if result = st.server.describeDiverted(st.x, &line); !isFailure(result) {
			tally.Diverted++
		}
	case !publish.Succeeded(line.Result):
		result = describeResult(st.Topic, line.Result)
		result.Line = line.Number
	case st.answers != nil:
		st.answers.addSuccess(&line)
		return
	}
	if isFailure(result) {
		tally.Failures = append(tally.Failures, result)
	}
	if st.answers != nil {
		st.answers.add(result)
	}
}

func (st *stream) countResult(result *producerpool.Result) {
	switch result.Outcome {
	case producerpool.Stored:
		st.tally.Stored++
	case producerpool.Queued:
		st.tally.Queued++
	case producerpool.Spooled:
		st.tally.Spooled++
	default:
	}
	if result.Replayed {
		st.tally.Replayed++
	}
	st.uncounted.add(st.server, st.x, result.Outcome)
}

func (st *stream) flush() *api.Problem {
	if st.uncounted.flush(st.server, st.x); st.answers == nil {
		return nil
	}
	return st.answers.flush()
}

// permit returns once the caller's rate allows the messages. It checks the token again as it
// waits, because a stream can last longer than its token.
func (st *stream) permit(messages int) (chunkLines int, problem *api.Problem) {
	x := st.x
	for turn := (time.Time{}); ; {
		if problem := st.server.identify(x); problem != nil {
			return 0, problem
		}
		if problem := authorize(x); problem != nil || x.caller.Rate == nil {
			return publish.MaxChunkLines, problem
		}
		if now := time.Now(); turn.IsZero() {
			turn = now.Add(x.caller.Rate.reserve(now, messages))
		}
		if time.Until(turn) <= 0 {
			// A chunk of at most one burst keeps a slowed stream even.
			return min(x.caller.Rate.limiter.Burst(), publish.MaxChunkLines), nil
		}
		select {
		case <-time.After(min(time.Until(turn), publish.PermitEvery)):
		case <-st.server.Drained:
			return 0, publish.ShuttingDown()
		}
	}
}

// finish ends a read in progress at the deadline, or at once if that is zero, and waits for the reading goroutine.
func (st *stream) finish(deadline time.Time) {
	st.body.stop(deadline)
	st.Wait()
}
