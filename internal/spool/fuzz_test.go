package spool

import (
	"bufio"
	"bytes"
	"fmt"
	"math"
	"math/rand/v2"
	"reflect"
	"testing"
	"time"

	"mqgateway/producerpool"
)

const fuzzSerial = 0x1234

func sampleSegment(n int) (data []byte, ends []int, messages []producerpool.Message) {
	var buffer bytes.Buffer
	w := &recordWriter{out: bufio.NewWriter(&buffer), serial: fuzzSerial, scratch: make([]byte, headerBytes)}
	for i := range n {
		m := producerpool.Message{
			Payload: bytes.Repeat([]byte(magic), i+1), Key: fmt.Sprint("k", i), Tag: "t", LookupKeys: []string{"a", "b"}, IdempotencyKey: "i",
			Properties: []producerpool.Property{{Name: "n", Value: "v"}}, Partition: i, HasPartition: true, DeliverAt: time.UnixMilli(1e12), DelayLevel: i,
		}
		w.write(&Record{ID: fmt.Sprint("id", i), Accepted: time.UnixMilli(7)}, &m)
		ends, messages = append(ends, buffer.Len()+w.out.Buffered()), append(messages, m)
	}
	_ = w.out.Flush()
	return buffer.Bytes(), ends, messages
}

func readAll(t *testing.T, data []byte, chunk uint8) map[uint64]producerpool.Message {
	found := map[uint64]producerpool.Message{}
	sc := scanner{file: bytes.NewReader(data), chunk: int64(chunk), segment: segment{serial: fuzzSerial, limit: math.MaxInt64, size: int64(len(data))}}
	for sc.next() {
		var m producerpool.Message
		if sc.body(new(Record), &m) {
			found[sc.header.sequence] = m
		}
	}
	if sc.err != nil {
		t.Fatal(sc.err)
	}
	return found
}

// Whatever overwrites a part of a segment, each record is read back exactly if it is intact, and otherwise not at all.
func FuzzDamagedSegment(f *testing.F) {
	f.Add([]byte{0xFF}, uint16(5), uint16(9999), uint8(0))
	f.Add(make([]byte, 200), uint16(70), uint16(400), uint8(40))
	f.Add([]byte(magic+magic), uint16(66), uint16(33), uint8(255))
	f.Fuzz(func(t *testing.T, patch []byte, at, length uint16, chunk uint8) {
		intact, ends, messages := sampleSegment(8)
		data := bytes.Clone(intact)
		copy(data[int(at)%len(data):], patch)
		data = data[:min(int(length), len(data))]
		found, start := readAll(t, data, chunk), 0
		for i, end := range ends {
			whole := end <= len(data) && bytes.Equal(data[start:start+markOffset], intact[start:start+markOffset]) &&
				bytes.Equal(data[start+markOffset+1:end], intact[start+markOffset+1:end])
			if m, ok := found[uint64(i)]; whole && !ok || ok && !reflect.DeepEqual(m, messages[i]) {
				t.Fatalf("record %d (whole: %t) was read as %+v", i, whole, m)
			}
			delete(found, uint64(i))
			start = end
		}
		if len(found) > 0 {
			t.Fatalf("it found records that were never written: %+v", found)
		}
	})
}

// The checksums are right here, so that the fuzzer reaches the fields.
func FuzzBody(f *testing.F) {
	data, ends, _ := sampleSegment(1)
	f.Add(data[headerBytes:ends[0]])
	f.Add([]byte("\x00\x00\x01i\x00\x00\x00\x00\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01"))
	f.Fuzz(func(t *testing.T, body []byte) {
		var r, again Record
		var m, same producerpool.Message
		parse := func(body []byte, r *Record, m *producerpool.Message) bool {
			return parseBody(header{length: uint32(len(body)), bodySum: checksum(0, body)}, body, r, m)
		}
		if !parse(body, &r, &m) || !m.DeliverAt.IsZero() && (!m.DeliverAt.After(r.Accepted) || m.DeliverAt.Year() > 9999) {
			return
		}
		if !parse(append(appendFields(nil, &r, &m), m.Payload...), &again, &same) || r != again || !reflect.DeepEqual(m, same) {
			t.Fatalf("%+v %+v came back as %+v %+v", r, m, again, same)
		}
	})
}

func FuzzFileName(f *testing.F) {
	f.Add("a%7Cb.0000000000000001.0000000000000002.log.v1")
	f.Add("..%2F.0000000000000001.ffffffffffffffff.dead.v1")
	f.Fuzz(func(t *testing.T, text string) {
		if name, ok := parseName(text); ok && (name.String() != text || versionOf(text) != formatVersion || name.first > math.MaxInt64/2) {
			t.Fatalf("%q was read as %+v", text, name)
		}
	})
}

func TestProgressMatchesASet(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 0))
	var p progress
	done := map[uint64]bool{}
	for range 3000 {
		from := p.next + random.Uint64N(window)*random.Uint64N(2)
		to := min(from+1+random.Uint64N(40), p.next+window)
		var fresh uint64
		for n := from; n < to; n++ {
			if !done[n] {
				done[n] = true
				fresh++
			}
		}
		probe := p.next + random.Uint64N(2*window)
		if skipped := p.skip(from, to); skipped != fresh || done[p.next] || p.isDone(probe) != done[probe] || p.next+p.ahead() != uint64(len(done)) {
			t.Fatalf("skipping %d to %d gave %d, want %d; next is %d", from, to, skipped, fresh, p.next)
		}
	}
	if end := p.next + 1<<50; p.left(end) != p.skip(p.next, end) || p.next != end {
		t.Errorf("a huge gap ends at %d, want %d", p.next, end)
	}
}
