package handlers

import (
	"context"
	"strconv"
	"strings"

	"mqgateway/internal/publish"

	"go.opentelemetry.io/otel/trace"
)

// traceContext returns the request's W3C Trace Context headers. It is empty unless traceparent is valid,
// because W3C discards an invalid traceparent, and a tracestate without a valid one.
func (x *exchange) traceContext() publish.Trace {
	parent, _ := x.onlyHeader("Traceparent") // Two that differ are invalid, and give "".
	if _, valid := parseTraceparent(parent); !valid {
		return publish.Trace{}
	}
	return publish.Trace{Parent: parent, State: strings.Join(x.r.Header["Tracestate"], ",")}
}

// isInvalidEventTrace applies the same rule to the headers of CloudEvents' tracing extension.
func (x *exchange) isInvalidEventTrace(header string) bool {
	if header != "Ce-Traceparent" && header != "Ce-Tracestate" {
		return false
	}
	parent, _ := x.onlyHeader("Ce-Traceparent")
	_, valid := parseTraceparent(decodeAttribute(parent))
	return !valid
}

// continueTrace returns a context in which a new span is part of the caller's trace, if there is one.
func continueTrace(ctx context.Context, c publish.Trace) context.Context {
	caller, valid := parseTraceparent(c.Parent)
	if !valid {
		return ctx
	}
	caller.TraceState, _ = trace.ParseTraceState(c.State) // A malformed tracestate must not affect traceparent.
	return trace.ContextWithRemoteSpanContext(ctx, trace.NewSpanContext(caller))
}

// parseTraceparent reads VERSION-TRACE-PARENT-FLAGS. OpenTelemetry's own parser allocates,
// and refuses unknown flags, which W3C allows.
func parseTraceparent(text string) (caller trace.SpanContextConfig, valid bool) {
	const length = 2 + 1 + 32 + 1 + 16 + 1 + 2
	if len(text) < length || text[2] != '-' || text[35] != '-' || text[52] != '-' {
		return caller, false
	}
	version, versionOK := hexByte(text[:2])
	traceID, traceErr := trace.TraceIDFromHex(text[3:35])
	spanID, spanErr := trace.SpanIDFromHex(text[36:52])
	flags, flagsOK := hexByte(text[53:length])
	endOK := len(text) == length || version > 0 && text[length] == '-' // A later version may add fields.
	caller = trace.SpanContextConfig{TraceID: traceID, SpanID: spanID, TraceFlags: trace.TraceFlags(flags) & (trace.FlagsSampled | trace.FlagsRandom)}
	return caller, versionOK && version != 0xff && traceErr == nil && spanErr == nil && flagsOK && endOK
}

// hexByte takes only lower-case digits.
func hexByte(text string) (byte, bool) {
	n, err := strconv.ParseUint(text, 16, 8)
	return byte(n), err == nil && text == strings.ToLower(text)
}
