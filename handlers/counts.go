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

func (s *server) countResults(x *exchange, results []producerpool.Result) {
	first := 0
	for i := range results {
		if outcome := results[i].Outcome; i+1 == len(results) || results[i+1].Outcome != outcome {
			s.OnMessages(x.caller.Name, outcome.String(), i+1-first)
			first = i + 1
		}
	}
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
