package rocketmq

import "mqgateway/routecache"

// A Contact is what the client last saw of a server. Asking for it causes no traffic.
type Contact string

// A broker is dialled only for a send, so NotConnected says nothing against it.
const (
	Answering    Contact = "answering"
	NotAnswering Contact = "not answering"
	NotHeardYet  Contact = "no answer yet"
	Connected    Contact = "connected"
	Connecting   Contact = "connecting"
	Unreachable  Contact = "unreachable"
	NotConnected Contact = "not connected"
)

// NameServerContacts tells, by address, how each NameServer took its last question.
func (c *Client) NameServerContacts() map[string]Contact {
	contacts := make(map[string]Contact, len(c.nameServers))
	for _, server := range c.nameServers {
		switch used := server.connection.Load(); {
		case server.failedAt.Load() != nil:
			contacts[server.address] = NotAnswering
		case used != nil && used.conn.Version() != 0:
			contacts[server.address] = Answering
		default:
			contacts[server.address] = NotHeardYet
		}
	}
	return contacts
}

// BrokerContact returns the address at which the broker is dialled, and the state of that connection.
func (c *Client) BrokerContact(broker routecache.Broker) (address string, contact Contact) {
	address = c.reach(broker)
	known, _ := c.brokerLinks.byAddress.Load(address)
	switch l, found := known.(*link); {
	case !found:
		return address, NotConnected
	case !l.isDialed():
		return address, Connecting
	case l.err != nil:
		return address, Unreachable
	case l.conn.Closed():
		return address, NotConnected
	default:
		return address, Connected
	}
}
