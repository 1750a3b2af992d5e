package handlers

import (
	"fmt"
	"strings"
	"time"

	"mqgateway/api"
	"mqgateway/internal/body"
	"mqgateway/producerpool"
)

const (
	batchShape = `send {"messages":[{"text":"hello"}]}`
	// metadataStep is how much metadata a batch may build before it reserves memory for it.
	metadataStep = 256 << 10
	// maxPooledBatch is the largest body whose room is used again.
	maxPooledBatch = 1 << 20
)

// A batch is the messages of one request.
type batch struct {
	*composer
	body upload
	// valid are the messages to send. invalid holds the others' problems, by their index in the request.
	valid   []producerpool.Message
	invalid map[int]*api.Problem
	// unreserved counts metadata that the reservation does not cover yet.
	unreserved int64
}

// A batchRoom is the memory that one batch leaves to the next.
type batchRoom struct {
	body     []byte
	messages []producerpool.Message
}

func (b *batch) length() int { return len(b.valid) + len(b.invalid) }

func (s *server) postBatch(x *exchange) (reply, *api.Problem) {
	start := time.Now()
	composer, problem := s.newComposer(x, batchRoute)
	if problem != nil {
		return reply{}, problem
	}
	composer.deadline = start.Add(composer.timeout)
	room, _ := s.batchRooms.Get().(*batchRoom)
	b := &batch{composer: composer, valid: room.messages, body: upload{
		limit: api.MaxBatchBytes, mend: "split the batch, or use /stream", buffer: &room.body, start: start, deadline: composer.deadline,
	}}
	defer func() { b.body.memory.Release() }()
	document, problem := s.receive(x, &b.body)
	if problem != nil {
		return reply{}, problem
	}
	// Only now, or a wait for the route would use up the time of the upload.
	if problem := b.checkDefaults(); problem != nil {
		return reply{}, problem
	}
	problem = b.read(document)
	if x.refused = b.length(); problem != nil {
		return reply{}, problem
	}
	x.span.count(int64(len(b.valid)))

	var results []producerpool.Result
	if len(b.valid) > 0 {
		if problem := x.spend(len(b.valid)); problem != nil {
			return reply{}, problem
		}
		results, problem = s.publish(x.r.Context(), x, &producerpool.Request{
			Topic: x.topic, Messages: b.valid, Deadline: b.body.deadline, Queued: b.query.queued(), Reservation: b.body.memory,
		})
		if problem != nil {
			return reply{}, problem
		}
	}
	// Only the broker's acknowledgement proves that no write is still reading a message.
	if cap(room.body) <= maxPooledBatch && count(results, producerpool.Stored) == len(results) {
		clear(b.valid[:cap(b.valid)])
		room.messages = b.valid[:0]
		s.batchRooms.Put(room)
	}
	x.refused = 0
	return b.answer(x, results)
}

// read returns a problem if nothing may be sent.
func (b *batch) read(document []byte) *api.Problem {
	if problem := misfit(document); problem != nil {
		return problem
	}
	parser := &b.parser
	parser.Reset(document)
	problem, finished := b.readEnvelope()
	if err := parser.End(); err != nil && finished {
		return invalid("body", fmt.Sprintf("%v; %s, or send one message a line to /stream", err, batchShape))
	}
	if problem != nil || len(b.invalid) == 0 || b.query.skips() {
		return problem
	}

	var faults []api.FieldError
	code := api.CodeTooLarge
	for i := 0; i < b.length() && len(faults) < maxFaults; i++ {
		if problem := b.invalid[i]; problem != nil {
			if faults = append(faults, problem.Errors...); problem.Code != api.CodeTooLarge {
				code = api.CodeInvalidRequest
			}
		}
	}
	return api.NewFieldProblem(code, faults[:min(len(faults), maxFaults)]...)
}

// readEnvelope reports whether it read on to the document's end, or to a syntax error.
func (b *batch) readEnvelope() (problem *api.Problem, finished bool) {
	parser := &b.parser
	if kind := parser.Peek(); kind != body.Object {
		parser.Value()
		return invalid("body", fmt.Sprintf("is %v; %s, or send an array of payloads to /stream with format=array", kind, batchShape)), true
	}
	found := false
	for spelt := range parser.Members() {
		name, _ := spelt.Text() // A name that is not text is reported as an empty one.
		switch kind := parser.Peek(); {
		case kind == body.Null || kind == body.Invalid:
			parser.Value()
		case name != "messages":
			return invalid("body", fmt.Sprintf("its field %s %v (%s); defaults for all messages go in the query",
				quote(name), errUnknownField, suggest(name, []string{"messages"}))), false
		case found:
			return invalid("messages", errGivenTwice.Error()), false
		case kind != body.Array:
			return invalid("messages", fmt.Sprintf("is %v; %s", kind, batchShape)), false
		default:
			found = true
			if problem := b.readMessages(); problem != nil {
				return problem, false
			}
		}
	}
	if !found {
		return invalid("messages", "is missing; "+batchShape), true
	}
	return nil, true
}

func (b *batch) readMessages() *api.Problem {
	for i := range b.parser.Elements() {
		if i == api.MaxBatchMessages {
			return api.NewFieldProblem(api.CodeTooLarge, api.FieldError{
				Field: "messages", Detail: fmt.Sprintf("has more than %d messages; split the batch, or use /stream", api.MaxBatchMessages),
			})
		}
		b.valid = append(b.valid, producerpool.Message{})
		m := &b.valid[len(b.valid)-1]
		if problem := b.fromObject(m); problem != nil && !blamesMessage(problem) {
			return problem
		} else if problem != nil {
			b.valid = b.valid[:len(b.valid)-1]
			b.refuse(i, problem)
		} else if b.unreserved += metadataBytes(m); b.unreserved > metadataStep {
			if err := b.body.memory.Grow(b.unreserved); err != nil {
				return poolProblem(err)
			}
			b.unreserved = 0
		}
	}
	return nil
}

func (b *batch) refuse(index int, problem *api.Problem) {
	if b.invalid == nil {
		b.invalid = map[int]*api.Problem{}
	}
	b.invalid[index] = located(problem, func(fault *api.FieldError) {
		fault.Field = strings.TrimSuffix(fmt.Sprintf("messages[%d].%s", index, fault.Field), ".")
	})
}

func (b *batch) answer(x *exchange, results []producerpool.Result) (reply, *api.Problem) {
	s, options := b.server, &b.query.options
	queued := count(results, producerpool.Queued)
	if len(b.invalid) == 0 && queued+count(results, producerpool.Stored) == len(results) {
		if room, ok := s.largeReplies.Get().(*[]byte); ok {
			x.scratch = (*room)[:0]
		}
		x.scratch = append(x.scratch, `{"results":[`...)
		for i := range results {
			if i > 0 {
				x.scratch = append(x.scratch, ',')
			}
			x.scratch = appendResult(x.scratch, x.topic, &results[i])
		}
		x.scratch = append(x.scratch, "]}\n"...)
		return s.success(options, queued > 0, x.scratch), nil
	}

	all, anyTaken := &api.BatchReply{Results: make([]api.Result, b.length())}, false
	for i := range all.Results {
		if problem := b.invalid[i]; problem != nil {
			all.Results[i] = api.Result{State: api.StateSkipped, Error: problem}
			s.OnProblem(Report{Topic: x.topic, Problem: problem, Refused: 1})
			continue
		}
		all.Results[i], results = describeResult(x.topic, &results[0]), results[1:]
		anyTaken = anyTaken || !isFailure(all.Results[i])
	}
	if problem := worstOf(all.Results, anyTaken, "send only those again, as results lists them"); problem != nil {
		problem.Batch = all
		return reply{}, problem
	}
	answer, problem := s.jsonReply(all)
	return s.success(options, queued > 0, answer.body), problem
}

func count(results []producerpool.Result, outcome producerpool.Outcome) (n int) {
	for i := range results {
		if results[i].Outcome == outcome {
			n++
		}
	}
	return n
}
