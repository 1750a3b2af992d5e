package pulsar

import (
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"testing"

	"mqgateway/e2e/guide"
	"mqgateway/internal/testkit/contract"
	"mqgateway/internal/testkit/pulsarconformance"
)

func TestConformance(t *testing.T) { sharedCluster(t).testConformance(t) }

func (c cluster) testConformance(t *testing.T) {
	pulsarconformance.Run(t, pulsarconformance.Target{
		Address: c.Brokers[0].Address, CreateTopic: c.createTopic, Deduplicate: c.deduplicate, Trim: c.trim,
		Unload: func(t *testing.T, topic string) { c.admin(t, http.MethodPut, topic+"/unload", "") },
		Limit: func(t *testing.T, topic string, maxBytes int) {
			c.setPolicy(t, topic, "maxMessageSize", strconv.Itoa(maxBytes), strconv.Itoa(maxBytes))
		},
	})
}

func (c cluster) deduplicate(t *testing.T, topic string) {
	c.setPolicy(t, topic, "deduplicationEnabled", "true", "true")
}

func (c cluster) dropRetention(t *testing.T, topic string) {
	c.setPolicy(t, topic, "retention", `{"retentionTimeInMinutes":0,"retentionSizeInMB":0}`, `"retentionSizeInMB":0`)
}

func (c cluster) trim(t *testing.T, topic string) {
	c.dropRetention(t, topic)
	c.admin(t, http.MethodPut, topic+"/unload", "")
	await(t, func() error {
		if !strings.Contains(c.admin(t, http.MethodGet, topic+"/internalStats", ""), `"numberOfEntries":0,`) {
			return errors.New("the message is still there")
		}
		return nil
	})
}

func TestContract(t *testing.T) { sharedCluster(t).testContract(t) }

func (c cluster) testContract(t *testing.T) {
	target := lab.ContractTarget()
	target.Unreachable = func(address string) []string { return []string{"--pulsar", address} }
	target.Flags, target.CreateTopic = target.Unreachable(c.URL()), c.createTopic
	for _, b := range c.Brokers {
		target.Brokers = append(target.Brokers, b.Address)
	}
	target.Grow = func(t *testing.T, topic string, partitions int) {
		check(t, c.GrowTopic(t.Context(), topic, partitions))
	}
	target.Read = func(t *testing.T, topic string) (messages []contract.Message) {
		for _, m := range c.read(t, topic) {
			messages = append(messages, contract.Message{
				Place: m.MessageID, Partition: fmt.Sprint(m.Partition), ID: m.Properties["GATEWAY_ID"], Key: m.Key, Body: string(m.Body), Properties: m.Properties,
			})
		}
		return messages
	}
	contract.Run(t, target)
}

func TestTheGuide(t *testing.T) {
	t.Parallel()
	broker := sharedCluster(t).Brokers[0]
	check(t, guide.Follow(t.Context(), lab, "pulsar.md", "pulsar:6650", broker.Address, "pulsar:8080", broker.Web.Address))
}
