package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"golang.org/x/sync/errgroup"

	"mqgateway/internal/wait"
)

// idleTime is a multiple of --route-refresh, and of the time between Go's forced garbage collections.
const idleTime = 2 * time.Minute

// idleTopics sends one message to each of many topics through each gateway, and prints the CPU that it takes afterwards.
func (r *rig) idleTopics(ctx context.Context, count int) error {
	w := workload{topics: count}
	if err := r.broker.createTopics(ctx, w.topicNames(), queues); err != nil {
		return err
	}
	fmt.Printf("\n%d topics that have had one message each, then idle for %v\n", count, idleTime)
	for _, c := range r.contenders {
		if !c.isGateway {
			continue
		}
		if err := r.idleOnce(ctx, c, w); err != nil {
			return fmt.Errorf("%s: %w", c.name, err)
		}
	}
	return nil
}

func (r *rig) idleOnce(ctx context.Context, c contender, w workload) error {
	process, endpoint, err := c.start(ctx, w)
	if err != nil {
		return err
	}
	defer process.Kill()
	// Evenly over one --route-refresh, so that the topics are not all due at once.
	sends, began := errgroup.Group{}, time.Now()
	sends.SetLimit(64)
	for i, name := range w.topicNames() {
		_ = wait.For(ctx, time.Until(began.Add(30*time.Second*time.Duration(i)/time.Duration(w.topics))))
		sends.Go(func() error {
			reply, err := endpoint.Do(ctx, http.MethodPost, "/v1/topics/"+name+"/messages", nil, payload(100))
			if err == nil && reply.Status != http.StatusOK {
				err = fmt.Errorf("%s was answered %v", name, reply)
			}
			return err
		})
	}
	if err := errors.Join(sends.Wait(), wait.For(ctx, 10*time.Second)); err != nil {
		return err
	}
	const queries = "gateway_route_lookups_total"
	before, beforeErr := r.ops.Metrics(ctx, queries)
	start, startErr := process.Usage()
	waitErr := wait.For(ctx, idleTime)
	end, endErr := process.Usage()
	after, afterErr := r.ops.Metrics(ctx, queries)
	if err := errors.Join(beforeErr, startErr, waitErr, endErr, afterErr); err != nil {
		return err
	}
	fmt.Printf("%10s: %.3f of a core, %.0f route queries a second, RSS %.0f MB\n",
		c.name, (end.CPU-start.CPU).Seconds()/idleTime.Seconds(), (after[queries]-before[queries])/idleTime.Seconds(), float64(end.RSS)/1e6)
	return nil
}
