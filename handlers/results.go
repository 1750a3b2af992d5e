package handlers

import (
	"fmt"
	"net/http"
	"slices"
	"time"

	"mqgateway/api"
	"mqgateway/internal/publish"
	"mqgateway/internal/text"
	"mqgateway/producerpool"
)

// resultProblem returns nil for a message that needs no sending again.
func resultProblem(result *producerpool.Result) *api.Problem {
	if publish.Succeeded(result) {
		return nil
	}
	var problem *api.Problem
	if result.Err != nil {
		problem = publish.ProblemOf(result.Err)
	} else {
		problem = api.NewProblem(api.CodeInternal, "the send failed, and no cause was recorded")
	}
	if result.Outcome == producerpool.Unknown {
		if problem.Code != api.CodeIdempotencyInProgress && problem.Code != api.CodeIdempotencyMismatch {
			problem = api.NewProblem(api.CodeOutcomeUnknown, problem.Detail)
		}
		problem.Outcome = api.OutcomeUnknown
	}
	problem.ID = result.ID
	return problem
}

// isAccepted reports whether the gateway has taken a message that no broker has yet.
func isAccepted(result *producerpool.Result) bool {
	return result.Outcome == producerpool.Queued || result.Outcome == producerpool.Spooled
}

func stateOf(result *producerpool.Result) api.State {
	switch {
	case result.Outcome == producerpool.Queued:
		return api.StateQueued
	case result.Outcome == producerpool.Spooled:
		return api.StateSpooled
	case result.Outcome == producerpool.NotStored:
		return api.StateFailed
	case result.Outcome != producerpool.Stored:
		return api.StateUnknown
	case !result.DeliverAt.IsZero():
		return api.StateScheduled
	default:
		return api.StateStored
	}
}

func isFailure(result api.Result) bool {
	return result.State == api.StateFailed || result.State == api.StateUnknown
}

// describeResult is for a reply with failures in it. appendResult writes the same fields faster.
func describeResult(topic string, result *producerpool.Result) api.Result {
	described := api.Result{State: stateOf(result), ID: result.ID, Error: resultProblem(result)}
	if described.Error != nil {
		return described
	}
	described.Topic, described.Replayed = topic, result.Replayed
	if isAccepted(result) {
		return described
	}
	described.Broker, described.MessageID = result.Broker, result.Position
	if result.Queue >= 0 {
		described.Queue = &result.Queue
	}
	if result.Partition >= 0 {
		described.Partition = &result.Partition
	}
	described.DeliverAt, described.Recall, described.Unconfirmed = wireTime(result.DeliverAt), result.Handle, result.Unconfirmed
	if described.State == api.StateStored && result.Offset >= 0 {
		described.Offset = &result.Offset
	}
	return described
}

// worstOf returns the problem of a request with these results, or nil if none failed.
// The detail ends with advice.
func worstOf(results []api.Result, anyTaken bool, advice string) *api.Problem {
	var worst *api.Problem
	failures, outcome := 0, api.OutcomeNotStored
	if anyTaken {
		outcome = api.OutcomePartial
	}
	for _, result := range results {
		if !isFailure(result) {
			continue
		}
		if failures++; worst == nil || severity(result.Error) > severity(worst) {
			worst = result.Error
		}
		if result.State == api.StateUnknown {
			outcome = api.OutcomeUnknown
		}
	}
	if worst == nil {
		return nil
	}
	problem := api.NewProblem(worst.Code, fmt.Sprintf("%d of the messages failed or stayed unknown; %s. The worst cause: %s", failures, advice, worst.Detail))
	problem.Outcome = outcome
	return problem
}

func severity(problem *api.Problem) int {
	if problem.Code == api.CodePredecessorFailed {
		return -2
	}
	return slices.Index([]int{http.StatusTooManyRequests, http.StatusServiceUnavailable, http.StatusGatewayTimeout}, problem.Status)
}

func appendResults(b []byte, topic string, results []producerpool.Result) []byte {
	const usualBytes = 128
	b = append(slices.Grow(b, len(results)*(usualBytes+len(topic))), `{"results":[`...)
	for i := range results {
		if i > 0 {
			b = append(b, ',')
		}
		b = appendResult(b, topic, &results[i])
	}
	return append(b, "]}\n"...)
}

// appendResult appends the api.Result of a message that succeeded, without reflection.
func appendResult(b []byte, topic string, result *producerpool.Result) []byte {
	state := stateOf(result)
	b = append(append(b, `{"state":"`...), state...)
	b = text.AppendQuoted(b, `","id":`, result.ID)
	b = text.AppendQuoted(b, `,"topic":`, topic)
	if result.Replayed {
		b = append(b, `,"replayed":true`...)
	}
	if isAccepted(result) {
		return append(b, '}')
	}
	if result.Partition >= 0 {
		b = text.AppendNumber(b, `,"partition":`, int64(result.Partition))
	}
	b = text.AppendQuoted(b, `,"broker":`, result.Broker)
	if result.Queue >= 0 {
		b = text.AppendNumber(b, `,"queue":`, int64(result.Queue))
	}
	if state == api.StateScheduled {
		b = append(b, `,"deliver_at":"`...)
		b = append(wireTime(result.DeliverAt).AppendFormat(b, time.RFC3339Nano), '"')
	} else if result.Offset >= 0 {
		b = text.AppendNumber(b, `,"offset":`, result.Offset)
	}
	if result.Position != "" {
		b = text.AppendQuoted(b, `,"message_id":`, result.Position)
	}
	if result.Handle != "" {
		b = text.AppendQuoted(b, `,"recall":`, result.Handle)
	}
	if result.Unconfirmed != "" {
		b = text.AppendQuoted(b, `,"unconfirmed":`, result.Unconfirmed)
	}
	return append(b, '}')
}

// wireTime keeps to milliseconds, which every language's parser takes.
func wireTime(t time.Time) time.Time { return t.UTC().Truncate(time.Millisecond) }
