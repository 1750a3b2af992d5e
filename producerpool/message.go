package producerpool

import (
	"sync/atomic"
	"time"
)

// A Message is one payload and its metadata. It is for one send only: once it has been prepared,
// neither it nor anything that it points to may be changed, until it is Stored or NotStored.
type Message struct {
	Payload []byte
	// Key decides the partition, and messages with one key keep their order.
	Key string
	// Partition is the caller's own routing. It counts only with HasPartition, and excludes Key.
	Partition    int
	HasPartition bool

	Tag        string
	LookupKeys []string
	Properties []Property

	// At most one of Delay, DeliverAt and DelayLevel is set.
	Delay      time.Duration
	DeliverAt  time.Time
	DelayLevel int

	// IdempotencyKey makes the id a function of the topic and this key. The pool itself
	// does not suppress repeats.
	IdempotencyKey string

	// Transaction makes it a half message, which the broker holds back until it is committed. The id is then a
	// function of the topic and this name. The pool itself commits nothing.
	Transaction string

	// FromSpool is set by a spool on every message of a request that it delivers.
	FromSpool *SpoolEntry

	// topic is the one that it was prepared for.
	topic     string
	encoded   Encoded
	keySum    uint32
	published bool
}

// A SpoolEntry ties a message to its record in a spool. The spool tries such a message again by itself,
// so the pool neither resends it after an unknown outcome nor counts its failures.
type SpoolEntry struct {
	// ID is the one that the message was accepted under. The Backend keeps it.
	ID     string
	stored atomic.Bool
}

// Stored reports whether a broker has acknowledged the message. It may be called while Publish runs.
func (e *SpoolEntry) Stored() bool { return e.stored.Load() }

// A Property is one name and value that a consumer will see.
type Property struct {
	Name, Value string
}

// ID returns the id that consumers will see, or "" until the message has been prepared.
func (m *Message) ID() string { return m.encoded.ID }

// Encoded returns what the Backend made of the message when it was prepared.
func (m *Message) Encoded() *Encoded { return &m.encoded }

// Keyed reports whether the message is bound to one partition, by its key or by number.
func (m *Message) Keyed() bool { return m.Key != "" || m.HasPartition }

// A Request is a list of messages for one topic, which share a deadline.
type Request struct {
	Topic    string
	Messages []Message
	// Deadline is when the pool gives up on the messages, even queued ones. Zero means the topic's SendTimeout from now.
	Deadline time.Time
	// Queued makes Publish return once the messages are admitted.
	Queued bool
	// Spool is for a stage that keeps messages on disk, and answers Spooled. The pool itself refuses it.
	Spool bool
	// OnUnknown and WhenDown replace the topic's settings, unless they are empty.
	OnUnknown OnUnknown
	WhenDown  WhenDown
	// Wait waits for room until the deadline, whatever the topic's WhenFull says.
	Wait bool
	// Reservation is memory already set aside for these messages, or nil. Publish takes over
	// what it needs. Release it afterwards in any case, which frees whatever was not taken.
	Reservation *Reservation
	// Settled, if set, gets the final results of a Queued request that Publish did not refuse.
	// It may run before Publish returns, and must not block.
	Settled func([]Result)
}

// wireSize is about what the message adds to a batch.
func (m *Message) wireSize() int { return len(m.encoded.Body) + len(m.encoded.Metadata) }

// memorySize is what the message counts for against the byte budget.
func (m *Message) memorySize() int64 {
	size := messageOverhead + len(m.Payload) + len(m.encoded.Metadata)
	if len(m.encoded.Body) != len(m.Payload) {
		size += len(m.encoded.Body)
	}
	return int64(size)
}
