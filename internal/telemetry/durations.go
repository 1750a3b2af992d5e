package telemetry

import (
	"slices"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
)

// durationBounds are the buckets of OpenTelemetry's messaging conventions, plus three below 5 ms for a nearby broker.
var durationBounds = [...]time.Duration{
	500 * time.Microsecond, time.Millisecond, 2500 * time.Microsecond,
	5 * time.Millisecond, 10 * time.Millisecond, 25 * time.Millisecond, 50 * time.Millisecond, 75 * time.Millisecond,
	100 * time.Millisecond, 250 * time.Millisecond, 500 * time.Millisecond, 750 * time.Millisecond,
	time.Second, 2500 * time.Millisecond, 5 * time.Second, 7500 * time.Millisecond, 10 * time.Second,
}

// A histogram costs two atomic additions. The SDK has no histogram that is read only at a scrape.
type histogram struct {
	buckets [len(durationBounds) + 1]atomic.Uint64
	// micros is the sum of all durations. In nanoseconds it could overflow within days.
	micros atomic.Uint64
}

func (h *histogram) add(elapsed time.Duration) {
	bucket, _ := slices.BinarySearch(durationBounds[:], elapsed)
	h.buckets[bucket].Add(1)
	h.micros.Add(uint64(elapsed.Round(time.Microsecond).Microseconds()))
}

func (c *Counters) timeFailure(code string, elapsed time.Duration) {
	h, found := c.failedDurations.Load(code)
	if !found {
		h, _ = c.failedDurations.LoadOrStore(code, new(histogram))
	}
	h.(*histogram).add(elapsed)
}

// durationCollector shows every topic's histograms to Prometheus.
type durationCollector struct {
	counters    *Counters
	description *prometheus.Desc
}

func newDurationCollector(counters *Counters, system string) durationCollector {
	return durationCollector{counters, prometheus.NewDesc("messaging_client_operation_duration_seconds",
		"Time from a send's arrival at the producer until its last message has a result.",
		[]string{"messaging_destination_name", "error_type"},
		prometheus.Labels{"messaging_system": system, "messaging_operation_name": "send", "messaging_operation_type": "send"})}
}

func (c durationCollector) Describe(out chan<- *prometheus.Desc) { out <- c.description }

func (c durationCollector) Collect(out chan<- prometheus.Metric) {
	for _, counters := range c.counters.labels.all() {
		c.collect(out, &counters.durations, counters.label, "")
	}
	for code, h := range c.counters.failedDurations.Range {
		c.collect(out, h.(*histogram), "", code.(string))
	}
}

func (c durationCollector) collect(out chan<- prometheus.Metric, h *histogram, topic, code string) {
	var count uint64
	cumulative := make(map[float64]uint64, len(durationBounds))
	for i := range h.buckets {
		count += h.buckets[i].Load()
		if i < len(durationBounds) {
			cumulative[durationBounds[i].Seconds()] = count
		}
	}
	if count > 0 {
		out <- prometheus.MustNewConstHistogram(c.description, count, float64(h.micros.Load())/1e6, cumulative, topic, code)
	}
}
