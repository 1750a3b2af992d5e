package telemetry

import (
	"context"
	"errors"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"mqgateway/producerpool"
	"mqgateway/routecache"
)

// maxBrokerLabels is far above the size of a real cluster.
const maxBrokerLabels = 1000

// instruments are all observable: they read counters and state when scraped.
type instruments struct {
	MetricsConfig

	messages, lookups, cutovers, lost, logDropped metric.Int64ObservableCounter
	pending, pendingBytes, redisUp                metric.Int64ObservableGauge
	oldestPending, routeAge                       metric.Float64ObservableGauge

	spoolDead, spoolDamaged             metric.Int64ObservableCounter
	brokerUp, spoolMessages, spoolBytes metric.Int64ObservableGauge
	spoolOldest                         metric.Float64ObservableGauge

	transactions, transactionChecks, callerMessages metric.Int64ObservableCounter
}

func registerInstruments(meter metric.Meter, config MetricsConfig) error {
	var all []metric.Observable
	var problems []error
	counter := func(name, help string) metric.Int64ObservableCounter {
		instrument, err := meter.Int64ObservableCounter(name, metric.WithDescription(help))
		all, problems = append(all, instrument), append(problems, err)
		return instrument
	}
	gauge := func(name, unit, help string) metric.Int64ObservableGauge {
		instrument, err := meter.Int64ObservableGauge(name, metric.WithUnit(unit), metric.WithDescription(help))
		all, problems = append(all, instrument), append(problems, err)
		return instrument
	}
	seconds := func(name, help string) metric.Float64ObservableGauge {
		instrument, err := meter.Float64ObservableGauge(name, metric.WithUnit("s"), metric.WithDescription(help))
		all, problems = append(all, instrument), append(problems, err)
		return instrument
	}
	in := &instruments{
		MetricsConfig: config,
		messages:      counter("gateway.messages", "Messages by final outcome, refused ones included."),
		lookups:       counter("gateway.route.lookups", "Route look-ups by the source that answered."),
		cutovers:      counter("gateway.cutovers", "Changes of the layout that keys hash over."),
		lost:          counter("gateway.queued.lost", "Messages that were answered as queued, and then failed or stayed unknown."),
		logDropped:    counter("gateway.log.dropped", "Log lines that were dropped because the log could not be written."),
		pending:       gauge("gateway.pending.messages", "{message}", "Messages admitted and still without a result."),
		pendingBytes:  gauge("gateway.pending", "By", "Bytes held by pending messages and by requests in progress."),
		redisUp:       gauge("gateway.redis.up", "", "1 while the gateway's scripts can write to Redis, else 0."),
		oldestPending: seconds("gateway.oldest_pending", "Age of the oldest pending message."),
		routeAge:      seconds("gateway.route.age", "Time since a NameServer last confirmed the route."),
		brokerUp:      gauge("gateway.broker.up", "", "0 while a broker in use has no master or its last dial failed, else 1."),
		spoolMessages: gauge("gateway.spool.messages", "{message}", "Spooled messages that wait for delivery."),
		spoolBytes:    gauge("gateway.spool", "By", "Size of the spool's files, dead letters included."),
		spoolOldest:   seconds("gateway.spool.oldest", "Age of the oldest spooled message."),
		spoolDead:     counter("gateway.spool.dead", "Spooled messages that were refused for good, and kept as dead letters."),
		spoolDamaged:  counter("gateway.spool.damaged", "Records and files of the spool that were found damaged or missing."),

		callerMessages:    counter("gateway.caller.messages", "Messages by the name of the caller's token, and by what the reply said."),
		transactions:      counter("gateway.transactions", "Transactions by the state that they reached, and by who caused that."),
		transactionChecks: counter("gateway.transaction.checks", "Questions to the application, by its answer. A failure counts as unknown."),
	}
	_, err := meter.RegisterCallback(in.observe, all...)
	return errors.Join(append(problems, err)...)
}

func (in *instruments) observe(_ context.Context, observer metric.Observer) error {
	routes := in.Counters.routes
	in.observeState(observer)
	in.observeCallers(observer)
	if in.Spool != nil {
		in.observeSpool(observer)
	}
	if in.Transactions {
		in.observeTransactions(observer)
	}
	for _, counters := range in.Counters.labels.all() {
		in.observeCounters(observer, counters)
	}
	in.Counters.reclaimLabels()

	lookups := routes.Lookups()
	for _, origin := range []routecache.Origin{routecache.FromNameServer, routecache.FromRedis, routecache.FromTemplate} {
		observer.ObserveInt64(in.lookups, int64(lookups[origin]),
			metric.WithAttributes(attribute.String("source", string(origin))))
	}
	observer.ObserveInt64(in.logDropped, in.LogDropped())
	if in.RedisUp != nil {
		observer.ObserveInt64(in.redisUp, oneIf(in.RedisUp()))
	}
	return nil
}

func oneIf(condition bool) int64 {
	if condition {
		return 1
	}
	return 0
}

// observeState sums the counts, and takes the worst age, of topics that share a label.
func (in *instruments) observeState(observer metric.Observer) {
	type state struct {
		pending          int
		oldest, routeAge time.Duration
	}
	states := map[string]state{}
	stats := in.Pool.Stats()
	for _, topic := range stats.Topics {
		label := in.Counters.of(topic.Topic).label
		s := states[label]
		s.pending, s.oldest = s.pending+topic.Pending, max(s.oldest, topic.OldestPending)
		states[label] = s
	}
	for _, snapshot := range in.Counters.routes.Snapshots() {
		label := in.Counters.of(snapshot.Topic).label
		s := states[label]
		s.routeAge = max(s.routeAge, time.Since(snapshot.FetchedAt))
		states[label] = s
	}
	observer.ObserveInt64(in.pendingBytes, stats.PendingBytes)
	for _, broker := range stats.Brokers[:min(len(stats.Brokers), maxBrokerLabels)] {
		observer.ObserveInt64(in.brokerUp, oneIf(broker.Down == nil), metric.WithAttributes(attribute.String("broker", broker.Name)))
	}
	for label, s := range states {
		topic := metric.WithAttributes(attribute.String("topic", label))
		observer.ObserveInt64(in.pending, int64(s.pending), topic)
		observer.ObserveFloat64(in.oldestPending, s.oldest.Seconds(), topic)
		observer.ObserveFloat64(in.routeAge, s.routeAge.Seconds(), topic)
	}
}

// observeCounters shows zeros too, so that a rate sees the first loss or unclean cut-over.
func (in *instruments) observeCounters(observer metric.Observer, counters *topicCounters) {
	topic := attribute.String("topic", counters.label)
	messages := func(outcome producerpool.Outcome, code string, count int64) {
		observer.ObserveInt64(in.messages, count,
			metric.WithAttributes(topic, attribute.String("outcome", outcome.String()), attribute.String("code", code)))
	}
	messages(producerpool.Stored, "", counters.stored.Load())
	for kind, count := range counters.failureCounts() {
		messages(kind.outcome, kind.code, count)
	}
	observer.ObserveInt64(in.lost, counters.lost.Load(), metric.WithAttributes(topic))
	observer.ObserveInt64(in.cutovers, counters.cleanCutovers.Load(), metric.WithAttributes(topic, attribute.Bool("clean", true)))
	observer.ObserveInt64(in.cutovers, counters.uncleanCutovers.Load(), metric.WithAttributes(topic, attribute.Bool("clean", false)))
}
