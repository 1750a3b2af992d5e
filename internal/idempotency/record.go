package idempotency

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"slices"
	"time"

	"mqgateway/producerpool"
)

const (
	sumBytes = 16
	// maxDelayMillis is a year. Sidecars treat a record with a longer delay as corrupt.
	maxDelayMillis = 365 * 24 * 3600 * 1000
)

// A record is what is known of one key. Its JSON is shared between releases: a field may be
// added, but none may change its meaning. Times are milliseconds.
type record struct {
	// Sum is a hash of key and payload. It differs if the idempotency key is reused for another message.
	Sum string `json:"sum"`
	// Since is when the first attempt began.
	Since int64 `json:"since"`
	// Delay is the longest delay of any attempt.
	Delay int64 `json:"delay"`
	// MaybeStored is set by an attempt whose outcome is unknown, and never cleared.
	MaybeStored bool `json:"doubted"`
	// Brokers are those that such an attempt may have reached.
	Brokers []string `json:"brokers,omitempty"`
	Stored  *receipt `json:"stored,omitempty"`

	// absentSince is the first time after the last attempt at which no broker had the message, or 0.
	absentSince int64
}

// A receipt says where a message was stored.
type receipt struct {
	Partition   int    `json:"partition"`
	Broker      string `json:"broker"`
	Queue       int    `json:"queue"`
	Offset      int64  `json:"offset"`
	DeliverAt   int64  `json:"deliver_at"`
	Unconfirmed string `json:"unconfirmed,omitempty"`
	Recall      string `json:"recall,omitempty"`
	Position    string `json:"position,omitempty"`
}

func receiptOf(r *producerpool.Result) *receipt {
	stored := &receipt{
		Partition: r.Partition, Broker: r.Broker, Queue: r.Queue, Offset: r.Offset, Unconfirmed: r.Unconfirmed, Recall: r.Handle, Position: r.Position,
	}
	if !r.DeliverAt.IsZero() {
		stored.DeliverAt = r.DeliverAt.UnixMilli()
	}
	return stored
}

func (r *receipt) replay() producerpool.Result {
	result := producerpool.Result{
		Outcome: producerpool.Stored, Replayed: true, Position: r.Position,
		Partition: r.Partition, Broker: r.Broker, Queue: r.Queue, Offset: r.Offset, Unconfirmed: r.Unconfirmed, Handle: r.Recall,
	}
	if r.DeliverAt != 0 {
		result.DeliverAt = time.UnixMilli(r.DeliverAt)
	}
	return result
}

// free reports whether nothing was or may have been stored under the key.
func (r *record) free() bool { return r.Stored == nil && !r.MaybeStored }

// lifetime is how long the record is kept from now. An unknown one is kept longer by its delay,
// because brokers do not show a delayed message until it is due.
func (r *record) lifetime(window time.Duration) time.Duration {
	if r.Stored != nil {
		return window
	}
	return window + time.Duration(r.Delay)*time.Millisecond
}

func union(a, b []string) []string {
	if len(a) == 0 {
		return b
	}
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(a, b))))
}

func sumOf(m *producerpool.Message) string {
	hash, scratch := sha256.New(), make([]byte, 0, 128)
	hash.Write(append(binary.BigEndian.AppendUint64(scratch, uint64(len(m.Key))), m.Key...))
	hash.Write(m.Payload)
	return hex.EncodeToString(hash.Sum(scratch)[:sumBytes])
}

// delayOf is how many milliseconds a broker would keep the message out of its topic.
func (c *call) delayOf(m *producerpool.Message) int64 {
	if c.config.Finder == nil {
		return 0 // The delay matters only to a look-up.
	}
	return min((c.config.Finder.LongestDelay(m) + time.Millisecond - 1).Milliseconds(), maxDelayMillis)
}

// A lease identifies the request that holds some keys, for one round.
type lease struct {
	topic, owner string
	window       time.Duration
	deadline     time.Time
}

// A claim is one request's try for one key. It may outlive the message, so it does not point to it.
type claim struct {
	// id is the message's id, which is derived from topic and key.
	id string
	// record is that of a first attempt, until an earlier one is found.
	record record
	// text is the record's JSON, once that is stored and so cannot change.
	text []byte
	// busy is set if another request has the key. It is also set, with timedOut, if the deadline
	// passed before Redis could be asked.
	busy, timedOut bool
	// claimed is set if Redis may hold this claim.
	claimed bool
	// held is set while this process reserves the key for the claim.
	held bool
	// shared is set once Redis is known to have the record.
	shared bool
	// unshared is set if the record comes from this process's memory, and Redis missed its last change.
	unshared bool
	// remaining is the rest of the window of a stored record that came from Redis, or 0.
	remaining time.Duration
}
