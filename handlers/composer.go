package handlers

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"mqgateway/api"
	"mqgateway/internal/body"
	"mqgateway/producerpool"
)

// maxListed bounds one message's properties, and its look-up keys, while they are being read.
// More could not fit into its encoded properties.
const maxListed = 8000

var errTooMany = fmt.Errorf("has more than %d entries; move them into the payload", maxListed)

// A composer makes the prepared messages of a batch or stream.
type composer struct {
	ctx    context.Context
	server *server
	topic  string
	query  sendQuery
	// traceparent and tracestate go to every message without a trace context of its own.
	traceparent, tracestate string
	parser                  body.Parser
	routeAsked              bool
	// deadline is a batch's. A stream has none.
	deadline time.Time
	timeout  time.Duration

	// These belong to the message being read.
	fields       api.MessageFields
	payload      []byte
	payloadField string
	faults       []api.FieldError
}

func (s *server) newComposer(x *exchange, route sendRoute) (*composer, *api.Problem) {
	c := &composer{ctx: x.r.Context(), server: s, topic: x.topic}
	if problem := s.parseSend(x, route, &c.query); problem != nil {
		return nil, problem
	}
	if c.query.options.Format != "lines" {
		if problem := x.checkCharset(); problem != nil {
			return nil, problem
		}
	}
	c.timeout = c.query.timeout(s.Pool.Settings(x.topic))
	s.startSpan(x)
	callers := x.traceContext()
	c.traceparent, c.tracestate = cmp.Or(x.span.traceparent, callers.parent), callers.state
	return c, nil
}

// learnPartitions fetches the route if a message names a partition, so that a wrong number fails that message alone.
func (c *composer) learnPartitions() {
	if c.routeAsked {
		return
	}
	c.routeAsked = true
	ctx, cancel := context.WithDeadline(c.ctx, c.waitUntil())
	defer cancel()
	_, _ = c.server.Routes.Get(ctx, c.topic) // Publishing meets any error again, and reports it.
}

// waitUntil bounds a wait for a server on behalf of one message.
func (c *composer) waitUntil() time.Time {
	if c.deadline.IsZero() {
		return time.Now().Add(c.timeout)
	}
	return c.deadline
}

// checkDefaults refuses a bad default once, where on_invalid=skip would otherwise skip every message for it.
func (c *composer) checkDefaults() *api.Problem {
	sample := producerpool.Message{Payload: []byte{0}}
	if fillMessage(&sample, &c.query.fields); sample.HasPartition {
		c.learnPartitions()
	}
	c.addTrace(&sample)
	problem := c.server.prepare(c.topic, &sample)
	if problem == nil {
		sample.Payload = nil
		problem = c.server.check(c.ctx, c.topic, &sample, c.waitUntil())
	}
	if problem != nil {
		return spellAsSent(problem, &c.query.fields)
	}
	return nil
}

// fromPayload makes a message of a bare payload and the query's defaults.
func (c *composer) fromPayload(payload []byte, m *producerpool.Message) *api.Problem {
	c.payload, c.payloadField = payload, "payload"
	return c.finish(&c.query.fields, m)
}

// fromObject makes a message of the parser's next value. After a syntax error its result means nothing.
func (c *composer) fromObject(m *producerpool.Message) *api.Problem {
	c.fields, c.payloadField, c.faults = api.MessageFields{Properties: c.fields.Properties[:0]}, "", nil
	if kind := c.parser.Peek(); kind != body.Object {
		c.parser.Value()
		return invalid("", fmt.Sprintf(`is %v; a message is an object such as {"text":"hello"}, and bare payloads go to /stream with format=lines or format=array`, kind))
	}
	for name := range c.parser.Members() {
		c.readMember(name)
	}
	if c.payloadField == "" && c.faults == nil {
		c.fault("", errors.New("has no payload; give one of text, json and base64"))
	}
	if name, found := repeatedProperty(c.fields.Properties); found {
		c.fault("properties."+name, errGivenTwice)
	}
	c.faults = append(c.faults, c.server.validator.Message(&c.fields)...)
	if c.faults != nil {
		return faultsProblem(c.faults)
	}
	applyDefaults(&c.fields, &c.query.fields)
	return c.finish(&c.fields, m)
}

func (c *composer) fault(field string, err error) {
	if err != nil && len(c.faults) < maxFaults {
		c.faults = append(c.faults, api.FieldError{Field: shorten(field), Detail: err.Error()})
	}
}

func (c *composer) readMember(spelt body.Value) {
	known := [...]string{
		"text", "json", "base64", "key", "partition", "tag", "lookup_keys", "properties", "delay", "deliver_at", "delay_level", "idempotency_key",
	}
	at := slices.IndexFunc(known[:], spelt.Is)
	switch {
	case c.parser.Peek() == body.Null:
		c.parser.Value()
	case at < 0:
		c.parser.Value()
		name, _ := spelt.Text() // A name that is not text is reported as an empty one.
		c.fault(cmp.Or(name, `""`), fmt.Errorf("%w; %s", errUnknownField, suggest(name, known[:])))
	case at < 3:
		c.fault(known[at], c.readPayload(known[at]))
	case known[at] == "lookup_keys":
		c.fault(known[at], c.readLookupKeys())
	case known[at] == "properties":
		c.fault(known[at], c.readProperties())
	default:
		text, err := c.parser.Value().Text()
		if err == nil {
			err = setField(&c.fields, known[at], text)
		}
		c.fault(known[at], err)
	}
}

func (c *composer) readPayload(field string) (err error) {
	value := c.parser.Value()
	switch {
	case c.payloadField == field:
		return errGivenTwice
	case c.payloadField != "":
		return fmt.Errorf("cannot stand beside %s; give one of text, json and base64", c.payloadField)
	case field == "text":
		c.payload, err = c.parser.Unquote(value)
	case field == "json":
		c.payload, err = value.Raw()
	default:
		c.payload, err = c.parser.Base64(value)
	}
	c.payloadField = field
	return err
}

func (c *composer) readLookupKeys() (err error) {
	if c.fields.LookupKeys != nil {
		err = errGivenTwice
	}
	c.fields.LookupKeys = []string{}
	add := func() {
		value := c.parser.Value()
		switch key, keyErr := value.Text(); {
		case value.Kind() == body.Null:
		case len(c.fields.LookupKeys) == maxListed:
			err = errTooMany
		default:
			c.fields.LookupKeys, err = append(c.fields.LookupKeys, key), cmp.Or(err, keyErr)
		}
	}
	if c.parser.Peek() != body.Array {
		add()
		return err
	}
	for range c.parser.Elements() {
		add()
	}
	return err
}

func (c *composer) readProperties() (err error) {
	if kind := c.parser.Peek(); kind != body.Object {
		// PHP writes an empty map as an empty list.
		if value := c.parser.Value(); value.Kind() == body.Array && len(bytes.TrimSpace(value[1:])) == 1 {
			return nil
		}
		return fmt.Errorf(`is %v; it must be an object such as {"region":"eu"}`, kind)
	}
	if len(c.fields.Properties) > 0 {
		err = errGivenTwice
	}
	for spelt := range c.parser.Members() {
		value := c.parser.Value()
		name, nameErr := spelt.Text()
		switch text, textErr := value.Text(); {
		case value.Kind() == body.Null:
		case nameErr != nil:
			err = fmt.Errorf("a name %w", nameErr)
		case textErr != nil:
			c.fault("properties."+name, textErr)
		case len(c.fields.Properties) == maxListed:
			err = errTooMany
		default:
			c.fields.Properties = append(c.fields.Properties, api.Property{Name: name, Value: text})
		}
	}
	return err
}

func (c *composer) finish(fields *api.MessageFields, m *producerpool.Message) *api.Problem {
	*m = producerpool.Message{Payload: c.payload}
	fillMessage(m, fields)
	if problem := c.query.extract(m); problem != nil {
		return problem
	}
	c.addTrace(m)
	if m.HasPartition {
		c.learnPartitions()
	}
	problem := c.server.prepare(c.topic, m)
	if problem == nil {
		problem = c.server.check(c.ctx, c.topic, m, c.waitUntil())
	}
	switch {
	case problem == nil || !blamesMessage(problem):
		return problem
	case len(problem.Errors) == 0:
		return api.NewFieldProblem(problem.Code, api.FieldError{Field: c.payloadField, Detail: problem.Detail})
	case problem.Errors[0].Field == "payload":
		return api.NewFieldProblem(problem.Code, api.FieldError{Field: c.payloadField, Detail: problem.Errors[0].Detail})
	default:
		return problem
	}
}

func (c *composer) addTrace(m *producerpool.Message) {
	if c.traceparent != "" && propertyIndex(m, traceparentProperty) < 0 {
		m.Properties = append(m.Properties, producerpool.Property{Name: traceparentProperty, Value: c.traceparent})
		if c.tracestate != "" && propertyIndex(m, tracestateProperty) < 0 {
			m.Properties = append(m.Properties, producerpool.Property{Name: tracestateProperty, Value: c.tracestate})
		}
	}
}

// metadataBytes is about the memory that a prepared message holds beside its payload.
func metadataBytes(m *producerpool.Message) int64 {
	return int64(2*len(m.Encoded().Metadata) + 32*len(m.Properties) + 16*len(m.LookupKeys))
}

// located renames the faults of one message's problem, to say which message they are in.
func located(problem *api.Problem, locate func(*api.FieldError)) *api.Problem {
	faults := slices.Clone(problem.Errors)
	for i := range faults {
		locate(&faults[i])
	}
	return api.NewFieldProblem(problem.Code, faults...)
}
