package spool

import (
	"cmp"
	"slices"
	"time"

	"mqgateway/api"
	"mqgateway/producerpool"
)

// stalledAfter is how long a topic's first message must stay the same before the topic counts as stalled.
const stalledAfter = 2 * time.Second

// shown is the part of a delivery's state that other goroutines may read.
type shown struct {
	// next and ahead are those of the progress.
	next, ahead uint64
	deadLetters uint64
	// oldest is zero while nothing is left.
	oldest  time.Time
	movedAt time.Time

	failure  *producerpool.Error
	failedAt time.Time
}

func (s *shown) left(end uint64) int64 { return int64(end - min(end, s.next+s.ahead)) }

// Stats are a Spool's counts at one moment.
type Stats struct {
	// Bytes is the size of all files.
	Bytes, MaxBytes int64
	// Damaged counts the records and files that were found damaged or missing since the start.
	Damaged int64
	// Topics are those with files, sorted by name.
	Topics []TopicStats
}

// TopicStats describe one topic's part of a spool.
type TopicStats struct {
	Topic string
	// Messages wait for delivery, the first of them for Oldest.
	Messages    int64
	Oldest      time.Duration
	Bytes       int64
	DeadLetters int64
	// Stalled is set if the first message has not changed for a while.
	Stalled bool
	// LastError is set while delivery fails.
	LastError   *producerpool.Error
	LastErrorAt time.Time
}

// Backlog counts the messages that wait for delivery, and their topics.
func (s Stats) Backlog() (messages int64, topics int) {
	for _, topic := range s.Topics {
		if messages += topic.Messages; topic.Messages > 0 {
			topics++
		}
	}
	return messages, topics
}

// DeadLetters counts those of all topics.
func (s Stats) DeadLetters() (count int64) {
	for _, topic := range s.Topics {
		count += topic.DeadLetters
	}
	return count
}

// Stats does no I/O.
func (s *Spool) Stats() Stats {
	stats := Stats{Bytes: s.store.used.Load(), MaxBytes: s.store.maxBytes, Damaged: s.damaged.Load()}
	s.mu.Lock()
	for _, q := range s.queues {
		stats.Topics = append(stats.Topics, q.stats())
	}
	s.mu.Unlock()
	slices.SortFunc(stats.Topics, func(a, b TopicStats) int { return cmp.Compare(a.Topic, b.Topic) })
	return stats
}

// Describe gives a topic's part as the API shows it. A topic without files has zeros.
func (s *Spool) Describe(topic string) api.Spool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.queues[topic] == nil {
		return api.Spool{}
	}
	stats := s.queues[topic].stats()
	described := api.Spool{
		Messages: stats.Messages, OldestSeconds: float64(stats.Oldest.Milliseconds()) / 1000, Bytes: stats.Bytes, DeadLetters: stats.DeadLetters,
	}
	if last := stats.LastError; last != nil {
		described.LastError = &api.LastError{Code: api.Code(last.Code), Detail: last.Error(), At: stats.LastErrorAt.UTC().Truncate(time.Millisecond)}
	}
	return described
}

func (q *queue) stats() TopicStats {
	stats := TopicStats{Topic: q.topic, Messages: q.shown.left(q.end()), Bytes: q.usage.bytes.Load(), DeadLetters: int64(q.shown.deadLetters)}
	if stats.Messages > 0 && !q.shown.oldest.IsZero() {
		stats.Oldest, stats.Stalled = max(0, time.Since(q.shown.oldest)), time.Since(q.shown.movedAt) >= stalledAfter
	}
	if q.shown.failure != nil {
		stats.LastError, stats.LastErrorAt = q.shown.failure, q.shown.failedAt
	}
	return stats
}
