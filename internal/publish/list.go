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

const listExample, eventsExample = `send {"messages":[{"text":"hello"}]}`, "send an array of CloudEvents"

// A listReader reads a body of the form MessageList into its Batch.
type listReader struct {
	*Batch
	parser *body.Parser
	// invalid collects the errors of all messages, unless invalid messages are skipped.
	invalid Errors
	// events is set for a batch of CloudEvents.
	events bool
	// notOnlySize is set if one of those errors is not too_large.
	notOnlySize bool
}

func (b *Batch) readList(document []byte) *api.Problem {
	if err := body.CheckText(document); err != nil {
		return Invalid("body", err.Error())
	} else if body.NeedsDecoding(document) {
		if document, err = body.Decode(document, b.builder.memory); err != nil {
			return ProblemOf(err)
		}
	} else if problem := b.Charset.check(document); problem != nil {
		return problem
	}
	r := listReader{Batch: b, parser: &b.builder.parser}
	if b.DivertsInvalid() { // The builder's parser then gets one message at a time.
		r.parser = &body.Parser{Deadline: b.Deadline()}
	}
	r.parser.Reset(document)
	problem, finished := r.readEnvelope()
	if err := r.parser.End(); errors.Is(err, body.ErrDeadline) {
		return b.deadlineExceeded()
	} else if err != nil && finished && r.events {
		return Invalid("body", fmt.Sprintf("%v; %s", err, eventsExample))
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
	if kind := r.parser.Peek(); kind == body.Array && r.EventProperties != nil {
		r.events, r.FallbackKey = true, EventKey
		r.Fields.Properties = append(r.Fields.Properties, r.EventProperties...)
		problem = r.readMessages()
		return problem, problem == nil
	} else if kind != body.Object && r.EventProperties != nil {
		r.events = true
		r.parser.Value()
		return Invalid("body", fmt.Sprintf("is %v; %s", kind, eventsExample)), true
	} else if kind != body.Object {
		r.parser.Value()
		return Invalid("body", fmt.Sprintf("is %v; %s, or send an array of payloads to /stream with format=array", kind, listExample)), true
	}
	found := false
	for quoted := range r.parser.Members() {
		switch kind, name := r.parser.Peek(), string(memberName(quoted)); {
		case kind == body.Null || kind == body.Invalid:
			r.parser.Value()
		case name != "messages" && r.EventProperties != nil:
			return Invalid("body", "is an object; "+eventsExample+", or send one event to /messages"), false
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
		raw, problem := r.readMessage(&r.Messages[last])
		if r.Count++; problem != nil {
			r.Messages[last], r.Messages = producerpool.Message{}, r.Messages[:last]
			if !canSkip(problem) {
				return problem
			}
			r.refuse(i, raw, problem)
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

// readMessage also returns the bytes of an invalid message that is to be diverted.
func (r *listReader) readMessage(m *producerpool.Message) (raw []byte, problem *api.Problem) {
	b := &r.builder
	if !r.events && !r.DivertsInvalid() {
		return nil, b.fromObject(m)
	}
	value := r.parser.Value()
	if raw = b.keepRaw(value); r.events {
		problem = b.fromEvent(value, m)
	} else {
		b.parser.Reset(value)
		problem = b.fromObject(m)
	}
	if problem == nil {
		b.unreserved -= int64(len(raw))
	}
	return raw, problem
}

// fromEvent makes a message of one CloudEvent in JSON, as if it had come alone in structured mode.
func (b *builder) fromEvent(event body.Value, m *producerpool.Message) *api.Problem {
	b.current = current{}
	payload, err := event.Raw()
	if kind := event.Kind(); kind != body.Object {
		err = fmt.Errorf("is %v; a CloudEvent is an object", kind)
	}
	if err != nil {
		return Invalid("", err.Error())
	}
	return b.fromPayload(payload, m)
}

// EventKey returns the partitionkey of a CloudEvent in JSON, or "".
func EventKey(event []byte) (string, *api.Problem) {
	key, err := TextAt(new(body.Parser), event, body.Pointer{"partitionkey"})
	if err != nil {
		return "", Invalid("body", "the CloudEvent's partitionkey cannot be read: "+err.Error())
	}
	return key, nil
}

func (r *listReader) refuse(index int, raw []byte, problem *api.Problem) {
	r.builder.free(r.builder.held)
	problem = Relabel(problem, func(e *api.FieldError) {
		if r.events && (e.Field == "body" || e.Field == "payload") {
			e.Field = ""
		}
		e.Field = strings.TrimSuffix(fmt.Sprintf("messages[%d].%s", index, e.Field), ".")
	})
	if r.DivertsInvalid() {
		r.divert(index, raw, problem)
		return
	}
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
