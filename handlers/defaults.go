package handlers

import (
	"cmp"
	"errors"

	"mqgateway/api"
	"mqgateway/internal/publish"
	"mqgateway/internal/schema"
)

// Defaults are what a topic's settings say about its requests, so that a sender's URL can be bare.
// The zero value says nothing. They must not change once Config.Defaults has returned them.
type Defaults struct {
	query sendQuery
	input publish.Input
}

// Set takes the value of invalid_topic, of schema_file, which it reads, or of one of these options: format, array_at,
// on_invalid, on_missing, keep_headers, key_from, tag_from, lookup_keys_from and idempotency_key_from.
func (d *Defaults) Set(name, value string) (err error) {
	d.query.Input, d.query.route = &d.input, streamRoute
	switch name {
	case "invalid_topic":
		d.input.Rules.InvalidTopic = value
	case "schema_file":
		d.input.Rules.Schema, err = schema.Load(value)
	case "format", "on_invalid", "on_missing":
		if err = d.query.set(name, value); err == nil {
			for _, fault := range api.NewValidator().Send(&d.input.Options) {
				err = errors.New(fault.Detail)
			}
		}
	case "array_at", "keep_headers", "key_from", "tag_from", "lookup_keys_from", "idempotency_key_from":
		err = d.query.set(name, value)
	default:
		err = publish.ErrUnknownField
	}
	return err
}

// rules may be called on nil.
func (d *Defaults) rules(topic string) (rules publish.Rules) {
	if d != nil {
		rules = d.input.Rules
	}
	if rules.InvalidTopic == topic { // A general setting also covers the invalid topic itself.
		rules.InvalidTopic = ""
	}
	return rules
}

// apply fills in what the query has left open, where the request could have given it.
func (d *Defaults) apply(x *exchange, q *sendQuery, errs *publish.Errors) {
	own, options := &d.input, &q.Options
	q.Rules, q.keepHeaders = d.rules(x.topic), cmp.Or(q.keepHeaders, d.query.keepHeaders)
	options.OnMissing = cmp.Or(options.OnMissing, own.Options.OnMissing)
	if !d.query.DivertsInvalid() || q.Rules.InvalidTopic != "" && q.Transaction == "" {
		options.OnInvalid = cmp.Or(options.OnInvalid, own.Options.OnInvalid)
	}
	if q.route == streamRoute {
		options.Format, q.arrayAt = cmp.Or(options.Format, own.Options.Format), cmp.Or(q.arrayAt, d.query.arrayAt)
	}
	use := func(name string, field **publish.Source, from *publish.Source) {
		if *field == nil && from != nil {
			source := *from
			source.Setting, *field = true, &source
			errs.Add(name, x.readSource(&source))
		}
	}
	use("key_from", &q.KeyFrom, own.KeyFrom)
	use("tag_from", &q.TagFrom, own.TagFrom)
	use("lookup_keys_from", &q.LookupKeysFrom, own.LookupKeysFrom)
	if from := own.IdempotencyKeyFrom; from != nil && q.Transaction == "" && (from.Header == "" || q.route == singleRoute) {
		use("idempotency_key_from", &q.IdempotencyKeyFrom, from)
	}
}
