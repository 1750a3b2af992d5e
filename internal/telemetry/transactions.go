package telemetry

import (
	"maps"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"mqgateway/api"
	"mqgateway/internal/transaction"
)

type transactionStep struct {
	state api.State
	by    string
}

// Transaction counts a transaction that has reached a state.
func (c *Counters) Transaction(topic string, state api.State, by string) {
	counters := c.of(topic)
	counters.mu.Lock()
	defer counters.mu.Unlock()
	if counters.transactions == nil {
		// The zeros let a rate see the first decision by a check-back.
		counters.transactions = map[transactionStep]int64{
			{api.StateCommitted, transaction.ByCheck}: 0, {api.StateRolledBack, transaction.ByCheck}: 0,
		}
	}
	counters.transactions[transactionStep{state, by}]++
}

// CheckAnswered counts one question to the application.
func (c *Counters) CheckAnswered(decision transaction.Decision) { c.answers[decision].Add(1) }

func (in *instruments) observeTransactions(observer metric.Observer) {
	for decision, count := range in.Counters.answers {
		observer.ObserveInt64(in.transactionChecks, count.Load(), metric.WithAttributes(attribute.String("decision", string(decision))))
	}
	for _, counters := range in.Counters.labels.all() {
		counters.mu.Lock()
		steps := maps.Clone(counters.transactions)
		counters.mu.Unlock()
		for step, count := range steps {
			observer.ObserveInt64(in.transactions, count, metric.WithAttributes(
				attribute.String("topic", counters.label), attribute.String("state", string(step.state)), attribute.String("by", step.by)))
		}
	}
}
