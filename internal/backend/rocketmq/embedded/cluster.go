// Package embedded is a RocketMQ cluster inside this process, on the real wire protocol and in bounded
// memory. It runs "gateway dev". Tests use it through package testcluster, which adds faults.
//
// Package conformance compares it with the real servers: add a case there before adding behaviour here.
// It refuses the requests that it does not implement.
package embedded

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"mqgateway/internal/backend/rocketmq/wire"
)

// Name is the cluster's name in routes and in stored messages.
const Name = "DefaultCluster"

// Config describes a cluster. The zero value is ready to use.
type Config struct {
	// Brokers defaults to 2. They are named broker-a, broker-b and so on.
	Brokers int
	// Version is the release to act as: wire.Version533, the default, or wire.Version497.
	Version int
	// NoAutoCreate leaves the brokers without the template topic.
	NoAutoCreate bool
	// Settings override the brokers' defaults, under RocketMQ's names. The brokers report them all, and
	// obey those of the delay levels, the longest timer, the index, transactions, recall, trace and enableSlaveActingMaster.
	Settings map[string]string
	// MaxBytes bounds the messages of all brokers together; the oldest are dropped. Default 64 MiB.
	MaxBytes int64
	// MaxTopics bounds the topics that clients can make on each broker. Default 10,000.
	MaxTopics int
	// OnStore is called for each message as it enters its queue, before the sender is answered.
	// Calls may be concurrent.
	OnStore func(Stored)
	// OnDamage is told of a request that a real broker would acknowledge, and that would make it lose messages.
	OnDamage func(error)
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

// Cluster is a set of brokers and NameServers.
type Cluster struct {
	config      Config
	settings    settings
	brokers     []*Broker
	rescheduled chan struct{}
	running     sync.WaitGroup
	// ctx ends at Close.
	ctx    context.Context
	cancel context.CancelFunc

	mu          sync.Mutex // also guards every broker's topics and every NameServer's routes
	nameServers []*NameServer
	store       store
}

// New returns a cluster that listens nowhere yet.
func New(config Config) (*Cluster, error) {
	config.Brokers, config.Version = cmp.Or(config.Brokers, 2), cmp.Or(config.Version, wire.Version533)
	config.MaxBytes, config.MaxTopics = cmp.Or(config.MaxBytes, 64<<20), cmp.Or(config.MaxTopics, 10_000)
	settings, err := newSettings(config)
	if err != nil {
		return nil, fmt.Errorf("embedded cluster: %w", err)
	}
	c := &Cluster{config: config, settings: settings, store: store{maxBytes: config.MaxBytes}, rescheduled: make(chan struct{}, 1)}
	c.ctx, c.cancel = context.WithCancel(context.Background())
	for i := range config.Brokers {
		c.brokers = append(c.brokers, newBroker(c, fmt.Sprintf("broker-%c", 'a'+i)))
	}
	c.running.Go(c.deliverDelayed)
	c.running.Go(c.checkHalves)
	return c, nil
}

// Close waits for all goroutines. Messages can still be read afterwards.
func (c *Cluster) Close() {
	c.cancel()
	c.running.Wait()
}

// Brokers returns the brokers, sorted by name.
func (c *Cluster) Brokers() []*Broker { return slices.Clone(c.brokers) }

// SetTopic creates or changes a topic on these brokers, and keeps its messages.
func (c *Cluster) SetTopic(name string, config TopicConfig, brokers ...*Broker) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, b := range brokers {
		b.putTopic(name, config)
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
