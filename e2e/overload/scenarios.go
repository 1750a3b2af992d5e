package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
)

const (
	kib = 1 << 10
	mib = 1 << 20

	maxResident = 200_000_000
)

type scenario struct {
	name, about string
	// brokerRate is the bytes a second that the broker takes.
	brokerRate int
	// minRatio is how many times brokerRate the callers must offer for the run to count.
	minRatio float64
	groups   []group
	// frozen stops the broker until the load ends.
	frozen bool
}

// scenarios gives each its own topics. The one named after the scenario is made beforehand, the rest by sends.
func scenarios() []scenario {
	const ms = time.Millisecond
	rate, connections, bodies, everything := []string{"rate"}, []string{"connections"}, []string{"bodies"}, []string{"everything"}
	topics, more := numbered("topics", 1000), numbered("everything", 1000)
	largest := single(4 * mib)
	return append([]scenario{
		{name: "rate", about: "ten times what the broker takes", brokerRate: 2 * mib, minRatio: 10, groups: []group{
			{callers: 200, every: 30 * ms, topics: rate, route: "messages?ack=queued", body: single(8 * kib)},
			{callers: 200, every: 200 * ms, topics: rate, route: "messages?key={n}", spread: 1000, body: single(8 * kib)},
		}},
		{name: "connections", about: "5,000 connections", brokerRate: 2 * mib, groups: []group{
			{callers: 5000, every: time.Second, topics: connections, route: "messages", body: single(kib)},
		}},
		{name: "topics", about: "1,000 topics, none of which exists yet", brokerRate: 4 * mib, groups: []group{
			{callers: 500, every: 250 * ms, topics: topics, route: "messages", body: single(4 * kib)},
			{callers: 200, every: 50 * ms, topics: topics, route: "messages?ack=queued", body: single(4 * kib)},
		}},
		{name: "bodies", about: "4 MiB bodies on 300 connections", brokerRate: 32 * mib, groups: []group{
			{callers: 300, every: time.Second, topics: bodies, route: "messages", body: largest},
		}},
		{name: "everything", about: "all of that at once, with batches and streams", brokerRate: 8 * mib, minRatio: 10, groups: []group{
			{callers: 3000, every: 2 * time.Second, topics: more, route: "messages", body: single(kib)},
			{callers: 1500, every: 2 * time.Second, topics: everything, route: "messages?key={n}", spread: 1000, body: single(kib)},
			{callers: 200, every: 200 * ms, topics: more, route: "messages?ack=queued", body: single(8 * kib)},
			{callers: 200, every: 2 * time.Second, topics: more, route: "messages", body: largest},
			{callers: 50, every: time.Second, topics: more, route: "batch", body: batch(500, 200)},
			{callers: 50, every: time.Second, topics: more, route: "stream?format=lines", body: lines(2000, 200)},
		}},
	}, floods()...)
}

func scenarioNames() string {
	var names []string
	for _, s := range scenarios() {
		names = append(names, s.name)
	}
	return strings.Join(names, ", ")
}

func numbered(prefix string, count int) []string {
	names := make([]string, count)
	for i := range names {
		names[i] = fmt.Sprint(prefix, "-", i)
	}
	return names
}

func chooseScenarios(only string) ([]scenario, error) {
	all := scenarios()
	if only == "" {
		return all, nil
	}
	var chosen []scenario
	for name := range strings.SplitSeq(only, ",") {
		i := slices.IndexFunc(all, func(s scenario) bool { return s.name == strings.TrimSpace(name) })
		if i < 0 {
			return nil, fmt.Errorf("the scenario %q is unknown or named twice; see -h", name)
		}
		chosen = append(chosen, all[i])
		all = slices.Delete(all, i, i+1)
	}
	return chosen, nil
}

func (s *scenario) run(ctx context.Context, r *servers, length time.Duration) error {
	if err := r.cluster.CreateTopic(ctx, s.name, queues); err != nil {
		return err
	}
	gateway, err := r.startGateway(ctx, s.brokerRate)
	if err != nil {
		return err
	}
	defer gateway.close()

	fmt.Printf("%s: %s\n", s.name, s.about)
	broker := r.cluster.Brokers[0]
	if s.frozen {
		if err := broker.Freeze(); err != nil {
			return err
		}
	}
	t := newResults()
	var offered, taken int64
	var busy footprint
	runLoad(ctx, gateway, s.groups, length, t, func() {
		offered, taken = t.offered(), gateway.throttle.passed.Load()
		if busy, err = gateway.footprintAfter(ctx, 0); s.frozen {
			err = errors.Join(err, broker.Thaw())
		}
	})
	wrong := errors.Join(err, t.report())
	fmt.Printf("  at the load's end: %d goroutines, %d sockets\n", busy.goroutines, busy.sockets)
	lost, err := gateway.awaitDrained(ctx)
	if err != nil {
		return errors.Join(wrong, err)
	}
	usage, err := gateway.Usage()
	if err != nil {
		return errors.Join(wrong, err)
	}
	ratio := float64(offered) / float64(max(taken, 1))
	fmt.Printf("  in %v callers offered %s and the broker took %s: %.1f times\n", length, megabytes(offered), megabytes(taken), ratio)
	fmt.Printf("  peak resident set %s, CPU %v\n", megabytes(usage.PeakRSS), usage.CPU)
	if ratio < s.minRatio {
		wrong = errors.Join(wrong, fmt.Errorf("the callers offered less than %.0f times what the broker took; use a quieter machine", s.minRatio))
	}
	if usage.PeakRSS >= maxResident {
		wrong = errors.Join(wrong, fmt.Errorf("the resident set reached %s", megabytes(usage.PeakRSS)))
	}
	return errors.Join(wrong, r.checkStored(ctx, t, lost))
}
