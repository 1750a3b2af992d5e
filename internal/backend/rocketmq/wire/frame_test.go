package wire_test

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"reflect"
	"strings"
	"testing"
	"testing/iotest"

	"go.uber.org/goleak"

	"mqgateway/internal/backend/rocketmq/wire"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// framed puts the two lengths before a header and a body.
func framed(format wire.Format, header, body string) string {
	prefix := binary.BigEndian.AppendUint32(nil, uint32(4+len(header)+len(body)))
	return string(binary.BigEndian.AppendUint32(prefix, uint32(format)<<24|uint32(len(header)))) + header + body
}

func decode(raw string) (*wire.Frame, error) {
	return wire.NewReader(strings.NewReader(raw), wire.MaxFrameBytes).Read()
}

func encode(t *testing.T, dst []byte, f *wire.Frame) []byte {
	t.Helper()
	dst, err := wire.AppendFrame(dst, f)
	if err != nil {
		t.Fatal(err)
	}
	return dst
}

// fixedPart is code 310, language Go, version 479, opaque -2 and flag 1.
const fixedPart = "\x01\x36" + "\x09" + "\x01\xDF" + "\xFF\xFF\xFF\xFE" + "\x00\x00\x00\x01"

func TestFramesMatchTheProtocolToTheByte(t *testing.T) {
	for format, raw := range map[wire.Format]string{
		wire.Binary: "\x00\x00\x00\x27" + "\x01\x00\x00\x20" + fixedPart +
			"\x00\x00\x00\x02ok" + "\x00\x00\x00\x09" + "\x00\x01i" + "\x00\x00\x00\x02k\x01" + "\xFF\x00\x01",
		wire.JSON: framed(wire.JSON,
			`{"code":310,"extFields":{"i":"k\u0001"},"flag":1,"language":"GO","opaque":-2,"remark":"ok","version":479}`, "\xFF\x00\x01"),
	} {
		want := &wire.Frame{
			Format: format, Code: 310, Version: 479, Opaque: -2, Flag: wire.FlagReply, Remark: "ok",
			Fields: wire.Fields{{Name: "i", Value: "k\x01"}}, Body: []byte{0xFF, 0, 1},
		}
		if got := encode(t, nil, want); string(got) != raw {
			t.Errorf("wrote %q, want %q", got, raw)
		}
		if got, err := decode(raw); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("read %+v, %v, want %+v", got, err, want)
		}
	}
}

func TestJSONHeaderIsReadHoweverItIsWritten(t *testing.T) {
	want := &wire.Frame{Code: 10, Version: 407, Opaque: 7, Flag: 1, Fields: wire.Fields{{Name: "queueOffset", Value: "42"}}}
	for _, header := range []string{
		`{"code":10,"extFields":{"queueOffset":"42"},"flag":1,"language":"JAVA","opaque":7,"serializeTypeCurrentRPC":"JSON","version":407}`,
		`{ "version": 407, "opaque": 7, "flag": 1, "extFields": { "queueOffset": "42" }, "code": 10 }`,
		`{"code":10,"extFields":{"queueOffset":"42"},"flag":1,"new":[{"code":0}],"opaque":7,"remark":null,"version":407}`,
		`{"code":10,"extFields":{"queueOffset":"\u00342"},"flag":1,"opaque":7,"version":407}`,
	} {
		if got, err := decode(framed(wire.JSON, header, "")); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s gave %+v, %v", header, got, err)
		}
	}
}

func TestBinaryHeaderLeavesEmptyFieldsOut(t *testing.T) {
	if raw := encode(t, nil, &wire.Frame{Format: wire.Binary, Fields: wire.Fields{{Name: "i"}}}); len(raw) != 8+21 {
		t.Errorf("wrote %q", raw)
	}
}

func TestStreamSurvivesAnySplitting(t *testing.T) {
	var frames []*wire.Frame
	var stream []byte
	for _, format := range []wire.Format{wire.JSON, wire.Binary} {
		for _, f := range []*wire.Frame{
			{Code: 105},
			{Code: 1, Remark: "\"quoted\" \\ 订单😀\n", Flag: wire.FlagOneWay},
			{Fields: wire.Fields{{Name: "i", Value: strings.Repeat("k\x01v\x02", 8000)}}, Body: bytes.Repeat([]byte("0123456"), 40_000)},
		} {
			f.Format = format
			frames, stream = append(frames, f), encode(t, stream, f)
		}
	}
	for _, split := range []func(io.Reader) io.Reader{iotest.OneByteReader, iotest.HalfReader, iotest.DataErrReader} {
		in := wire.NewReader(split(bytes.NewReader(stream)), wire.MaxFrameBytes)
		var got []*wire.Frame
		f, err := in.Read()
		for ; err == nil; f, err = in.Read() {
			got = append(got, f)
		}
		if !errors.Is(err, io.EOF) || !reflect.DeepEqual(got, frames) {
			t.Errorf("the %d frames before %v are not the %d that were written", len(got), err, len(frames))
		}
	}
}

func TestStreamCutInsideAFrameIsNoCleanEnd(t *testing.T) {
	raw := framed(wire.JSON, `{"code":0}`, "body")
	for n := 1; n < len(raw); n++ {
		if f, err := decode(raw[:n]); !errors.Is(err, io.ErrUnexpectedEOF) {
			t.Errorf("%d bytes gave %+v, %v", n, f, err)
		}
	}
}

func TestUndecodableFrameIsRefusedWithItsCause(t *testing.T) {
	const none = "\x00\x00\x00\x00"
	binaryHeader := func(rest string) string { return framed(wire.Binary, fixedPart+rest, "") }
	for name, c := range map[string]struct{ raw, cause string }{
		"length of zero":      {none, "only 4 bytes"},
		"negative length":     {"\xFF\xFF\xFF\xFF", "RocketMQ's port"},
		"one byte too long":   {"\x00\xFF\xFF\xFD", "claims 16777217 bytes"},
		"HTTP":                {"HTTP/1.1 400 Bad Request\r\n", "speaks HTTP"},
		"TLS":                 {"\x15\x03\x03\x00\x02", "speaks TLS"},
		"unknown format":      {framed(2, "{}", ""), "format 2"},
		"header beyond frame": {"\x00\x00\x00\x05\x00\x00\x00\x02{", "header of 2 bytes"},
		"short header":        {binaryHeader(none), "past the end"},
		"negative remark":     {binaryHeader("\xFF\xFF\xFF\xFF" + none), "past the end"},
		"long fields":         {binaryHeader(none + "\x7F\xFF\xFF\xFF"), "past the end"},
		"long value":          {binaryHeader(none + "\x00\x00\x00\x07\x00\x01a\x00\x00\x00\x01"), "past the end"},
		"many binary fields":  {binaryHeader(none + "\x00\x00\x30\x00" + strings.Repeat("\x00", 0x3000)), "more than 1024 fields"},
		"no code":             {framed(wire.JSON, `{"flag":1,"opaque":1}`, ""), "no code"},
		"null code":           {framed(wire.JSON, `{"code":null}`, ""), "no code"},
		"code that wraps":     {framed(wire.JSON, `{"code":4294967296}`, ""), "JSON header"},
		"code with a plus":    {framed(wire.JSON, `{"code":+0}`, ""), "JSON header"},
		"leading zero":        {framed(wire.JSON, `{"code":00}`, ""), "JSON header"},
		"control character":   {framed(wire.JSON, "{\"code\":0,\"remark\":\"\x01\"}", ""), "JSON header"},
		"unfinished JSON":     {framed(wire.JSON, `{"code":0`, ""), "JSON header"},
		"text after JSON":     {framed(wire.JSON, `{"code":0}}`, ""), "JSON header"},
	} {
		if f, err := decode(c.raw); !errors.Is(err, wire.ErrMalformed) || !strings.Contains(err.Error(), c.cause) {
			t.Errorf("%s: got %+v, %v", name, f, err)
		}
	}
}

func TestFrameSizeIsBoundedToTheByte(t *testing.T) {
	body := make([]byte, wire.MaxFrameBytes-8-21+1)
	kept, err := wire.AppendFrame([]byte("kept"), &wire.Frame{Format: wire.Binary, Body: body})
	if !errors.Is(err, wire.ErrTooLarge) || string(kept) != "kept" {
		t.Errorf("one byte too many gave %d bytes, %v", len(kept), err)
	}
	largest := encode(t, nil, &wire.Frame{Format: wire.Binary, Body: body[1:]})
	if f, err := wire.NewReader(bytes.NewReader(largest), wire.MaxFrameBytes).Read(); err != nil || len(f.Body) != len(body)-1 {
		t.Errorf("the largest frame did not come back: %v", err)
	}
}

func TestLastFieldWinsAndAMissingNumberIsNotZero(t *testing.T) {
	fields := wire.Fields{{Name: "n", Value: "1"}, {Name: "n", Value: "2"}}
	if n, err := fields.Int("n"); n != 2 || err != nil {
		t.Errorf("got %d, %v", n, err)
	}
	if _, err := fields.Int("queueOffset"); err == nil {
		t.Error("a missing field passed for a number")
	}
}
