package publish

import (
	"cmp"
	"context"
	"slices"
	"time"

	"mqgateway/api"
	"mqgateway/internal/body"
	"mqgateway/producerpool"
)

// The properties that carry a trace context to consumers.
const (
	TraceparentProperty = "traceparent"
	TracestateProperty  = "tracestate"
)

const (
	// reserveStep is how much memory a builder may use before it reserves it.
	reserveStep = 64 << 10
	// spooledServerWait is how long the checks of a spooled request may wait for servers, in all.
	// They are made again at delivery.
	spooledServerWait = 40 * time.Millisecond
)

// A builder turns payloads and JSON objects into prepared messages. Every route uses it, so every
// message gets the same defaults and checks.
type builder struct {
	*Input
	pipeline *Pipeline
	ctx      context.Context
	timeout  time.Duration
	// rules begin as those of the Input. A stream's follow the settings.
	rules Rules
	// deadline is zero in a stream, where each message has the whole timeout.
	deadline     time.Time
	parser       body.Parser
	routeFetched bool
	routeErr     *producerpool.Error
	// checksEnd is when a spooled request stops waiting for servers.
	checksEnd time.Time
	// timedOut is set once the deadline has stopped the parsing.
	timedOut bool

	// memory pays for what the builder allocates, in steps. unreserved is the part not paid for yet.
	memory     body.Memory
	unreserved int64
	requested  int64
	// noMemory is set once memory has refused. It fails the request, not only a message.
	noMemory *api.Problem
	// extraErrors counts the errors kept so far, apart from each message's first.
	extraErrors int

	current
}

// current is the state of the message being built.
type current struct {
	fields       api.MessageFields
	payload      []byte
	payloadField string
	errors       Errors
	// held is the memory that the message takes, apart from its payload.
	held int64
}

// hold counts memory for the current message, and reports whether there is room for it.
func (b *builder) hold(bytes int64) bool {
	b.held += bytes
	if b.unreserved += bytes; b.unreserved > reserveStep && b.noMemory == nil {
		b.requested += b.unreserved
		b.noMemory, b.unreserved = ProblemOf(b.memory.Grow(b.unreserved)), 0
	}
	return b.noMemory == nil
}

// free lets later messages use memory that the current one no longer needs.
func (b *builder) free(bytes int64) {
	b.held -= bytes
	b.unreserved -= bytes
}

// checkDefaults refuses a wrong default once. Otherwise on_invalid=skip would skip every message because of it.
func (b *builder) checkDefaults() *api.Problem {
	sample := producerpool.Message{Payload: []byte{0}}
	fillMessage(&sample, &b.Fields)
	if problem := b.prepare(&sample); problem != nil {
		return problem
	}
	sample.Payload = nil
	return b.check(&sample)
}

// fromPayload makes a message of a bare payload and the request's fields.
func (b *builder) fromPayload(payload []byte, m *producerpool.Message) *api.Problem {
	b.current = current{payload: payload, payloadField: "payload"}
	return b.finish(&b.Fields, m)
}

// finish is the last step of every message.
func (b *builder) finish(fields *api.MessageFields, m *producerpool.Message) *api.Problem {
	m.Payload, m.Transaction = b.payload, b.Transaction
	if room := len(fields.Properties); room > 0 {
		if b.Trace != (Trace{}) {
			room += 2
		}
		m.Properties = make([]producerpool.Property, 0, room)
	}
	fillMessage(m, fields)
	if problem := b.extract(m); problem != nil {
		return problem
	}
	problem := b.prepare(m)
	if problem == nil && b.rules.Schema != nil {
		problem = b.checkSchema(m.Payload)
	}
	if problem == nil {
		problem = b.check(m)
	}
	switch {
	case problem == nil:
		b.hold(encodedBytes(m))
		return nil
	case !canSkip(problem):
		return problem
	case len(problem.Errors) == 0:
		return api.NewFieldProblem(problem.Code, api.FieldError{Field: b.payloadField, Detail: problem.Detail})
	case problem.Errors[0].Field == "payload":
		return Relabel(problem, func(e *api.FieldError) { e.Field = b.payloadField })
	default:
		return problem
	}
}

// prepare adds the trace context, checks the message against the broker's rules, and gives it its id.
func (b *builder) prepare(m *producerpool.Message) *api.Problem {
	config := &b.pipeline.config
	if m.IdempotencyKey != "" && config.Next == nil {
		return Invalid("idempotency_key", "is not supported here, so a repeat would be stored again; leave it out")
	}
	if problem := checkUnique(m.Properties); problem != nil {
		return problem
	}
	b.Trace.addTo(m)
	// With the route in memory, a wrong partition number fails only its own message.
	if m.HasPartition && !b.routeFetched {
		b.routeFetched = true
		ctx, cancel := context.WithDeadline(b.ctx, b.checkUntil())
		defer cancel()
		b.routeErr = config.FetchRoute(ctx, b.Topic)
	}
	return ProblemOf(config.Pool.Prepare(b.Topic, m))
}

// check looks for a message that a broker would store, but not as the caller means it.
func (b *builder) check(m *producerpool.Message) *api.Problem {
	problem := ProblemOf(b.pipeline.config.Check(b.ctx, b.Topic, m, b.checkUntil()))
	if problem != nil && b.spooled() && !canSkip(problem) {
		return nil // A server failed, and a spool needs none.
	}
	return problem
}

func (b *builder) checkUntil() time.Time {
	if !b.spooled() {
		return b.waitUntil()
	}
	if b.checksEnd.IsZero() {
		b.checksEnd = time.Now().Add(min(spooledServerWait, time.Until(b.waitUntil())/2))
	}
	return b.checksEnd
}

// waitUntil bounds one message's wait for a server.
func (b *builder) waitUntil() time.Time {
	if b.deadline.IsZero() {
		return time.Now().Add(b.timeout)
	}
	return b.deadline
}

// addTo never changes a property that the message has. A message that is in another trace
// does not get the request's tracestate either.
func (t *Trace) addTo(m *producerpool.Message) {
	parent := cmp.Or(t.Span, t.Parent)
	if parent == "" {
		return
	}
	index := func(name string) int {
		return slices.IndexFunc(m.Properties, func(p producerpool.Property) bool { return p.Name == name })
	}
	if own := index(TraceparentProperty); own < 0 {
		m.Properties = append(m.Properties, producerpool.Property{Name: TraceparentProperty, Value: parent})
	} else if m.Properties[own].Value != t.Parent {
		return
	}
	if t.State != "" && index(TracestateProperty) < 0 {
		m.Properties = append(m.Properties, producerpool.Property{Name: TracestateProperty, Value: t.State})
	}
}

// encodedBytes is the memory that preparing added to a message, and that claiming its idempotency key will add.
func encodedBytes(m *producerpool.Message) int64 {
	const propertyBytes, keyBytes, claimBytes = 40, 20, 1024
	encoded := m.Encoded()
	size := len(encoded.Metadata) + propertyBytes*cap(m.Properties) + keyBytes*cap(m.LookupKeys)
	if m.IdempotencyKey != "" {
		size += claimBytes
	}
	if len(encoded.Body) != len(m.Payload) {
		size += len(encoded.Body)
	}
	return int64(size)
}
