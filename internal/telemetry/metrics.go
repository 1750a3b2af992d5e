package telemetry

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	otelprometheus "go.opentelemetry.io/otel/exporters/prometheus"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"

	"mqgateway/internal/spool"
	"mqgateway/internal/transaction"
	"mqgateway/producerpool"
	"mqgateway/routecache"
)

// Counters count the events of the send path. Each costs an atomic addition, and no call to the SDK.
type Counters struct {
	routes  *routecache.Cache
	labels  topicLabels
	callers callerCounts
	// failedDurations maps error codes to *histogram. It has no topic label, because each pair would add 20 series.
	failedDurations sync.Map
	answers         map[transaction.Decision]*atomic.Int64
}

// NewCounters asks routes which topics exist. Only those get a label, so a mistyped name adds no series.
func NewCounters(routes *routecache.Cache) *Counters {
	return &Counters{
		routes: routes, labels: topicLabels{other: newTopicCounters(otherTopics)},
		answers: map[transaction.Decision]*atomic.Int64{transaction.Commit: {}, transaction.Rollback: {}, transaction.Unknown: {}},
	}
}

// Settled counts the final results of one send, and times it.
func (c *Counters) Settled(report producerpool.Report) {
	if counters, failed := c.count(report); failed == nil {
		counters.durations.add(report.Elapsed)
	} else {
		c.timeFailure(string(failed.Code), report.Elapsed)
	}
}

// Failed counts messages that failed without a send, and so have no duration.
func (c *Counters) Failed(report producerpool.Report) { _, _ = c.count(report) }

// count returns the topic's counters and the first failure, if any.
func (c *Counters) count(report producerpool.Report) (counters *topicCounters, first *producerpool.Error) {
	var stored int64
	for i := range report.Results {
		if report.Results[i].Outcome == producerpool.Stored {
			stored++
		}
	}
	if stored > 0 {
		counters = c.labels.claim(report.Topic)
		counters.stored.Add(stored)
	} else {
		counters = c.of(report.Topic)
	}
	if stored == int64(len(report.Results)) {
		return counters, nil
	}
	counters.lost.Add(int64(report.Lost))
	for i := range report.Results {
		if result := &report.Results[i]; result.Err != nil {
			counters.fail(failure{result.Outcome, string(result.Err.Code)}, 1)
			first = cmp.Or(first, result.Err)
		}
	}
	if first != nil {
		counters.noteError(report.Topic, string(first.Code), first.Detail)
	}
	return counters, first
}

// Problem keeps a failure's detail for the status page, and counts the messages that were refused before admission.
func (c *Counters) Problem(topic, code, detail string, refused int) {
	counters := c.of(topic)
	if refused > 0 {
		counters.fail(failure{producerpool.NotStored, code}, refused)
	}
	counters.noteError(topic, code, detail)
}

// Cutover counts a change of layout.
func (c *Counters) Cutover(cutover producerpool.Cutover) {
	if cutover.Clean {
		c.of(cutover.Topic).cleanCutovers.Add(1)
	} else {
		c.of(cutover.Topic).uncleanCutovers.Add(1)
	}
}

func (c *Counters) of(topic string) *topicCounters {
	if counters := c.labels.find(topic); counters != nil {
		return counters
	}
	exists := func(broker routecache.Broker) bool { return !broker.Template }
	if snapshot := c.routes.Peek(topic); snapshot != nil && slices.ContainsFunc(snapshot.Route.Brokers, exists) {
		return c.labels.claim(topic)
	}
	return c.labels.other
}

// MetricsConfig names what is read at each scrape.
type MetricsConfig struct {
	Counters *Counters
	Pool     *producerpool.Pool
	// Spool is nil without one, which leaves its metrics out.
	Spool *spool.Spool
	// Without Transactions, their metrics are left out.
	Transactions bool
	// RedisUp is nil without Redis, which leaves gateway_redis_up out.
	RedisUp func() bool
	// LogDropped counts the log lines that could not be written.
	LogDropped func() int64
	// System is the kind of broker, such as "rocketmq".
	System, Version string
}

// NewMetrics returns the handler of /metrics. All work is done in a scrape, so there is nothing to close.
func NewMetrics(ctx context.Context, config MetricsConfig) (http.Handler, error) {
	service := newResource(ctx, config.Version)
	registry := prometheus.NewRegistry()
	exporter, err := otelprometheus.New(otelprometheus.WithRegisterer(registry), otelprometheus.WithoutScopeInfo())
	if err != nil {
		return nil, fmt.Errorf("starting the Prometheus exporter: %w", err)
	}
	// The labels are bounded here, so the SDK's own limit would only merge different series.
	provider := sdkmetric.NewMeterProvider(
		sdkmetric.WithReader(exporter), sdkmetric.WithResource(service), sdkmetric.WithCardinalityLimit(0))
	err = errors.Join(
		registerInstruments(provider.Meter("mqgateway"), config),
		registry.Register(newDurationCollector(config.Counters, config.System)),
		registry.Register(collectors.NewGoCollector()),
		registry.Register(collectors.NewProcessCollector(collectors.ProcessCollectorOpts{})))
	if err != nil {
		return nil, fmt.Errorf("registering metrics: %w", err)
	}
	// A gzip writer would hold about a megabyte to shrink a few kilobytes.
	return promhttp.HandlerFor(registry, promhttp.HandlerOpts{DisableCompression: true, MaxRequestsInFlight: 4}), nil
}
