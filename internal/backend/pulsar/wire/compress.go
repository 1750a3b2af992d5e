package wire

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/klauspost/compress/snappy"
	"github.com/klauspost/compress/zlib"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
)

// A Codec is how an entry's payload is compressed.
type Codec int

// The codecs. LZ4 and Snappy are bare blocks, and the gateway only reads Snappy.
const (
	Plain Codec = iota
	LZ4
	Zlib
	Zstd
	Snappy
)

// A Compressor serves any number of goroutines. The zero value is ready.
type Compressor struct{ zlib, zstd sync.Pool }

// Compress returns nil if the payload would not shrink.
func (c *Compressor) Compress(codec Codec, payload []byte) (packed []byte, err error) {
	switch codec {
	case LZ4:
		packed = make([]byte, lz4.CompressBlockBound(len(payload)))
		var size int
		size, err = lz4.CompressBlock(payload, packed, nil)
		packed = bytes.Clone(packed[:size])
	case Zlib:
		packed, err = c.deflate(payload)
	case Zstd:
		encoder, ok := c.zstd.Get().(*zstd.Encoder)
		if !ok {
			if encoder, err = zstd.NewWriter(nil, zstd.WithEncoderConcurrency(1), zstd.WithWindowSize(256<<10), zstd.WithLowerEncoderMem(true)); err != nil {
				return nil, err
			}
		}
		defer c.zstd.Put(encoder)
		packed = encoder.EncodeAll(payload, make([]byte, 0, len(payload)/4))
	default:
		return nil, fmt.Errorf("the gateway does not write codec %d", codec)
	}
	if err != nil || len(packed) == 0 || len(packed) >= len(payload) {
		return nil, err
	}
	return packed, nil
}

func (c *Compressor) deflate(payload []byte) ([]byte, error) {
	encoder, ok := c.zlib.Get().(*zlib.Writer)
	if !ok {
		encoder = zlib.NewWriter(nil)
	}
	var out bytes.Buffer
	encoder.Reset(&out)
	_, err := encoder.Write(payload)
	err = cmp.Or(err, encoder.Close())
	packed := out.Bytes()
	out = bytes.Buffer{} // The pooled encoder still points here.
	c.zlib.Put(encoder)
	return packed, err
}

// Decompress requires exactly size bytes, as consumers do.
func Decompress(codec Codec, packed []byte, size int64, limit int) (payload []byte, err error) {
	if codec == Plain {
		return packed, nil
	}
	if size < 0 || size > int64(limit) {
		return nil, fmt.Errorf("it would decompress to %d bytes, and the limit is %d", size, limit)
	}
	payload = make([]byte, size)
	var got int
	switch codec {
	case LZ4:
		got, err = lz4.UncompressBlock(packed, payload)
	case Snappy:
		if got, err = snappy.DecodedLen(packed); err == nil && got == len(payload) {
			payload, err = snappy.Decode(payload, packed)
		}
	case Zlib: // Java's producer flushes its stream, but does not end it.
		var in io.Reader
		if in, err = zlib.NewReader(bytes.NewReader(packed)); err == nil {
			got, err = io.ReadFull(in, payload)
		}
	case Zstd:
		var in *zstd.Decoder // With a concurrency of 1 it starts no goroutine, and needs no Close.
		if in, err = zstd.NewReader(bytes.NewReader(packed), zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(uint64(max(limit, 8<<20)))); err == nil {
			got, err = io.ReadFull(in, payload)
		}
	default:
		err = fmt.Errorf("codec %d is unknown", codec)
	}
	if err == nil && got != len(payload) {
		err = errors.New("its size is not the declared one")
	}
	if err != nil {
		return nil, fmt.Errorf("decompressing it: %w", err)
	}
	return payload, nil
}
