package wire

import (
	"bufio"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
)

// MaxFrameBytes is the largest frame that a server accepts by default, length prefix included.
const MaxFrameBytes = 16 << 20

// Errors of the codec. They are returned wrapped, with details.
var (
	// ErrMalformed means that the peer sent an invalid frame, or one over the Reader's limit.
	ErrMalformed = errors.New("undecodable frame")
	// ErrTooLarge means that a frame is too large to be written.
	ErrTooLarge = errors.New("frame too large")
)

// A Format is the encoding of a frame's header.
type Format uint8

// The header formats. A peer may answer in either, whichever it was asked in.
const (
	JSON   Format = 0
	Binary Format = 1
)

// The bits of Frame.Flag.
const (
	FlagReply  = 1
	FlagOneWay = 2
)

// A Frame is one request or one reply.
type Frame struct {
	Format Format
	// Code is the request's kind, or the reply's result.
	Code int
	// Version is the sender's release number.
	Version int
	// Opaque pairs a reply with its request.
	Opaque int32
	Flag   int
	Remark string
	Fields Fields
	Body   []byte
}

// IsReply reports whether the frame is a reply.
func (f *Frame) IsReply() bool { return f.Flag&FlagReply != 0 }

// IsOneWay reports whether the request must go unanswered.
func (f *Frame) IsOneWay() bool { return f.Flag&FlagOneWay != 0 }

// A Field is one named value of a header.
type Field struct {
	Name, Value string
}

// Fields is a list rather than a map because headers hold a dozen at most.
type Fields []Field

// Get returns the last value of that name, as a server would, or "".
func (fs Fields) Get(name string) string {
	for i := len(fs) - 1; i >= 0; i-- {
		if fs[i].Name == name {
			return fs[i].Value
		}
	}
	return ""
}

// Int returns a field that must hold a decimal number.
func (fs Fields) Int(name string) (int64, error) {
	value := fs.Get(name)
	n, err := strconv.ParseInt(value, 10, 64)
	if err != nil {
		return 0, fmt.Errorf("field %s is %.40q, which is not a number", name, value)
	}
	return n, nil
}

const prefixBytes = 8

// AppendFrame appends the encoded frame to dst. After an error dst is as it was.
func AppendFrame(dst []byte, f *Frame) ([]byte, error) {
	start := len(dst)
	dst = binary.BigEndian.AppendUint64(dst, 0) // the prefix, filled in below
	if f.Format == Binary {
		dst = appendBinaryHeader(dst, f)
	} else {
		dst = appendJSONHeader(dst, f)
	}
	headerBytes := len(dst) - start - prefixBytes
	size := prefixBytes + headerBytes + len(f.Body)
	if size > MaxFrameBytes {
		return dst[:start], fmt.Errorf("%w: %d bytes, where RocketMQ takes %d at most", ErrTooLarge, size, MaxFrameBytes)
	}
	binary.BigEndian.PutUint32(dst[start:], uint32(size-4))
	binary.BigEndian.PutUint32(dst[start+4:], uint32(f.Format)<<24|uint32(headerBytes))
	return append(dst, f.Body...), nil
}

// A Reader decodes the frames of one stream.
type Reader struct {
	in    *bufio.Reader
	limit int
}

// NewReader returns a Reader that refuses frames of more than limit bytes.
func NewReader(r io.Reader, limit int) *Reader {
	return &Reader{in: bufio.NewReaderSize(r, 16<<10), limit: limit}
}

// Read returns the next frame, which shares no memory with the Reader.
// The error is io.EOF only if the stream ended between two frames.
func (r *Reader) Read() (*Frame, error) {
	format, headerBytes, bodyBytes, err := r.readPrefix()
	if err != nil {
		return nil, err
	}
	header, err := r.readString(headerBytes)
	if err != nil {
		return nil, err
	}
	f := &Frame{Format: format}
	if format == Binary {
		err = parseBinaryHeader(header, f)
	} else {
		err = parseJSONHeader(header, f)
	}
	if err != nil {
		return nil, err
	}
	if f.Body, err = r.readBytes(bodyBytes); err != nil {
		return nil, err
	}
	return f, nil
}

func (r *Reader) readPrefix() (format Format, headerBytes, bodyBytes int, err error) {
	prefix, err := r.in.Peek(4)
	if len(prefix) == 0 {
		return 0, 0, 0, err
	} else if err != nil {
		return 0, 0, 0, cutShort(err)
	}
	size := int64(binary.BigEndian.Uint32(prefix)) + 4
	if size > int64(r.limit) {
		return 0, 0, 0, r.oversized(prefix, size)
	}
	if size < prefixBytes {
		return 0, 0, 0, fmt.Errorf("%w: it is only %d bytes long", ErrMalformed, size)
	}
	if prefix, err = r.in.Peek(prefixBytes); err != nil {
		return 0, 0, 0, cutShort(err)
	}
	format = Format(prefix[4])
	headerBytes = int(binary.BigEndian.Uint32(prefix[4:]) & 0xFFFFFF)
	bodyBytes = int(size) - prefixBytes - headerBytes
	if format > Binary {
		return 0, 0, 0, fmt.Errorf("%w: its header has the unknown format %d", ErrMalformed, format)
	}
	if bodyBytes < 0 {
		return 0, 0, 0, fmt.Errorf("%w: a header of %d bytes in a frame of %d", ErrMalformed, headerBytes, size)
	}
	_, err = r.in.Discard(prefixBytes)
	return format, headerBytes, bodyBytes, err
}

// oversized recognises other protocols, whose first bytes read as an enormous length.
func (r *Reader) oversized(prefix []byte, size int64) error {
	switch {
	case slices.Contains([]string{"HTTP", "GET ", "POST", "HEAD", "PUT "}, string(prefix)):
		return fmt.Errorf("%w: the other end speaks HTTP, so the port is probably wrong (NameServers use 9876, brokers 10911)", ErrMalformed)
	case (prefix[0] == 0x15 || prefix[0] == 0x16) && prefix[1] == 3:
		return fmt.Errorf("%w: the other end speaks TLS", ErrMalformed)
	default:
		return fmt.Errorf("%w: it begins %q, which claims %d bytes where the limit is %d; is this RocketMQ's port?", ErrMalformed, prefix, size, r.limit)
	}
}

func (r *Reader) readString(n int) (string, error) {
	if n > r.in.Size() {
		b, err := r.readBytes(n)
		return string(b), err
	}
	b, err := r.in.Peek(n)
	if err != nil {
		return "", cutShort(err)
	}
	s := string(b)
	_, err = r.in.Discard(n)
	return s, err
}

// readBytes allocates in proportion to what has really arrived.
func (r *Reader) readBytes(n int) ([]byte, error) {
	if n == 0 {
		return nil, nil
	}
	b, err := io.ReadAll(io.LimitReader(r.in, int64(n)))
	if len(b) < n {
		return nil, cmp.Or(err, io.ErrUnexpectedEOF)
	}
	return b, nil
}

func cutShort(err error) error {
	if errors.Is(err, io.EOF) {
		return io.ErrUnexpectedEOF
	}
	return err
}
