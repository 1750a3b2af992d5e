package rocketmq

import (
	"mqgateway/internal/backend"
	"mqgateway/routecache"
)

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
	switch l, found := known.(*sharedConn); {
	case !found:
	case !l.isDialed():
		server.State = backend.Connecting
	case l.err != nil:
		server.State = backend.Unreachable
	case !l.conn.Closed():
		server.State = backend.Connected
	}
	return server
}
