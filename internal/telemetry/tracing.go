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

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracegrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"
	"google.golang.org/grpc/grpclog"
)

// Tracing exports spans, if the standard OTEL_* variables ask for that.
type Tracing struct{ provider *sdktrace.TracerProvider }

// NewTracing reads the environment as CleanVariables left it, and connects to nothing before the first span.
// It also sends what the SDK reports, about metrics too, to logger.
func NewTracing(ctx context.Context, version string, logger *slog.Logger) *Tracing {
	logSDK(logger)
	if !tracesWanted() {
		return &Tracing{}
	}
	exporter, err := newExporter(ctx)
	if err != nil {
		logger.Warn("traces are off, because the OTEL_* variables give no working exporter", "error", err)
		return &Tracing{}
	}
	return &Tracing{sdktrace.NewTracerProvider(sdktrace.WithBatcher(exporter), sdktrace.WithResource(newResource(ctx, version)))}
}

// Provider returns nil when no spans are wanted.
func (t *Tracing) Provider() trace.TracerProvider {
	if t.provider == nil {
		return nil
	}
	return t.provider
}

// Close sends the spans that are left, until ctx ends.
func (t *Tracing) Close(ctx context.Context) error {
	if t.provider == nil {
		return nil
	}
	return t.provider.Shutdown(ctx)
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
