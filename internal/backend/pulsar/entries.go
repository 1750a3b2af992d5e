package pulsar

import (
	"slices"
	"strconv"
	"time"

	"mqgateway/internal/backend/pulsar/wire"
	"mqgateway/producerpool"
)

const compressFrom = 4 << 10

// An entry is the messages of one attempt that have the same key, or none. A Key_Shared subscription
// gives a whole entry to one consumer. Once it is built it never changes, so a resend is the same entry.
type entry struct {
	// members are indexes into the attempt's messages.
	members  []int
	sequence int64
	metadata wire.Fields
	// packed is the payload, if that is compressed.
	packed []byte
	size   int
	due    time.Time

	// While the entry is on the wire, its session's mutex guards the rest.
	answer
	// end is where its frame ends in its connection.
	end int64
	// owner is the broker that it was last sent to.
	owner string
}

// An answer is what is known of an entry.
type answer struct {
	state    entryState
	position wire.Position
	refusal  *wire.Refusal
}

type entryState uint8

const (
	unsent entryState = iota
	unanswered
	// refused has a refusal, which may or may not prove that it is not stored.
	refused
	// stored has a position, unless a resend was dropped as a repeat.
	stored
	// dropped is taken for a repeat by the broker.
	dropped
)

// An attempt is the entries of one call of Send.
type attempt struct {
	messages  []*producerpool.Message
	deadlines []time.Time
	entries   []*entry
	// layout is the property that a keyed message gains.
	layout wire.Fields
}

// parts returns a message's metadata, in two parts, and its body.
func (a *attempt) parts(i int) (metadata, more wire.Fields, body []byte) {
	m := a.messages[i]
	if m.Keyed() {
		more = a.layout
	}
	return m.Encoded().Metadata, more, m.Encoded().Body
}

// needsResend is true for an entry whose outcome is unknown, while all of its callers still wait.
func (a *attempt) needsResend(e *entry) bool {
	now := time.Now()
	return e.isUnknown() && !slices.ContainsFunc(e.members, func(i int) bool { return !now.Before(a.deadlines[i]) })
}

// newAttempt keeps the order of each key, and gives the entries rising sequence ids.
func (c *Client) newAttempt(b *producerpool.Batch) (*attempt, error) {
	messages := b.Messages
	a, byKey := &attempt{messages: messages, deadlines: b.Deadlines}, map[string]*entry{}
	if slices.ContainsFunc(messages, (*producerpool.Message).Keyed) {
		a.layout = a.layout.WithProperty(wire.BatchedProperty, layoutProperty, strconv.FormatInt(b.Layout, 10))
	}
	var last *entry
	for i, m := range messages {
		if i == 0 || m.Key != messages[i-1].Key {
			if last = byKey[m.Key]; last == nil {
				last = &entry{}
				byKey[m.Key], a.entries = last, append(a.entries, last)
			}
		}
		last.members = append(last.members, i)
	}
	now, count := time.Now(), int64(len(a.entries))
	first := c.sequence.Add(count) - count
	for i, e := range a.entries {
		e.sequence = first + int64(i)
		if err := c.build(a, e, now); err != nil {
			return nil, err
		}
	}
	return a, nil
}

// build leaves a single message unbatched, which is the form that compaction and every consumer handle best.
func (c *Client) build(a *attempt, e *entry, now time.Time) (err error) {
	const usualBytes = 128
	first := a.messages[e.members[0]]
	encoded := first.Encoded()
	f := make(wire.Fields, 0, usualBytes+len(encoded.Metadata)).WithText(wire.EntryProducer, c.name).
		WithInt(wire.EntrySequence, e.sequence).WithInt(wire.EntryPublishTime, now.UnixMilli())
	if first.Key != "" {
		f = f.WithText(wire.EntryKey, first.Key)
	}
	if len(e.members) == 1 {
		metadata, more, _ := a.parts(e.members[0])
		for _, part := range [...]wire.Fields{metadata, more} {
			for property := range part.All(wire.BatchedProperty) {
				f = f.WithBytes(wire.EntryProperty, property)
			}
		}
		e.size = len(encoded.Body)
	} else {
		f = f.WithInt(wire.EntryCount, int64(len(e.members)))
		for _, i := range e.members {
			e.size += wire.BatchedSize(a.parts(i))
		}
	}
	if e.due = dueAt(first, now); encoded.Alone && !e.due.IsZero() {
		f = f.WithInt(wire.EntryDeliverAt, e.due.UnixMilli())
	} else {
		e.due = time.Time{}
	}
	f = f.WithInt(wire.EntryPlainBytes, int64(e.size))
	if codec := wire.Codec(encoded.Class); codec != wire.Plain && e.size >= compressFrom {
		plain := encoded.Body
		if len(e.members) > 1 {
			plain = a.appendPayload(make([]byte, 0, e.size), e)
		}
		if e.packed, err = c.compressor.Compress(codec, plain); e.packed != nil {
			f, e.size = f.WithInt(wire.EntryCodec, int64(codec)), len(e.packed)
		}
	}
	e.metadata, e.size = f, e.size+len(f)
	return err
}

func (a *attempt) appendPayload(dst []byte, e *entry) []byte {
	switch {
	case e.packed != nil:
		return append(dst, e.packed...)
	case len(e.members) == 1:
		return append(dst, a.messages[e.members[0]].Encoded().Body...)
	}
	for _, i := range e.members {
		metadata, more, body := a.parts(i)
		dst = wire.AppendBatched(dst, metadata, more, body)
	}
	return dst
}

func (a *attempt) appendFrame(dst []byte, producerID int64, e *entry) []byte {
	var room [48]byte
	command := wire.Fields(room[:0]).WithInt(wire.Stream, producerID).WithInt(wire.SendSequence, e.sequence).WithInt(wire.SendCount, int64(len(e.members)))
	return wire.AppendWithEntry(dst, wire.Send, command, e.metadata, func(dst []byte) []byte { return a.appendPayload(dst, e) })
}

// messageID is ledger:entry:partition:batch_index, with -1 where there is none.
func messageID(at wire.Position, partition, index int) string {
	var room [80]byte
	text := strconv.AppendInt(room[:0], at.Ledger, 10)
	for _, n := range [...]int64{at.Entry, int64(partition), int64(index)} {
		text = strconv.AppendInt(append(text, ':'), n, 10)
	}
	return string(text)
}
