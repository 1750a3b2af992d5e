package embedded

import (
	"slices"
	"strings"
	"sync/atomic"

	"mqgateway/internal/backend/rocketmq/wire"
)

const (
	templateQueues = 8
	maxQueues      = 1024
	maxTopicLength = 127
	templatePerm   = wire.PermRead | wire.PermWrite | wire.PermInherit
)

// TopicConfig is a topic's settings on one broker.
type TopicConfig struct {
	ReadQueues, WriteQueues int
	// Perm is made of wire.PermRead, wire.PermWrite and wire.PermInherit.
	Perm int
	// Type is the attribute message.type, and Compacted stands for cleanup.policy=COMPACTION.
	Type      string
	Compacted bool
}

// Broker is a master without slaves.
type Broker struct {
	// DiskFull makes the broker refuse to store.
	DiskFull atomic.Bool

	cluster *Cluster
	name    string

	// Guarded by Cluster.mu.
	topics    map[string]*topic
	maxTopics int
	address   string
	logEnd    int64
	delayed   int64 // the next offset in the internal topic of delayed messages
	halves    halves
}

func newBroker(c *Cluster, name string) *Broker {
	b := &Broker{cluster: c, name: name, topics: map[string]*topic{}, halves: halves{byLogOffset: map[int64]*half{}}}
	if !c.config.NoAutoCreate {
		b.putTopic(wire.TemplateTopic, TopicConfig{ReadQueues: templateQueues, WriteQueues: templateQueues, Perm: templatePerm})
	}
	b.putTopic(name, TopicConfig{ReadQueues: 1, WriteQueues: 1, Perm: templatePerm})
	if c.settings.is(wire.SettingTraceTopic, "true") {
		b.putTopic(wire.TraceTopic, TopicConfig{ReadQueues: 1, WriteQueues: 1, Perm: wire.PermRead | wire.PermWrite})
	}
	b.maxTopics = len(b.topics) + c.config.MaxTopics
	return b
}

// Name returns broker-a, broker-b or the like.
func (b *Broker) Name() string { return b.name }

// Topic returns a topic's settings, and whether this broker has it.
func (b *Broker) Topic(name string) (TopicConfig, bool) {
	b.cluster.mu.Lock()
	defer b.cluster.mu.Unlock()
	if t := b.topics[name]; t != nil {
		return t.config, true
	}
	return TopicConfig{}, false
}

// Register gives the NameServers the broker's address and topics. With "", the broker leaves the routes.
func (b *Broker) Register(address string) {
	b.cluster.mu.Lock()
	defer b.cluster.mu.Unlock()
	b.address = address
	for _, n := range b.cluster.nameServers {
		n.register(b)
	}
}

func (b *Broker) putTopic(name string, config TopicConfig) *topic {
	t := b.topics[name]
	if t == nil {
		// The name may be a slice of a large frame header.
		t = &topic{name: strings.Clone(name), queues: map[int]*queue{}}
		b.topics[t.name] = t
	}
	t.config = config
	for _, n := range b.cluster.nameServers {
		if entry := n.registered[b.name]; entry != nil && n.views[b.name] == Current {
			entry.topics[t.name] = config
		}
	}
	return t
}

func (b *Broker) dropTopic(name string) {
	if t := b.topics[name]; t != nil {
		b.cluster.store.drop(t)
		delete(b.topics, name)
	}
}

// advance returns r's place in the commit log, and moves the end of the log past it.
func (b *Broker) advance(r *record) int64 {
	const fixedRecordBytes = 91
	position := b.logEnd
	b.logEnd += int64(fixedRecordBytes + len(r.Body) + len(r.Topic) + len(r.Properties))
	return position
}

// Handle carries out a request, and returns its reply, or nil if it gets none.
func (b *Broker) Handle(r *Request) (reply *wire.Frame) {
	var stored []*record
	switch {
	case r.IsSend():
		reply, stored = b.send(r)
	case r.Code == wire.RequestEndTransaction:
		reply, stored = b.endTransaction(r)
	default:
		return b.handleOther(r)
	}
	b.cluster.reportStored(stored)
	return reply
}

// handleOther is for the requests that put nothing into a queue.
func (b *Broker) handleOther(r *Request) *wire.Frame {
	b.cluster.mu.Lock()
	defer b.cluster.mu.Unlock()
	switch r.Code {
	case wire.RequestPull:
		return b.pull(r)
	case wire.RequestQueryMessage:
		return b.query(r)
	case wire.RequestMinOffset, wire.RequestMaxOffset, wire.RequestOffsetAtTime:
		return b.offset(r)
	case wire.RequestViewMessage:
		return b.viewHalf(r)
	case wire.RequestHeartbeat:
		return b.heartbeat(r)
	case wire.RequestRecall:
		return b.recall(r)
	case wire.RequestBrokerConfig:
		return b.cluster.settings.reply()
	case wire.RequestTopicConfig:
		return b.topicSettings(r)
	case wire.RequestCreateTopic:
		return b.updateTopic(r)
	case wire.RequestDeleteInBroker:
		b.dropTopic(r.Topic()) // the route stays until each NameServer is told too
		return success()
	}
	return unsupported(r)
}

func (b *Broker) updateTopic(r *Request) *wire.Frame {
	name := r.Topic()
	config := TopicConfig{ReadQueues: r.int("readQueueNums"), WriteQueues: r.int("writeQueueNums"), Perm: r.int("perm")}
	if r.badField != nil {
		return r.refuseBadField()
	}
	if reply := b.checkTopicName(name); reply != nil {
		return reply
	}
	if name == wire.TemplateTopic || name == b.name || strings.HasPrefix(name, "rmq_sys_") || isForbidden(name) {
		return refusal(b.invalidParameter(), "The topic[%s] is conflict with system topic.", name)
	}
	if reply := b.checkRoom(name, config); reply != nil {
		return reply
	}
	if t := b.topics[name]; t != nil {
		config.Type, config.Compacted = t.config.Type, t.config.Compacted
	}
	if b.cluster.is5x() {
		config = config.withAttributes(r.Fields.Get("attributes"))
	}
	b.putTopic(name, config)
	return success()
}

func (b *Broker) checkRoom(name string, config TopicConfig) *wire.Frame {
	if b.topics[name] == nil && len(b.topics) >= b.maxTopics {
		return refusal(wire.ReplyNoPermission, "the embedded cluster holds at most %d topics; restart it to empty it", b.cluster.config.MaxTopics)
	}
	if min(config.ReadQueues, config.WriteQueues) < 0 || max(config.ReadQueues, config.WriteQueues) > maxQueues {
		return refusal(wire.ReplyNoPermission, "the embedded cluster gives a topic 0 to %d queues on each broker", maxQueues)
	}
	return nil
}

func (b *Broker) invalidParameter() int {
	if b.cluster.config.Version >= wire.Version532 {
		return wire.ReplyInvalidParameter
	}
	return wire.ReplySystemError
}

func (b *Broker) checkTopicName(name string) *wire.Frame {
	illegal := func(c rune) bool {
		return (c < 'a' || c > 'z') && (c < 'A' || c > 'Z') && (c < '0' || c > '9') && !strings.ContainsRune("%|_-", c)
	}
	switch {
	case strings.TrimSpace(name) == "":
		return refusal(b.invalidParameter(), "The specified topic is blank.")
	case strings.ContainsFunc(name, illegal):
		return refusal(b.invalidParameter(), "The specified topic contains illegal characters, allowing only ^[%%|a-zA-Z0-9_-]+$")
	case len(name) > maxTopicLength:
		return refusal(b.invalidParameter(), "The specified topic is longer than topic max length.")
	}
	return nil
}

func isForbidden(topic string) bool {
	return slices.Contains([]string{
		"SCHEDULE_TOPIC_XXXX", wire.HalfTopic, "RMQ_SYS_TRANS_OP_HALF_TOPIC",
		"TRANS_CHECK_MAX_TIME_TOPIC", "SELF_TEST_TOPIC", "OFFSET_MOVED_EVENT",
	}, topic)
}
