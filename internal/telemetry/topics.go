package telemetry

import (
	"maps"
	"strings"
	"sync"
	"sync/atomic"

	"mqgateway/producerpool"
)

const (
	// maxTopicLabels bounds the topics that have series of their own.
	maxTopicLabels = 1000
	// otherTopics labels all the rest. No topic can have this name.
	otherTopics = "(other)"
)

type failure struct {
	outcome producerpool.Outcome
	code    string
}

// topicCounters are the counts under one topic label.
type topicCounters struct {
	label                          string
	stored, lost, dead             atomic.Int64
	cleanCutovers, uncleanCutovers atomic.Int64
	durations                      histogram // of sends that stored every message

	mu           sync.Mutex
	failures     map[failure]int64         // bounded by the catalogue of codes
	transactions map[transactionStep]int64 // nil until the first
	lastError    LastError
	history      *history // nil until the first sample with traffic
}

func newTopicCounters(label string) *topicCounters {
	return &topicCounters{label: label, failures: map[failure]int64{}}
}

func (c *topicCounters) fail(kind failure, messages int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.failures[kind] += int64(messages)
}

func (c *topicCounters) failureCounts() map[failure]int64 {
	c.mu.Lock()
	defer c.mu.Unlock()
	return maps.Clone(c.failures)
}

// topicLabels hands out the bounded set of labels. Finding one takes no lock.
type topicLabels struct {
	other    *topicCounters
	labelled sync.Map // topic name to *topicCounters

	mu    sync.Mutex // held to change labelled
	count atomic.Int32
}

func (l *topicLabels) find(topic string) *topicCounters {
	found, _ := l.labelled.Load(topic)
	counters, _ := found.(*topicCounters)
	return counters
}

// claim labels a topic that is known to exist, if a label is free.
func (l *topicLabels) claim(topic string) *topicCounters {
	if counters := l.find(topic); counters != nil {
		return counters
	}
	if l.count.Load() >= maxTopicLabels {
		return l.other
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if counters := l.find(topic); counters != nil {
		return counters
	}
	if l.count.Load() >= maxTopicLabels {
		return l.other
	}
	// The name may be a slice of a whole request line.
	counters := newTopicCounters(strings.Clone(topic))
	l.labelled.Store(counters.label, counters)
	l.count.Add(1)
	return counters
}

// reclaim frees the labels of topics that are no longer used, but only when all labels are taken.
func (l *topicLabels) reclaim(inUse func(topic string) bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.count.Load() < maxTopicLabels {
		return
	}
	for _, counters := range l.all() {
		if counters != l.other && !inUse(counters.label) {
			l.labelled.Delete(counters.label)
			l.count.Add(-1)
		}
	}
}

func (l *topicLabels) all() []*topicCounters {
	all := []*topicCounters{l.other}
	for _, counters := range l.labelled.Range {
		all = append(all, counters.(*topicCounters))
	}
	return all
}
