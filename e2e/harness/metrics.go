package harness

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"
)

// Metrics scrapes an ops listener, and sums each metric over its labels. It fails unless all the required ones are there.
func (e *Endpoint) Metrics(ctx context.Context, required ...string) (map[string]float64, error) {
	reply, err := e.Get(ctx, "/metrics")
	if err != nil {
		return nil, err
	}
	sums := map[string]float64{}
	for line := range strings.Lines(string(reply.Body)) {
		if fields := strings.Fields(line); len(fields) > 1 && fields[0] != "#" {
			value, err := strconv.ParseFloat(fields[len(fields)-1], 64)
			if err != nil {
				return nil, fmt.Errorf("/metrics: %w", err)
			}
			name, _, _ := strings.Cut(fields[0], "{")
			sums[name] += value
		}
	}
	for _, name := range required {
		if _, found := sums[name]; !found {
			return nil, fmt.Errorf("/metrics lacks %s", name)
		}
	}
	return sums, nil
}

// Spooled is the number of messages that wait in the spool of the gateway with this ops listener.
func (e *Endpoint) Spooled(ctx context.Context) (int64, error) {
	const name = "gateway_spool_messages"
	sums, err := e.Metrics(ctx, name)
	return int64(sums[name]), err
}

// AwaitEmptySpool returns an error if the spool still has messages when Await gives up.
func (e *Endpoint) AwaitEmptySpool(ctx context.Context) error {
	const scrapeEvery = 100 * time.Millisecond // More often would be much of the gateway's work.
	return awaitEvery(ctx, scrapeEvery, func() error {
		left, err := e.Spooled(ctx)
		if left > 0 {
			return fmt.Errorf("%d messages are still spooled", left)
		}
		return err
	})
}
