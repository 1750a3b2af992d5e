package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"mqgateway/internal/wait"
)

const (
	warmUp = 30 * time.Second
	// A footprint is taken after rest. A gateway has until maxRest to return to its baseline. That is
	// longer than Go ever waits between collections.
	rest    = 10 * time.Second
	maxRest = 150 * time.Second
	// soakRate is well above the load, and bounds what an hour can write.
	soakRate = 512 * kib

	// What a footprint may gain. The heap's share is under 8 bytes for each request of a 15-minute soak.
	residentSlack  = 10_000_000
	heapSlack      = 2_000_000
	goroutineSlack = 2
	socketSlack    = 2
)

// soakGroups make 300 requests a second.
func soakGroups(topics []string) []group {
	const every = 200 * time.Millisecond
	small := single(200)
	return []group{
		{callers: 16, every: every, topics: topics, route: "messages", body: small},
		{callers: 12, every: every, topics: topics, route: "messages?key={n}&tag=t&prop.n={n}", spread: 1 << 30, body: small},
		{callers: 8, every: every, topics: topics, route: "messages?ack=queued", body: small},
		// A key is remembered for ten minutes. These are too few to look like a leak.
		{callers: 5, every: every, topics: topics, route: "messages?idempotency_key={n}", spread: 400, body: small},
		{callers: 2, every: every, topics: topics, route: "batch", body: batch(10, 100)},
		{callers: 2, every: every, topics: topics, route: "stream?format=lines", body: lines(20, 100)},
		{callers: 2, every: every, topics: topics, route: "messages?unknown{n}=1", spread: 1 << 30, body: small, invalid: true},
		{callers: 1, every: every, topics: topics, route: "batch", body: small, invalid: true},
		{callers: 8, every: every, topics: topics, route: "messages", body: small, behaviour: reconnect},
		{callers: 2, every: every, topics: topics, route: "messages", body: small, behaviour: hangUpAfterBody},
		{callers: 1, every: every, topics: topics, route: "messages", body: small, behaviour: hangUpInBody},
		{callers: 1, every: every, topics: topics, route: "stream?format=lines", body: lines(1, 200), behaviour: hangUpInBody},
	}
}

// A footprint is what a gateway holds.
type footprint struct {
	resident int64
	// heap is half of the collector's goal: what the last collection found live, and the roots.
	heap, stacks        int64
	goroutines, sockets int
}

func (f footprint) String() string {
	return fmt.Sprintf("resident set %s, live heap %s, stacks %s, %d goroutines, %d sockets",
		megabytes(f.resident), megabytes(f.heap), megabytes(f.stacks), f.goroutines, f.sockets)
}

func (f footprint) backAt(baseline footprint) bool {
	return f.resident <= baseline.resident+residentSlack && f.heap <= baseline.heap+heapSlack &&
		f.goroutines <= baseline.goroutines+goroutineSlack && f.sockets <= baseline.sockets+socketSlack
}

func (s *gateway) footprintAfter(ctx context.Context, delay time.Duration) (footprint, error) {
	_ = wait.For(ctx, delay) // The scrape below reports an ended context.
	m, metricsErr := s.Ops.Metrics(ctx, "go_goroutines", "go_memstats_next_gc_bytes", "go_memstats_stack_inuse_bytes")
	usage, usageErr := s.Usage()
	dir := fmt.Sprintf("/proc/%d/fd", s.PID())
	files, filesErr := os.ReadDir(dir)
	f := footprint{resident: usage.RSS, heap: int64(m["go_memstats_next_gc_bytes"] / 2), goroutines: int(m["go_goroutines"])}
	f.stacks = int64(m["go_memstats_stack_inuse_bytes"])
	for _, file := range files {
		// A file that cannot be read has been closed since.
		if target, err := os.Readlink(filepath.Join(dir, file.Name())); err == nil && strings.HasPrefix(target, "socket:") {
			f.sockets++
		}
	}
	return f, errors.Join(metricsErr, usageErr, filesErr)
}

func soak(ctx context.Context, r *servers, length time.Duration) error {
	topics := numbered("soak", 5)
	for _, topic := range topics {
		if err := r.cluster.CreateTopic(ctx, topic, queues); err != nil {
			return err
		}
	}
	gateway, err := r.startGateway(ctx, soakRate)
	if err != nil {
		return err
	}
	defer gateway.close()

	t, groups := newResults(), soakGroups(topics)
	runLoad(ctx, gateway, groups, warmUp, t, func() {})
	if t.wrongCount > 0 {
		return t.report()
	}
	baseline, err := gateway.footprintAfter(ctx, rest)
	if err != nil {
		return err
	}
	fmt.Printf("baseline, after %v of load and %v of rest: %v\n", warmUp, rest, baseline)
	for done := time.Duration(0); done < length; {
		step := min(time.Minute, length-done)
		var now footprint
		runLoad(ctx, gateway, groups, step, t, func() { now, err = gateway.footprintAfter(ctx, 0) })
		if done += step; err != nil {
			return err
		}
		fmt.Printf("  at %v: %v\n", done, now)
	}

	wrong := t.report()
	lost, err := gateway.awaitDrained(ctx)
	if err != nil {
		return errors.Join(wrong, err)
	}
	return errors.Join(wrong, r.checkStored(ctx, t, lost), gateway.awaitBaseline(ctx, baseline))
}

func (s *gateway) awaitBaseline(ctx context.Context, baseline footprint) error {
	for rested := rest; ; rested += rest {
		now, err := s.footprintAfter(ctx, rest)
		if err != nil {
			return err
		}
		fmt.Printf("after %v of rest: %v\n", rested, now)
		if now.backAt(baseline) {
			return nil
		}
		if rested >= maxRest {
			return fmt.Errorf("the gateway is not back at its baseline of %v", baseline)
		}
	}
}
