package backend

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"sync/atomic"
	"time"

	"mqgateway/producerpool"
)

// IDBytes is the length of every message id.
const IDBytes = 32

// An IDSource makes ids for any broker, in the layout of RocketMQ's UNIQ_KEY: ten bytes that identify the sender, four of
// milliseconds since the month began, and a counter of two. RocketMQ's tools read the time from
// an id to bound their search for it.
type IDSource struct {
	// sender is random, since sidecars often share an IP address and a process id.
	sender [10]byte
	count  atomic.Uint64
	// month is cached, because calendar arithmetic is slow.
	month atomic.Pointer[month]
}

// NewIDSource has a sender of its own.
func NewIDSource() *IDSource {
	s := new(IDSource)
	_, _ = rand.Read(s.sender[:]) // It never fails.
	return s
}

// Sender names this source among all others.
func (s *IDSource) Sender() string { return fmt.Sprintf("%X", s.sender) }

// For returns the id that the message keeps through all attempts.
func (s *IDSource) For(topic string, m *producerpool.Message, now time.Time) string {
	switch {
	case m.FromSpool != nil:
		return m.FromSpool.ID
	case m.Transaction != "":
		return TransactionalID(topic, m.Transaction)
	case m.IdempotencyKey != "":
		return derivedID(topic, m.IdempotencyKey, idempotentTime)
	default:
		return s.Next(now)
	}
}

// TransactionalID is the same on every sidecar.
func TransactionalID(topic, transaction string) string {
	return derivedID(topic, transaction, transactionalTime)
}

// A month is in Unix milliseconds, and in the local zone, as Java's is.
type month struct{ began, ends int64 }

func (s *IDSource) millisIntoMonth(now time.Time) int64 {
	millis, known := now.UnixMilli(), s.month.Load()
	if known == nil || millis < known.began || millis >= known.ends {
		first := time.Date(now.Year(), now.Month(), 1, 0, 0, 0, 0, now.Location())
		known = &month{first.UnixMilli(), first.AddDate(0, 1, 0).UnixMilli()}
		s.month.Store(known)
	}
	return millis - known.began
}

// Next is safe for concurrent use.
func (s *IDSource) Next(now time.Time) string {
	count := s.count.Add(1)

	var id [16]byte
	copy(id[:], s.sender[:])
	// The counter's overflow goes into the sender, so that no id repeats when the clock does.
	binary.BigEndian.PutUint32(id[6:], binary.BigEndian.Uint32(id[6:])+uint32(count>>16))
	binary.BigEndian.PutUint32(id[10:], uint32(s.millisIntoMonth(now)))
	binary.BigEndian.PutUint16(id[14:], uint16(count))
	return upperHex(id)
}

// The time of a derived id makes tools search from the start of the month. It also keeps the two kinds apart.
const idempotentTime, transactionalTime = 0, 1

// derivedID is the same on every sidecar.
func derivedID(topic, name string, millisIntoMonth uint32) string {
	sum := sha256.Sum256([]byte(topic + "\x00" + name))
	id := [16]byte(sum[:16])
	binary.BigEndian.PutUint32(id[10:], millisIntoMonth)
	return upperHex(id)
}

func upperHex(id [16]byte) string {
	const digits = "0123456789ABCDEF"
	var text [IDBytes]byte
	for i, b := range id {
		text[2*i], text[2*i+1] = digits[b>>4], digits[b&15]
	}
	return string(text[:])
}
