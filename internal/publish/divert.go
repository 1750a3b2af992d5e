package publish

import (
	"bytes"
	"fmt"

	"mqgateway/api"
	"mqgateway/internal/text"
	"mqgateway/producerpool"
)

// The properties of a diverted message.
const (
	topicProperty, errorProperty = "GATEWAY_TOPIC", "GATEWAY_ERROR"
	maxErrorProperty             = 1000
)

// DivertsInvalid reports whether invalid messages go to the invalid topic.
func (in *Input) DivertsInvalid() bool { return in.Options.OnInvalid == "divert" }

// keepRaw copies a message's JSON if it may have to be diverted, because parsing overwrites it.
func (b *builder) keepRaw(object []byte) []byte {
	if !b.DivertsInvalid() {
		return nil
	}
	b.current = current{}
	if !b.hold(int64(len(object))) {
		return nil
	}
	return bytes.Clone(object)
}

// divert prepares the bytes of an invalid message for the invalid topic. It keeps the request's properties, such as a signature.
func (b *builder) divert(raw []byte, cause *api.Problem, m *producerpool.Message) *api.Problem {
	switch {
	case b.rules.InvalidTopic == "":
		return NoInvalidTopic()
	case raw == nil:
		return api.NewProblem(api.CodeTooLarge, "it was too long to be read")
	}
	*m = producerpool.Message{Payload: raw, Properties: []producerpool.Property{
		{Name: topicProperty, Value: b.Topic}, {Name: errorProperty, Value: text.Preview([]byte(cause.Detail), maxErrorProperty)},
	}}
	for _, property := range b.Fields.Properties {
		if property.Name != topicProperty && property.Name != errorProperty {
			m.Properties = append(m.Properties, producerpool.Property(property))
		}
	}
	b.Trace.addTo(m)
	if err := b.pipeline.config.Pool.Prepare(b.rules.InvalidTopic, m); err != nil {
		return ProblemOf(err)
	}
	b.hold(encodedBytes(m) + problemBytes(cause))
	return nil
}

// NoInvalidTopic is the problem of on_invalid=divert where it cannot work.
func NoInvalidTopic() *api.Problem {
	return Invalid("on_invalid", "divert needs another topic for the invalid messages; set --invalid-topic NAME, or choose stop or skip")
}

// NotDiverted is the problem of an invalid message that has reached no topic. It has the code and the outcome of the failure.
func NotDiverted(cause, failure *api.Problem) *api.Problem {
	problem := *failure
	problem.Detail, problem.Errors = fmt.Sprintf("%s. Diverting it failed: %s", cause.Detail, failure.Detail), cause.Errors
	return &problem
}

// A diversion is the invalid messages of a Batch.
type diversion struct {
	// Diverted has them by their index in the request. Send gives each its Result.
	Diverted map[int]*Line
	// diverting are those that are to be sent, and diverts their request.
	diverting []*Line
	diverts   producerpool.Request
}

// divert takes raw over.
func (b *Batch) divert(index int, raw []byte, cause *api.Problem) {
	line, m := &Line{Topic: b.Rules.InvalidTopic, Problem: cause}, producerpool.Message{}
	if b.Diverted == nil {
		b.Diverted = map[int]*Line{}
	}
	b.Diverted[index] = line
	if failure := b.builder.divert(raw, cause, &m); failure != nil {
		line.Result = refusedWith(failure)
		b.builder.hold(problemBytes(cause) + problemBytes(failure))
		return
	}
	b.diverting, b.diverts.Messages = append(b.diverting, line), append(b.diverts.Messages, m)
}

func refusedWith(problem *api.Problem) *producerpool.Result {
	return &producerpool.Result{Outcome: producerpool.NotStored, Err: &producerpool.Error{Code: producerpool.Code(problem.Code), Detail: problem.Detail}}
}

// reserveDiverts lets them outlast the valid messages, and their memory.
func (b *Batch) reserveDiverts() *api.Problem {
	if len(b.diverting) == 0 {
		return nil
	}
	size := b.Retained
	for i := range b.diverts.Messages {
		m := &b.diverts.Messages[i]
		size += int64(cap(m.Payload)) + encodedBytes(m) + problemBytes(b.diverting[i].Problem)
	}
	var err error
	b.diverts.Reservation, err = b.builder.pipeline.config.Pool.Reserve(b.builder.ctx, b.Rules.InvalidTopic, size, b.Deadline(), false)
	return ProblemOf(err)
}

// sendDiverts follows the valid messages, so that a refusal of those is a refusal of the whole request.
func (b *Batch) sendDiverts() {
	if len(b.diverting) == 0 {
		return
	}
	b.request.Reservation.Release()
	b.buffer, b.Messages, b.request.Messages, b.builder.current = nil, nil, nil, current{} // No reservation covers the body any more.
	b.builder.parser.Reset(nil)

	b.diverts.Deadline = b.Deadline()
	results, problem := b.builder.pipeline.send(b.builder.ctx, &b.Input, b.Rules.InvalidTopic, &b.diverts)
	for i, line := range b.diverting {
		if problem != nil {
			line.Result = refusedWith(problem)
		} else {
			line.Result = &results[i]
		}
	}
}

// payloadLimit is the longest payload that is worth reading. One that is too long for its topic may fit the invalid topic.
func (b *builder) payloadLimit() int {
	pool := b.pipeline.config.Pool
	limit := pool.Settings(b.Topic).MaxMessageBytes
	if b.DivertsInvalid() && b.Rules.InvalidTopic != "" {
		return max(limit, pool.Settings(b.Rules.InvalidTopic).MaxMessageBytes)
	}
	return limit
}
