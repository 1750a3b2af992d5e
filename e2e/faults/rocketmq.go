package main

import (
	"context"
	"errors"

	"mqgateway/e2e/harness"
)

// A rocketMQCluster is two masters and two NameServers.
type rocketMQCluster struct{ *harness.Cluster }

func (c rocketMQCluster) String() string { return "RocketMQ " + string(c.Version) }

func (c rocketMQCluster) flags() []string { return []string{"--nameserver", c.NameServerList()} }

func (c rocketMQCluster) addresses() (addresses []string) {
	for _, broker := range c.AllBrokers() {
		addresses = append(addresses, broker.Address())
	}
	return addresses
}

func (c rocketMQCluster) createTopics(ctx context.Context, t *scheduleRun) (err error) {
	for i, broker := range c.Brokers {
		for _, topic := range []string{t.topics.main, t.topics.deletable, t.topics.spooled, t.topics.only[i]} {
			err = errors.Join(err, broker.SetTopic(ctx, topic, harness.TopicConfig{WriteQueues: writeQueues, ReadQueues: readQueues}))
		}
	}
	return err
}

func (c rocketMQCluster) read(ctx context.Context, topic string) ([]harness.Message, error) {
	// A restarted NameServer would hide the queues of a broker that it has not heard from.
	for _, broker := range c.AllBrokers() {
		if err := broker.AwaitListed(ctx); err != nil {
			return nil, err
		}
	}
	return c.Read(ctx, topic)
}
