package handlers

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	"mqgateway/api"
	"mqgateway/internal/body"
	"mqgateway/internal/publish"
)

// A sendRoute is one of the routes that publish.
type sendRoute int

const (
	singleRoute sendRoute = iota
	batchRoute
	streamRoute
)

const oneKeyForMany = "would make every message a repeat of the first; give each message its own idempotency_key, " +
	"or point idempotency_key_from into the payloads"

// parseInput reads the query and the headers of a request that publishes, and starts its span.
func (s *server) parseInput(x *exchange, route sendRoute, in *publish.Input) (problem *api.Problem) {
	in.Topic, in.Retained = x.topic, int64(len(x.r.RequestURI))
	if defaults := s.Defaults(x.topic); x.r.URL.RawQuery != "" || defaults != nil {
		if problem := s.parseSendQuery(x, route, in, defaults); problem != nil {
			return problem
		}
	}
	if in.Transaction != "" {
		if problem := s.checkTransaction(x, in); problem != nil {
			return problem
		}
	}
	if in.Options.Ack == "" && s.Ack != nil {
		in.Options.Ack = s.Ack(x.topic)
	}
	if in.Options.Ack == api.AckSpooled && s.Spool == nil {
		return publish.Invalid("ack", "spooled needs a directory on disk; start the gateway with --spool-dir DIR, or choose another ack")
	}
	x.queryProperties = len(in.Fields.Properties)
	if problem := x.readIdempotencyKey(route, in); problem != nil {
		return problem
	}
	switch {
	case route == singleRoute:
		problem = x.keepHeaders(in)
	case x.hasEventHeaders():
		problem = publish.Invalid("ce-specversion", "the ce- headers describe one CloudEvent; send each event to /messages")
	case in.Options.Format != "lines":
		in.Charset = x.charset()
	}
	if problem != nil {
		return problem
	}
	if x.keepNamedHeaders(&in.Fields); route == batchRoute {
		in.EventProperties = x.eventBatchProperties()
	}
	if in.Encoding, problem = x.contentEncoding(); problem != nil {
		return problem
	}
	in.Trace = x.traceContext()
	in.Trace.Span = s.startSendSpan(x)
	return nil
}

func (x *exchange) readIdempotencyKey(route sendRoute, in *publish.Input) *api.Problem {
	const name = "Idempotency-Key"
	if x.r.Header[name] == nil {
		return nil
	}
	key, err := x.onlyHeader(name)
	switch key = unquoteHeader(key); {
	case err != nil || key == "":
		return publish.Invalid(name, cmp.Or(err, publish.ErrEmpty).Error())
	case route != singleRoute:
		return publish.Invalid(name, oneKeyForMany)
	case in.IdempotencyKeyFrom != nil && !in.IdempotencyKeyFrom.Setting || in.Fields.IdempotencyKey != "" && in.Fields.IdempotencyKey != key:
		return publish.Invalid(name, "the query gives another idempotency key; send one of the two")
	}
	in.Fields.IdempotencyKey = key
	return nil
}

// A sendQuery is the query of a request that publishes, while it is being parsed.
type sendQuery struct {
	*publish.Input
	route       sendRoute
	keepHeaders *[]string
	arrayAt     *body.Pointer
}

func (s *server) parseSendQuery(x *exchange, route sendRoute, in *publish.Input, defaults *Defaults) *api.Problem {
	q := sendQuery{Input: in, route: route}
	errs := parseQuery(x.r.URL.RawQuery, q.names, q.set)
	q.resolveSources(x, &errs)
	errs.Append(s.validator.Message(&in.Fields)...)
	// The validator's reflection would take 3% of a spooled message's time.
	if in.Options != (api.SendOptions{}) && in.Options != (api.SendOptions{Ack: api.AckSpooled}) {
		errs.Append(s.validator.Send(&in.Options)...)
	}
	if in.Options.Reply == "each" && route != streamRoute {
		errs.Add("reply", errors.New("each is for /stream; leave it out, or send the request there"))
	}
	if q.DivertsInvalid() && in.Transaction != "" {
		errs.Add("on_invalid", errors.New("divert cannot be given together with transaction, whose commit would have no message; leave it out"))
	}
	ownArray := q.arrayAt != nil
	if defaults != nil {
		defaults.apply(x, &q, &errs)
	}
	q.useHeaderSources(&errs)
	if ownArray && in.Options.Format != "array" {
		errs.Add("array_at", errors.New("is for format=array; add that, or leave it out"))
	}
	if problem := errs.Problem(); problem != nil {
		return problem
	}
	if q.DivertsInvalid() && in.Rules.InvalidTopic == "" {
		return publish.NoInvalidTopic()
	}
	if q.keepHeaders != nil {
		x.keptHeaders = *q.keepHeaders
	}
	if q.arrayAt != nil {
		in.ArrayAt = *q.arrayAt
	}
	return s.reserveQuery(x, in)
}

func (q *sendQuery) names() []string {
	names := slices.Concat(publish.FieldNames(), []string{
		publish.PropertyPrefix + "NAME", "key_from", "tag_from", "idempotency_key_from", "lookup_keys_from", "keep_headers",
		"on_missing", "timeout", "ack", "when_down", "on_unknown", "reply", "on_invalid",
	})
	switch q.route {
	case streamRoute:
		return append(names, "format", "array_at")
	case singleRoute:
		return append(names, "transaction")
	default:
		return names
	}
}

func (q *sendQuery) set(name, value string) error {
	switch name {
	case "timeout":
		return publish.SetOnce(&q.Options.Timeout, value, publish.ParseDuration)
	case "ack":
		return setWord(&q.Options.Ack, value)
	case "when_down":
		return setWord(&q.Options.WhenDown, value)
	case "on_unknown":
		return setWord(&q.Options.OnUnknown, value)
	case "reply":
		return setWord(&q.Options.Reply, value)
	case "on_invalid":
		return setWord(&q.Options.OnInvalid, value)
	case "on_missing":
		return setWord(&q.Options.OnMissing, value)
	case "keep_headers":
		return publish.SetOnce(&q.keepHeaders, value, parseHeaderNames)
	case "format", "array_at":
		if q.route != streamRoute {
			return errors.New("is for /stream; leave it out, or send the request there")
		} else if name == "array_at" {
			return publish.SetOnce(&q.arrayAt, value, parsePointer)
		}
		return setWord(&q.Options.Format, value)
	case "transaction":
		if q.route != singleRoute {
			return errors.New("takes one message; send each to /messages, under an ID of its own")
		}
		id, err := parseTransaction(value)
		return cmp.Or(err, publish.SetText(&q.Transaction, id))
	case "key_from":
		return publish.SetOnce(&q.KeyFrom, value, parseSource)
	case "tag_from":
		return publish.SetOnce(&q.TagFrom, value, parseSource)
	case "idempotency_key_from":
		return publish.SetOnce(&q.IdempotencyKeyFrom, value, parseSource)
	case "lookup_keys_from":
		return publish.SetOnce(&q.LookupKeysFrom, value, parseSource)
	case "idempotency_key":
		if q.route != singleRoute {
			return errors.New(oneKeyForMany)
		}
	}
	if property, ok := strings.CutPrefix(name, publish.PropertyPrefix); ok {
		q.Fields.Properties = append(q.Fields.Properties, api.Property{Name: property, Value: value})
		return nil
	}
	// PHP and others write a list as lookup_keys[0]= or lookup_keys[]=.
	if rest, ok := strings.CutPrefix(name, "lookup_keys["); ok && strings.TrimLeft(rest, "0123456789") == "]" {
		name = "lookup_keys"
	}
	return publish.SetField(&q.Fields, name, value)
}

// setWord takes an option word in any letter case.
func setWord[T ~string](field *T, text string) error {
	return publish.SetText(field, strings.ToLower(publish.Trim(text)))
}
