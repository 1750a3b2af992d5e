package telemetry

import (
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"mqgateway/producerpool"
)

// Dead counts spooled messages that were refused for good.
func (c *Counters) Dead(report producerpool.Report) {
	c.labels.claim(report.Topic).dead.Add(int64(len(report.Results)))
	c.Failed(report)
}

// observeSpool gives a label to each topic in the spool, because during an outage none has a route.
// It shows zeros too, so that no series ends when a backlog does.
func (in *instruments) observeSpool(observer metric.Observer) {
	stats := in.Spool.Stats()
	messages, oldest := map[*topicCounters]int64{}, map[*topicCounters]time.Duration{}
	for _, topic := range stats.Topics {
		counters := in.Counters.labels.claim(topic.Topic)
		messages[counters] += topic.Messages
		oldest[counters] = max(oldest[counters], topic.Oldest)
	}
	observe := func(counters *topicCounters) {
		topic := metric.WithAttributes(attribute.String("topic", counters.label))
		observer.ObserveInt64(in.spoolMessages, messages[counters], topic)
		observer.ObserveFloat64(in.spoolOldest, oldest[counters].Seconds(), topic)
		observer.ObserveInt64(in.spoolDead, counters.dead.Load(), topic)
	}
	for _, counters := range in.Counters.labels.all() {
		if _, spooled := messages[counters]; !spooled {
			observe(counters)
		}
	}
	for counters := range messages {
		observe(counters)
	}
	observer.ObserveInt64(in.spoolBytes, stats.Bytes)
	observer.ObserveInt64(in.spoolDamaged, stats.Damaged)
}
