package publish

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"mqgateway/api"
	"mqgateway/internal/body"
	"mqgateway/producerpool"
)

const listExample = `send {"messages":[{"text":"hello"}]}`

// A listReader reads a body of the form MessageList into its Batch.
type listReader struct {
	*Batch
	parser *body.Parser
	// invalid collects the errors of all messages, unless invalid messages are skipped.
	invalid Errors
	// notOnlySize is set if one of those errors is not too_large.
	notOnlySize bool
}

func (b *Batch) readList(document []byte) *api.Problem {
	if err := body.CheckText(document); err != nil {
		return Invalid("body", err.Error())
	}
	r := listReader{Batch: b, parser: &b.builder.parser}
	r.parser.Reset(document)
	problem, finished := r.readEnvelope()
	if err := r.parser.End(); errors.Is(err, body.ErrDeadline) {
		return b.deadlineExceeded()
	} else if err != nil && finished {
		return Invalid("body", fmt.Sprintf("%v; %s, or send one message a line to /stream", err, listExample))
	}
	if problem != nil {
		return problem
	}
	if problem = r.invalid.Problem(); problem != nil && !r.notOnlySize {
		large := api.NewFieldProblem(api.CodeTooLarge, problem.Errors...)
		large.ErrorsOmitted = problem.ErrorsOmitted
		return large
	}
	return problem
}

// readEnvelope reports whether it read on to the document's end, or to a syntax error.
func (r *listReader) readEnvelope() (problem *api.Problem, finished bool) {
	if kind := r.parser.Peek(); kind != body.Object {
		r.parser.Value()
		return Invalid("body", fmt.Sprintf("is %v; %s, or send an array of payloads to /stream with format=array", kind, listExample)), true
	}
	found := false
	for quoted := range r.parser.Members() {
		switch kind, name := r.parser.Peek(), string(memberName(quoted)); {
		case kind == body.Null || kind == body.Invalid:
			r.parser.Value()
		case name != "messages":
			return Invalid("body", fmt.Sprintf("its field %s %v (%s); defaults for all messages go in the query",
				Quote(name), ErrUnknownField, suggest(name, []string{"messages"}))), false
		case found:
			return Invalid("messages", ErrGivenTwice.Error()), false
		case kind != body.Array:
			return Invalid("messages", fmt.Sprintf("is %v; %s", kind, listExample)), false
		default:
			found = true
			if problem := r.readMessages(); problem != nil {
				return problem, false
			}
		}
	}
	if !found {
		return Invalid("messages", "is missing; "+listExample), true
	}
	return nil, true
}

func (r *listReader) readMessages() *api.Problem {
	const messagesPerClockCheck = 8
	for i := range r.parser.Elements() {
		if i == api.MaxBatchMessages {
			return api.NewFieldProblem(api.CodeTooLarge, api.FieldError{
				Field: "messages", Detail: fmt.Sprintf("has more than %d messages; split the batch, or use /stream", api.MaxBatchMessages),
			})
		}
		last := len(r.Messages)
		r.Messages = append(r.Messages, producerpool.Message{})
		problem := r.builder.fromObject(&r.Messages[last])
		if r.Count++; problem != nil {
			r.Messages[last], r.Messages = producerpool.Message{}, r.Messages[:last]
			if !canSkip(problem) {
				return problem
			}
			r.refuse(i, problem)
		}
		if r.builder.noMemory != nil {
			return r.builder.noMemory
		}
		if r.builder.timedOut || r.Count%messagesPerClockCheck == 0 && time.Now().After(r.Deadline()) {
			return r.deadlineExceeded()
		}
	}
	return nil
}

func (r *listReader) refuse(index int, problem *api.Problem) {
	r.builder.free(r.builder.held)
	problem = Relabel(problem, func(e *api.FieldError) {
		e.Field = strings.TrimSuffix(fmt.Sprintf("messages[%d].%s", index, e.Field), ".")
	})
	if !r.skipsInvalid() {
		r.invalid.Append(problem.Errors...)
		r.invalid.omitted += problem.ErrorsOmitted
		r.notOnlySize = r.notOnlySize || problem.Code != api.CodeTooLarge
		return
	}
	if r.Skipped == nil {
		r.Skipped = map[int]*api.Problem{}
	}
	r.Skipped[index] = problem
	r.builder.hold(problemBytes(problem))
}
