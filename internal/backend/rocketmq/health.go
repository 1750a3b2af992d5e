package rocketmq

import (
	"context"
	"time"

	"mqgateway/internal/backend"
	"mqgateway/internal/backend/rocketmq/wire"
	"mqgateway/routecache"
)

const compareEvery = 10 * time.Minute

// twoClusters explains NameServers that have no broker in common.
const twoClusters = "they may belong to different clusters, and a topic's messages would then be spread over both. " +
	"Give --nameserver those of one cluster only"

// Ping returns nil if any NameServer answers.
func (c *Client) Ping(ctx context.Context) error {
	c.compareNameServers()
	got := c.askAll(ctx, question{code: wire.RequestClusterInfo})
	if len(got.answered()) == 0 {
		return got.failure()
	}
	return nil
}

// compareNameServers warns if two NameServers have no broker in common. It checks in the background, once per compareEvery.
func (c *Client) compareNameServers() {
	if len(c.nameServers) < 2 {
		return
	}
	c.comparisons.Do(func() {
		_ = c.spawn(func() { // It fails only if the client is closed.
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

// disjoint compares addresses, because most clusters have a DefaultCluster and a broker-a. An empty
// list does not count, because its NameServer may have just started.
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

// NameServers reports how the last request to each NameServer ended. They are sorted by address.
func (c *Client) NameServers() (servers []backend.Server) {
	for _, server := range c.nameServers {
		state := backend.NoAnswerYet
		if used := server.connection.Load(); server.failedAt.Load() != nil {
			state = backend.NotAnswering
		} else if used != nil && used.conn.Version() != 0 {
			state = backend.Answering
		}
		servers = append(servers, backend.Server{Address: server.address, State: state})
	}
	return servers
}

// BrokerState returns the address at which the broker is dialled, and the state of that connection.
func (c *Client) BrokerState(broker routecache.Broker) backend.Server {
	server := backend.Server{Name: broker.Name, Address: c.dialAddress(broker), State: backend.NotConnected}
	known, _ := c.brokerConns.byAddress.Load(server.Address)
	switch sc, found := known.(*sharedConn); {
	case !found:
	case !sc.isDialed():
		server.State = backend.Connecting
	case sc.err != nil:
		server.State = backend.Unreachable
	case !sc.conn.Closed():
		server.State = backend.Connected
	}
	return server
}
