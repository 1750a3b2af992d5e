package wire

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"math"
	"sync"

	"github.com/klauspost/compress/zlib"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
)

// The sysFlag of a body in each codec.
const (
	SysFlagLZ4  = SysFlagCompressed | 0x100
	SysFlagZstd = SysFlagCompressed | 0x200
	SysFlagZlib = SysFlagCompressed | 0x300
)

// ErrBodyTooLarge means that a body decompresses to more than its reader allows.
var ErrBodyTooLarge = errors.New("the decompressed body is too large")

// A Compressor compresses bodies, for any number of goroutines. The zero value is ready, and an idle
// one gives its memory back to the collector.
type Compressor struct {
	zlib, lz4, zstd sync.Pool
}

type encoder interface {
	io.WriteCloser
	Reset(io.Writer)
}

// Compress compresses body with the codec that sysFlag names.
func (c *Compressor) Compress(sysFlag int, body []byte) ([]byte, error) {
	pool, build := &c.zlib, newZlibEncoder
	switch sysFlag {
	case SysFlagZlib:
	case SysFlagLZ4:
		pool, build = &c.lz4, newLZ4Encoder
	case SysFlagZstd:
		pool, build = &c.zstd, newZstdEncoder
	default:
		return nil, fmt.Errorf("sysFlag %#x names no codec", sysFlag)
	}
	enc, ok := pool.Get().(encoder)
	if !ok {
		var err error
		if enc, err = build(); err != nil {
			return nil, err
		}
	}
	out := bytes.NewBuffer(make([]byte, 0, len(body)/4))
	enc.Reset(out)
	_, writeErr := enc.Write(body)
	if err := cmp.Or(writeErr, enc.Close()); err != nil {
		return nil, err
	}
	packed := out.Bytes()
	*out = bytes.Buffer{} // the pooled encoder still points here
	pool.Put(enc)
	return packed, nil
}

func newZlibEncoder() (encoder, error) { return zlib.NewWriterLevel(nil, 5) }

// newLZ4Encoder writes independent blocks, the only kind that the Java consumer reads.
func newLZ4Encoder() (encoder, error) {
	w := lz4.NewWriter(nil)
	return w, w.Apply(lz4.BlockSizeOption(lz4.Block64Kb))
}

func newZstdEncoder() (encoder, error) {
	return zstd.NewWriter(nil, zstd.WithEncoderConcurrency(1), zstd.WithWindowSize(256<<10), zstd.WithLowerEncoderMem(true))
}

// Decompress returns the payload of a stored body, which is the body itself unless sysFlag says
// that it is compressed. It decompresses no more than limit bytes.
func Decompress(sysFlag int, body []byte, limit int) ([]byte, error) {
	if sysFlag&SysFlagCompressed == 0 {
		return body, nil
	}
	// The LZ4 and zstd readers would take this for an empty payload.
	if len(body) == 0 {
		return nil, fmt.Errorf("decompressing the body: %w", io.ErrUnexpectedEOF)
	}
	limit = min(limit, math.MaxInt32) // no body is longer, and the sum below must not overflow
	var in io.Reader
	var err error
	switch sysFlag & (SysFlagCodecMask | SysFlagCompressed) {
	case SysFlagZlib, SysFlagCompressed:
		in, err = zlib.NewReader(bytes.NewReader(body))
	case SysFlagLZ4:
		in = lz4.NewReader(bytes.NewReader(body))
	case SysFlagZstd:
		// Encoders declare windows of up to 8 MiB, however small the body.
		window := uint64(max(limit, 8<<20))
		// With a concurrency of 1 the decoder starts no goroutine, so it needs no Close.
		in, err = zstd.NewReader(bytes.NewReader(body), zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(window))
	default:
		return nil, fmt.Errorf("sysFlag %#x names an unknown codec", sysFlag)
	}
	var payload []byte
	if err == nil {
		payload, err = io.ReadAll(io.LimitReader(in, int64(limit)+1))
	}
	if err != nil {
		return nil, fmt.Errorf("decompressing the body: %w", err)
	}
	if len(payload) > limit {
		return nil, fmt.Errorf("%w: over %d bytes", ErrBodyTooLarge, limit)
	}
	return payload, nil
}
