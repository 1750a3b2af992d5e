package main

import (
	"fmt"
	"sync/atomic"
	"testing"

	"github.com/alicebob/miniredis/v2"

	"mqgateway/internal/backend/rocketmq/wire"
	"mqgateway/internal/testkit/contract"
	"mqgateway/internal/testkit/fakepulsar"
	"mqgateway/internal/testkit/testcluster"
)

// inProcess completes a target whose Grow also creates a topic.
func inProcess(target contract.Target) contract.Target {
	var topics atomic.Int64
	target.CreateTopic = func(t *testing.T, partitions int) string {
		name := fmt.Sprint("topic-", topics.Add(1))
		target.Grow(t, name, partitions)
		return name
	}
	target.Redis = func(t *testing.T) string { return "redis://" + miniredis.RunT(t).Addr() }
	target.Start = func(t *testing.T, args ...string) (string, func()) {
		p := start(t, "serve", args...)
		return p.listen, func() {
			p.signal()
			p.wait()
		}
	}
	return target
}

func TestTheContractOnRocketMQ(t *testing.T) {
	t.Parallel()
	cluster := testcluster.ForTest(t, testcluster.Config{})
	flags := func(address string) []string { return []string{"--nameserver", address} }
	contract.Run(t, inProcess(contract.Target{
		Flags: flags(cluster.NameServerAddresses()[0]), Unreachable: flags,
		Brokers: []string{cluster.Brokers()[0].Address(), cluster.Brokers()[1].Address()},
		Grow:    func(_ *testing.T, topic string, partitions int) { cluster.CreateTopic(topic, partitions/2) },
		Read: func(t *testing.T, topic string) (messages []contract.Message) {
			for _, m := range cluster.Messages(topic) {
				body, err := wire.Decompress(m.SysFlag, m.Body, 1<<20)
				must(t, err)
				partition := fmt.Sprint(m.Broker, "/", m.Queue)
				messages = append(messages, contract.Message{
					Place: fmt.Sprint(partition, "/", m.Offset), Partition: partition, ID: m.ID(), Key: m.Properties["__SHARDINGKEY"], Body: string(body), Properties: m.Properties,
				})
			}
			return messages
		},
	}))
}

func TestTheContractOnPulsar(t *testing.T) {
	t.Parallel()
	cluster := fakepulsar.Start(t, fakepulsar.Config{})
	contract.Run(t, inProcess(contract.Target{
		Flags: []string{"--pulsar", cluster.URL()}, Unreachable: func(address string) []string { return []string{"--pulsar", address} },
		Brokers: cluster.Addresses(),
		Grow:    func(_ *testing.T, topic string, partitions int) { cluster.CreateTopic(topic, partitions) },
		Read: func(t *testing.T, topic string) (messages []contract.Message) {
			stored, err := cluster.Messages(topic)
			must(t, err)
			for _, m := range stored {
				messages = append(messages, contract.Message{
					Place: m.MessageID, Partition: fmt.Sprint(m.Partition), ID: m.Properties["GATEWAY_ID"], Key: m.Key, Body: string(m.Body), Properties: m.Properties,
				})
			}
			return messages
		},
	}))
}
