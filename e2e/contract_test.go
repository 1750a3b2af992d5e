package e2e

import (
	"fmt"
	"testing"

	"mqgateway/internal/testkit/contract"
)

func TestContract(t *testing.T) {
	cluster, target := latestCluster(t), lab.ContractTarget()
	target.Unreachable = func(address string) []string { return []string{"--nameserver", address} }
	target.Flags, target.Brokers = target.Unreachable(cluster.NameServerList()), []string{cluster.Brokers[0].Address(), cluster.Brokers[1].Address()}
	target.CreateTopic = func(t *testing.T, partitions int) string { return createTopic(t, cluster, partitions/2) }
	target.Grow = func(t *testing.T, topic string, partitions int) {
		check(t, cluster.CreateTopic(t.Context(), topic, partitions/2))
	}
	target.Read = func(t *testing.T, topic string) (messages []contract.Message) {
		stored, err := cluster.Read(t.Context(), topic)
		check(t, err)
		for _, m := range stored {
			partition := fmt.Sprint(m.Queue.Broker, "/", m.Queue.ID)
			messages = append(messages, contract.Message{
				Place: fmt.Sprint(partition, "/", m.Offset), Partition: partition, ID: m.ID, Key: m.Properties["__SHARDINGKEY"], Body: string(m.Body), Properties: m.Properties,
			})
		}
		return messages
	}
	contract.Run(t, target)
}
