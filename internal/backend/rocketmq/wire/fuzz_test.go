package wire_test

import (
	"bytes"
	"compress/zlib"
	"io"
	"maps"
	"net/netip"
	"reflect"
	"strings"
	"testing"

	"mqgateway/internal/testkit/heaptest"

	"mqgateway/internal/backend/rocketmq/wire"
)

// FuzzStoredForms reads its input as stored records, as batch entries and as properties.
func FuzzStoredForms(f *testing.F) {
	record, long := sampleRecord(), sampleRecord()
	long.Topic, long.BornHost = strings.Repeat("t", 200), netip.MustParseAddrPort("[::1]:5000")
	entry := wire.Entry{Flag: 1, Body: []byte("body"), Properties: []byte("TAGS\x01paid\x02")}
	f.Add(wire.AppendRecord(wire.AppendRecord(nil, &record), &long))
	f.Add(wire.AppendEntry(wire.AppendEntry(nil, entry), wire.Entry{}))
	f.Add([]byte("a\x011\x02\x01x\x02b\x01\x02a\x012\x013"))
	f.Add(bytes.Repeat([]byte{0x7f}, 24))
	f.Fuzz(func(t *testing.T, input []byte) {
		if n := heaptest.Allocated(func() {
			checkRecords(t, input)
			checkEntries(t, input)
			checkProperties(t, string(input))
		}); n > 4<<20+256*len(input) {
			t.Fatalf("%d bytes of input allocated %d", len(input), n)
		}
	})
}

func checkRecords(t *testing.T, input []byte) {
	t.Helper()
	records, err := wire.ParseRecords(input)
	if err != nil || len(input) == 0 {
		return
	}
	if _, err := wire.ParseRecords(input[:len(input)-1]); err == nil {
		t.Fatal("the records pass without their last byte")
	}
	// An IPv4 address is written in its short form, however it was read.
	plain := func(r wire.Record) wire.Record {
		r.SysFlag &^= wire.SysFlagBornHostV6 | wire.SysFlagStoreHostV6
		r.BornHost = netip.AddrPortFrom(r.BornHost.Addr().Unmap(), r.BornHost.Port())
		r.StoreHost = netip.AddrPortFrom(r.StoreHost.Addr().Unmap(), r.StoreHost.Port())
		return r
	}
	for _, record := range records {
		again, err := wire.ParseRecords(wire.AppendRecord(nil, &record))
		if err != nil || len(again) != 1 || !reflect.DeepEqual(plain(again[0]), plain(record)) {
			t.Fatalf("%+v came back as %+v, %v", record, again, err)
		}
	}
}

func checkEntries(t *testing.T, input []byte) {
	t.Helper()
	entries, err := wire.ParseEntries(input)
	if err != nil {
		return
	}
	var written []byte
	want := bytes.Clone(input)
	for _, entry := range entries {
		clear(want[len(written)+4:][:8]) // The magic number and checksum are the broker's.
		written = wire.AppendEntry(written, entry)
	}
	if !bytes.Equal(written, want) {
		t.Fatalf("the entries are written as %x, want %x", written, want)
	}
}

func checkProperties(t *testing.T, input string) {
	t.Helper()
	properties := wire.ParseProperties(input)
	var written []byte
	for name, value := range properties {
		if name == "" || value == "" {
			t.Fatalf("the pair %q=%q has an empty part", name, value)
		}
		written = wire.AppendProperty(written, name, value)
	}
	// A pair is found whatever comes before it.
	written = wire.AppendProperty(written, "last", "1")
	properties["last"] = "1"
	for _, encoded := range []string{string(written), input + "\x02last\x011"} {
		if again := wire.ParseProperties(encoded); !maps.Equal(again, properties) {
			t.Fatalf("%q is read as %q, want %q", encoded, again, properties)
		}
	}
}

// FuzzDecompress reads its input as a compressed body, and compresses it as a payload.
func FuzzDecompress(f *testing.F) {
	codecs := []int{wire.SysFlagZlib, wire.SysFlagLZ4, wire.SysFlagZstd}
	var compressor wire.Compressor
	for codec, sysFlag := range codecs {
		for _, payload := range [][]byte{[]byte("order-1001 paid"), severalBlocks(1)} {
			packed, err := compressor.Compress(sysFlag, payload)
			if err != nil {
				f.Fatal(err)
			}
			f.Add(packed, uint8(codec), uint16(1000))
		}
	}
	f.Add([]byte("\x28\xb5\x2f\xfd\xa0\x00\x00\x00\x40\x09\x00\x00x"), uint8(2), uint16(1000)) // It claims 1 GiB.
	f.Fuzz(func(t *testing.T, input []byte, codec uint8, limit uint16) {
		sysFlag := codecs[int(codec)%len(codecs)]
		var payload []byte
		var err error
		// A decoder may need two windows of 8 MiB.
		if n := heaptest.Allocated(func() { payload, err = wire.Decompress(sysFlag, input, int(limit)) }); n > 32<<20 || len(payload) > int(limit) {
			t.Fatalf("%d bytes allocated %d and gave %d, with a limit of %d", len(input), n, len(payload), limit)
		}
		if sysFlag == wire.SysFlagZlib {
			want, ok := inflate(input, int(limit))
			if ok != (err == nil) || ok && !bytes.Equal(payload, want) {
				t.Fatalf("got %q, %v; compress/zlib reads %q, %t", payload, err, want, ok)
			}
		}
		if len(input) > 0 {
			packed, err := compressor.Compress(sysFlag, input)
			if err != nil {
				t.Fatal(err)
			}
			if again, err := wire.Decompress(sysFlag, packed, len(input)); err != nil || !bytes.Equal(again, input) {
				t.Fatalf("the payload came back as %q, %v", again, err)
			}
		}
	})
}

func inflate(packed []byte, limit int) (payload []byte, ok bool) {
	reader, err := zlib.NewReader(bytes.NewReader(packed))
	if err != nil {
		return nil, false
	}
	payload, err = io.ReadAll(io.LimitReader(reader, int64(limit)+1))
	return payload, err == nil && len(payload) <= limit
}
