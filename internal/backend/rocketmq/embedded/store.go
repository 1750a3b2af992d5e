package embedded

import (
	"slices"
	"sort"
	"time"

	"mqgateway/internal/backend/rocketmq/wire"
)

// recordOverhead is charged for each message in addition to its bytes, so tiny ones are bounded too.
const recordOverhead = 320

// record is a message in a queue, or on its way to one. Nothing changes it once it is in a queue.
type record struct {
	wire.Record
	broker   *Broker
	topic    *topic
	storedAt time.Time // Record.StoredAt, not rounded to milliseconds
	due      time.Time // zero unless delayed
}

func (r *record) cost() int64 { return int64(len(r.Body) + len(r.Properties) + recordOverhead) }

// queue holds the messages from offset first on.
type queue struct {
	first   int64
	records []*record
}

func (q *queue) next() int64 { return q.first + int64(len(q.records)) }

// topic is the part of a topic that one broker has.
type topic struct {
	name   string
	config TopicConfig
	queues map[int]*queue // made by the first message, and kept when the topic shrinks
}

// queue returns a copy for reading, which is empty if nothing was ever stored there.
func (t *topic) queue(id int) queue {
	if t == nil || t.queues[id] == nil {
		return queue{}
	}
	return *t.queues[id]
}

// store holds every broker's messages within one budget. Cluster.mu guards it.
type store struct {
	maxBytes       int64
	log            []*record // oldest first
	logBytes       int64
	scheduled      []*record // delayed messages, by due time and then by arrival
	scheduledBytes int64
}

// append gives r its offset and drops the oldest messages that no longer fit, but never r itself.
func (s *store) append(r *record) {
	q := r.topic.queues[r.Queue]
	if q == nil {
		q = &queue{}
		r.topic.queues[r.Queue] = q
	}
	r.QueueOffset, r.storedAt = q.next(), time.Now()
	r.StoredAt = r.storedAt.UnixMilli()
	q.records = append(q.records, r)
	s.log = append(s.log, r)
	s.logBytes += r.cost()
	s.trim()
}

func (s *store) trim() {
	for s.logBytes+s.scheduledBytes > s.maxBytes && len(s.log) > 1 {
		oldest := s.log[0]
		q := oldest.topic.queues[oldest.Queue]
		s.log[0], q.records[0] = nil, nil
		s.log, q.records = s.log[1:], q.records[1:]
		if len(q.records) == 0 {
			q.records = nil
		}
		q.first++
		s.logBytes -= oldest.cost()
	}
}

// schedule keeps r until it is due. Delayed messages are never dropped before their time, so they
// are refused once they fill half the budget.
func (s *store) schedule(r *record) bool {
	if s.scheduledBytes+r.cost() > s.maxBytes/2 {
		return false
	}
	at := sort.Search(len(s.scheduled), func(i int) bool { return s.scheduled[i].due.After(r.due) })
	s.scheduled = slices.Insert(s.scheduled, at, r)
	s.scheduledBytes += r.cost()
	s.trim()
	return true
}

// release appends the delayed messages whose time has come, and says when the next one is due.
func (s *store) release(now time.Time) (released []*record, next time.Time) {
	for len(s.scheduled) > 0 {
		r := s.scheduled[0]
		if r.due.After(now) {
			return released, r.due
		}
		s.scheduled[0], s.scheduled = nil, s.scheduled[1:]
		s.scheduledBytes -= r.cost()
		r.LogOffset = r.broker.advance(r)
		s.append(r)
		released = append(released, r)
	}
	return released, time.Time{}
}

func (s *store) drop(t *topic) {
	without := func(records []*record, total *int64) []*record {
		return slices.DeleteFunc(records, func(r *record) bool {
			if r.topic == t {
				*total -= r.cost()
			}
			return r.topic == t
		})
	}
	s.log = without(s.log, &s.logBytes)
	s.scheduled = without(s.scheduled, &s.scheduledBytes)
}
