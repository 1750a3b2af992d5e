package body_test

import (
	"encoding/json"
	"errors"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"mqgateway/internal/body"
)

// tooLong stands for a record that was passed over. No record looks like it: it is neither a line nor an element.
const tooLong = "\ntoo long"

// FuzzRecords cuts its input into lines and into elements. Each ~ in it stands for stretch bytes,
// so that a short input can pass the window.
func FuzzRecords(f *testing.F) {
	f.Add("a\r\n\nlonger line\nlast", uint16(8), uint16(1))
	f.Add("\uFEFF"+` [1, "a\"],\\", {"b":[{}, "]"]} ,null,-2e3]`+"\n", uint16(12), uint16(1))
	f.Add(`["~\n",`+"\n"+`"~~",2]`, uint16(50_000), uint16(body.Window))
	for _, broken := range []string{`[1,]`, `[1 2]`, `["a"`, `[]x`, `{}`, ` `, "\xef", "\xef\xbb[1]", "\xef \xbb\xbf[1]"} {
		f.Add(broken, uint16(100), uint16(1))
	}
	f.Fuzz(func(t *testing.T, input string, limit, stretch uint16) {
		input = strings.Replace(input, "~", strings.Repeat("x", int(stretch)), 3)
		within := func(record string) string {
			if len(record) > int(limit) {
				return tooLong
			}
			return record
		}

		var want []string
		for line := range strings.Lines(input) {
			want = append(want, within(line))
		}
		if got, end := cut(t, body.Lines, input, int(limit)); !errors.Is(end, io.EOF) || !slices.Equal(got, want) {
			t.Fatalf("the lines are %.80q, %v; want %.80q", got, end, want)
		}

		got, end := cut(t, body.Elements, input, int(limit))
		const blanks = " \t\r\n"
		document := []byte(strings.Trim(strings.TrimPrefix(strings.TrimLeft(input, blanks), "\uFEFF"), blanks))
		var elements []json.RawMessage
		if len(document) > 0 && (document[0] != '[' || json.Unmarshal(document, &elements) != nil) {
			if errors.Is(end, io.EOF) && !slices.ContainsFunc(got, func(element string) bool { return !json.Valid([]byte(element)) }) {
				t.Fatalf("what is no JSON array passes for the elements %.80q", got)
			}
			return
		}
		want = nil
		for _, element := range elements {
			want = append(want, within(string(element)))
		}
		if !errors.Is(end, io.EOF) || !slices.Equal(got, want) {
			t.Fatalf("the elements are %.80q, %v; encoding/json reads %.80q", got, end, want)
		}
	})
}

// cut requires the same records whether the input comes at once or byte by byte, and memory asked for before it is used.
func cut(t *testing.T, open func(io.Reader, int, body.Memory) *body.Reader, input string, limit int) ([]string, error) {
	t.Helper()
	read := func(from io.Reader) (all []string, end error) {
		granted := 0
		reader := open(from, limit, counter{&granted})
		for ; ; granted = 0 {
			record, err := reader.Next()
			switch {
			case granted > limit || len(record) > max(granted, body.Window):
				t.Fatalf("a record of %d bytes asked for %d, with a limit of %d", len(record), granted, limit)
			case errors.Is(err, body.ErrTooLong):
				all = append(all, tooLong)
			case err != nil:
				return all, err
			default:
				all = append(all, string(record))
			}
		}
	}
	all, end := read(strings.NewReader(input))
	if trickled, trickledEnd := read(iotest.OneByteReader(strings.NewReader(input))); !slices.Equal(trickled, all) || !errors.Is(trickledEnd, end) {
		t.Fatalf("byte by byte: %.80q, %v; at once: %.80q, %v", trickled, trickledEnd, all, end)
	}
	return all, end
}

type counter struct{ bytes *int }

func (c counter) Grow(bytes int64) error {
	*c.bytes += int(bytes)
	return nil
}
