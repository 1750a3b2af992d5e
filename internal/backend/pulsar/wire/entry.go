package wire

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
)

// The fields of an entry's metadata, of a message's metadata inside a batch, and of a property.
const (
	EntryProducer    Field = 1
	EntrySequence    Field = 2
	EntryPublishTime Field = 3
	EntryProperty    Field = 4
	EntryKey         Field = 6
	EntryCodec       Field = 8
	EntryPlainBytes  Field = 9
	EntryDeliverAt   Field = 19
	EntryEncryption  Field = 13
	EntryChunks      Field = 27

	// EntryCount makes the payload a batch, even if it is 1.
	EntryCount Field = 11

	BatchedProperty Field = 1
	BatchedKey      Field = 2
	BatchedBytes    Field = 3

	PropertyName  Field = 1
	PropertyValue Field = 2
)

// A Position is the place of an entry in its partition. An Entry of -1 is before its ledger's first.
type Position struct{ Ledger, Entry int64 }

const positionLedger, positionEntry Field = 1, 2

// PositionOf gives -1 for what is absent.
func PositionOf(f Fields) Position {
	return Position{f.IntOr(positionLedger, -1), f.IntOr(positionEntry, -1)}
}

// Fields is the reverse of PositionOf.
func (p Position) Fields() Fields {
	return Fields{}.WithInt(positionLedger, p.Ledger).WithInt(positionEntry, p.Entry)
}

// Compare orders the entries of one partition.
func (p Position) Compare(other Position) int {
	return cmp.Or(cmp.Compare(p.Ledger, other.Ledger), cmp.Compare(p.Entry, other.Entry))
}

// An Entry is what a broker stores for one Send: a message, or a batch of them.
type Entry struct {
	Metadata Fields
	Payload  []byte
}

// ErrChecksum means that an entry was changed on its way.
var ErrChecksum = errors.New("its checksum is wrong")

// ParseEntry returns parts of data. A broker stores any bytes, so an error says nothing about the connection.
func ParseEntry(data []byte) (Entry, error) {
	if rest, stamped := bytes.CutPrefix(data, []byte(brokerMagic)); stamped {
		_, data, _ = cutSized(rest)
	}
	if rest, summed := bytes.CutPrefix(data, []byte(checksumMagic)); summed && len(rest) >= sizeBytes {
		if data = rest[sizeBytes:]; binary.BigEndian.Uint32(rest) != checksum(data) {
			return Entry{Payload: data}, ErrChecksum
		}
	}
	metadata, payload, ok := cutSized(data)
	if !ok || !Fields(metadata).IsValid() {
		return Entry{Payload: data}, errors.New("its metadata is damaged")
	}
	return Entry{metadata, payload}, nil
}

// AppendBatched appends one message of a batch's payload. Its metadata is given in two parts.
func AppendBatched(dst []byte, metadata, more Fields, body []byte) []byte {
	dst = binary.BigEndian.AppendUint32(dst, uint32(len(metadata)+len(more)))
	return append(append(append(dst, metadata...), more...), body...)
}

// BatchedSize is what AppendBatched adds.
func BatchedSize(metadata, more Fields, body []byte) int {
	return sizeBytes + len(metadata) + len(more) + len(body)
}

// A Stored is one message of an entry.
type Stored struct {
	// Index is its place in the batch, or -1 without one.
	Index    int
	Body     []byte
	metadata Fields
}

func (s Stored) field(alone, batched Field) Field {
	if s.Index < 0 {
		return alone
	}
	return batched
}

// Key is the partition key.
func (s Stored) Key() string { return s.metadata.Text(s.field(EntryKey, BatchedKey)) }

// Properties yields names and values, as parts of the entry.
func (s Stored) Properties(yield func(name, value []byte) bool) {
	for property := range s.metadata.All(s.field(EntryProperty, BatchedProperty)) {
		if !yield(property.Bytes(PropertyName), property.Bytes(PropertyValue)) {
			return
		}
	}
}

// Messages decompresses no more than limit bytes. After an error it returns the whole payload as one message.
func (e Entry) Messages(limit int) ([]Stored, error) {
	whole := []Stored{{-1, e.Payload, e.Metadata}}
	switch {
	case e.Metadata.Bytes(EntryEncryption) != nil:
		return whole, errors.New("it is encrypted")
	case e.Metadata.Int(EntryChunks) > 1:
		return whole, errors.New("it is one chunk of a larger message")
	}
	payload, err := Decompress(Codec(e.Metadata.Int(EntryCodec)), e.Payload, e.Metadata.Int(EntryPlainBytes), limit)
	if err != nil {
		return whole, err
	}
	count := e.Metadata.IntOr(EntryCount, -1)
	if count < 0 {
		return []Stored{{-1, payload, e.Metadata}}, nil
	}
	var messages []Stored
	for i := range count {
		metadata, rest, ok := cutSized(payload)
		size := Fields(metadata).IntOr(BatchedBytes, -1)
		if !ok || size < 0 || size > int64(len(rest)) {
			return whole, fmt.Errorf("message %d of its batch is damaged", i)
		}
		messages, payload = append(messages, Stored{int(i), rest[:size], metadata}), rest[size:]
	}
	return messages, nil
}
