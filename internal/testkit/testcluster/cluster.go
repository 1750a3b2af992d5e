// Package testcluster puts the embedded RocketMQ cluster behind servers that a test can stop,
// freeze and intercept. It adds more NameServers, and a Proxy.
package testcluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"sync/atomic"
	"testing"

	"mqgateway/internal/backend/rocketmq/embedded"
	"mqgateway/internal/testkit/loopback"
)

// Name is the cluster's name in routes and in stored messages.
const Name = embedded.Name

type (
	// Stored is a message in a queue.
	Stored = embedded.Stored
	// TopicConfig is a topic's settings on one broker.
	TopicConfig = embedded.TopicConfig
)

// Network opens listeners. A *memnet.Network is one.
type Network interface {
	Listen(address string) (net.Listener, error)
}

// Config describes a cluster. The zero value is ready to use.
type Config struct {
	// These are the fields of embedded.Config.
	Brokers, Version, MaxTopics int
	NoAutoCreate                bool
	Settings                    map[string]string
	MaxBytes                    int64
	OnStore                     func(Stored)

	// NameServers defaults to 1.
	NameServers int
	// NameServerAddress is where the first NameServer listens. Default: a free loopback port.
	NameServerAddress string
	// Proxy adds a Proxy in front of the cluster.
	Proxy bool
	// Network defaults to TCP, where a stopped server keeps its port.
	Network Network
}

// Cluster is a running set of NameServers and brokers.
type Cluster struct {
	*embedded.Cluster
	network     Network
	ports       loopback.Ports
	proxy       *Proxy
	nameServers []*NameServer
	brokers     []*Broker
	servers     []*Server // all of the above
	damage      atomic.Pointer[error]
	// ctx ends at Close.
	ctx    context.Context
	cancel context.CancelFunc
}

// Start returns a cluster whose brokers are all registered.
func Start(config Config) (*Cluster, error) {
	if config.NameServers < 0 {
		return nil, errors.New("the number of NameServers must not be negative")
	}
	c := &Cluster{network: config.Network}
	if c.network == nil {
		c.network = &c.ports
	}
	inner, err := embedded.New(embedded.Config{
		Brokers: config.Brokers, Version: config.Version, MaxTopics: config.MaxTopics, NoAutoCreate: config.NoAutoCreate,
		Settings: config.Settings, MaxBytes: config.MaxBytes, OnStore: config.OnStore,
		OnDamage: func(err error) { c.damage.CompareAndSwap(nil, &err) },
	})
	if err != nil {
		return nil, err
	}
	c.Cluster = inner
	c.ctx, c.cancel = context.WithCancel(context.Background())
	for range max(config.NameServers, 1) {
		c.nameServers = append(c.nameServers, newNameServer(c))
	}
	c.nameServers[0].address = cmp.Or(config.NameServerAddress, loopback.AnyPort)
	for _, b := range inner.Brokers() {
		c.brokers = append(c.brokers, newBroker(c, b))
	}
	if config.Proxy {
		c.proxy = new(Proxy)
		c.proxy.init(c, c.proxy.handle, func(bool) {})
	}
	for _, s := range c.servers {
		if err := s.Start(); err != nil {
			c.Close()
			return nil, fmt.Errorf("starting a test cluster: %w", err)
		}
	}
	return c, nil
}

// ForTest starts a cluster that closes with the test, and fails the test if it reports Damage.
func ForTest(t testing.TB, config Config) *Cluster {
	t.Helper()
	c, err := Start(config)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		c.Close()
		if err := c.Damage(); err != nil {
			t.Error(err)
		}
	})
	return c
}

// Close stops every server and waits for all goroutines. Messages can still be read afterwards.
func (c *Cluster) Close() {
	c.cancel()
	for _, s := range c.servers {
		s.Stop()
	}
	c.ports.Release()
	c.Cluster.Close()
}

// Damage describes the first request that a real broker would have acknowledged, but that would have
// made it lose messages, such as a batch entry with oversized properties. It is nil if there was none.
func (c *Cluster) Damage() error {
	if first := c.damage.Load(); first != nil {
		return *first
	}
	return nil
}

// Proxy returns the Proxy, or nil if there is none.
func (c *Cluster) Proxy() *Proxy { return c.proxy }

// NameServers returns the NameServers in the order of NameServerAddresses.
func (c *Cluster) NameServers() []*NameServer { return slices.Clone(c.nameServers) }

// NameServerAddresses returns what a client needs to find the cluster.
func (c *Cluster) NameServerAddresses() []string {
	addresses := make([]string, len(c.nameServers))
	for i, n := range c.nameServers {
		addresses[i] = n.Address()
	}
	return addresses
}

// Brokers returns the brokers, sorted by name.
func (c *Cluster) Brokers() []*Broker { return slices.Clone(c.brokers) }

// Broker returns the broker of that name, or nil.
func (c *Cluster) Broker(name string) *Broker {
	for _, b := range c.brokers {
		if b.Name() == name {
			return b
		}
	}
	return nil
}

// CreateTopic gives a topic that many queues on each broker, at the same moment. It also resizes.
func (c *Cluster) CreateTopic(name string, queues int) {
	c.SetTopic(name, ordinaryTopic(queues), c.Cluster.Brokers()...)
}

// DeleteTopic removes a topic and its messages from every broker and route.
func (c *Cluster) DeleteTopic(name string) {
	for _, b := range c.brokers {
		b.DeleteTopic(name)
	}
}
