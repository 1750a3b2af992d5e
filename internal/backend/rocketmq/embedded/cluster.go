// Package embedded runs RocketMQ NameServers and brokers inside this process, on the real wire
// protocol and in bounded memory. It backs "gateway dev", and lets tests cause faults.
//
// Package conformance compares it with the real servers: add a case there before adding behaviour here.
// It refuses the requests that it does not implement.
package embedded

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"sync"
	"time"

	"mqgateway/internal/backend/rocketmq/wire"
)

// Name is the cluster's name in routes and in stored messages.
const Name = "DefaultCluster"

const (
	defaultMaxBytes  = 64 << 20
	defaultMaxTopics = 10000
	maxBrokers       = 26
	anyLoopbackPort  = "127.0.0.1:0"
)

// Network opens listeners. A *memnet.Network is one.
type Network interface {
	Listen(address string) (net.Listener, error)
}

// Config describes a cluster. The zero value is ready to use.
type Config struct {
	// NameServers defaults to 1 and Brokers to 2. Brokers are named broker-a, broker-b and so on.
	NameServers, Brokers int
	// Version is the release to act as: wire.Version533, the default, or wire.Version497.
	Version int
	// NoAutoCreate leaves the brokers without the template topic.
	NoAutoCreate bool
	// Settings override the brokers' defaults, under RocketMQ's names. The brokers report them all, and
	// obey those of the delay levels, the longest timer, the index and enableSlaveActingMaster.
	Settings map[string]string
	// Proxy adds a Proxy in front of the cluster.
	Proxy bool
	// MaxBytes bounds the messages of all brokers together; the oldest are dropped. Default 64 MiB.
	MaxBytes int64
	// MaxTopics bounds the topics that clients can make on each broker. Default 10,000.
	MaxTopics int
	// NameServerAddress is where the first NameServer listens. Default: a free loopback port.
	NameServerAddress string
	// Network defaults to TCP.
	Network Network
	// OnStore is called for each message as it enters its queue, before the sender is answered.
	// Calls may be concurrent.
	OnStore func(Stored)
}

func (c *Config) complete() error {
	c.NameServers, c.Brokers = cmp.Or(c.NameServers, 1), cmp.Or(c.Brokers, 2)
	c.Version = cmp.Or(c.Version, wire.Version533)
	c.MaxBytes, c.MaxTopics = cmp.Or(c.MaxBytes, defaultMaxBytes), cmp.Or(c.MaxTopics, defaultMaxTopics)
	c.NameServerAddress = cmp.Or(c.NameServerAddress, anyLoopbackPort)
	switch {
	case c.NameServers < 0 || c.Brokers < 0 || c.MaxBytes < 0 || c.MaxTopics < 0:
		return errors.New("counts and limits must not be negative")
	case c.Brokers > maxBrokers:
		return fmt.Errorf("%d brokers are too many; the most is %d", c.Brokers, maxBrokers)
	case c.Version != wire.Version533 && c.Version != wire.Version497:
		return fmt.Errorf("cannot act as version %d; use %d (5.3.3) or %d (4.9.7)", c.Version, wire.Version533, wire.Version497)
	}
	return nil
}

// Stored is a message in a queue.
type Stored struct {
	Topic, Broker string
	Queue         int
	Offset        int64
	// Body is as it was sent, so compressed if SysFlag says so. It must not be changed.
	Body []byte
	// Properties are what a consumer sees, the broker's additions included.
	Properties       map[string]string
	Flag             int32
	SysFlag          int
	BornAt, StoredAt time.Time
}

// ID returns the id that consumers see.
func (s Stored) ID() string { return s.Properties[wire.PropertyID] }

func (r *record) stored() Stored {
	return Stored{
		Topic: r.Topic, Broker: r.broker.name, Queue: r.Queue, Offset: r.QueueOffset,
		Body: r.Body, Properties: wire.ParseProperties(r.Properties),
		Flag: r.Flag, SysFlag: r.SysFlag, BornAt: time.UnixMilli(r.BornAt), StoredAt: r.storedAt,
	}
}

// Cluster is a running set of NameServers and brokers.
type Cluster struct {
	config      Config
	settings    settings
	proxy       *Proxy
	nameServers []*NameServer
	brokers     []*Broker
	servers     []*Server // all of the above
	rescheduled chan struct{}
	scheduler   sync.WaitGroup
	// ctx ends at Close.
	ctx    context.Context
	cancel context.CancelFunc

	mu     sync.Mutex // also guards every broker's topics and every NameServer's routes
	store  store
	damage error
}

// Start returns a cluster whose brokers are all registered.
func Start(config Config) (*Cluster, error) {
	configErr := config.complete()
	settings, settingsErr := newSettings(config)
	if err := cmp.Or(configErr, settingsErr); err != nil {
		return nil, fmt.Errorf("embedded cluster: %w", err)
	}
	c := &Cluster{
		config:      config,
		settings:    settings,
		store:       store{maxBytes: config.MaxBytes},
		rescheduled: make(chan struct{}, 1),
	}
	c.ctx, c.cancel = context.WithCancel(context.Background())
	for range config.NameServers {
		c.nameServers = append(c.nameServers, newNameServer(c))
	}
	c.nameServers[0].address = config.NameServerAddress
	for i := range config.Brokers {
		c.brokers = append(c.brokers, newBroker(c, fmt.Sprintf("broker-%c", 'a'+i)))
	}
	if config.Proxy {
		c.proxy = new(Proxy)
		c.proxy.init(c, c.proxy.handle, func(bool) {})
	}
	for _, s := range c.servers {
		if err := s.Start(); err != nil {
			c.Close()
			return nil, err
		}
	}
	c.scheduler.Go(c.deliverDelayed)
	return c, nil
}

// TB is the part of testing.TB that ForTest needs.
type TB interface {
	Helper()
	Fatal(args ...any)
	Error(args ...any)
	Cleanup(func())
}

// ForTest starts a cluster that closes with the test, and fails the test if it reports Damage.
func ForTest(t TB, config Config) *Cluster {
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
	c.scheduler.Wait()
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
		if b.name == name {
			return b
		}
	}
	return nil
}

// CreateTopic gives a topic that many queues on each broker. It also resizes.
func (c *Cluster) CreateTopic(name string, queues int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, b := range c.brokers {
		b.putTopic(name, ordinaryTopic(queues))
	}
}

// DeleteTopic removes a topic and its messages from every broker and route.
func (c *Cluster) DeleteTopic(name string) {
	for _, b := range c.brokers {
		b.DeleteTopic(name)
	}
}

// Messages returns what a topic holds on all brokers, in the order in which it was stored.
// Delayed messages are there only once they are due.
func (c *Cluster) Messages(topic string) []Stored {
	c.mu.Lock()
	defer c.mu.Unlock()
	var messages []Stored
	for _, r := range c.store.log {
		if r.Topic == topic {
			messages = append(messages, r.stored())
		}
	}
	return messages
}

// Damage describes the first request that a real broker would have acknowledged, but that
// would have made it lose messages, such as a batch entry with oversized properties.
// It is nil if there was none.
func (c *Cluster) Damage() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.damage
}

func (c *Cluster) is5x() bool { return c.config.Version >= wire.Version500 }

// reportStored must be called without the lock, since OnStore may look at the cluster.
func (c *Cluster) reportStored(records []*record) {
	if c.config.OnStore == nil {
		return
	}
	for _, r := range records {
		c.config.OnStore(r.stored())
	}
}

func (c *Cluster) deliverDelayed() {
	for {
		c.mu.Lock()
		released, next := c.store.release(time.Now())
		c.mu.Unlock()
		c.reportStored(released)

		var due <-chan time.Time
		if !next.IsZero() {
			due = time.After(time.Until(next))
		}
		select {
		case <-due:
		case <-c.rescheduled:
		case <-c.ctx.Done():
			return
		}
	}
}
