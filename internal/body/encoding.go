package body

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
)

// An Encoding is a body's compression; "" is none.
type Encoding string

// The encodings, named as in Content-Encoding.
const (
	Gzip Encoding = "gzip"
	Zstd Encoding = "zstd"
)

const (
	gzipReaderBytes = 96 << 10
	// maxZstdWindow is the most that HTTP allows a sender (RFC 9659).
	minZstdWindow, maxZstdWindow = 2 << 20, 8 << 20
	zstdReaderBytes              = 2 << 20 // in addition to the window
	zstdBlockBytes               = 128 << 10
)

// SentLimit is the limit before decoding. It is a little higher, because compression can enlarge a payload.
func (e Encoding) SentLimit(limit int) int {
	if e == "" {
		return limit
	}
	return limit + limit/64 + 1024
}

// Explain replaces a decoder's error, which may quote the payload. Its text follows the words "the body".
func (e Encoding) Explain(err error) string {
	if errors.Is(err, zstd.ErrWindowSizeExceeded) || errors.Is(err, zstd.ErrDecoderSizeExceeded) {
		return "needs too large a zstd window; compress it with one window of at most 8 MiB, without --long or --ultra"
	}
	return fmt.Sprintf("is not valid %s, or is cut short; send it whole, or leave Content-Encoding out if it is not compressed", e)
}

// Decoders decompress whole bodies, and are reused between requests. The zero value is ready.
type Decoders struct{ gzip, zstd sync.Pool }

// Decode returns at most limit bytes, or ErrTooLong.
func (d *Decoders) Decode(e Encoding, sent []byte, limit int, memory Memory) ([]byte, error) {
	switch e {
	case Gzip:
		return d.gunzip(sent, limit, memory)
	case Zstd:
		return d.unzstd(sent, limit, memory)
	default:
		return sent, nil
	}
}

func (d *Decoders) gunzip(sent []byte, limit int, memory Memory) ([]byte, error) {
	reader, ok := d.gzip.Get().(*gzip.Reader)
	if !ok {
		reader = new(gzip.Reader)
	}
	defer d.gzip.Put(reader)
	if err := reader.Reset(bytes.NewReader(sent)); err != nil {
		return nil, err
	}
	size := min(2*len(sent), limit+1)
	if err := memory.Grow(int64(size)); err != nil {
		return nil, err
	}
	return ReadAll(reader, make([]byte, 0, size), limit, memory)
}

// unzstd decodes straight into the result: a reader would hold a window of megabytes for each request.
// If the frame does not state its size, larger and larger buffers are tried.
func (d *Decoders) unzstd(sent []byte, limit int, memory Memory) (plain []byte, err error) {
	decoder, ok := d.zstd.Get().(*zstd.Decoder)
	if !ok {
		if decoder, err = zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecodeAllCapLimit(true)); err != nil {
			return nil, err
		}
	}
	defer d.zstd.Put(decoder)
	size := max(8*len(sent), FirstBuffer)
	var header zstd.Header
	if header.Decode(sent) == nil && header.HasFCS {
		if header.FrameContentSize > uint64(limit) {
			return nil, ErrTooLong
		}
		size = max(int(header.FrameContentSize), 1)
	}
	for reserved := 0; ; size = max(4*size, FirstBuffer) {
		size = min(size, limit+zstdBlockBytes)
		if err := memory.Grow(int64(size - reserved)); err != nil {
			return nil, err
		}
		reserved = size
		plain, err = decoder.DecodeAll(sent, make([]byte, 0, size))
		// The decoder reports a block that does not fit as a corrupt one.
		tooSmall := errors.Is(err, zstd.ErrDecoderSizeExceeded) || err != nil && size-len(plain) < zstdBlockBytes
		if len(plain) > limit || tooSmall && size == limit+zstdBlockBytes {
			return nil, ErrTooLong
		}
		if !tooSmall {
			return plain, err
		}
	}
}

// NewReader decompresses a stream. It asks memory for the decoder's buffers.
func (e Encoding) NewReader(from io.Reader, memory Memory) (io.ReadCloser, error) {
	switch e {
	case Gzip:
		if err := memory.Grow(gzipReaderBytes); err != nil {
			return nil, err
		}
		members := &gzipMembers{from: bufio.NewReaderSize(from, Window)}
		return members, members.next()
	case Zstd:
		buffered := bufio.NewReader(from)
		start, _ := buffered.Peek(zstd.HeaderMaxSize) // The decoder gets any error again.
		var header zstd.Header
		window := uint64(maxZstdWindow)
		if header.Decode(start) == nil && !header.Skippable {
			if header.SingleSegment {
				header.WindowSize = header.FrameContentSize
			}
			window = min(max(header.WindowSize, minZstdWindow), maxZstdWindow)
		}
		if err := memory.Grow(int64(window) + zstdReaderBytes); err != nil {
			return nil, err
		}
		decoder, err := zstd.NewReader(buffered, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(window))
		if err != nil {
			return nil, err
		}
		return decoder.IOReadCloser(), nil
	default:
		return io.NopCloser(from), nil
	}
}

// gzipMembers reads one member at a time. By default, gzip holds a member's last bytes back until the next member begins.
type gzipMembers struct {
	gzip.Reader
	from  *bufio.Reader
	ended bool
}

func (g *gzipMembers) next() error {
	err := g.Reset(g.from)
	g.Multistream(false)
	return err
}

func (g *gzipMembers) Read(p []byte) (n int, err error) {
	for n == 0 && err == nil && len(p) > 0 {
		if g.ended {
			if err := g.next(); err != nil {
				return 0, err
			}
		}
		n, err = g.Reader.Read(p)
		if g.ended = errors.Is(err, io.EOF); g.ended {
			err = nil
		}
	}
	return n, err
}
