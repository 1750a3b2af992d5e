package wire_test

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"io"
	"maps"
	"reflect"
	"strings"
	"testing"
	"testing/iotest"

	"mqgateway/internal/testkit/heaptest"

	"mqgateway/internal/backend/rocketmq/wire"
)

// FuzzFrames reads its input as a stream of frames, and as one JSON header.
func FuzzFrames(f *testing.F) {
	const reply = `{"code":0,"extFields":{"queueId":"3","queueOffset":"17"},"flag":1,"language":"JAVA","opaque":7,"serializeTypeCurrentRPC":"JSON","version":479}`
	const binaryHeader = "\x01\x36\x09\x01\xdf\x00\x00\x00\x07\x00\x00\x00\x01\x00\x00\x00\x02ok\x00\x00\x00\x08\x00\x01a\x00\x00\x00\x01b"
	for _, seed := range []string{
		reply, `{"code":-1,"remark":"a \"b\"\n\u00e9","extFields":{},"other":[null]}`, `{"code":1,"code":2,"extFields":{"a":"1","a":"2"}}`,
		`{"code":10,"remark":"a"}`, `{"code":0,"extFields":{}}`, `{"code":0,"extFields":{"a":"1",}}`, `{"code":+0}`, `{"code":-01}`, "{\"code\":0,\"remark\":\"\n\"}",
		framed(wire.JSON, reply, "body") + framed(wire.Binary, binaryHeader, ""),
		framed(wire.Binary, binaryHeader[:13]+"\xff\xff\xff\xff", ""),
		"\x00\xff\xff\xf0\x00\xff\xff\x00{", "\x00\xff\xff\xf0\x00\x00\x00\x0a" + `{"code":0}x`, "HTTP/1.1 400",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, input string) {
		var frames []*wire.Frame
		var end error
		if n := heaptest.Allocated(func() { frames, end = readFrames(strings.NewReader(input)) }); n > 4<<20+256*len(input) {
			t.Fatalf("%d bytes of input allocated %d", len(input), n)
		}
		if !errors.Is(end, io.EOF) && !errors.Is(end, io.ErrUnexpectedEOF) && !errors.Is(end, wire.ErrMalformed) {
			t.Fatalf("the stream ends with an error of no known kind: %v", end)
		}
		trickled, trickledEnd := readFrames(iotest.OneByteReader(strings.NewReader(input)))
		if !reflect.DeepEqual(trickled, frames) || trickledEnd.Error() != end.Error() {
			t.Fatalf("byte by byte: %+v, %v; at once: %+v, %v", trickled, trickledEnd, frames, end)
		}
		consumed := 0
		for _, frame := range frames {
			consumed += 4 + int(binary.BigEndian.Uint32([]byte(input[consumed:consumed+4])))
			again, err := decode(string(encode(t, nil, frame)))
			if err != nil || !sameFrame(again, frame) || !strings.HasSuffix(input[:consumed], string(frame.Body)) {
				t.Fatalf("%+v came back as %+v, %v", frame, again, err)
			}
		}
		if errors.Is(end, io.EOF) != (consumed == len(input)) {
			t.Fatalf("%d of %d bytes were frames, and the end is %v", consumed, len(input), end)
		}
		checkJSONHeader(t, input)
	})
}

func checkJSONHeader(t *testing.T, header string) {
	t.Helper()
	var want struct {
		Code                  *int32
		Version, Opaque, Flag int32
		Remark                string
		ExtFields             map[string]string
	}
	valid := json.Unmarshal([]byte(header), &want) == nil && want.Code != nil && len(want.ExtFields) <= 1024
	got, err := decode(framed(wire.JSON, header, ""))
	if valid != (err == nil) {
		t.Fatalf("encoding/json finds the header valid: %t; the error is %v", valid, err)
	}
	if !valid {
		return
	}
	frame := &wire.Frame{Code: int(*want.Code), Version: int(want.Version), Opaque: want.Opaque, Flag: int(want.Flag), Remark: want.Remark}
	for name, value := range want.ExtFields {
		frame.Fields = append(frame.Fields, wire.Field{Name: name, Value: value})
	}
	if !sameFrame(got, frame) {
		t.Fatalf("got %+v; encoding/json reads %+v", got, frame)
	}
}

func readFrames(from io.Reader) (frames []*wire.Frame, end error) {
	reader := wire.NewReader(from, wire.MaxFrameBytes)
	for {
		frame, err := reader.Read()
		if err != nil {
			return frames, err
		}
		frames = append(frames, frame)
	}
}

// sameFrame ignores the order of fields, and those that a binary header leaves out.
func sameFrame(a, b *wire.Frame) bool {
	fields := func(f *wire.Frame) map[string]string {
		byName := map[string]string{}
		for _, field := range f.Fields {
			if field.Value != "" || f.Format == wire.JSON {
				byName[field.Name] = field.Value
			}
		}
		return byName
	}
	return a.Format == b.Format && a.Code == b.Code && a.Version == b.Version && a.Opaque == b.Opaque && a.Flag == b.Flag &&
		a.Remark == b.Remark && bytes.Equal(a.Body, b.Body) && maps.Equal(fields(a), fields(b))
}
