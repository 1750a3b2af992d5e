package producerpool

import (
	"context"
	"time"

	"mqgateway/routecache"
)

// A Backend talks to one kind of broker. It reports the outcome of each attempt, and the pool does the retrying.
type Backend interface {
	// Encode checks a message against the broker's rules and gives it an id. It does no I/O.
	// A message FromSpool keeps the id that it has there. A refusal is an *Error.
	Encode(topic string, m *Message, settings *TopicConfig) (Encoded, error)
	// Connect returns a Sender that can write to the broker at once. It is called before every
	// attempt, so it should reuse connections, and the Backend closes them. It must give up after a
	// few seconds. Nothing is sent until it has returned, so its failure is surely "not stored".
	Connect(ctx context.Context, broker routecache.Broker) (Sender, error)
}

// A Sender writes to one broker.
type Sender interface {
	// Send makes one attempt to store the whole batch, in order. It returns on a reply, a lost
	// connection, a time-out or the end of ctx, and keeps no reference to the batch.
	Send(ctx context.Context, b *Batch) Verdict
}

// Encoded is a message in its Backend's form. Every attempt carries the same one.
type Encoded struct {
	ID string
	// Body is the payload, compressed if the settings ask for that.
	Body []byte
	// Metadata is everything else, and means nothing to the pool.
	Metadata []byte
	// Class keeps apart messages that cannot share a batch: only equal classes do.
	Class int
	// Alone is set if the message can share a batch with no other.
	Alone bool
	// Pipelined lets a message that is Alone be in flight beside others like it, unless they have its key.
	Pipelined bool
	// Kind names what a broker checks only when it is sent one message. A kind is sent singly until the
	// broker has stored one, and again after each refresh of the route. Zero means no such check.
	Kind int
}

// A Batch is the messages of one attempt.
type Batch struct {
	Topic string
	// Broker has Template set only if this attempt may create the topic.
	Broker routecache.Broker
	Queue  int
	// Layout is the version that the keyed messages were routed by.
	Layout   int64
	Messages []*Message
	// Deadlines has one for each message. After it the caller may repeat the message elsewhere, so a Sender must not resend it.
	Deadlines []time.Time
}

// A Verdict is the result of one attempt, for all messages in it. The zero value is the safe
// one: unknown, and not to be retried.
type Verdict struct {
	// Outcome is Stored, NotStored or Unknown.
	Outcome Outcome
	// Offset is that of the first message; the others follow it. It is negative if the broker gave none.
	Offset int64
	// Queue is set if the broker stored the messages in another queue than the batch named.
	Queue *int
	// These are those of the Result.
	DeliverAt                     time.Time
	Unconfirmed, Handle, Position string
	// Owner replaces the Result's Broker and Queue, for a partition that moves between servers.
	Owner string
	// Each, if set, has a verdict for every message of the batch, and the other fields do not count.
	Each []Verdict

	// Err is required, unless the Outcome is Stored.
	Err *Error
	// Retry says how a NotStored attempt may be tried again.
	Retry Retry
	// StaleRoute is set if the attempt suggests that the route has changed.
	StaleRoute bool
}

// A Retry is a Backend's advice on a failed attempt.
type Retry uint8

// The kinds of advice.
const (
	// RetryNever fails the messages.
	RetryNever Retry = iota
	// RetryLater tries again after a back-off; messages without a key go elsewhere at once.
	RetryLater
	// RetrySingly sends the messages one at a time, so that a bad one fails alone.
	// For a batch of one it means RetryNever.
	RetrySingly
	// RetryPipelined says that the broker takes no batches. Until the next refresh of the route, a partition
	// makes several calls of Send at once, each with one message. For a batch of one it means RetryNever.
	RetryPipelined
)
