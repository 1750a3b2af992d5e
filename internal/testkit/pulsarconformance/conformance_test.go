package pulsarconformance_test

import (
	"fmt"
	"sync/atomic"
	"testing"

	"mqgateway/internal/testkit/fakepulsar"
	"mqgateway/internal/testkit/pulsarconformance"
)

func TestTheFakeBrokerConforms(t *testing.T) {
	cluster := fakepulsar.Start(t, fakepulsar.Config{Brokers: 1})
	var topics atomic.Int64
	pulsarconformance.Run(t, pulsarconformance.Target{
		Address: cluster.Addresses()[0],
		CreateTopic: func(_ *testing.T, partitions int) string {
			name := fmt.Sprint("topic-", topics.Add(1))
			cluster.CreateTopic(name, partitions)
			return name
		},
		Deduplicate: func(_ *testing.T, topic string) { cluster.SetPolicies(topic, fakepulsar.Policies{Deduplication: true}) },
		Unload:      func(_ *testing.T, topic string) { cluster.Unload(topic, nil) },
		Trim: func(_ *testing.T, topic string) {
			cluster.Unload(topic, nil)
			cluster.Trim(topic)
		},
		Limit: func(_ *testing.T, topic string, maxBytes int) {
			cluster.SetPolicies(topic, fakepulsar.Policies{MaxBytes: maxBytes})
		},
	})
}
