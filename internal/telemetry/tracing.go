// Package telemetry turns what the gateway does into Prometheus metrics and OTLP traces.
// It is the only package that imports the OpenTelemetry SDK.
package telemetry

import (
	"context"
	"io"
	"log"
	"log/slog"
	"os"
	"strings"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracegrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"
	"google.golang.org/grpc/grpclog"
)

// flushTimeout bounds the export of the last spans.
const flushTimeout = 2 * time.Second

// NewTracing returns a provider if the standard OTEL_* variables ask for spans, and else nil. flush exports the last spans.
// It reads the environment as CleanVariables left it, and connects to nothing before the first span.
// It also sends what the SDK reports, about metrics too, to logger.
func NewTracing(ctx context.Context, version string, logger *slog.Logger) (_ trace.TracerProvider, flush func() error) {
	logSDK(logger)
	flush = func() error { return nil }
	if !tracesWanted() {
		return nil, flush
	}
	exporter, err := newExporter(ctx)
	if err != nil {
		logger.Warn("traces are off, because the OTEL_* variables give no working exporter", "error", err)
		return nil, flush
	}
	provider := sdktrace.NewTracerProvider(sdktrace.WithBatcher(exporter), sdktrace.WithResource(newResource(ctx, version)))
	return provider, func() error {
		ctx, cancel := context.WithTimeout(ctx, flushTimeout)
		defer cancel()
		return provider.Shutdown(ctx)
	}
}

func tracesWanted() bool {
	exporters := os.Getenv("OTEL_TRACES_EXPORTER")
	if os.Getenv("OTEL_SDK_DISABLED") == "true" || strings.Contains(exporters, "none") {
		return false
	}
	return exporters != "" || exporterOption("ENDPOINT") != ""
}

func newExporter(ctx context.Context) (sdktrace.SpanExporter, error) {
	if exporterOption("PROTOCOL") == "grpc" {
		// gRPC would write its errors straight to stderr, and wait there. The log package does not wait.
		grpclog.SetLoggerV2(grpclog.NewLoggerV2(io.Discard, io.Discard, log.Writer()))
		return otlptracegrpc.New(ctx)
	}
	return otlptracehttp.New(ctx) // It chooses protobuf or JSON by the same variables.
}

func newResource(ctx context.Context, version string) *resource.Resource {
	service, err := resource.New(ctx,
		resource.WithAttributes(attribute.String("service.name", "mqgateway"), attribute.String("service.version", version)),
		resource.WithFromEnv())
	if err != nil {
		otel.Handle(err) // The resource still has the attributes that could be read.
	}
	return service
}
