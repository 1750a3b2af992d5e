package api

import "time"

// A State says how far a message has come. More may be added.
type State string

// The states of a message that needs no sending again.
const (
	// StateStored means that a broker acknowledged the message.
	StateStored State = "stored"
	// StateScheduled means that a broker stored the message, and holds it back until its time.
	StateScheduled State = "scheduled"
	// StateQueued means that the message is in the gateway's memory, where a crash can lose it.
	StateQueued State = "queued"
	// StateSpooled means that the message is on the gateway's disk, and will be delivered at least once.
	StateSpooled State = "spooled"
)

// The other states of a message in a batch or stream.
const (
	// StateFailed is a promise that the message never appears.
	StateFailed State = "failed"
	// StateUnknown means that the message may have been stored, or may yet be.
	StateUnknown State = "unknown"
	// StateSkipped means that the message was invalid, and the caller chose to go on without it.
	StateSkipped State = "skipped"
	// StateDiverted means that the message was invalid, and that the topic for invalid messages has its bytes.
	StateDiverted State = "diverted"
	// StateEnd marks a StreamEnd.
	StateEnd State = "end"
)

// The states of a transaction, which can also be StateUnknown, and of a recall.
const (
	// StatePrepared means that a broker holds the message back until the transaction is decided.
	StatePrepared State = "prepared"
	// StateCommitted means that a broker has stored the message for its consumers.
	StateCommitted State = "committed"
	// StateRolledBack means that the message is discarded.
	StateRolledBack State = "rolled_back"
	// StateRecallRequested means that a broker has the request. It does not prove that there was such a message.
	StateRecallRequested State = "recall_requested"
)

// A Result says what became of one message.
type Result struct {
	// Line is the message's place in a stream, from 1.
	Line  int64  `json:"line,omitempty"`
	State State  `json:"state"`
	ID    string `json:"id,omitempty"`
	Topic string `json:"topic,omitempty"`
	// Transaction is the caller's ID. A transaction's Result does not say where the message is.
	Transaction string `json:"transaction,omitempty"`

	// Partition, Broker and Queue say where the message is, unless it is only queued or spooled.
	Partition *int   `json:"partition,omitempty"`
	Broker    string `json:"broker,omitempty"`
	Queue     *int   `json:"queue,omitempty"`
	// Offset is set for a stored message, and DeliverAt for a scheduled one.
	Offset    *int64    `json:"offset,omitempty"`
	DeliverAt time.Time `json:"deliver_at,omitzero"`
	// MessageID is Pulsar's ledger:entry:partition:batch_index, in place of Queue and Offset.
	// A message that the broker confirmed as a repeat has none.
	MessageID string `json:"message_id,omitempty"`
	// Recall is the handle that withdraws a scheduled message, if the broker gave one.
	Recall string `json:"recall,omitempty"`
	// Unconfirmed is "flush" or "replica" if the broker stored the message but could not confirm that step.
	Unconfirmed string `json:"unconfirmed,omitempty"`
	// Replayed is set if this is the result of an earlier send with the same idempotency key.
	Replayed bool `json:"replayed,omitempty"`

	// Error is set for a failed, unknown, skipped or diverted message.
	Error *Problem `json:"error,omitempty"`
}

// A BatchReply has a result for each message, in request order.
type BatchReply struct {
	Results []Result `json:"results"`
	// ErrorsOmitted counts the errors of skipped messages that the reply does not list.
	ErrorsOmitted int64 `json:"errors_omitted,omitempty"`
}

// A StreamReply accounts for every line of a stream, or for those before NextLine.
type StreamReply struct {
	// Stored includes scheduled and replayed messages. With another ack, messages count as Queued or Spooled instead.
	Stored   int64 `json:"stored"`
	Queued   int64 `json:"queued,omitempty"`
	Spooled  int64 `json:"spooled,omitempty"`
	Replayed int64 `json:"replayed,omitempty"`
	Skipped  int64 `json:"skipped"`
	Diverted int64 `json:"diverted,omitempty"`
	// Failures are all failed and unknown lines, and the first 1,000 skipped ones, in order.
	Failures []Result `json:"failures"`
	// NextLine is set if the stream stopped early. Nothing from this line on was admitted.
	NextLine int64 `json:"next_line,omitempty"`
	// ErrorsOmitted counts the errors of skipped lines that the reply does not list.
	ErrorsOmitted int64 `json:"errors_omitted,omitempty"`
}

// A StreamEnd is the last line of a reply with reply=each. The lines before it are of the type Result.
type StreamEnd struct {
	State State `json:"state"`
	StreamReply
	// Error is set if the stream stopped early.
	Error *Problem `json:"error,omitempty"`
}

// A TopicList holds the topics in use on one sidecar, sorted by name.
type TopicList struct {
	Topics []TopicSummary `json:"topics"`
}

// A TopicSummary counts a topic's messages since it came into use.
type TopicSummary struct {
	Topic      string     `json:"topic"`
	Partitions int        `json:"partitions"`
	Pending    int        `json:"pending"`
	Stored     uint64     `json:"stored"`
	NotStored  uint64     `json:"not_stored"`
	Unknown    uint64     `json:"unknown"`
	LastError  *LastError `json:"last_error,omitempty"`
}

// A LastError is a topic's latest failure.
type LastError struct {
	Code   Code      `json:"code"`
	Detail string    `json:"detail"`
	At     time.Time `json:"at"`
}

// A Topic describes a topic as one sidecar sees it.
type Topic struct {
	Topic      string      `json:"topic"`
	Partitions []Partition `json:"partitions"`
	Limits     Limits      `json:"limits"`
	Route      Route       `json:"route"`
	// Layout is the version of the list of partitions that keys hash over. It only grows.
	Layout int64 `json:"layout"`
	// PausedUntil is set while the topic is paused.
	PausedUntil time.Time `json:"paused_until,omitzero"`
	// KeyPartition is where the key that was asked about goes.
	KeyPartition *int `json:"key_partition,omitempty"`
	// Shared is set after a refresh, pause or resume. It reports whether the change reached
	// Redis, and so the rest of the fleet.
	Shared *bool `json:"shared,omitempty"`
	// Spool is set if the sidecar has one.
	Spool *Spool `json:"spool,omitempty"`
}

// A Spool is what one sidecar has on disk for a topic.
type Spool struct {
	// Messages are waiting for delivery, the first of them for OldestSeconds.
	Messages      int64   `json:"messages"`
	OldestSeconds float64 `json:"oldest_seconds"`
	// Bytes is the size of the topic's files, dead letters included.
	Bytes       int64 `json:"bytes"`
	DeadLetters int64 `json:"dead_letters"`
	// LastError is set while delivery fails.
	LastError *LastError `json:"last_error,omitempty"`
}

// A Partition is one write queue of a topic.
type Partition struct {
	Partition int    `json:"partition"`
	Broker    string `json:"broker"`
	Queue     int    `json:"queue"`
	Writable  bool   `json:"writable"`
	// Pending counts the messages that this sidecar has admitted and not yet settled.
	Pending int `json:"pending"`
}

// Limits are the bounds in force for a topic, named after their settings.
type Limits struct {
	MaxPending                 int     `json:"max_pending"`
	MaxPendingAcrossPartitions int     `json:"max_pending_across_partitions"`
	MaxPendingBytes            int64   `json:"max_pending_bytes"`
	MaxMessageBytes            int     `json:"max_message_bytes"`
	SendTimeoutSeconds         float64 `json:"send_timeout_seconds"`
	WhenFull                   string  `json:"when_full"`
}

// A Route says where a topic's partitions were learnt, and how long ago.
type Route struct {
	// Source is "nameserver", "redis" or "template".
	Source     string  `json:"source"`
	AgeSeconds float64 `json:"age_seconds"`
}

// Health is the reply to a probe that passed.
type Health struct {
	Status string `json:"status"`
}
