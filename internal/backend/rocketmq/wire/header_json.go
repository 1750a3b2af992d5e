package wire

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
)

const (
	// usualFields is enough for the reply to a send.
	usualFields = 6
	maxFields   = 1024
)

var errTooManyFields = fmt.Errorf("%w: its header has more than %d fields", ErrMalformed, maxFields)

type jsonHeader struct {
	Code     *int32            `json:"code"`
	Fields   map[string]string `json:"extFields,omitempty"`
	Flag     int32             `json:"flag"`
	Language json.RawMessage   `json:"language"`
	Opaque   int32             `json:"opaque"`
	Remark   string            `json:"remark,omitempty"`
	Version  int32             `json:"version"`
}

func appendJSONHeader(dst []byte, f *Frame) []byte {
	h := jsonHeader{
		Code: new(int32(f.Code)), Fields: map[string]string{}, Flag: int32(f.Flag), Language: []byte(`"GO"`),
		Opaque: f.Opaque, Remark: f.Remark, Version: int32(f.Version),
	}
	for _, field := range f.Fields {
		h.Fields[field.Name] = field.Value
	}
	text, _ := json.Marshal(h) // Numbers and strings cannot fail.
	return append(dst, text...)
}

func parseJSONHeader(header string, f *Frame) error {
	if parsePlainJSONHeader(header, f) {
		return nil
	}
	var h jsonHeader
	switch err := json.Unmarshal([]byte(header), &h); {
	case err != nil:
		return fmt.Errorf("%w: its JSON header: %w", ErrMalformed, err)
	case h.Code == nil: // It must not be taken for 0, which means success.
		return fmt.Errorf("%w: its JSON header has no code", ErrMalformed)
	case len(h.Fields) > maxFields:
		return errTooManyFields
	}
	*f = Frame{Code: int(*h.Code), Version: int(h.Version), Opaque: h.Opaque, Flag: int(h.Flag), Remark: h.Remark}
	for _, name := range slices.Sorted(maps.Keys(h.Fields)) {
		f.Fields = append(f.Fields, Field{name, h.Fields[name]})
	}
	return nil
}

// parsePlainJSONHeader reads the reply to a send as a 5.x broker writes it: known keys, ASCII, no
// spaces and no escapes. It reports false for any other header. It exists because a JSON library
// takes 25,000 instructions or more for such a reply, and the whole send takes about 55,000.
func parsePlainJSONHeader(header string, f *Frame) bool {
	for _, b := range []byte(header) {
		if int8(b) < ' ' { // Bytes beyond ASCII are negative.
			return false
		}
	}
	in, hasCode := jsonScanner{rest: header, failed: strings.Contains(header, `\`)}, false
	in.object(func(name string) {
		switch name {
		case "code":
			f.Code, hasCode = int(in.number()), true
		case "flag":
			f.Flag = int(in.number())
		case "opaque":
			f.Opaque = in.number()
		case "version":
			f.Version = int(in.number())
		case "extFields":
			f.Fields = slices.Grow(f.Fields, usualFields)
			in.object(func(name string) {
				f.Fields = append(f.Fields, Field{name, in.text()})
				in.failed = in.failed || len(f.Fields) > maxFields
			})
		case "language", "serializeTypeCurrentRPC":
			in.text()
		default:
			in.failed = true
		}
	})
	return hasCode && !in.failed && in.rest == ""
}

type jsonScanner struct {
	rest   string
	failed bool
}

func (s *jsonScanner) expect(b byte) {
	if s.rest == "" || s.rest[0] != b {
		s.failed = true
		return
	}
	s.rest = s.rest[1:]
}

// object calls readValue for each member. An empty object counts as a failure.
func (s *jsonScanner) object(readValue func(name string)) {
	for separator := byte('{'); !s.failed && (separator == '{' || !strings.HasPrefix(s.rest, "}")); separator = ',' {
		s.expect(separator)
		name := s.text()
		s.expect(':')
		readValue(name)
	}
	s.expect('}')
}

func (s *jsonScanner) text() string {
	s.expect('"')
	text := s.rest[:max(strings.IndexByte(s.rest, '"'), 0)]
	s.rest = s.rest[len(text):]
	s.expect('"')
	return text
}

func (s *jsonScanner) number() int32 {
	end := 0
	for end < len(s.rest) && s.rest[end] != ',' && s.rest[end] != '}' {
		end++
	}
	n, err := strconv.Atoi(s.rest[:end])
	digits := strings.TrimPrefix(s.rest[:end], "-")
	s.rest = s.rest[end:]
	// Unlike JSON, Atoi also takes a plus sign and leading zeros.
	s.failed = s.failed || err != nil || n != int(int32(n)) || digits[0] < '1' && digits != "0"
	return int32(n)
}
