package wire

import (
	"encoding/binary"
	"fmt"
	"slices"
)

const (
	// EntryOverhead is what a batch entry takes in addition to its body and properties.
	EntryOverhead = 22
	// MaxBatchEntries is the most that a 5.x broker can count in one batch.
	MaxBatchEntries = 32767
)

// An Entry is one message of a batch.
type Entry struct {
	Flag       int32
	Body       []byte
	Properties []byte
}

// AppendEntry appends the entry to a batch's body. The caller must bound its properties: a broker
// acknowledges an entry that exceeds MaxStoredPropertyBytes, and then loses every later message.
func AppendEntry(dst []byte, e Entry) []byte {
	dst = binary.BigEndian.AppendUint32(dst, uint32(EntryOverhead+len(e.Body)+len(e.Properties)))
	dst = binary.BigEndian.AppendUint64(dst, 0) // the magic number and checksum are filled in by the broker
	dst = binary.BigEndian.AppendUint32(dst, uint32(e.Flag))
	dst = append(binary.BigEndian.AppendUint32(dst, uint32(len(e.Body))), e.Body...)
	return append(binary.BigEndian.AppendUint16(dst, uint16(len(e.Properties))), e.Properties...)
}

// ParseEntries splits a batch's body. The entries point into it.
func ParseEntries(body []byte) ([]Entry, error) {
	var entries []Entry
	for in := (scanner[[]byte]{rest: body}); len(in.rest) > 0; {
		size := in.number(4)
		in.take(8)
		e := Entry{Flag: int32(in.number(4))}
		e.Body = slices.Clip(in.take(in.number(4)))
		e.Properties = slices.Clip(in.take(in.number(2)))
		if in.short || size != uint64(EntryOverhead+len(e.Body)+len(e.Properties)) {
			return nil, fmt.Errorf("the lengths in batch entry %d do not add up", len(entries))
		}
		entries = append(entries, e)
	}
	return entries, nil
}
