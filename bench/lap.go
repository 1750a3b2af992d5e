package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"syscall"
	"time"

	"mqgateway/e2e/harness"
)

// settle is the unmeasured load that lets a fresh server find its route, connect and grow its heap.
const settle = time.Second

// lap measures one contender once, and checks that the broker holds what it acknowledged.
func (r *rig) lap(ctx context.Context, c contender, w workload, length time.Duration) (sample, error) {
	if err := r.makeTopics(ctx, w.topicNames()); err != nil {
		return sample{}, err
	}
	before, err := r.broker.count(ctx, w.topicNames()...)
	if err != nil {
		return sample{}, err
	}
	exports, measure := r.collector.exports.Load(), r.measure
	if w.backlog {
		measure = r.measureBacklog
		if err := r.fillSpool(ctx, w); err != nil {
			return sample{}, err
		}
	}
	process, endpoint, err := c.start(ctx, w)
	if err != nil {
		return sample{}, err
	}
	s, acknowledged, err := measure(ctx, process, endpoint, w, length)
	if err == nil && c.isGateway {
		err = drain(ctx, process)
	}
	process.Kill()
	if err != nil {
		return sample{}, fmt.Errorf("%s: %w\n%s", c.name, err, process.LogTail())
	}
	switch after, err := r.broker.count(ctx, w.topicNames()...); {
	case err != nil:
		return sample{}, err
	case c.stores && after-before < acknowledged:
		return sample{}, fmt.Errorf("%s acknowledged %d messages, but the broker gained only %d", c.name, acknowledged, after-before)
	case w.sampled > 0 && r.collector.exports.Load() == exports:
		return sample{}, fmt.Errorf("%s exported no spans", c.name)
	}
	return s, nil
}

func drain(ctx context.Context, process *harness.Process) error {
	if err := process.Signal(syscall.SIGTERM); err != nil {
		return err
	}
	status, err := process.Wait(ctx)
	if err == nil && status != 0 {
		return fmt.Errorf("it exited with status %d", status)
	}
	return err
}

func (r *rig) measure(ctx context.Context, server *harness.Process, endpoint *harness.Endpoint, w workload, length time.Duration) (s sample, acknowledged int64, err error) {
	idle, idleErr := server.Usage()
	// The official client fails some of the sends that arrive while it fetches its first route.
	path := "/v1/topics/" + topic + "/messages"
	if w.transactional {
		path += "?transaction=" + rand.Text()
	}
	if first, err := endpoint.Do(ctx, http.MethodPost, path, nil, payload(1)); err != nil || first.Status != http.StatusOK {
		return s, 0, errors.Join(fmt.Errorf("the first request failed: %v", first), err)
	}
	settling, err := r.runWrk(ctx, w, endpoint, settle)
	if err != nil {
		return s, 0, err
	}
	start, startErr := server.Usage()
	measured, err := r.runWrk(ctx, w, endpoint, length)
	end, endErr := server.Usage()
	if err := errors.Join(err, idleErr, startErr, endErr); err != nil {
		return s, 0, err
	}
	messages := float64(measured.Replies * w.messages)
	if w.spooled { // Only what has been delivered too counts.
		left, err := r.ops.Spooled(ctx)
		if err != nil {
			return s, 0, err
		}
		messages -= float64(left)
	}
	return sample{
		rate:    messages / measured.Micros * 1e6,
		p50:     measured.P50 / 1e3,
		p99:     measured.P99 / 1e3,
		cpu:     float64((end.CPU - start.CPU).Microseconds()) / messages,
		idleRSS: float64(idle.RSS) / 1e6,
		peakRSS: float64(end.PeakRSS) / 1e6,
	}, (settling.Replies + measured.Replies) * w.messages, nil
}
