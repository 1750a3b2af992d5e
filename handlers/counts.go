package handlers

import (
	"mqgateway/api"
	"mqgateway/internal/publish"
	"mqgateway/producerpool"
)

// reportRefusal counts messages that a problem kept from the pool.
func (s *server) reportRefusal(x *exchange, problem *api.Problem, refused int) {
	s.OnProblem(Report{Topic: x.topic, Problem: problem, Refused: refused})
	if x.caller != nil && refused > 0 {
		s.OnMessages(x.caller.Name, producerpool.NotStored.String(), refused)
	}
}

// An outcomeRun is the latest messages that fared alike. They are counted for the caller in one call.
type outcomeRun struct {
	outcome producerpool.Outcome
	count   int
}

func (r *outcomeRun) add(s *server, x *exchange, outcome producerpool.Outcome) {
	if outcome != r.outcome {
		r.flush(s, x)
	}
	r.outcome, r.count = outcome, r.count+1
}

func (r *outcomeRun) flush(s *server, x *exchange) {
	if r.count > 0 {
		s.OnMessages(x.caller.Name, r.outcome.String(), r.count)
	}
	r.count = 0
}

func (s *server) countResults(x *exchange, results []producerpool.Result) {
	var run outcomeRun
	for i := range results {
		run.add(s, x, results[i].Outcome)
	}
	run.flush(s, x)
}

// describeDiverted also counts the message, which its own topic has refused.
func (s *server) describeDiverted(x *exchange, line *publish.Line) api.Result {
	result := api.Result{Line: line.Number, State: api.StateDiverted, ID: line.Result.ID, Topic: line.Topic, Error: line.Problem}
	outcome := string(api.StateDiverted)
	if failure := resultProblem(line.Result); failure != nil {
		result.State, result.Topic, result.Error = stateOf(line.Result), "", publish.NotDiverted(line.Problem, failure)
		outcome = line.Result.Outcome.String()
	}
	s.OnProblem(Report{Topic: x.topic, Problem: line.Problem, Refused: 1})
	s.OnMessages(x.caller.Name, outcome, 1)
	return result
}
