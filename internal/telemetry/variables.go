package telemetry

import (
	"cmp"
	"fmt"
	"math"
	"os"
	"strings"
)

const (
	otlpPrefix   = "OTEL_EXPORTER_OTLP_"
	tracesPrefix = otlpPrefix + "TRACES_"

	// maxQueuedSpans bounds a queue that the SDK allocates at the start. A huge size would crash it.
	maxQueuedSpans = 1_000_000
)

// CleanVariables removes unsupported and malformed OTEL_* values from the environment, and returns a warning for each.
// These variables are often set for a whole pod, so a bad one must not stop the gateway.
//
// It changes the environment because the SDK reads that by itself, and would fail on some bad values
// and silently use others. Call it before NewTracing and NewMetrics.
func CleanVariables() (warnings []string) {
	var c cleaner
	c.clean("OTEL_SDK_DISABLED", oneOf("true", "false"))
	c.clean("OTEL_TRACES_EXPORTER", listOf("otlp", "none"))
	c.clean("OTEL_METRICS_EXPORTER", listOf("prometheus", "none"))
	c.clean("OTEL_LOGS_EXPORTER", listOf("none"))
	c.clean("OTEL_PROPAGATORS", listOf("tracecontext", "baggage"))
	c.clean("OTEL_METRICS_EXEMPLAR_FILTER", oneOf("always_on", "always_off", "trace_based"))
	c.clean("OTEL_CONFIG_FILE", unsupported)
	c.clean("OTEL_EXPERIMENTAL_CONFIG_FILE", unsupported)
	c.clean("OTEL_SERVICE_NAME", validText)
	c.clean("OTEL_RESOURCE_ATTRIBUTES", pairsOf(validAttribute))

	sampler := c.clean("OTEL_TRACES_SAMPLER", oneOf("always_on", "always_off", "traceidratio",
		"parentbased_always_on", "parentbased_always_off", "parentbased_traceidratio"))
	if strings.HasSuffix(sampler, "ratio") {
		c.clean("OTEL_TRACES_SAMPLER_ARG", ratio)
	}

	c.clean("OTEL_BSP_SCHEDULE_DELAY", integer(1, math.MaxInt32)) // With 0 the SDK would use a whole core.
	c.clean("OTEL_BSP_EXPORT_TIMEOUT", integer(0, math.MaxInt32))
	c.clean("OTEL_BSP_MAX_QUEUE_SIZE", integer(1, maxQueuedSpans))
	c.clean("OTEL_BSP_MAX_EXPORT_BATCH_SIZE", integer(1, maxQueuedSpans))
	for _, limit := range []string{
		"ATTRIBUTE_COUNT", "ATTRIBUTE_VALUE_LENGTH", "SPAN_ATTRIBUTE_COUNT", "SPAN_ATTRIBUTE_VALUE_LENGTH",
		"SPAN_EVENT_COUNT", "SPAN_LINK_COUNT", "EVENT_ATTRIBUTE_COUNT", "LINK_ATTRIBUTE_COUNT",
	} {
		c.clean("OTEL_"+limit+"_LIMIT", integer(0, math.MaxInt32))
	}
	c.cleanExporter()
	return c.warnings
}

type cleaner struct{ warnings []string }

// clean leaves the usable part of a variable in the environment, and returns it.
func (c *cleaner) clean(name string, usable check) string {
	value := strings.TrimSpace(os.Getenv(name))
	if value != "" {
		var err error
		switch value, err = usable(value); {
		case err != nil && value == "":
			c.warnings = append(c.warnings, fmt.Sprintf("the variable %s is ignored: %v", name, err))
		case err != nil:
			c.warnings = append(c.warnings, fmt.Sprintf("a part of the variable %s is ignored: %v", name, err))
		}
	}
	// These fail only on a NUL byte, which an environment cannot hold.
	if value == "" {
		_ = os.Unsetenv(name)
	} else {
		_ = os.Setenv(name, value)
	}
	return value
}

// cleanOption cleans both variables of an exporter option, and returns the value that applies.
func (c *cleaner) cleanOption(name string, usable check) string {
	if value := c.clean(tracesPrefix+name, usable); value != "" {
		c.clean(otlpPrefix+name, overridden)
		return value
	}
	return c.clean(otlpPrefix+name, usable)
}

func (c *cleaner) cleanExporter() {
	grpc := c.cleanOption("PROTOCOL", oneOf("http/protobuf", "http/json", "grpc")) == "grpc"
	c.cleanOption("COMPRESSION", oneOf("gzip", "none"))
	c.cleanOption("TIMEOUT", integer(0, math.MaxInt32))
	insecure := c.cleanOption("INSECURE", oneOf("true", "false")) == "true"
	if grpc {
		c.cleanOption("ENDPOINT", grpcEndpoint)
		c.cleanOption("HEADERS", pairsOf(validMetadata))
	} else {
		endpoint := strings.ToLower(c.cleanOption("ENDPOINT", httpEndpoint))
		c.cleanOption("HEADERS", pairsOf(validHeader))
		insecure = strings.HasPrefix(endpoint, "http:") || insecure && !strings.HasPrefix(endpoint, "https:")
	}

	for _, prefix := range []string{tracesPrefix, otlpPrefix} {
		authority, certificate, key := prefix+"CERTIFICATE", prefix+"CLIENT_CERTIFICATE", prefix+"CLIENT_KEY"
		authorityCheck, pairCheck := certificateFile, keyPair(certificate, key)
		if insecure && !grpc { // The HTTP exporter would refuse to start.
			authorityCheck, pairCheck = needsTLS, needsTLS
		}
		c.clean(authority, authorityCheck)
		c.clean(certificate, pairCheck)
		c.clean(key, pairCheck)
	}
}

// exporterOption returns the value that applies to traces.
func exporterOption(name string) string {
	return cmp.Or(os.Getenv(tracesPrefix+name), os.Getenv(otlpPrefix+name))
}
