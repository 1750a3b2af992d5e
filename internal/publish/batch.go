package publish

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"mqgateway/api"
	"mqgateway/internal/body"
	"mqgateway/producerpool"
)

// A Form says how to read a whole body.
type Form int

const (
	// OnePayload is the payload of a single message.
	OnePayload Form = iota
	// MessageList is JSON such as {"messages":[{"text":"hello"}]}.
	MessageList
)

const (
	// maxReusedBody is the largest buffer that is kept for another request.
	maxReusedBody = 1 << 20
	// coveredBytes is the metadata that Pool.Reserve allows for by itself.
	coveredBytes = 512
)

// A Batch is the messages of a request whose body is read whole. Fill in its Input, and then call
// Reserve, Read, Build and Send in that order, until one fails. Always call Close.
type Batch struct {
	Input
	// Start is when the request arrived.
	Start time.Time
	// HeaderBytes is about what the request has reserved outside the pipeline.
	HeaderBytes int64
	// Messages are the valid messages, in order.
	Messages []producerpool.Message
	// Skipped holds the problems of the others, by their index in the request.
	Skipped map[int]*api.Problem
	diversion
	// Count includes valid and invalid messages.
	Count int

	form    Form
	builder builder
	// limit bounds the body after decompression.
	limit   int
	buffer  []byte
	request producerpool.Request
	// inUse is set while a broker's connection may still read the messages.
	inUse bool
}

// NewBatch starts the request's clock. No wait of the batch outlasts its deadline, so ctx need never end.
func (p *Pipeline) NewBatch(ctx context.Context, form Form) *Batch {
	b, ok := p.idle[form].Get().(*Batch)
	if !ok {
		b = new(Batch)
	}
	b.Start, b.form = time.Now(), form
	b.builder.Input, b.builder.pipeline, b.builder.ctx = &b.Input, p, ctx
	return b
}

// Deadline is set by Reserve.
func (b *Batch) Deadline() time.Time { return b.builder.deadline }

// Reserve sets memory aside for a body of that length, which is negative if it is not known.
func (b *Batch) Reserve(length int64) *api.Problem {
	pool := b.builder.pipeline.config.Pool
	b.builder.deadline = b.Start.Add(b.builder.pipeline.timeout(&b.Input))
	if b.limit = api.MaxBatchBytes; b.form == OnePayload {
		b.limit = b.builder.payloadLimit()
	}
	sentLimit := b.Encoding.SentLimit(b.limit)
	size := int(length)
	switch {
	case length > int64(sentLimit):
		return b.tooLarge()
	case length == 0:
		return emptyBody()
	case length < 0:
		size = min(body.FirstBuffer, sentLimit+1)
	}
	memory, err := pool.Reserve(b.builder.ctx, b.Topic, int64(size), b.Deadline(), false)
	if err != nil {
		return ProblemOf(err)
	}
	b.request.Reservation, b.builder.memory = memory, memory
	// Only size is reserved. So a much larger buffer is not reused, and one that outlives its request has no spare room.
	switch spare := cap(b.buffer) - size; {
	case b.Options.Ack == api.AckQueued && spare != 0:
		b.buffer = make([]byte, size)
	case spare < 0 || spare > size || length < 0:
		b.buffer = make([]byte, size, size+min(max(int(length), 0)/8, 512))
	}
	b.buffer = b.buffer[:size]
	return nil
}

// Read reads the body that Reserve was told of. The error is a *api.Problem, or else the reader's own.
func (b *Batch) Read(from io.Reader, length int64) (err error) {
	if length > 0 {
		_, err = io.ReadFull(from, b.buffer)
		return err
	}
	b.buffer, err = body.ReadAll(from, b.buffer[:0], b.Encoding.SentLimit(b.limit), b.builder.memory)
	if problem := b.limitProblem(err); problem != nil {
		return problem
	}
	return err
}

// limitProblem returns nil unless the error says that the body is too large for its limit or for the memory.
func (b *Batch) limitProblem(err error) *api.Problem {
	if errors.Is(err, body.ErrTooLong) {
		return b.tooLarge()
	}
	if refusal, ok := errors.AsType[*producerpool.Error](err); ok {
		return ProblemOf(refusal)
	}
	return nil
}

// Build makes the messages. After a problem nothing may be sent.
func (b *Batch) Build() (problem *api.Problem) {
	if len(b.buffer) == 0 {
		return emptyBody()
	}
	plain, err := b.builder.pipeline.decoders.Decode(b.Encoding, b.buffer, b.limit, b.builder.memory)
	switch {
	case err != nil:
		if problem := b.limitProblem(err); problem != nil {
			return problem
		}
		return Invalid("body", b.Encoding.Explain(err))
	case len(plain) == 0:
		return emptyBody()
	}

	b.builder.parser.Deadline, b.builder.unreserved, b.builder.rules = b.Deadline(), b.Retained, b.Rules
	if b.form == OnePayload {
		problem = b.readPayload(plain)
	} else if problem = b.builder.checkDefaults(); problem == nil {
		problem = b.readList(plain)
	}
	switch {
	case b.builder.noMemory != nil:
		return b.outOfMemory(len(plain))
	case b.builder.timedOut:
		return b.deadlineExceeded()
	case problem != nil:
		return problem
	}
	if problem := b.reserveRest(); problem != nil {
		return problem
	}
	return b.reserveDiverts()
}

func (b *Batch) readPayload(payload []byte) *api.Problem {
	if b.Count = 1; b.DivertsInvalid() {
		// A wrong query is no fault of the payload.
		if problem := b.builder.checkDefaults(); problem != nil {
			return problem
		}
	}
	b.Messages = append(b.Messages, producerpool.Message{})
	problem := b.builder.fromPayload(payload, &b.Messages[0])
	if problem == nil || !b.DivertsInvalid() || !canSkip(problem) {
		return problem
	}
	b.Messages[0], b.Messages = producerpool.Message{}, b.Messages[:0]
	b.divert(0, b.builder.keepRaw(payload), problem)
	return nil
}

// outOfMemory says too_large if the request would not fit into an idle gateway either. The pool cannot
// know that: the request's headers have a reservation of their own, and the topic's share must stay above it.
func (b *Batch) outOfMemory(bodyBytes int) *api.Problem {
	needed, budget := int64(bodyBytes)+b.builder.requested+2*b.HeaderBytes, b.builder.pipeline.budget
	if needed <= budget {
		return b.builder.noMemory
	}
	return api.NewProblem(api.CodeTooLarge, fmt.Sprintf("the request needs at least %d bytes of memory, and the gateway "+
		"has %d in all; send less at once, or raise --max-pending-bytes", needed, budget))
}

// reserveRest pays for the builder's last step. With --when-full=wait a refusal is not final: the pool waits for room.
func (b *Batch) reserveRest() *api.Problem {
	if b.builder.unreserved <= coveredBytes {
		return nil
	}
	err := b.builder.memory.Grow(b.builder.unreserved)
	if err == nil || b.builder.pipeline.config.Pool.Settings(b.Topic).WhenFull == producerpool.WhenFullWait {
		return nil
	}
	return ProblemOf(err)
}

// Send returns a result for each of Messages. A problem means that none was admitted.
func (b *Batch) Send() (results []producerpool.Result, problem *api.Problem) {
	if len(b.Messages) > 0 {
		b.request.Messages, b.request.Deadline = b.Messages, b.Deadline()
		b.inUse = true
		results, problem = b.builder.pipeline.send(b.builder.ctx, &b.Input, b.Topic, &b.request)
		// Only an acknowledgement, by a broker or the disk, proves that no write is still reading a message.
		b.inUse = slices.ContainsFunc(results, func(r producerpool.Result) bool {
			return !Succeeded(&r) || r.Outcome == producerpool.Queued
		})
	}
	if problem == nil {
		b.sendDiverts()
	}
	return results, problem
}

// Close frees the memory that the pool has not taken over. The Batch must not be used afterwards.
func (b *Batch) Close() {
	b.request.Reservation.Release()
	if b.diverts.Reservation.Release(); b.inUse || cap(b.buffer) > maxReusedBody || len(b.diverting) > 0 {
		return
	}
	idle := &b.builder.pipeline.idle[b.form]
	clear(b.Messages)
	*b = Batch{buffer: b.buffer, Messages: b.Messages[:0]}
	idle.Put(b)
}

func (b *Batch) deadlineExceeded() *api.Problem {
	if b.builder.routeErr != nil { // The wait for the route took the time.
		return ProblemOf(b.builder.routeErr)
	}
	return api.NewProblem(api.CodeDeadlineExceeded, fmt.Sprintf(
		"the timeout of %v passed while the body was being parsed; send less at once, or allow a longer timeout", b.Deadline().Sub(b.Start)))
}

func (b *Batch) tooLarge() *api.Problem {
	if b.form == OnePayload {
		return tooLarge("body", b.limit, hintLargePayload)
	}
	return tooLarge("body", b.limit, "split the batch, or use /stream")
}

func emptyBody() *api.Problem {
	return Invalid("body", "is empty, and a message needs a payload; send it as the request body")
}
