package spool

import (
	"encoding/binary"
	"hash/crc32"
	"math/bits"
	"time"

	"mqgateway/producerpool"
)

// A record is a header and a body. Numbers in the header are little-endian.
//
//	offset  bytes
//	0       3      magic
//	3       1      mark: 0xFF for a dead letter that stays in place. It is overwritten, so no checksum covers it
//	4       4      length of the body
//	8       8      sequence number
//	16      8      time of acceptance, in Unix milliseconds
//	24      4      CRC-32C of the body
//	28      4      CRC-32C of bytes 4 to 27, begun from the low half of the file's serial
//
// The serial keeps a payload that looks like a record from passing for one. The body is the
// fields in the order of appendFields, and then the payload as it came.
const (
	magic       = "\xd5MQ"
	markOffset  = 3
	headerBytes = 32
	deadMark    = 0xFF
)

// The bits of the body's first number.
const (
	hasPartition = 1 << iota
	hasDueTime
)

var (
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
	little     = binary.LittleEndian
)

func checksum(seed uint32, data []byte) uint32 { return crc32.Update(seed, castagnoli, data) }

type header struct {
	marked   bool
	length   uint32
	sequence uint64
	accepted int64
	bodySum  uint32
}

func (h header) size() int64 { return headerBytes + int64(h.length) }

func (h header) put(b []byte, serial uint64) {
	copy(b, magic+"\x00")
	little.PutUint32(b[4:], h.length)
	little.PutUint64(b[8:], h.sequence)
	little.PutUint64(b[16:], uint64(h.accepted))
	little.PutUint32(b[24:], h.bodySum)
	little.PutUint32(b[28:], checksum(uint32(serial), b[4:28]))
}

func parseHeader(b []byte, serial uint64) (header, bool) {
	if string(b[:markOffset]) != magic || little.Uint32(b[28:]) != checksum(uint32(serial), b[4:28]) {
		return header{}, false
	}
	return header{
		marked: bits.OnesCount8(b[markOffset]) > 4, // A flipped bit does not change it.
		length: little.Uint32(b[4:]), sequence: little.Uint64(b[8:]), accepted: int64(little.Uint64(b[16:])), bodySum: little.Uint32(b[24:]),
	}, true
}

// A Record is what the spool keeps beside a message's own fields.
type Record struct {
	ID       string
	Accepted time.Time
	// Cause says why a dead letter was refused, if that is known.
	Cause string
}

// appendFields appends a body without its payload. A delay becomes its due time, and a due time that has passed is left out.
func appendFields(b []byte, r *Record, m *producerpool.Message) []byte {
	due := m.DeliverAt
	if m.Delay > 0 {
		due = r.Accepted.Add(m.Delay)
	}
	var flags uint64
	if m.HasPartition {
		flags |= hasPartition
	}
	if due.After(r.Accepted) {
		flags |= hasDueTime
	}
	b = binary.AppendUvarint(b, flags)
	if m.HasPartition {
		b = binary.AppendUvarint(b, uint64(m.Partition))
	}
	if flags&hasDueTime != 0 {
		b = binary.AppendUvarint(b, uint64(due.Add(time.Millisecond-1).UnixMilli())) // Rounded up, so it is never early.
	}
	b = binary.AppendUvarint(b, uint64(m.DelayLevel))
	b = appendTexts(b, r.ID, r.Cause, m.Key, m.Tag, m.IdempotencyKey)
	b = appendTexts(binary.AppendUvarint(b, uint64(len(m.LookupKeys))), m.LookupKeys...)
	b = binary.AppendUvarint(b, uint64(len(m.Properties)))
	for _, p := range m.Properties {
		b = appendTexts(b, p.Name, p.Value)
	}
	return b
}

func appendTexts(b []byte, texts ...string) []byte {
	for _, text := range texts {
		b = append(binary.AppendUvarint(b, uint64(len(text))), text...)
	}
	return b
}

// parseBody reports whether the body is intact. The payload is a slice of it.
func parseBody(h header, body []byte, r *Record, m *producerpool.Message) bool {
	if len(body) != int(h.length) || checksum(0, body) != h.bodySum {
		return false
	}
	f := fieldReader{rest: body}
	flags := f.number()
	*r, *m = Record{Accepted: time.UnixMilli(h.accepted)}, producerpool.Message{}
	if flags&hasPartition != 0 {
		m.Partition, m.HasPartition = int(f.number()), true
	}
	if flags&hasDueTime != 0 {
		m.DeliverAt = time.UnixMilli(int64(f.number()))
	}
	m.DelayLevel = int(f.number())
	r.ID, r.Cause, m.Key, m.Tag, m.IdempotencyKey = f.text(), f.text(), f.text(), f.text(), f.text()
	for range f.count() {
		m.LookupKeys = append(m.LookupKeys, f.text())
	}
	for range f.count() {
		m.Properties = append(m.Properties, producerpool.Property{Name: f.text(), Value: f.text()})
	}
	m.Payload = f.rest
	return !f.failed && r.ID != ""
}

// A fieldReader returns zero values once it has failed.
type fieldReader struct {
	rest   []byte
	failed bool
}

func (f *fieldReader) number() uint64 {
	value, n := binary.Uvarint(f.rest)
	if f.failed = f.failed || n <= 0; f.failed {
		return 0
	}
	f.rest = f.rest[n:]
	return value
}

// count reads a number of things that each take at least a byte.
func (f *fieldReader) count() int {
	n := f.number()
	if f.failed = f.failed || n > uint64(len(f.rest)); f.failed {
		return 0
	}
	return int(n)
}

func (f *fieldReader) text() string {
	n := f.count()
	text := string(f.rest[:n])
	f.rest = f.rest[n:]
	return text
}
