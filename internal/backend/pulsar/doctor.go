package pulsar

import (
	"context"
	"errors"

	"golang.org/x/sync/errgroup"

	"mqgateway/internal/backend"
	"mqgateway/internal/backend/pulsar/wire"
	"mqgateway/routecache"
)

// Diagnose opens a producer on each partition, but sends nothing.
func (c *Client) Diagnose(ctx context.Context, topic backend.Topic, report func(...backend.Finding)) {
	findings := make([]backend.Finding, len(c.services))
	var asking errgroup.Group
	for i, s := range c.services {
		asking.Go(func() error {
			findings[i] = c.checkService(ctx, s)
			return nil
		})
	}
	_ = asking.Wait() // Each failure is a finding.
	report(findings...)
	if c.Ping(ctx) != nil {
		report(backend.Skipped.For("topic", "no server answers"))
		return
	}
	exists := false
	if topic.Name == "" {
		report(backend.Skipped.For("topic", "name one to check its partitions, their brokers and the right to publish"))
	} else {
		exists = c.checkTopic(ctx, topic, report)
	}
	if !exists {
		topic.Name = ""
	}
	report(c.checkPolicies(ctx, topic.Name)...)
}

func (c *Client) checkService(ctx context.Context, s *service) backend.Finding {
	subject, release := "Pulsar "+s.address, ""
	err := c.askService(ctx, s, func(ctx context.Context, conn *wire.Conn) error {
		release = conn.Server
		return c.ping(ctx, conn)
	})
	if err != nil {
		return backend.Failed.For(subject, "%v. Check --pulsar", err)
	}
	return backend.Passed.For(subject, "answers as %.80q", release)
}

func (c *Client) checkTopic(ctx context.Context, topic backend.Topic, report func(...backend.Finding)) (exists bool) {
	subject := "topic " + topic.Name
	route, failure, err := c.route(ctx, routecache.Query{Topic: topic.Name})
	switch {
	case errors.Is(err, routecache.ErrNotFound) && topic.AutoCreate:
		report(backend.Warning.For(subject, "it does not exist in %s; the first message creates it only if Pulsar's allowAutoTopicCreation is on", c.config.Namespace))
		return false
	case err != nil:
		report(backend.Failed.For(subject, "%v", err))
		return false
	case failure != nil:
		report(backend.Failed.For(subject, "a partition has no owner: %v", failure))
		return true
	case route.Brokers[0].Name == topic.Name:
		report(backend.Passed.For(subject, "exists in %s, without partitions", c.config.Namespace))
	default:
		report(backend.Passed.For(subject, "exists in %s, with %d partitions", c.config.Namespace, len(route.Brokers)))
	}

	var owners []string
	byOwner := map[string][]routecache.Broker{}
	for _, b := range route.Brokers {
		if byOwner[b.Address] = append(byOwner[b.Address], b); len(byOwner[b.Address]) == 1 {
			owners = append(owners, b.Address)
		}
	}
	for _, owner := range owners {
		report(c.checkOwner(ctx, byOwner[owner]))
	}
	return true
}

func (c *Client) checkOwner(ctx context.Context, partitions []routecache.Broker) backend.Finding {
	subject := "broker " + partitions[0].Address
	conn, err := c.connectTo(ctx, partitions[0], sending)
	if err != nil {
		return backend.Failed.For(subject, "%v", err)
	}
	var opening errgroup.Group
	opening.SetLimit(parallelLookups)
	for _, partition := range partitions {
		opening.Go(func() error {
			s, err := c.openSession(ctx, conn, partition)
			if err != nil {
				return c.judgeOpening(partition, err).Err
			}
			s.abandon()
			return nil
		})
	}
	if err := opening.Wait(); err != nil {
		return backend.Failed.For(subject, "%v", err)
	}
	return backend.Passed.For(subject, "takes a producer on its %d of the partitions, and messages of up to %d bytes", len(partitions), conn.MaxBytes)
}
