package wire

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"
)

const (
	// usualFields is enough for the reply to a send.
	usualFields = 6
	maxFields   = 1024
)

var errTooManyFields = fmt.Errorf("%w: its header has more than %d fields", ErrMalformed, maxFields)

func appendJSONHeader(dst []byte, f *Frame) []byte {
	dst = strconv.AppendInt(append(dst, `{"code":`...), int64(f.Code), 10)
	if len(f.Fields) > 0 {
		dst = append(dst, `,"extFields":{`...)
		for _, field := range f.Fields {
			dst = append(appendJSONString(dst, field.Name), ':')
			dst = append(appendJSONString(dst, field.Value), ',')
		}
		dst[len(dst)-1] = '}'
	}
	dst = strconv.AppendInt(append(dst, `,"flag":`...), int64(f.Flag), 10)
	dst = strconv.AppendInt(append(dst, `,"language":"GO","opaque":`...), int64(f.Opaque), 10)
	if f.Remark != "" {
		dst = appendJSONString(append(dst, `,"remark":`...), f.Remark)
	}
	dst = strconv.AppendInt(append(dst, `,"version":`...), int64(f.Version), 10)
	return append(dst, '}')
}

func appendJSONString(dst []byte, s string) []byte {
	const digits = "0123456789abcdef"
	dst = append(dst, '"')
	for _, b := range []byte(s) {
		switch {
		case b == '"' || b == '\\':
			dst = append(dst, '\\', b)
		case b < ' ':
			dst = append(dst, '\\', 'u', '0', '0', digits[b>>4], digits[b&15])
		default:
			dst = append(dst, b)
		}
	}
	return append(dst, '"')
}

func parseJSONHeader(header string, f *Frame) error {
	if parsePlainJSONHeader(header, f) {
		return nil
	}
	return parseAnyJSONHeader(header, f)
}

func parseAnyJSONHeader(header string, f *Frame) error {
	var h struct {
		Code    *int32            `json:"code"`
		Version int32             `json:"version"`
		Opaque  int32             `json:"opaque"`
		Flag    int32             `json:"flag"`
		Remark  string            `json:"remark"`
		Fields  map[string]string `json:"extFields"`
	}
	if err := json.Unmarshal([]byte(header), &h); err != nil {
		return fmt.Errorf("%w: its JSON header: %w", ErrMalformed, err)
	}
	// A missing code must not pass for 0, which means success.
	if h.Code == nil {
		return fmt.Errorf("%w: its JSON header has no code", ErrMalformed)
	}
	if len(h.Fields) > maxFields {
		return errTooManyFields
	}
	*f = Frame{Code: int(*h.Code), Version: int(h.Version), Opaque: h.Opaque, Flag: int(h.Flag), Remark: h.Remark}
	for _, name := range slices.Sorted(maps.Keys(h.Fields)) {
		f.Fields = append(f.Fields, Field{name, h.Fields[name]})
	}
	return nil
}

// parsePlainJSONHeader reads a header as servers write the reply to a send: known keys, no spaces
// and no escapes. It slices the header instead of copying, and reports false for anything else.
func parsePlainJSONHeader(header string, f *Frame) bool {
	in := jsonScanner{rest: header}
	hasCode := false
	in.expect('{')
	for more := true; more && !in.failed; more = in.accept(',') {
		name := in.text()
		in.expect(':')
		switch name {
		case "code":
			f.Code, hasCode = int(in.number()), true
		case "flag":
			f.Flag = int(in.number())
		case "opaque":
			f.Opaque = in.number()
		case "version":
			f.Version = int(in.number())
		case "remark":
			f.Remark = in.text()
		case "extFields":
			f.Fields = in.fields(f.Fields)
		case "language", "serializeTypeCurrentRPC":
			in.text()
		default:
			return false
		}
	}
	in.expect('}')
	return hasCode && !in.failed && in.rest == ""
}

type jsonScanner struct {
	rest   string
	failed bool
}

func (s *jsonScanner) accept(b byte) bool {
	if s.rest == "" || s.rest[0] != b {
		return false
	}
	s.rest = s.rest[1:]
	return true
}

func (s *jsonScanner) expect(b byte) {
	if !s.accept(b) {
		s.failed = true
	}
}

func (s *jsonScanner) text() string {
	s.expect('"')
	text, rest, closed := strings.Cut(s.rest, `"`)
	s.rest = rest
	if !closed || !isPlain(text) {
		s.failed = true
	}
	return text
}

// isPlain reports whether JSON may hold the text as it stands.
func isPlain(text string) bool {
	for _, r := range text {
		if r < ' ' || r == '\\' || r == utf8.RuneError {
			return false
		}
	}
	return true
}

func (s *jsonScanner) number() int32 {
	end := 0
	for end < len(s.rest) && s.rest[end] != ',' && s.rest[end] != '}' {
		end++
	}
	n, err := strconv.ParseInt(s.rest[:end], 10, 32)
	digits := strings.TrimPrefix(s.rest[:end], "-")
	s.rest = s.rest[end:]
	// ParseInt also takes a plus sign and leading zeros.
	if err != nil || digits[0] < '1' && digits != "0" {
		s.failed = true
	}
	return int32(n)
}

func (s *jsonScanner) fields(fields Fields) Fields {
	s.expect('{')
	if s.accept('}') {
		return fields
	}
	if fields == nil {
		fields = make(Fields, 0, usualFields)
	}
	for more := true; more && !s.failed; more = s.accept(',') {
		name := s.text()
		s.expect(':')
		fields = append(fields, Field{name, s.text()})
		if len(fields) > maxFields {
			s.failed = true
		}
	}
	s.expect('}')
	return fields
}
