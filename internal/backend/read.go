package backend

import (
	"context"
	"time"

	"mqgateway/routecache"
)

// NoPartition marks a queue that producers do not write to.
const NoPartition = -1

// A Holder is a broker that has a topic.
type Holder struct {
	Broker routecache.Broker
	// Partitions maps the id of each readable queue to its partition, or to NoPartition.
	Partitions map[int]int
	// Unreadable says why the broker cannot be read, and Hidden why some of its queues cannot.
	Unreadable, Hidden error
}

// CursorConfig says which queue a Cursor reads.
type CursorConfig struct {
	Topic Topic
	Queue int
	// The cursor starts at the oldest message with FromStart, or else at Since or a little earlier
	// unless that is zero, or else Last messages before the end.
	Last      int
	Since     time.Time
	FromStart bool
	// Notify is told of gaps in the queue. Only Peek and Take call it.
	Notify func(string)
}

// A Cursor is a reader's position in one queue. The position stays inside the client, because
// it is not a number on every kind of broker.
type Cursor interface {
	// Extend lets the cursor read up to the queue's present end, at the broker's present address.
	Extend(ctx context.Context, broker routecache.Broker) error
	// Peek returns about limit of the next messages, or none at the end. It does not move past them.
	Peek(ctx context.Context, limit int) (Page, error)
}

// A Page is some consecutive messages of a queue.
type Page struct {
	Messages []PackedMessage
	// Bytes is the memory that the page takes while any of its messages is kept.
	Bytes int
}

// A PackedMessage is a message that has not been decompressed yet.
type PackedMessage struct {
	StoredAt time.Time
	// Take decodes the message, and moves the cursor past it.
	Take func() StoredMessage
}

// A Query asks for the messages that have Key as their id or, without ByID, as a look-up key.
type Query struct {
	Topic Topic
	Key   string
	ByID  bool
	// Since lets the broker skip older messages. It is by the broker's clock, and may be zero.
	Since time.Time
	// SentAt is when the message's first attempt began, by the sender's clock. It may be zero.
	SentAt time.Time
}

// A StoredMessage is a message that was read back from a broker.
type StoredMessage struct {
	Broker   string
	Queue    int
	Offset   int64
	StoredAt time.Time
	// Owner and Position are shown in place of Broker, Queue and Offset, if the broker has no offsets.
	Owner, Position string

	ID, Key, Tag string
	LookupKeys   []string
	// Properties are the caller's. SystemProperties were added by the broker or the gateway.
	Properties, SystemProperties map[string]string
	// Body is the decompressed payload. If Undecodable is set, it is the bytes as they are stored.
	Body        []byte
	Undecodable error
}
