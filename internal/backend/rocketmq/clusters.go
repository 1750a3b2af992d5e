package rocketmq

import (
	"time"

	"mqgateway/internal/backend/rocketmq/wire"
)

const compareEvery = 10 * time.Minute

// twoClusters explains NameServers that have no broker in common.
const twoClusters = "they may belong to different clusters, and a topic's messages would then be spread over both. " +
	"Give --nameserver those of one cluster only"

// compareNameServers warns, now and then and in the background, of NameServers that have no broker in common.
func (c *Client) compareNameServers() {
	if len(c.nameServers) < 2 {
		return
	}
	c.comparisons.Do(func() {
		_ = c.spawn(func() { // A closed client has nothing to warn of.
			got := c.ask(c.ctx, c.nameServers, question{code: wire.RequestClusterInfo, grace: nameServerTimeout})
			for i, first := range got {
				for _, second := range got[:i] {
					if disjoint(first.brokers, second.brokers) {
						c.config.Logger.Warn("two NameServers have no broker in common: "+twoClusters, "first", second.server.address, "second", first.server.address)
						return
					}
				}
			}
		})
	})
}

// disjoint goes by address, since most clusters have a DefaultCluster and a broker-a. An empty
// list is that of a NameServer that has just started.
func disjoint(first, second map[string]wire.BrokerData) bool {
	for name, group := range first {
		for _, address := range group.Addresses {
			for _, other := range second[name].Addresses {
				if address == other {
					return false
				}
			}
		}
	}
	return len(first) > 0 && len(second) > 0
}
