package handlers_test

import (
	"log/slog"
	"strings"
	"testing"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"

	"mqgateway/api"
	"mqgateway/handlers"
	"mqgateway/internal/testkit/gatewaytest"
	"mqgateway/internal/testkit/testcluster"
)

func TestSendSpanStandsBetweenCallerAndConsumer(t *testing.T) {
	spans := tracetest.NewSpanRecorder()
	g := start(t, gatewaytest.Options{Handlers: func(c *handlers.Config) {
		c.TracerProvider = sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(spans))
	}})
	const traceID, callerID = "0af7651916cd43dd8448eb211c80319c", "b7ad6b7169203331"
	const unsampled = "00-" + traceID + "-" + callerID + "-00"
	if got := find(t, g, g.Post(messages, "x", "traceparent", unsampled)).Properties["traceparent"]; got != unsampled {
		t.Errorf("an unsampled trace context became %q", got)
	}

	stored := find(t, g, g.Post(messages+"?partition=6", "x", "traceparent", "00-"+traceID+"-"+callerID+"-01", "tracestate", "a=1"))
	span, request := spans.Ended()[0], spans.Ended()[1]
	if request.SpanKind() != trace.SpanKindServer || request.Parent().SpanID().String() != callerID {
		t.Errorf("the request's span is %v, child of %v", request.SpanKind(), request.Parent().SpanID())
	}
	if span.Name() != "send orders" || span.SpanKind() != trace.SpanKindProducer || span.Parent().SpanID() != request.SpanContext().SpanID() {
		t.Errorf("the span is %s, %v, child of %v", span.Name(), span.SpanKind(), span.Parent().SpanID())
	}
	if want := "00-" + traceID + "-" + span.SpanContext().SpanID().String() + "-01"; stored.Properties["traceparent"] != want ||
		stored.Properties["tracestate"] != "a=1" {
		t.Errorf("the consumer sees %q, want %s", stored.Properties, want)
	}
	attributes := attribute.NewSet(span.Attributes()...)
	for name, want := range map[attribute.Key]string{
		"messaging.system": "rocketmq", "messaging.destination.name": "orders",
		"messaging.message.id": stored.ID(), "messaging.destination.partition.id": "6",
	} {
		if got, _ := attributes.Value(name); got.AsString() != want {
			t.Errorf("%s is %q, want %q", name, got.AsString(), want)
		}
	}

	if got := find(t, g, g.Post(messages+"?prop.traceparent=mine", "x")).Properties["traceparent"]; got != "mine" {
		t.Errorf("the caller's own property became %q", got)
	}

	onEverySend(g, testcluster.Reply(13, "illegal"))
	g.Post(messages, "x").Problem(api.CodeBrokerRejected)
	failed := spans.Ended()[4]
	attributes = attribute.NewSet(failed.Attributes()...)
	if kind, _ := attributes.Value("error.type"); failed.Status().Code != codes.Error || kind.AsString() != "broker_rejected" {
		t.Errorf("a failed send has the status %v and the error type %q", failed.Status(), kind.AsString())
	}
}

func TestLogHoldsFailuresAloneAtABoundedRate(t *testing.T) {
	var log journal
	g := start(t, gatewaytest.Options{Handlers: func(c *handlers.Config) {
		c.Logger = slog.New(slog.NewTextHandler(&log, &slog.HandlerOptions{Level: slog.LevelDebug}))
	}})
	find(t, g, g.Post(messages, "secret"))
	if log.String() != "" {
		t.Errorf("a success logged %s", &log)
	}
	for range 100 {
		g.Post(messages+"?tga=a", "secret").Problem(api.CodeInvalidRequest)
	}
	onEverySend(g, testcluster.StoreThenHangUp())
	id := g.Post(messages, "secret").Problem(api.CodeOutcomeUnknown).ID
	text := log.String()
	if n := strings.Count(text, "code=invalid_request"); n < 10 || n > 50 || !strings.Contains(text, "id="+id) || strings.Contains(text, "secret") {
		t.Errorf("the log is\n%s", text)
	}
}
