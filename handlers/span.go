package handlers

import (
	"strconv"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"mqgateway/api"
	"mqgateway/internal/publish"
	"mqgateway/producerpool"
)

// A sendSpan follows OpenTelemetry's conventions for messaging. The zero value records nothing.
type sendSpan struct {
	span trace.Span
	// request is the server span, and the parent of span.
	request trace.Span
}

// startSendSpan starts a child of the request's span, which ends with the request. If that span is
// recorded, it returns the traceparent that names it.
func (s *server) startSendSpan(x *exchange) string {
	if s.tracer == nil {
		return ""
	}
	ctx := trace.ContextWithSpan(x.r.Context(), x.span.request)
	ctx, span := s.tracer.Start(ctx, "send "+x.topic, trace.WithSpanKind(trace.SpanKindProducer))
	if !span.IsRecording() {
		return "" // Nobody will see this span, so consumers keep the caller's as their parent.
	}
	span.SetAttributes(
		attribute.String("messaging.system", "rocketmq"),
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
