package telemetry

import (
	"cmp"
	"sync"
	"sync/atomic"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
)

const (
	maxCallerLabels = 1000
	// The parentheses keep them apart from usual names.
	anonymousCaller, otherCallers = "(anonymous)", "(other)"
)

type callerCounts struct {
	byName sync.Map // of *sync.Map, from outcomes to *atomic.Int64
	names  atomic.Int64
}

// CallerMessages counts a caller's messages by what it was told.
func (c *Counters) CallerMessages(caller, outcome string, count int) {
	name := cmp.Or(caller, anonymousCaller)
	outcomes, known := c.callers.byName.Load(name)
	if !known {
		if c.callers.names.Load() >= maxCallerLabels {
			name = otherCallers
		}
		if outcomes, known = c.callers.byName.LoadOrStore(name, new(sync.Map)); !known {
			c.callers.names.Add(1)
		}
	}
	counter, known := outcomes.(*sync.Map).Load(outcome)
	if !known {
		counter, _ = outcomes.(*sync.Map).LoadOrStore(outcome, new(atomic.Int64))
	}
	counter.(*atomic.Int64).Add(int64(count))
}

func (in *instruments) observeCallers(observer metric.Observer) {
	for name, outcomes := range in.Counters.callers.byName.Range {
		for outcome, counter := range outcomes.(*sync.Map).Range {
			observer.ObserveInt64(in.callerMessages, counter.(*atomic.Int64).Load(),
				metric.WithAttributes(attribute.String("caller", name.(string)), attribute.String("outcome", outcome.(string))))
		}
	}
}
