package api

import "time"

// MessageFields are a message's metadata, however the request spelt them. A zero field is an
// absent one. The field tag gives each one's name.
type MessageFields struct {
	// Key decides the partition, and messages with one key keep their order.
	Key string `field:"key"`
	// Partition is the caller's own routing, in place of a key.
	Partition  *int       `field:"partition" validate:"omitnil,excluded_with=Key,min=0"`
	Tag        string     `field:"tag"`
	LookupKeys []string   `field:"lookup_keys"`
	Properties []Property `field:"properties"`
	// IdempotencyKey makes a repeat of the message harmless, for a while.
	IdempotencyKey string `field:"idempotency_key"`

	// At most one of Delay, DeliverAt and DelayLevel is set.
	Delay      *time.Duration `field:"delay" validate:"omitnil,min=0s"`
	DeliverAt  *time.Time     `field:"deliver_at" validate:"omitnil,excluded_with=Delay"`
	DelayLevel *int           `field:"delay_level" validate:"omitnil,excluded_with=Delay DeliverAt,min=1"`
}

// A Property is one name and value that a consumer will see.
type Property struct {
	Name, Value string
}

// An Ack says what a caller waits for.
type Ack string

// The acknowledgements.
const (
	// AckStored waits for the broker. It is the default, unless the gateway is set to another.
	AckStored Ack = "stored"
	// AckQueued waits only until the gateway has admitted the message.
	AckQueued Ack = "queued"
	// AckSpooled waits until the message is on the gateway's disk.
	AckSpooled Ack = "spooled"
)

// SendOptions apply to a whole request, whatever number of messages it holds.
type SendOptions struct {
	// Timeout bounds the request from its arrival. The default is the topic's send time-out.
	Timeout *time.Duration `field:"timeout" validate:"omitnil,min=1ms,max=5m"`
	Ack     Ack            `field:"ack" validate:"omitempty,oneof=stored queued spooled"`
	// WhenDown is "wait" or "reject", and OnUnknown is "fail" or "resend". The defaults are the topic's settings.
	WhenDown  string `field:"when_down" validate:"omitempty,oneof=wait reject"`
	OnUnknown string `field:"on_unknown" validate:"omitempty,oneof=fail resend"`
	// OnInvalid is "stop", the default, "skip" or "divert".
	OnInvalid string `field:"on_invalid" validate:"omitempty,oneof=stop skip divert"`
	// OnMissing is "refuse", the default, or "omit", for a field that key_from or the like does not find.
	OnMissing string `field:"on_missing" validate:"omitempty,oneof=refuse omit"`
	// Reply is "full", the default, "none" for an empty body on success, or "each" for a line for each line of a stream.
	Reply string `field:"reply" validate:"omitempty,oneof=full none each"`
	// Format is a stream's: "messages", the default, "lines" or "array".
	Format string `field:"format" validate:"omitempty,oneof=messages lines array"`
}

// The limits of one batch.
const (
	MaxBatchMessages = 1000
	MaxBatchBytes    = 16 << 20
)

// DefaultPause is how long a pause lasts unless the request says otherwise.
const DefaultPause = 10 * time.Minute

// PauseOptions are the parameters of a pause, which always expires.
type PauseOptions struct {
	For *time.Duration `field:"for" validate:"omitnil,min=1s,max=24h"`
}
