package body_test

import (
	"bytes"
	"encoding/json"
	"strconv"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"mqgateway/internal/body"
)

// FuzzFind follows a pointer into a document, and reads what it finds as text, as encoding/json would.
func FuzzFind(f *testing.F) {
	f.Add(`{"order":{"id":"a\u00e9\n\ud83d\ude00","n":1.50}}`, "/order/id")
	f.Add("\uFEFF"+` {"a/b":[true,{"~":-1e400}]}`+"\r\n", "/a~1b/1/~0")
	f.Add(`{"a":1,"\u0061":2}`, "/a")
	f.Add(`["\ud800", null]`, "/0")
	f.Add(`{"a":1,"b":}`, "/a")
	f.Add(`{"a":null} x`, "")
	f.Fuzz(func(t *testing.T, document, path string) {
		pointer, ok := body.ParsePointer(path)
		// encoding/json reads all broken text as U+FFFD, and so cannot tell such names apart.
		if !ok || strings.ContainsRune(path, utf8.RuneError) {
			return
		}
		var parser body.Parser
		found, err := parser.Find([]byte(document), pointer)
		clean := bytes.TrimRightFunc([]byte(strings.TrimPrefix(document, body.BOM)), unicode.IsSpace)
		if !json.Valid(clean) {
			if err == nil {
				t.Fatalf("found %q in what is not JSON", found)
			}
			return
		}
		matches := follow(t, bytes.TrimSpace(clean), pointer)
		if (err != nil) != (len(matches) > 1) {
			t.Fatalf("got %q, %v; encoding/json finds %q", found, err, matches)
		}
		var want []byte
		if len(matches) == 1 && string(matches[0]) != "null" {
			want = matches[0]
		}
		if !bytes.Equal(found, want) {
			t.Fatalf("found %q, want %q", found, want)
		}

		var text string
		if json.Unmarshal(want, &text) != nil {
			return
		}
		got, err := parser.Unquote(found)
		if err == nil && string(got) != text || err != nil && !strings.ContainsRune(text, utf8.RuneError) {
			t.Fatalf("the text is %q, %v; want %q", got, err, text)
		}
	})
}

// follow returns every value that the pointer names, of which a repeated name makes several.
func follow(t *testing.T, value []byte, pointer []string) (matches [][]byte) {
	t.Helper()
	if len(pointer) == 0 {
		return [][]byte{value}
	}
	if value[0] != '{' && value[0] != '[' {
		return nil
	}
	decoder := json.NewDecoder(bytes.NewReader(value))
	_, err := decoder.Token()
	for i := 0; err == nil && decoder.More(); i++ {
		var name json.Token = strconv.Itoa(i)
		if value[0] == '{' {
			if name, err = decoder.Token(); err != nil {
				break
			}
		}
		var child json.RawMessage
		if err = decoder.Decode(&child); err == nil && name == pointer[0] {
			matches = append(matches, follow(t, child, pointer[1:])...)
		}
	}
	if err != nil {
		t.Fatal(err)
	}
	return matches
}
