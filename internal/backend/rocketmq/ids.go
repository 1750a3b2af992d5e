package rocketmq

import (
	"crypto/sha256"
	"encoding/binary"
	"sync/atomic"
	"time"
)

// An idSource makes ids in the layout of Java's UNIQ_KEY: ten bytes that identify the sender, four of
// milliseconds since the month began, and a counter of two. RocketMQ's tools read the time from
// an id to bound their search for it.
type idSource struct {
	// sender is random, since sidecars often share an IP address and a process id.
	sender [10]byte
	count  atomic.Uint64
	// month is cached, because calendar arithmetic is slow.
	month atomic.Pointer[month]
}

// A month is in Unix milliseconds, and in the local zone, as Java's is.
type month struct{ began, ends int64 }

func (s *idSource) millisIntoMonth(now time.Time) int64 {
	millis, known := now.UnixMilli(), s.month.Load()
	if known == nil || millis < known.began || millis >= known.ends {
		first := time.Date(now.Year(), now.Month(), 1, 0, 0, 0, 0, now.Location())
		known = &month{first.UnixMilli(), first.AddDate(0, 1, 0).UnixMilli()}
		s.month.Store(known)
	}
	return millis - known.began
}

func (s *idSource) next(now time.Time) string {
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
	var text [32]byte
	for i, b := range id {
		text[2*i], text[2*i+1] = digits[b>>4], digits[b&15]
	}
	return string(text[:])
}
