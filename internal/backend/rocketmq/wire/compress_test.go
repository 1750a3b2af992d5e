package wire_test

import (
	"bytes"
	"compress/zlib"
	"errors"
	"io"
	"math"
	"sync"
	"testing"

	"mqgateway/internal/backend/rocketmq/wire"
)

func eachCodec(t *testing.T, test func(t *testing.T, sysFlag int)) {
	t.Helper()
	for name, sysFlag := range map[string]int{"zlib": 0x301, "lz4": 0x101, "zstd": 0x201} {
		t.Run(name, func(t *testing.T) { test(t, sysFlag) })
	}
}

// severalBlocks returns a payload that is longer than one block of any codec.
func severalBlocks(mark byte) []byte { return bytes.Repeat([]byte{mark, 0, 0xFF, 'x'}, 50_000) }

func pack(t *testing.T, c *wire.Compressor, sysFlag int, payload []byte) []byte {
	t.Helper()
	packed, err := c.Compress(sysFlag, payload)
	if err != nil || len(packed) >= len(payload) {
		t.Errorf("%d bytes became %d: %v", len(payload), len(packed), err)
	}
	return packed
}

func TestSharedCompressorKeepsBodiesApart(t *testing.T) {
	eachCodec(t, func(t *testing.T, sysFlag int) {
		var c wire.Compressor
		var packed [8][]byte
		var running sync.WaitGroup
		for i := range packed {
			running.Go(func() { packed[i] = pack(t, &c, sysFlag, severalBlocks(byte(i))) })
		}
		running.Wait()
		for i, body := range packed {
			if got, err := wire.Decompress(sysFlag|wire.SysFlagBornHostV6, body, 1<<20); err != nil || !bytes.Equal(got, severalBlocks(byte(i))) {
				t.Errorf("body %d came back changed: %v", i, err)
			}
		}
	})
}

func TestContainersAreThoseThatJavaReads(t *testing.T) {
	var c wire.Compressor
	payload := severalBlocks(1)
	for range 2 { // the second round takes used encoders
		const independentBlocks = 0x20
		if body := pack(t, &c, wire.SysFlagLZ4, payload); !bytes.HasPrefix(body, []byte("\x04\x22\x4D\x18")) || body[4]&independentBlocks == 0 {
			t.Errorf("the LZ4 frame begins % X", body[:7])
		}
		if body := pack(t, &c, wire.SysFlagZstd, payload); !bytes.HasPrefix(body, []byte("\x28\xB5\x2F\xFD")) {
			t.Errorf("the zstd frame begins % X", body[:4])
		}
		in, err := zlib.NewReader(bytes.NewReader(pack(t, &c, wire.SysFlagZlib, payload)))
		if err != nil {
			t.Fatal(err)
		}
		if got, err := io.ReadAll(in); err != nil || !bytes.Equal(got, payload) {
			t.Errorf("the standard library read %d bytes: %v", len(got), err)
		}
	}
}

func TestDecompressionIsBoundedToTheByte(t *testing.T) {
	eachCodec(t, func(t *testing.T, sysFlag int) {
		payload := severalBlocks(1)
		body := pack(t, new(wire.Compressor), sysFlag, payload)
		for _, limit := range []int{len(payload), math.MaxInt} {
			if got, err := wire.Decompress(sysFlag, body, limit); err != nil || !bytes.Equal(got, payload) {
				t.Errorf("a limit of %d gave %d bytes, %v", limit, len(got), err)
			}
		}
		if got, err := wire.Decompress(sysFlag, body, len(payload)-1); !errors.Is(err, wire.ErrBodyTooLarge) {
			t.Errorf("one byte less gave %d bytes, %v", len(got), err)
		}
	})
}

func TestTruncatedBodyIsNeverReadAsAShorterPayload(t *testing.T) {
	eachCodec(t, func(t *testing.T, sysFlag int) {
		payload := severalBlocks(1)
		body := pack(t, new(wire.Compressor), sysFlag, payload)
		for n := range body {
			if got, err := wire.Decompress(sysFlag, body[:n], 1<<20); err == nil && !bytes.Equal(got, payload) {
				t.Errorf("%d of %d bytes gave a payload of %d", n, len(body), len(got))
			}
		}
	})
}

func TestSysFlagAloneChoosesTheCodec(t *testing.T) {
	var c wire.Compressor
	payload := severalBlocks(1)
	body := pack(t, &c, wire.SysFlagZlib, payload)
	for sysFlag, want := range map[int][]byte{0x001: payload, 0x000: body, 0x300: body} {
		if got, err := wire.Decompress(sysFlag, body, 1<<20); err != nil || !bytes.Equal(got, want) {
			t.Errorf("sysFlag %#x gave %d bytes, %v", sysFlag, len(got), err)
		}
	}
	for _, sysFlag := range []int{wire.SysFlagLZ4, wire.SysFlagZstd, 0x401} {
		if _, err := wire.Decompress(sysFlag, body, 1<<20); err == nil {
			t.Errorf("sysFlag %#x read a zlib stream", sysFlag)
		}
	}
	if _, err := c.Compress(0x401, payload); err == nil {
		t.Error("an unknown codec compressed")
	}
}
