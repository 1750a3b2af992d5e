package producerpool

import "time"

// An Outcome says what happened to a message.
type Outcome uint8

// The outcomes. The zero value is the one that promises nothing.
const (
	// Unknown means that the message may have been stored, or may yet be.
	Unknown Outcome = iota
	// NotStored is a promise that the message never appears.
	NotStored
	// Stored means that the broker acknowledged the message.
	Stored
	// Queued means that the message was admitted, and the caller chose not to wait for more.
	Queued
	// Spooled means that a stage has the message on disk, and will deliver it. The pool itself never gives it.
	Spooled
	// Prepared, Committed and RolledBack are the states of a message's Transaction, as a stage knows them.
	// The pool itself gives none of them: it has Stored the half message.
	Prepared
	Committed
	RolledBack
)

// String returns the name as the API spells it, such as "not_stored".
func (o Outcome) String() string {
	switch o {
	case NotStored:
		return "not_stored"
	case Stored:
		return "stored"
	case Queued:
		return "queued"
	case Spooled:
		return "spooled"
	case Prepared:
		return "prepared"
	case Committed:
		return "committed"
	case RolledBack:
		return "rolled_back"
	default:
		return "unknown"
	}
}

// A Result is the answer for one message.
type Result struct {
	Outcome Outcome
	ID      string

	// Partition, Broker and Queue say where a Stored message is. Partition is -1 if the layout no longer has its queue.
	Partition int
	Broker    string
	Queue     int
	// Offset is a Stored message's place in its queue, unless DeliverAt is set. It is negative if the broker gave none.
	Offset int64
	// Position is a Stored message's place on a broker that has no offsets, if it gave one. Queue is then negative.
	Position string
	// DeliverAt is set for a Stored message that the broker holds back until then.
	DeliverAt time.Time
	// Unconfirmed is "flush" or "replica" if the broker stored the message but could not confirm that step.
	Unconfirmed string
	// Handle is the Backend's name for a message that the broker holds back. A delayed message is recalled by it,
	// and a half message is committed by it.
	Handle string

	// Replayed is set by a stage that suppresses repeats, if this is the result of an earlier send.
	Replayed bool

	// Err is the cause of a NotStored or Unknown outcome.
	Err *Error
}

// An Error is a refusal or a failure. It may be shared between results, and must not be changed.
type Error struct {
	Code Code
	// Field names the part of a message that is at fault, such as "tag" or "properties.color", if any is.
	Field string
	// Detail gives the cause, and how to fix it.
	Detail string
}

// Error returns the field, if any, and the detail.
func (e *Error) Error() string {
	if e.Field != "" {
		return e.Field + ": " + e.Detail
	}
	return e.Detail
}

// A Code is the kind of an Error. More may be added.
type Code string

// Faults of the message, which a retry does not fix.
const (
	CodeInvalidRequest      Code = "invalid_request"
	CodeUnsupportedByBroker Code = "unsupported_by_broker"
	CodeTooLarge            Code = "too_large"
	CodeTopicNotFound       Code = "topic_not_found"
	CodeBrokerRejected      Code = "broker_rejected"
	CodeBrokerDenied        Code = "broker_denied"
)

// Refusals of a repeated idempotency key. The pool itself gives neither.
const (
	CodeIdempotencyMismatch   Code = "idempotency_mismatch"
	CodeIdempotencyInProgress Code = "idempotency_in_progress"
)

// CodeTooLate refuses the recall of a message that is due. The pool itself never gives it.
const CodeTooLate Code = "too_late"

// Limits that were reached.
const (
	CodePartitionFull Code = "partition_full"
	CodeTopicFull     Code = "topic_full"
	CodeMemoryFull    Code = "memory_full"
	CodeTooManyTopics Code = "too_many_topics"
)

// Temporary conditions.
const (
	CodeNameServerUnreachable Code = "nameserver_unreachable"
	CodeBrokerUnreachable     Code = "broker_unreachable"
	CodeBrokerBusy            Code = "broker_busy"
	CodePartitionUnavailable  Code = "partition_unavailable"
	CodeDeadlineExceeded      Code = "deadline_exceeded"
	CodeTopicPaused           Code = "topic_paused"
	CodePredecessorFailed     Code = "predecessor_failed"
	CodeShuttingDown          Code = "shutting_down"
	CodeOutcomeUnknown        Code = "outcome_unknown"
)
