package testcluster

import (
	"cmp"
	"sync"

	"mqgateway/internal/backend/rocketmq/embedded"
	"mqgateway/internal/backend/rocketmq/wire"
)

// Broker is a master without slaves.
type Broker struct {
	Server
	*embedded.Broker

	routesMu   sync.Mutex
	listed     bool   // it should appear in routes
	advertised string // if set, routes name this address instead of its own
}

func newBroker(c *Cluster, inner *embedded.Broker) *Broker {
	b := &Broker{Broker: inner}
	b.init(c, func(r *Request) *wire.Frame { return b.Handle(r.Request) }, func(up bool) { b.reregister(func() { b.listed = up }) })
	return b
}

func ordinaryTopic(queues int) TopicConfig {
	return TopicConfig{ReadQueues: queues, WriteQueues: queues, Perm: wire.PermRead | wire.PermWrite}
}

// CreateTopic gives a topic that many queues on this broker, readable and writable. It also resizes.
func (b *Broker) CreateTopic(name string, queues int) { b.SetTopic(name, ordinaryTopic(queues)) }

// SetTopic creates or changes a topic on this broker, keeping its messages.
func (b *Broker) SetTopic(name string, config TopicConfig) {
	b.cluster.SetTopic(name, config, b.Broker)
}

// DeleteTopic removes a topic and its messages from this broker, and this broker from its route.
func (b *Broker) DeleteTopic(name string) {
	b.reregister(func() {
		b.Handle(&embedded.Request{Frame: &wire.Frame{Code: wire.RequestDeleteInBroker, Fields: wire.Fields{{Name: "topic", Value: name}}}})
	})
}

// Advertise puts another address in routes, as a wrong brokerIP1 does. "" restores the true one.
func (b *Broker) Advertise(address string) {
	b.reregister(func() { b.advertised = address })
}

// FillDisk makes the store refuse writes, or take them again.
func (b *Broker) FillDisk(full bool) { b.DiskFull.Store(full) }

// Reorder delays every second send for a moment, so that a pipelined successor overtakes it.
// A real broker does that now and then.
func (b *Broker) Reorder(on bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.reorder = on
}

func (b *Broker) reregister(change func()) {
	b.routesMu.Lock()
	defer b.routesMu.Unlock()
	change()
	if b.listed {
		b.Register(cmp.Or(b.advertised, b.Address()))
	} else {
		b.Register("")
	}
}
