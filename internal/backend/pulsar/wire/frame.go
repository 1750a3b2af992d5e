package wire

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
)

const (
	// StockMaxBytes is a stock broker's limit on an entry's metadata and payload together.
	StockMaxBytes = 5 << 20
	// MaxFrameBytes is far more than brokers are set to allow. A frame takes memory only as its bytes arrive.
	MaxFrameBytes = 128 << 20

	sizeBytes            = 4
	typeField      Field = 1
	checksumMagic        = "\x0e\x01"
	brokerMagic          = "\x0e\x02"
	readBufferSize       = 16 << 10
)

// ErrMalformed is wrapped by the error for bytes that are not Pulsar's protocol.
var ErrMalformed = errors.New("what it sent is not Pulsar's protocol")

// A Frame is one command. Send and Message carry an Entry too.
type Frame struct {
	Type Type
	Fields
	// Entry is what follows the command, for ParseEntry.
	Entry []byte
}

// Clone returns a Frame that outlasts the next Read.
func (f *Frame) Clone() *Frame { return &Frame{f.Type, bytes.Clone(f.Fields), bytes.Clone(f.Entry)} }

// AppendCommand appends a frame without an entry.
func AppendCommand(dst []byte, t Type, fields Fields) []byte {
	start := len(dst)
	dst = Fields(append(dst, make([]byte, 2*sizeBytes)...)).WithInt(typeField, int64(t)).WithBytes(Field(t), fields)
	putSize(dst[start:])
	putSize(dst[start+sizeBytes:])
	return dst
}

// AppendFrame is the reverse of Read.
func AppendFrame(dst []byte, f *Frame) []byte {
	start := len(dst)
	dst = append(AppendCommand(dst, f.Type, f.Fields), f.Entry...)
	putSize(dst[start:])
	return dst
}

// AppendWithEntry appends a frame with a checksum. appendPayload lets the payload be copied only once.
func AppendWithEntry(dst []byte, t Type, fields, metadata Fields, appendPayload func([]byte) []byte) []byte {
	start := len(dst)
	dst = append(append(AppendCommand(dst, t, fields), checksumMagic...), make([]byte, sizeBytes)...)
	covered := len(dst)
	dst = appendPayload(append(binary.BigEndian.AppendUint32(dst, uint32(len(metadata))), metadata...))
	binary.BigEndian.PutUint32(dst[covered-sizeBytes:], checksum(dst[covered:]))
	putSize(dst[start:])
	return dst
}

func putSize(sized []byte) { binary.BigEndian.PutUint32(sized, uint32(len(sized)-sizeBytes)) }

func checksum(data []byte) uint32 { return crc32.Checksum(data, crc32.MakeTable(crc32.Castagnoli)) }

// cutSized takes a size and that many bytes from the start of data.
func cutSized(data []byte) (sized, rest []byte, ok bool) {
	if len(data) < sizeBytes || uint64(binary.BigEndian.Uint32(data)) > uint64(len(data)-sizeBytes) {
		return nil, nil, false
	}
	end := sizeBytes + int(binary.BigEndian.Uint32(data))
	return data[sizeBytes:end], data[end:], true
}

// A Reader reads frames from a stream.
type Reader struct {
	in    *bufio.Reader
	frame Frame
}

// NewReader buffers the stream.
func NewReader(in io.Reader) *Reader { return &Reader{in: bufio.NewReaderSize(in, readBufferSize)} }

// Read returns a Frame that is valid until the next call.
func (r *Reader) Read() (*Frame, error) {
	head, err := r.in.Peek(sizeBytes)
	if err != nil {
		return nil, err
	}
	size := binary.BigEndian.Uint32(head)
	if size > MaxFrameBytes {
		return nil, fmt.Errorf("%w: a frame begins with %q", ErrMalformed, head)
	}
	data, err := r.take(sizeBytes + int(size))
	if err != nil {
		return nil, fmt.Errorf("in the middle of a frame: %w", err)
	}
	command, entry, ok := cutSized(data[sizeBytes:])
	t := Fields(command).Int(typeField)
	r.frame = Frame{Type(t), Fields(command).Bytes(Field(t)), entry}
	if !ok || t <= 0 || t != int64(r.frame.Type) || !Fields(command).IsValid() || !r.frame.IsValid() {
		return nil, fmt.Errorf("%w: a frame holds no command", ErrMalformed)
	}
	return &r.frame, nil
}

func (r *Reader) take(size int) ([]byte, error) {
	if size <= readBufferSize {
		data, err := r.in.Peek(size)
		_, _ = r.in.Discard(len(data)) // They are buffered.
		return data, err
	}
	var data bytes.Buffer
	_, err := io.CopyN(&data, r.in, int64(size))
	return data.Bytes(), err
}
