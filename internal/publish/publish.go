// Package publish is the pipeline that every message passes through: it turns fields and bytes into
// messages, sends them, and returns their results. It knows no HTTP request.
//
// A Batch is a body that is read whole; a single message is a batch of one. A Stream is a body of any
// length. Both make their messages with a builder, and send them with Pipeline.send.
package publish

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"mqgateway/api"
	"mqgateway/internal/body"
	"mqgateway/internal/schema"
	"mqgateway/producerpool"
)

// A Publisher is the next stage. It does what Pool.Publish does, for messages that have been prepared.
type Publisher interface {
	Publish(context.Context, *producerpool.Request) ([]producerpool.Result, error)
}

// Config holds what a Pipeline needs. Only Next and Drained may be nil.
type Config struct {
	Pool *producerpool.Pool
	// Next must suppress the repeats of an idempotency key. If it is nil, messages go straight to the Pool, and such keys are refused.
	Next Publisher
	// Check may refuse a prepared message. A message without a payload stands for a request's defaults.
	Check func(ctx context.Context, topic string, m *producerpool.Message, deadline time.Time) error
	// FetchRoute returns nil once the topic's route is in memory.
	FetchRoute func(ctx context.Context, topic string) *producerpool.Error
	Validator  *api.Validator
	// Drained is closed after the Pool. It ends the streams that are waiting for input.
	Drained <-chan struct{}
}

// A Pipeline serves any number of requests at once.
type Pipeline struct {
	config Config
	// budget is the pool's MaxPendingBytes.
	budget int64
	// streamBytes is the sum of all streamMemory.
	streamBytes atomic.Int64
	decoders    body.Decoders
	// idle holds the *Batch values to use again, by Form.
	idle [2]sync.Pool
}

// New returns a Pipeline, which starts no goroutine.
func New(config Config) *Pipeline {
	return &Pipeline{config: config, budget: config.Pool.Stats().MaxPendingBytes}
}

// Input is all that a request says about its messages, apart from its body.
type Input struct {
	Topic string
	// Fields are the defaults of every message.
	Fields  api.MessageFields
	Options api.SendOptions
	// Transaction is the ID under which a single message is to be prepared, or "".
	Transaction string
	// These say where in its payload a message's field is, if the message does not give the field.
	KeyFrom, TagFrom, IdempotencyKeyFrom, LookupKeysFrom *Source
	// ArrayAt is where a stream's body has its array.
	ArrayAt body.Pointer
	// EventProperties is set if the body may be a batch of CloudEvents. Each event gets them.
	EventProperties []api.Property
	Rules           Rules
	Charset         Charset
	// FallbackKey, if set, gives the key of a message that still has none after KeyFrom.
	FallbackKey func(payload []byte) (string, *api.Problem)
	Trace       Trace
	Encoding    body.Encoding
	// Retained is the size of the text that the strings above are slices of. A message keeps all of it in memory.
	Retained int64
}

// Rules are the settings of a topic that no request can change.
type Rules struct {
	// Schema is nil if any payload will do.
	Schema *schema.Schema
	// InvalidTopic gets the diverted messages. It may be "".
	InvalidTopic string
}

// Trace is the W3C trace context of a request.
type Trace struct {
	// Parent and State are the caller's.
	Parent, State string
	// Span is the traceparent of the gateway's own span, if one is recorded. It replaces Parent.
	Span string
}

func (in *Input) spooled() bool { return in.Options.Ack == api.AckSpooled }

func (in *Input) skipsInvalid() bool { return in.Options.OnInvalid == "skip" }

func (p *Pipeline) timeout(in *Input) time.Duration {
	if in.Options.Timeout != nil {
		return *in.Options.Timeout
	}
	return p.config.Pool.Settings(in.Topic).SendTimeout
}

// send is the only call of the next stage. A problem means that the whole request was refused.
func (p *Pipeline) send(ctx context.Context, in *Input, topic string, request *producerpool.Request) ([]producerpool.Result, *api.Problem) {
	request.Topic, request.Queued, request.Spool = topic, in.Options.Ack == api.AckQueued, in.spooled()
	request.WhenDown, request.OnUnknown = producerpool.WhenDown(in.Options.WhenDown), producerpool.OnUnknown(in.Options.OnUnknown)
	var next Publisher = p.config.Pool
	if p.config.Next != nil {
		next = p.config.Next
	}
	results, err := next.Publish(ctx, request)
	return results, ProblemOf(err)
}

// Succeeded reports whether a message needs no sending again.
func Succeeded(result *producerpool.Result) bool {
	return result.Outcome != producerpool.Unknown && result.Outcome != producerpool.NotStored
}
