package producerpool

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"mqgateway/routecache"
)

// A TopicView is a topic's partitions at one moment.
type TopicView struct {
	Snapshot *routecache.Snapshot
	// Layout is the current version, which numbers the Partitions.
	Layout     int64
	Partitions []PartitionView
	Settings   *TopicConfig
}

// A PartitionView is one partition at one moment.
type PartitionView struct {
	Broker   string
	Queue    int
	Writable bool
	Pending  int
}

// Stats are a Pool's counts at one moment.
type Stats struct {
	PendingBytes, MaxPendingBytes int64
	// Failed counts the admitted messages that failed or stayed unknown since the pool began.
	Failed uint64
	// Topics are sorted by name.
	Topics []TopicStats
	// Brokers are those that have a partition of one of the Topics, sorted by name.
	Brokers []BrokerStats
}

// BrokerStats say whether a broker is up.
type BrokerStats struct {
	Name string
	// Down is nil if a route has a master for the broker, and its last dial did not fail.
	Down *Error
}

// TopicStats are one topic's counts, since it came into use.
type TopicStats struct {
	Topic                      string
	Pending                    int
	OldestPending              time.Duration
	Stored, NotStored, Unknown uint64
	LastError                  *Error
	LastErrorAt                time.Time
}

func (s *TopicStats) add(r *Result) {
	switch r.Outcome {
	case Stored:
		s.Stored++
	case NotStored:
		s.refuse(r.Err, 1)
	default:
		s.Unknown++
		s.LastError, s.LastErrorAt = r.Err, time.Now()
	}
}

func (s *TopicStats) refuse(cause *Error, messages int) {
	s.NotStored += uint64(messages)
	if cause.Code != CodePredecessorFailed {
		s.LastError, s.LastErrorAt = cause, time.Now()
	}
}

func (s *TopicStats) refuseCall(c *call, cause *Error) {
	if !c.fromSpool {
		s.refuse(cause, len(c.items))
	}
}

func (t *topic) countRefusal(c *call, cause *Error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.counts.refuseCall(c, cause)
}

// Describe returns the topic's partitions. It never creates a topic. The error is an *Error.
func (p *Pool) Describe(ctx context.Context, topic string) (*TopicView, error) {
	snapshot, err := p.config.Routes.Find(ctx, topic)
	if err != nil {
		return nil, RouteError(err)
	}
	return p.View(snapshot), nil
}

// View is Describe for a route that the caller already has. It does no I/O, and does not count as a use of the topic.
func (p *Pool) View(snapshot *routecache.Snapshot) *TopicView {
	t := p.topicFor(snapshot.Topic)
	t.mu.Lock()
	defer t.unlock()
	t.follow(snapshot, time.Now())
	view := &TopicView{
		Snapshot: t.snapshot, Layout: t.layout.Version, Settings: t.settings,
		Partitions: make([]PartitionView, len(t.numbered)),
	}
	for i, part := range t.numbered {
		view.Partitions[i] = PartitionView{Broker: part.broker.Server(), Queue: part.queue.ID, Writable: part.writable, Pending: part.pending}
	}
	return view
}

// KeyPartition returns the partition that the key belongs to. The error is an *Error.
func (v *TopicView) KeyPartition(key string) (int, error) {
	sum, err := v.Settings.KeyHash.sum(key)
	if err != nil {
		return 0, err
	}
	if len(v.Partitions) == 0 {
		return 0, noWriteQueue(v.Snapshot.Topic)
	}
	return v.Settings.KeyHash.index(sum, len(v.Partitions)), nil
}

// Stats returns the pool's counts.
func (p *Pool) Stats() Stats {
	stats := Stats{PendingBytes: p.memory.used.Load(), MaxPendingBytes: p.memory.limit, Failed: p.failed.Load()}
	down := map[string]*Error{}
	for t := range p.allTopics {
		stats.Topics = append(stats.Topics, t.stats(down))
	}
	for _, name := range slices.Sorted(maps.Keys(down)) {
		stats.Brokers = append(stats.Brokers, BrokerStats{Name: name, Down: down[name]})
	}
	slices.SortFunc(stats.Topics, func(a, b TopicStats) int { return cmp.Compare(a.Topic, b.Topic) })
	return stats
}

// stats also adds the topic's brokers to down. Routes differ in age, so one topic that finds a broker up decides.
func (t *topic) stats(down map[string]*Error) TopicStats {
	t.mu.Lock()
	defer t.unlock()
	t.follow(t.pool.config.Routes.Peek(t.name), time.Now()) // An idle topic's route may be some seconds old.
	for _, b := range t.brokers {
		if _, seen := down[b.Server()]; !seen || !t.isDown(b) {
			down[b.Server()] = t.whyDown(b)
		}
	}
	stats, now := t.counts, time.Now()
	stats.Topic, stats.Pending = t.name, t.pending
	for _, c := range t.calls {
		if c.open > len(c.unadmitted) {
			stats.OldestPending = max(stats.OldestPending, now.Sub(c.began))
		}
	}
	return stats
}

// InFlightIDs returns the ids of the topic's messages that were sent to a broker and have no answer yet.
// One whose deadline has passed stays among them, and may still be stored.
func (p *Pool) InFlightIDs(topic string) []string {
	t := p.topic(topic)
	if t == nil {
		return nil
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	var ids []string
	for _, partition := range t.partitions {
		if partition.attempt != nil {
			for _, m := range partition.attempt.Messages {
				ids = append(ids, m.ID())
			}
		}
	}
	return ids
}
