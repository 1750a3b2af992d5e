package wire_test

import (
	"bytes"
	"errors"
	"io"
	"reflect"
	"testing"
	"testing/iotest"

	"mqgateway/internal/backend/pulsar/wire"
	"mqgateway/internal/testkit/heaptest"
)

func readFrames(in io.Reader) (frames []*wire.Frame, end error) {
	for reader := wire.NewReader(in); ; {
		frame, err := reader.Read()
		if err != nil {
			return frames, err
		}
		frames = append(frames, frame.Clone())
	}
}

// FuzzFrames reads its input as a stream of frames, and as one entry.
func FuzzFrames(f *testing.F) {
	one := wire.Fields{}.WithProperty(wire.BatchedProperty, "a", "b").WithText(wire.BatchedKey, "k").WithInt(wire.BatchedBytes, 100)
	batch := wire.AppendBatched(wire.AppendBatched(nil, one, nil, make([]byte, 100)), nil, one, make([]byte, 100))
	for _, codec := range []wire.Codec{wire.LZ4, wire.Zlib, wire.Zstd} {
		packed, err := new(wire.Compressor).Compress(codec, batch)
		if err != nil {
			f.Fatal(err)
		}
		metadata := wire.Fields{}.WithInt(wire.EntryCount, 2).WithInt(wire.EntryCodec, int64(codec)).WithInt(wire.EntryPlainBytes, int64(len(batch)))
		frame := wire.AppendWithEntry(nil, wire.Message, nil, metadata, func(dst []byte) []byte { return append(dst, packed...) })
		f.Add(wire.AppendCommand(frame, wire.Failure, wire.Fields{}.WithInt(wire.FailureCode, -1)))
		f.Add(frame[bytes.Index(frame, []byte("\x0e\x01"))+6:]) // Without its checksum, a changed entry is still read.
	}
	f.Add([]byte("HTTP/1.1 400"))
	f.Add([]byte("\x07\xff\xff\xff\x00\x00\x00\x02\x08\x12"))
	f.Fuzz(func(t *testing.T, input []byte) {
		const limit = 1 << 20
		var frames []*wire.Frame
		var end error
		if n := heaptest.Allocated(func() { frames, end = readFrames(bytes.NewReader(input)) }); n > limit+64*len(input) {
			t.Fatalf("%d bytes of input allocated %d", len(input), n)
		}
		if !errors.Is(end, io.EOF) && !errors.Is(end, wire.ErrMalformed) {
			t.Fatalf("the stream ends with an error of no known kind: %v", end)
		}
		if trickled, _ := readFrames(iotest.OneByteReader(bytes.NewReader(input))); !reflect.DeepEqual(trickled, frames) {
			t.Fatalf("byte by byte: %+v; at once: %+v", trickled, frames)
		}
		for _, frame := range frames {
			again, _ := readFrames(bytes.NewReader(wire.AppendFrame(nil, frame)))
			if _ = frame.Refusal(); frame.Type <= 1<<28 && frame.Type != 1 && (len(again) != 1 || !bytes.Equal(again[0].Fields, frame.Fields) || !bytes.Equal(again[0].Entry, frame.Entry)) {
				t.Fatalf("%+v came back as %+v", frame, again)
			}
		}
		entry, _ := wire.ParseEntry(input)
		messages, _ := entry.Messages(limit)
		size := 0
		for _, m := range messages {
			size += len(m.Key()) + len(m.Body)
			for name, value := range m.Properties {
				size += len(name) + len(value)
			}
		}
		if size > limit+len(input) {
			t.Fatalf("%d bytes gave %d", len(input), size)
		}
	})
}
