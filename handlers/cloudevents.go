package handlers

import (
	"cmp"
	"net/url"
	"strings"

	"mqgateway/api"
	"mqgateway/internal/publish"
)

// The properties that the CloudEvents Java SDK reads.
const (
	eventPrefix      = "CE_"
	eventContentType = eventPrefix + "contenttype"
)

const eventHeaderPrefix = "Ce-"

func (x *exchange) hasEventHeaders() bool {
	for name := range x.r.Header {
		if strings.HasPrefix(name, eventHeaderPrefix) {
			return true
		}
	}
	return false
}

// keepEvent turns a CloudEvent's HTTP binding into its RocketMQ one. It does nothing to another message.
func (x *exchange) keepEvent(in *publish.Input, kept keptHeaders) *api.Problem {
	contentType := x.contentType()
	structured, asJSON := structuredMode(contentType)
	if !structured && !x.hasEventHeaders() {
		return nil
	}
	headerKey, problem := x.keepEventHeaders(kept)
	if problem != nil {
		return problem
	}
	in.FallbackKey = func(payload []byte) (string, *api.Problem) {
		if !asJSON {
			return headerKey, nil
		}
		key, problem := publish.EventKey(payload)
		return cmp.Or(key, headerKey), problem
	}
	return kept.add(eventContentType, contentType)
}

// eventBatchProperties are those that each event would have had alone. They are nil for another kind of body.
func (x *exchange) eventBatchProperties() []api.Property {
	const structured = "application/cloudevents+json"
	if mediaType, _, _ := strings.Cut(x.header("Content-Type"), ";"); !strings.EqualFold(strings.TrimSpace(mediaType), "application/cloudevents-batch+json") {
		return nil
	}
	return []api.Property{{Name: contentTypeProperty, Value: structured}, {Name: eventContentType, Value: structured}}
}

func structuredMode(contentType string) (structured, asJSON bool) {
	const mediaType = "application/cloudevents"
	if len(contentType) < len(mediaType) || !strings.EqualFold(contentType[:len(mediaType)], mediaType) {
		return false, false
	}
	format, _, _ := strings.Cut(contentType[len(mediaType):], ";")
	format = strings.ToLower(strings.TrimSpace(format))
	return !strings.HasPrefix(format, "-batch"), format == "+json"
}

func (x *exchange) keepEventHeaders(kept keptHeaders) (partitionKey string, problem *api.Problem) {
	for header := range x.r.Header {
		name, ok := strings.CutPrefix(header, eventHeaderPrefix)
		if !ok || x.isInvalidEventTrace(header) {
			continue
		}
		name = strings.ToLower(name)
		value, err := x.onlyHeader(header)
		if value = decodeAttribute(value); err == nil && value == "" {
			err = publish.ErrEmpty
		}
		if err != nil {
			return "", publish.Invalid(publish.Shorten("ce-"+name), err.Error())
		}
		if len(kept.fields.Properties) >= publish.MaxEntries {
			return "", publish.Invalid("ce-"+publish.Shorten(name), publish.ErrTooMany.Error())
		}
		if problem := kept.add(eventPrefix+name, value); problem != nil {
			return "", problem
		}
		if name == "partitionkey" {
			partitionKey = value
		}
	}
	return partitionKey, nil
}

// decodeAttribute keeps a value that cannot be percent-encoded, such as "100%": many SDKs do not encode.
func decodeAttribute(value string) string {
	value = unquoteHeader(value)
	if decoded, err := url.PathUnescape(value); err == nil {
		return decoded
	}
	return value
}
