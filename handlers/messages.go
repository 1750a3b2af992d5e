package handlers

import (
	"errors"
	"fmt"
	"os"
	"time"

	"mqgateway/api"
	"mqgateway/internal/publish"
	"mqgateway/producerpool"
)

// maxUploadTime bounds how long a body being read holds memory, however long its time-out.
const maxUploadTime = 30 * time.Second

func (s *server) postMessage(x *exchange) (reply, *api.Problem) {
	batch := s.pipeline.NewBatch(x.context(), publish.OnePayload)
	defer batch.Close()
	results, problem := s.publishBatch(x, singleRoute, batch)
	if line := batch.Diverted[0]; problem == nil && line != nil {
		result := s.describeDiverted(x, line)
		if isFailure(result) {
			return reply{}, result.Error
		}
		answer, problem := s.jsonReply(result)
		return s.success(&batch.Options, isAccepted(line.Result), answer.body), problem
	}
	if problem == nil {
		x.span.describe(&results[0])
		problem = resultProblem(&results[0])
	}
	if problem != nil {
		return reply{}, problem
	}
	if batch.Transaction != "" {
		return s.success(&batch.Options, false, appendTransaction(x.buffer[:0], &api.Result{
			State: api.State(results[0].Outcome.String()), ID: results[0].ID, Topic: x.topic, Transaction: batch.Transaction, Unconfirmed: results[0].Unconfirmed,
		})), nil
	}
	body := appendResult(x.buffer[:0], x.topic, &results[0])
	return s.success(&batch.Options, isAccepted(&results[0]), append(body, '\n')), nil
}

func (s *server) postBatch(x *exchange) (reply, *api.Problem) {
	batch := s.pipeline.NewBatch(x.context(), publish.MessageList)
	defer batch.Close()
	results, problem := s.publishBatch(x, batchRoute, batch)
	if problem != nil {
		return reply{}, problem
	}
	x.span.count(int64(len(results)))
	accepted, failed := false, false
	for i := range results {
		accepted = accepted || isAccepted(&results[i])
		failed = failed || !publish.Succeeded(&results[i])
	}
	if !failed && len(batch.Skipped)+len(batch.Diverted) == 0 {
		if x.batchBuffer, _ = s.batchBuffers.Get().(*batchBuffer); x.batchBuffer == nil {
			x.batchBuffer = new(batchBuffer)
		}
		return s.success(&batch.Options, accepted, appendResults(x.batchBuffer[:0], x.topic, results)), nil
	}

	all, anyTaken := &api.BatchReply{Results: make([]api.Result, batch.Count)}, false
	for i := range all.Results {
		if problem := batch.Skipped[i]; problem != nil {
			all.Results[i] = api.Result{State: api.StateSkipped, Error: problem}
			s.reportRefusal(x, problem, 1)
			continue
		}
		if line := batch.Diverted[i]; line != nil {
			all.Results[i], accepted = s.describeDiverted(x, line), accepted || isAccepted(line.Result)
		} else {
			all.Results[i], results = describeResult(x.topic, &results[0]), results[1:]
		}
		anyTaken = anyTaken || !isFailure(all.Results[i])
	}
	all.ErrorsOmitted = publish.LimitErrors(all.Results, 0)
	if problem := worstOf(all.Results, anyTaken, "send only those again, as results lists them"); problem != nil {
		problem.Batch, problem.ErrorsOmitted = all, all.ErrorsOmitted
		return reply{}, problem
	}
	answer, problem := s.jsonReply(all)
	return s.success(&batch.Options, accepted, answer.body), problem
}

// publishBatch takes a request whose body is read whole from its query to its results.
// After a problem, nothing was admitted.
func (s *server) publishBatch(x *exchange, route sendRoute, batch *publish.Batch) ([]producerpool.Result, *api.Problem) {
	if problem := s.parseInput(x, route, &batch.Input); problem != nil {
		return nil, problem
	}
	if problem := batch.Reserve(x.r.ContentLength); problem != nil {
		return nil, problem
	}
	if problem := x.readBody(batch); problem != nil {
		return nil, problem
	}
	batch.HeaderBytes = x.memory.headerBytes
	problem := batch.Build()
	if x.refused = batch.Count; problem != nil {
		return nil, x.spellAsSent(problem, &batch.Fields)
	}
	if problem := x.spendRate(len(batch.Messages) + len(batch.Diverted)); problem != nil {
		return nil, problem
	}
	x.admitted, x.refused = true, 0
	results, problem := batch.Send()
	if problem != nil {
		x.admitted, x.refused = false, batch.Count
		if route == singleRoute {
			problem.ID = batch.Messages[0].ID()
		}
	}
	s.countResults(x, results)
	return results, problem
}

func (x *exchange) readBody(batch *publish.Batch) *api.Problem {
	until, allowed := batch.Deadline(), batch.Deadline().Sub(batch.Start)
	// A wait for memory does not count as time of the upload.
	if allowed > maxUploadTime && time.Until(until) > maxUploadTime {
		until, allowed = time.Now().Add(maxUploadTime), maxUploadTime
	}
	_ = x.control().SetReadDeadline(until)
	err := batch.Read(x.r.Body, x.r.ContentLength)
	if err == nil {
		x.bodyRead = true
		_ = x.control().SetReadDeadline(time.Time{})
		return nil
	}
	if problem, ok := errors.AsType[*api.Problem](err); ok {
		return problem
	}
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return api.NewProblem(api.CodeRequestTimeout,
			fmt.Sprintf("the body had not all arrived after %v; send it again, and check its Content-Length", allowed))
	}
	// The error itself is left out: it may quote the payload.
	return publish.Invalid("body", "broke off before its end, or its chunks are malformed; send it again, whole")
}
