package main

import (
	"context"
	"errors"
	"fmt"

	"mqgateway/e2e/harness"
)

const queues = 4

// servers are shared by all scenarios.
type servers struct {
	lab     *harness.Lab
	cluster *harness.Cluster
	redis   *harness.Redis
}

func startServers(ctx context.Context, lab *harness.Lab) (r *servers, err error) {
	r = &servers{lab: lab}
	if r.redis, err = lab.StartRedis(ctx); err != nil {
		return nil, err
	}
	r.cluster, err = lab.StartCluster(ctx, harness.ClusterConfig{Masters: 1})
	return r, err
}

// A gateway has default settings, and reaches the broker through a throttle of its own.
type gateway struct {
	*harness.Gateway
	throttle *throttle
}

func (r *servers) startGateway(ctx context.Context, brokerRate int) (*gateway, error) {
	l, err := startThrottle(r.cluster.Brokers[0].Address(), brokerRate)
	if err != nil {
		return nil, err
	}
	started, err := r.lab.StartGateway(ctx, harness.GatewayConfig{Args: []string{
		"--nameserver", r.cluster.NameServerList(), "--redis", r.redis.URL(), "--broker-address", l.Mapping(),
	}})
	if err == nil {
		err = started.AwaitReady(ctx)
	}
	if err != nil {
		l.Close()
		return nil, err
	}
	return &gateway{started, l}, nil
}

func (s *gateway) close() {
	s.Kill()
	s.throttle.Close()
}

// awaitDrained returns the number of queued messages that the gateway counts as lost.
func (s *gateway) awaitDrained(ctx context.Context) (lost int64, err error) {
	err = harness.Await(ctx, func() error {
		m, err := s.Ops.Metrics(ctx, "gateway_pending_messages", "gateway_pending_bytes")
		if err == nil && m["gateway_pending_messages"]+m["gateway_pending_bytes"] != 0 {
			err = fmt.Errorf("%.0f messages and %.0f bytes are still pending", m["gateway_pending_messages"], m["gateway_pending_bytes"])
		}
		lost = int64(m["gateway_queued_lost_total"])
		return err
	})
	return lost, err
}

// checkStored compares what callers were told with what the broker holds.
func (r *servers) checkStored(ctx context.Context, t *results, lost int64) error {
	// Counting any topic waits until the broker has indexed all that it holds.
	if _, err := r.cluster.Count(ctx, r.cluster.Brokers[0].Name); err != nil {
		return err
	}
	var total counts
	var allHeld int64
	for topic, told := range t.topics {
		held, err := r.cluster.Brokers[0].Indexed(ctx, topic)
		if err != nil {
			return err
		}
		if held < told.stored || held > told.stored+told.queued+told.unknown {
			return fmt.Errorf("the broker holds %d messages of %s, and callers were told %+v", held, topic, told)
		}
		total, allHeld = total.plus(told), allHeld+held
	}
	fmt.Printf("  messages: %d stored, %d queued (%d of them counted as lost), %d unknown; the broker holds %d\n",
		total.stored, total.queued, lost, total.unknown, allHeld)
	switch {
	case allHeld == 0:
		return errors.New("nothing was stored")
	case allHeld < total.stored+total.queued-lost:
		return errors.New("queued messages were lost without being counted")
	}
	return nil
}

func megabytes[N int64 | float64](bytes N) string { return fmt.Sprintf("%.1f MB", float64(bytes)/1e6) }
