// Package fakepulsar is a Pulsar cluster in memory that speaks the binary protocol, and fails on demand.
// Package pulsarconformance checks it against real brokers.
package fakepulsar

import (
	"cmp"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"mqgateway/internal/backend/pulsar/wire"
	"mqgateway/internal/testkit/loopback"
)

const prefix = "persistent://public/default/"

// Config describes a cluster. The zero value is two brokers on loopback that create no topics.
type Config struct {
	Brokers int
	// AutoCreate lets a producer create its topic. With AutoPartitions, a question about its partitions does.
	AutoCreate     bool
	AutoPartitions int
	MaxBytes       int
	// Listen opens a broker's port, such as on a memnet.Network.
	Listen func(address string) (net.Listener, error)
}

// Policies are a topic's rules.
type Policies struct {
	Deduplication bool
	MaxBytes      int
	// Refusal is the answer to every producer, such as for a full backlog.
	Refusal *wire.Refusal
}

// A Cluster is safe for concurrent use.
type Cluster struct {
	config  Config
	Brokers []*Broker
	running sync.WaitGroup

	// mu guards all brokers and connections too.
	mu         sync.Mutex
	topics     map[string]*topic
	lastLedger int64
	// tokens are those that may connect, and whether they may do more. Nil admits everyone.
	tokens map[string]bool
}

type topic struct {
	partitioned bool
	partitions  []*partition
	policies    Policies
}

type partition struct {
	name    string
	topic   *topic
	owner   *Broker
	entries []entry
	// next is the position of the next entry.
	next wire.Position
	// trimmed is the last entry that Trim has deleted from the ledger before this one, or nil.
	trimmed *wire.Position
	// marks are the highest sequence ids by producer name, under deduplication.
	marks map[string]int64
}

type entry struct {
	wire.Position
	data []byte
}

// Start returns a cluster that runs until the test ends.
func Start(t testing.TB, config Config) *Cluster {
	t.Helper()
	config.MaxBytes = cmp.Or(config.MaxBytes, wire.StockMaxBytes)
	if config.Listen == nil {
		ports := new(loopback.Ports)
		t.Cleanup(ports.Release)
		config.Listen = ports.Listen
	}
	c := &Cluster{config: config, topics: map[string]*topic{}}
	t.Cleanup(func() {
		for _, b := range c.Brokers {
			b.Kill()
		}
		c.running.Wait()
	})
	for range cmp.Or(config.Brokers, 2) {
		b := &Broker{cluster: c, address: loopback.AnyPort, conns: map[*conn]bool{}}
		if err := b.Start(); err != nil {
			t.Fatal(err)
		}
		c.Brokers = append(c.Brokers, b)
	}
	return c
}

// Addresses are the brokers'.
func (c *Cluster) Addresses() (addresses []string) {
	for _, b := range c.Brokers {
		addresses = append(addresses, b.Address())
	}
	return addresses
}

// URL is the value of --pulsar.
func (c *Cluster) URL() string { return "pulsar://" + strings.Join(c.Addresses(), ",") }

// CreateTopic makes a topic, or adds partitions to it. With 0 it has none. The brokers own them in turn.
func (c *Cluster) CreateTopic(name string, partitions int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.create(name, partitions)
}

func (c *Cluster) create(name string, partitions int) *topic {
	t := cmp.Or(c.topics[name], &topic{partitioned: partitions > 0})
	for i := len(t.partitions); i < max(partitions, 1); i++ {
		p := &partition{name: name, topic: t, owner: c.Brokers[i%len(c.Brokers)], marks: map[string]int64{}}
		if t.partitioned {
			p.name += "-partition-" + strconv.Itoa(i)
		}
		c.newLedger(p)
		t.partitions = append(t.partitions, p)
	}
	c.topics[name] = t
	return t
}

func (c *Cluster) newLedger(p *partition) {
	c.lastLedger++
	p.next, p.trimmed = wire.Position{Ledger: c.lastLedger}, nil
}

func (c *Cluster) partition(fullName string) *partition {
	name := strings.TrimPrefix(fullName, prefix)
	base, _, _ := strings.Cut(name, "-partition-")
	for _, t := range []*topic{c.topics[base], c.topics[name]} {
		if t == nil {
			continue
		}
		if at := slices.IndexFunc(t.partitions, func(p *partition) bool { return p.name == name }); at >= 0 {
			return t.partitions[at]
		}
	}
	return nil
}

// Topics lists the names, stray ones included.
func (c *Cluster) Topics() (names []string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for name := range c.topics {
		names = append(names, name)
	}
	return slices.Sorted(slices.Values(names))
}

// change runs on each of the topic's partitions.
func (c *Cluster) change(name string, change func(*partition)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, p := range c.topics[name].partitions {
		change(p)
	}
}

// DeleteTopic also closes its producers and consumers.
func (c *Cluster) DeleteTopic(name string) {
	c.change(name, func(p *partition) {
		c.dismiss(p)
		delete(c.topics, name)
	})
}

// SetPolicies closes the topic's producers, if it refuses them now.
func (c *Cluster) SetPolicies(name string, policies Policies) {
	c.change(name, func(p *partition) {
		if p.topic.policies = policies; policies.Refusal != nil {
			c.dismiss(p)
		}
		if !policies.Deduplication {
			clear(p.marks)
		}
	})
}

// Unload closes the topic's producers, consumers and ledgers. With a broker, that becomes the owner.
func (c *Cluster) Unload(name string, to *Broker) {
	c.change(name, func(p *partition) {
		c.dismiss(p)
		c.newLedger(p)
		p.owner = cmp.Or(to, p.owner)
	})
}

// Trim deletes the topic's closed ledgers.
func (c *Cluster) Trim(name string) {
	c.change(name, func(p *partition) {
		for ; len(p.entries) > 0 && p.entries[0].Ledger < p.next.Ledger; p.entries = p.entries[1:] {
			p.trimmed = &p.entries[0].Position
		}
	})
}

// SetTokens admits only these, and says which of them may use topics.
func (c *Cluster) SetTokens(allowed map[string]bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.tokens = allowed
}

func (c *Cluster) dismiss(p *partition) {
	for conn := range p.owner.conns {
		conn.dismiss(p)
	}
}

// A Message is one that a consumer would get.
type Message struct {
	// Partition is -1 for a topic without any, and MessageID is as the gateway writes it.
	Partition      int
	MessageID, Key string
	// EntryKey is the one that a Key_Shared subscription goes by.
	EntryKey   string
	Properties map[string]string
	Body       []byte
	Codec      wire.Codec
	DeliverAt  int64
}

// Messages returns those of the topic, by partition.
func (c *Cluster) Messages(name string) (messages []Message, err error) {
	c.change(name, func(p *partition) {
		index := slices.Index(p.topic.partitions, p)
		if !p.topic.partitioned {
			index = -1
		}
		for _, e := range p.entries {
			parsed, parseErr := wire.ParseEntry(e.data)
			stored, unpackErr := parsed.Messages(wire.MaxFrameBytes)
			err = cmp.Or(err, parseErr, unpackErr)
			for _, s := range stored {
				m := Message{
					Partition: index, MessageID: fmt.Sprintf("%d:%d:%d:%d", e.Ledger, e.Entry, index, s.Index), Key: s.Key(), Body: s.Body,
					EntryKey: parsed.Metadata.Text(wire.EntryKey), Properties: map[string]string{},
					Codec: wire.Codec(parsed.Metadata.Int(wire.EntryCodec)), DeliverAt: parsed.Metadata.Int(wire.EntryDeliverAt),
				}
				for name, value := range s.Properties {
					m.Properties[string(name)] = string(value)
				}
				messages = append(messages, m)
			}
		}
	})
	return messages, err
}
