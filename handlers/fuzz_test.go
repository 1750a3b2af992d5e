package handlers_test

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"io"
	"net/url"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"unicode/utf8"

	"github.com/klauspost/compress/zstd"

	"mqgateway/api"
)

func messageSeeds() []string {
	return []string{
		`{"text":"a\n\u00e9"}`, `{"json": {"a": [1, "]"]} }`, `{"base64":"aGk="}`, `{"base64":"-_8","text":null}`,
		`{"text":"a","key":7,"tag":"t","lookup_keys":["a",null],"properties":{"p":true},"delay":"1s","idempotency_key":"i"}`,
		`{"text":"a","partition":1,"deliver_at":"2030-01-31 09:00:00 08:00","properties":[]}`,
		`{"text":"\ud800"}`, `{"text":"a","json":1,"delay_level":99,"kye":1}`, `7`,
	}
}

// FuzzQuery requires that a message carries what net/url reads in its query.
func FuzzQuery(f *testing.F) {
	for _, seed := range []string{
		"key=a+b%26&tag=t&prop.region=eu&prop.%C3%A9=1&lookup_keys=a&lookup_keys=b&idempotency_key=i",
		"partition=1&delay=90s&timeout=2s&ack=Queued&reply=none&lookup_keys[0]=a", "deliver_at=2030-01-31T17:00:00+08:00", "delay_level=3",
		"key_from=/id&tag_from=/a/0&idempotency_key_from=header:X-Id", "key=a&key=b", "key=%zz&=1&a;b&&kye", "partition=99999999999",
	} {
		f.Add(seed)
	}
	rig := newFuzzRig(f)
	f.Fuzz(func(t *testing.T, query string) {
		const payload = `{"id":7,"a":["x"]}`
		reply := rig.post(t, messages, query, "", strings.NewReader(payload))
		values, err := url.ParseQuery(query)
		if err != nil {
			if reply.ok && strings.Count(query, "&") < 1000 { // net/url also bounds the number of parameters.
				t.Fatalf("accepted a query that net/url refuses: %v", err)
			}
			return
		}
		if reply.ok {
			if !slices.Equal(reply.payloads, []string{payload}) {
				t.Fatalf("stored %q", reply.payloads)
			}
			m := rig.stored[0]
			got := url.Values{"key": {m.Key}, "tag": {m.Tag}, "idempotency_key": {m.IdempotencyKey}}
			for _, property := range m.Properties {
				got.Add("prop."+property.Name, property.Value)
			}
			lookupKeys := 0
			for name, want := range values {
				if strings.HasPrefix(name, "lookup_keys") {
					lookupKeys += len(want)
					if slices.ContainsFunc(want, func(key string) bool { return !slices.Contains(m.LookupKeys, key) }) {
						t.Fatalf("the look-up keys are %q, want %q among them", m.LookupKeys, want)
					}
				} else if len(want) != 1 || (got.Has(name) || strings.HasPrefix(name, "prop.")) && !slices.Equal(got[name], want) {
					t.Fatalf("%q is %q; net/url reads %q", name, got[name], want)
				}
			}
			if len(m.LookupKeys) != lookupKeys {
				t.Fatalf("the look-up keys are %q; net/url reads %q", m.LookupKeys, values)
			}
		}
		if clean := rig.post(t, messages, values.Encode(), "", strings.NewReader(payload)); clean.ok != reply.ok {
			t.Fatalf("got %s; spelt as %q it gets %s", reply.text, values.Encode(), clean.text)
		}
	})
}

// FuzzBatch requires that a batch stores what encoding/json reads in it, and says so for each message.
func FuzzBatch(f *testing.F) {
	seeds := messageSeeds()
	for _, skip := range []bool{false, true} {
		f.Add(`{"messages":[`+strings.Join(seeds, ",")+`]}`, skip)
		f.Add("\uFEFF"+`{"other":null,"messages":[`+strings.Join(seeds[:6], ", ")+"]}\r\n", skip)
		f.Add(`{"messages":[{"text":"a"},{"text":`, skip)
	}
	rig := newFuzzRig(f)
	f.Fuzz(func(t *testing.T, body string, skip bool) {
		reply := rig.post(t, batch, onInvalid(skip), "", strings.NewReader(body))
		var elements []json.RawMessage
		envelope := membersOf([]byte(body))
		valid := len(envelope) == 1 && envelope[0].name == "messages" && json.Unmarshal(envelope[0].value, &elements) == nil &&
			len(elements) <= api.MaxBatchMessages
		if !reply.ok {
			uncertain := slices.ContainsFunc(elements, func(e json.RawMessage) bool { return !expectMessage(e).certain })
			if len(reply.payloads) > 0 || valid && (skip || !uncertain) {
				t.Fatalf("stored %q, and answered %s", reply.payloads, reply.text)
			}
			return
		}
		if !valid || len(reply.Results) != len(elements) {
			t.Fatalf("encoding/json reads %d messages (valid: %t); got %s", len(elements), valid, reply.text)
		}
		var want []string
		for i, result := range reply.Results {
			expected := expectMessage(elements[i])
			if result.State != api.StateSkipped {
				want = append(want, expected.payload)
			} else if !skip || expected.certain {
				t.Fatalf("%s was skipped: %s", elements[i], reply.text)
			}
		}
		if !slices.Equal(reply.payloads, want) {
			t.Fatalf("stored %q, want %q", reply.payloads, want)
		}
	})
}

// FuzzStream requires that every line is stored, skipped or left for next_line, however the body is split.
func FuzzStream(f *testing.F) {
	formats := []string{"messages", "lines", "array"}
	for _, skip := range []bool{false, true} {
		f.Add("\uFEFF"+strings.Join(messageSeeds(), "\r\n \n")+"\n{", uint8(0), skip)
		f.Add("\uFEFFa\r\n\n \n"+strings.Repeat("x", fuzzMessageBytes+1)+"\nlast\r", uint8(1), skip)
		f.Add("["+strings.Join(messageSeeds(), ",\n")+"]", uint8(2), skip)
		f.Add(`[1,tru,"a" 2]`, uint8(2), skip)
	}
	rig := newFuzzRig(f)
	f.Fuzz(func(t *testing.T, body string, choice uint8, skip bool) {
		format := formats[int(choice)%len(formats)]
		query := onInvalid(skip) + "&format=" + format
		reply := rig.post(t, stream, query, "", strings.NewReader(body))
		if reply.Stored != int64(len(reply.payloads)) || reply.Skipped > 0 && !skip || reply.ok != (reply.NextLine == 0) {
			t.Fatalf("stored %q, and answered %s", reply.payloads, reply.text)
		}
		trickled := rig.post(t, stream, query, "", iotest.OneByteReader(strings.NewReader(body)))
		if trickled.text != reply.text || !slices.Equal(trickled.payloads, reply.payloads) {
			t.Fatalf("byte by byte: %q, %s; at once: %q, %s", trickled.payloads, trickled.text, reply.payloads, reply.text)
		}

		lines, known := expectLines(format, body)
		// A reply lists only so many skipped lines.
		if !known || reply.Skipped > 1000 {
			return
		}
		if !reply.ok {
			// The first line is also refused if it looks like UTF-16 or a packed body.
			misfit := reply.NextLine == 1 && reply.Errors[0].Field == "body"
			if stop := lines[reply.NextLine-1]; !misfit && (skip || stop == nil || stop.certain) {
				t.Fatalf("stopped at %+v: %s", stop, reply.text)
			}
			lines = lines[:reply.NextLine-1]
		}
		var want []string
		skipped := reply.Failures
		for i, line := range lines {
			switch {
			case line == nil:
			case len(skipped) > 0 && skipped[0].Line == int64(i+1) && !line.certain:
				skipped = skipped[1:]
			default:
				want = append(want, line.payload)
			}
		}
		if !slices.Equal(reply.payloads, want) || len(skipped) > 0 || reply.Skipped != int64(len(reply.Failures)) {
			t.Fatalf("stored %q, want %q; the reply is %s", reply.payloads, want, reply.text)
		}
	})
}

// expectLines has nil for a blank line. It knows nothing of an array that is not valid JSON.
func expectLines(format, body string) (lines []*expectation, known bool) {
	if format == "array" {
		var elements []json.RawMessage
		known = json.Unmarshal([]byte(strings.TrimPrefix(body, "\uFEFF")), &elements) == nil && elements != nil
		for _, element := range elements {
			lines = append(lines, new(expectPayload(string(element), utf8.Valid(element))))
		}
		return lines, known
	}
	if format == "lines" {
		body = strings.ReplaceAll(strings.TrimPrefix(body, "\uFEFF"), "\r\n", "\n")
	}
	for line := range strings.SplitSeq(body, "\n") {
		switch {
		case format == "lines" && line != "":
			lines = append(lines, new(expectPayload(line, true)))
		case format == "messages" && strings.TrimSpace(strings.TrimPrefix(line, "\uFEFF")) != "":
			lines = append(lines, new(expectMessage([]byte(line))))
		default:
			lines = append(lines, nil)
		}
	}
	return lines, true
}

func onInvalid(skip bool) string {
	if skip {
		return "on_invalid=skip"
	}
	return "on_invalid=stop"
}

// FuzzPackedBody requires that a packed message is stored as a plain decoder reads it, whatever sizes it claims.
func FuzzPackedBody(f *testing.F) {
	encoder, err := zstd.NewWriter(nil, zstd.WithEncoderConcurrency(1), zstd.WithWindowSize(64<<10))
	if err != nil {
		f.Fatal(err)
	}
	for _, payload := range []string{"order-1001 paid", strings.Repeat("ab", fuzzMessageBytes/2), strings.Repeat("x", 1<<20)} {
		var zipped bytes.Buffer
		writer := gzip.NewWriter(&zipped)
		if _, err := io.WriteString(writer, payload); err != nil || writer.Close() != nil {
			f.Fatal("cannot pack a seed")
		}
		f.Add(zipped.Bytes(), false)
		f.Add(slices.Concat(zipped.Bytes()[:zipped.Len()-4], []byte("\xff\xff\xff\x7f")), false)
		f.Add(encoder.EncodeAll([]byte(payload), nil), true)
	}
	f.Add([]byte("\x28\xb5\x2f\xfd\xa0\x00\x00\x00\x40\x09\x00\x00x"), true) // It claims 1 GiB.
	decoder, err := zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(8<<20))
	if err != nil {
		f.Fatal(err)
	}
	f.Cleanup(decoder.Close)
	rig := newFuzzRig(f)
	f.Fuzz(func(t *testing.T, body []byte, isZstd bool) {
		encoding, plain, err := "zstd", io.Reader(decoder), decoder.Reset(bytes.NewReader(body))
		if !isZstd {
			encoding = "gzip"
			plain, err = gzip.NewReader(bytes.NewReader(body))
		}
		var want []byte
		if err == nil {
			want, err = io.ReadAll(io.LimitReader(plain, fuzzMessageBytes+1))
		}
		reply := rig.post(t, messages, "", encoding, bytes.NewReader(body))
		// A whole body is decoded without a window, so any size of that will do.
		if errors.Is(err, zstd.ErrWindowSizeExceeded) || errors.Is(err, zstd.ErrDecoderSizeExceeded) || len(body) > 2*fuzzMessageBytes {
			return
		}
		valid := err == nil && len(want) > 0 && len(want) <= fuzzMessageBytes
		if reply.ok != valid || valid && !slices.Equal(reply.payloads, []string{string(want)}) {
			t.Fatalf("stored %q and answered %s; a plain decoder reads %q, %v", reply.payloads, reply.text, want, err)
		}
	})
}
