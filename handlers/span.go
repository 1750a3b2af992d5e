package handlers

import (
	"cmp"
	"net"
	"net/http"
	"strconv"
	"strings"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"mqgateway/api"
	"mqgateway/internal/publish"
	"mqgateway/producerpool"
)

const maxAttributeBytes = 256

// startRequestSpan follows OpenTelemetry's conventions for HTTP servers, but leaves out the query,
// which holds keys and properties.
func (s *server) startRequestSpan(x *exchange) *api.Problem {
	if s.tracer == nil {
		return nil
	}
	r := x.r
	method, name := r.Method, r.Method
	switch method {
	case http.MethodGet, http.MethodHead, http.MethodPost, http.MethodPut, http.MethodPatch,
		http.MethodDelete, http.MethodOptions, http.MethodConnect, http.MethodTrace:
	default:
		method, name = "_OTHER", "HTTP"
	}
	scheme := "http"
	if r.TLS != nil {
		scheme = "https"
	}
	attributes := []attribute.KeyValue{
		attribute.String("http.request.method", method),
		attribute.String("url.scheme", scheme),
		attribute.String("url.path", exportable(r.URL.EscapedPath())),
	}
	if pattern := x.routing.chi.RoutePattern(); pattern != "" {
		name += " " + pattern
		attributes = append(attributes, attribute.String("http.route", pattern))
	}
	ctx := continueTrace(r.Context(), x.traceContext())
	_, span := s.tracer.Start(ctx, name, trace.WithSpanKind(trace.SpanKindServer), trace.WithAttributes(attributes...))
	if !span.IsRecording() {
		span.End()
		return nil
	}
	x.span.request = span
	span.SetAttributes(attribute.String("network.protocol.version", strings.Replace(strings.TrimPrefix(r.Proto, "HTTP/"), "2.0", "2", 1)))
	if method != r.Method {
		span.SetAttributes(attribute.String("http.request.method_original", exportable(r.Method)))
	}
	if host, _, err := net.SplitHostPort(r.RemoteAddr); err == nil {
		span.SetAttributes(attribute.String("client.address", host))
	}
	if agent := r.UserAgent(); agent != "" {
		span.SetAttributes(attribute.String("user_agent.original", exportable(agent)))
	}
	return nil
}

func (x *exchange) endSpans() {
	status, problem := x.reply.status, x.problem
	x.span.end(problem)
	span := x.span.request
	if span == nil {
		return
	}
	span.SetAttributes(attribute.Int("http.response.status_code", status))
	if status >= http.StatusInternalServerError { // A 4xx is the caller's error, and not the server's.
		var code string
		if problem != nil {
			code = string(problem.Code)
		}
		span.SetAttributes(attribute.String("error.type", cmp.Or(code, strconv.Itoa(status))))
		span.SetStatus(codes.Error, "")
	}
	span.End()
}

// exportable bounds a caller's text. Invalid UTF-8 in one span would fail the export of its whole batch.
func exportable(text string) string {
	return strings.ToValidUTF8(text[:min(len(text), maxAttributeBytes)], "\uFFFD")
}

// A sendSpan follows OpenTelemetry's conventions for messaging. The zero value records nothing.
type sendSpan struct {
	span trace.Span
	// request is the server span if that is recorded, and the parent of span.
	request trace.Span
}

// startSendSpan starts a child of the request's span, which ends with the request. If that span is
// recorded, it returns the traceparent that names it.
func (s *server) startSendSpan(x *exchange) string {
	if x.span.request == nil {
		return ""
	}
	ctx := trace.ContextWithSpan(x.r.Context(), x.span.request)
	ctx, span := s.tracer.Start(ctx, "send "+x.topic, trace.WithSpanKind(trace.SpanKindProducer))
	if !span.IsRecording() {
		return "" // Nobody will see this span, so consumers keep the caller's as their parent.
	}
	span.SetAttributes(
		attribute.String("messaging.system", cmp.Or(s.MessagingSystem, "rocketmq")),
		attribute.String("messaging.operation.name", "send"),
		attribute.String("messaging.operation.type", "send"),
		attribute.String("messaging.destination.name", x.topic),
	)
	ours := propagation.MapCarrier{}
	propagation.TraceContext{}.Inject(ctx, ours)
	x.span.span = span
	return ours[publish.TraceparentProperty]
}

func (s sendSpan) describe(result *producerpool.Result) {
	if s.span == nil {
		return
	}
	s.span.SetAttributes(attribute.String("messaging.message.id", result.ID))
	if result.Outcome == producerpool.Stored {
		s.span.SetAttributes(attribute.String("messaging.destination.partition.id", strconv.Itoa(result.Partition)))
	}
}

func (s sendSpan) count(messages int64) {
	if s.span != nil {
		s.span.SetAttributes(attribute.Int64("messaging.batch.message_count", messages))
	}
}

func (s sendSpan) end(problem *api.Problem) {
	if s.span == nil {
		return
	}
	if problem != nil {
		s.span.SetAttributes(attribute.String("error.type", string(problem.Code)))
		s.span.SetStatus(codes.Error, string(problem.Code)) // The detail may quote the request.
	}
	s.span.End()
}
