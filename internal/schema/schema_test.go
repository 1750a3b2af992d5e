package schema_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"mqgateway/internal/body"
	"mqgateway/internal/schema"
)

func load(t *testing.T, text string) (*schema.Schema, error) {
	path := filepath.Join(t.TempDir(), "schema.json")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return schema.Load(path)
}

func mustLoad(t *testing.T, text string) *schema.Schema {
	t.Helper()
	s, err := load(t, text)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func plenty(int64, bool) (func(), error) { return func() {}, nil }

func later() time.Time { return time.Now().Add(time.Minute) }

func TestAnErrorGivesThePointerAndNoValue(t *testing.T) {
	s := mustLoad(t, "\uFEFF"+`{"type":"object","required":["id"],"additionalProperties":false,"$defs":{"code":{"pattern":"^[A-Z]+$"}},
		"properties":{"id":{"type":"integer","maximum":9007199254740992},"a/b":{"items":{"$ref":"#/$defs/code"}},"kind":{"anyOf":[{"const":1},{"const":2}]}}}`)
	for payload, want := range map[string]string{
		"\uFEFF" + `{"id":9007199254740992,"a/b":["A"]}` + "\r\n": "<nil>",

		`{"id":9007199254740993}`:       `at "/id": it breaks the rule "#/properties/id/maximum"`,
		`{"id":"secret"}`:               `at "/id": it has the type string, and must have integer`,
		`{}`:                            `at "/id": it is missing`,
		`{"id":1,"x":"secret"}`:         `at "/x": it is not allowed`,
		`{"id":1,"a/b":["A","secret"]}`: `at "/a~1b/1": it breaks the rule "#/$defs/code/pattern"`,
		`{"id":1,"kind":"secret"}`:      `at "/kind": it breaks the rule "#/properties/kind/anyOf"`,
		`[]`:                            `at "": it has the type array`,
		`{"id":"secret","id":1}`:        `has the name "/id" twice`,
		`{"id":1e999999}`:               `more than 400 digits at "/id"`,
		`secret`:                        "is not valid JSON after byte 0",
		`{"id":1} secret`:               "is not one whole JSON value",
		`{"id":1`:                       "is not one whole JSON value",
		strings.Repeat("[", 101):        "more than 100 levels deep",
	} {
		if got := fmt.Sprint(s.Check([]byte(payload), later(), plenty)); !strings.Contains(got, want) || strings.Contains(got, "secret") {
			t.Errorf("%s gives %s, want %s", payload, got, want)
		}
	}
}

func TestEachDraftKeepsItsRules(t *testing.T) {
	for text, fits := range map[string]bool{
		`{"$schema":"http://json-schema.org/draft-04/schema#","definitions":{"a":{"maxLength":1}},"$ref":"#/definitions/a"}`: false,
		`{"$schema":"http://json-schema.org/draft-07/schema#","format":"date"}`:                                              false,
		`{"$schema":"https://json-schema.org/draft/2020-12/schema","$id":"https://example.test/a","format":"date"}`:          true,

		`true`: true, `false`: false, `{"not":{"type":"string"}}`: false,
	} {
		if err := mustLoad(t, text).Check([]byte(`"no date"`), later(), plenty); (err == nil) != fits {
			t.Errorf("%s gives %v", text, err)
		}
	}
}

func TestAnUnusableFileIsExplained(t *testing.T) {
	for text, want := range map[string]string{
		``:                                  "is not JSON",
		`{"type":"text"}`:                   "is not a JSON Schema",
		`{"pattern":"(?=a)"}`:               "is not a JSON Schema",
		`{"$ref":"#/$defs/absent"}`:         "is not a JSON Schema",
		`{"$ref":"http://127.0.0.1:1/a"}`:   `refers to "http://127.0.0.1:1/a"`,
		`{"items":{"$ref":"schema.json"}}`:  `refers to "schema.json"`,
		`{"$schema":"http://127.0.0.1:1/"}`: "loads nothing else",
	} {
		if _, err := load(t, text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gives %v, want %s", text, err, want)
		}
	}
}

func numbered(format string, count int) string {
	items := make([]string, count)
	for i := range items {
		items[i] = fmt.Sprintf(format, i)
	}
	return "[" + strings.Join(items, ",") + "]"
}

// Without the deadline, each of these checks would take a minute or more.
func TestACheckEndsAtItsDeadline(t *testing.T) {
	for text, payload := range map[string]string{
		`{"type":"array","anyOf":[{"items":{"$ref":"#"}},{"items":{"$ref":"#"}}]}`: strings.Repeat("[", 90) + "0" + strings.Repeat("]", 90),
		`{"items":{"enum":` + numbered("%d", 20_000) + `}}`:                        numbered("-1%d", 10_000),
		`{"pattern":"` + strings.Repeat("[ab]{1,1000}", 5) + `c"}`:                 `"` + strings.Repeat("a", 1<<20) + `"`,
	} {
		s := mustLoad(t, text)
		for range 5 {
			if err := s.Check([]byte(payload), time.Now().Add(50*time.Millisecond), plenty); !errors.Is(err, body.ErrDeadline) {
				t.Fatalf("%.50s gives %v", text, err)
			}
		}
		if err := s.Check([]byte("[]"), later(), plenty); err != nil {
			t.Error(err)
		}
	}
}

// These are the rules that the gateway takes out of the library's hands.
func TestChoicesPatternsAndUniqueItems(t *testing.T) {
	long := strings.Repeat("ä", 300)
	for _, c := range []struct{ schema, fits, breaks string }{
		{`{"enum":[1,"a"]}`, `1.0`, `"1"`},
		{`{"oneOf":[{"type":"integer"},{"minimum":2}]}`, `1`, `2`},
		{`{"anyOf":[{"properties":{"a":true}}],"unevaluatedProperties":false}`, `{"a":1}`, `{"b":1}`},
		{`{"not":{"anyOf":[{"const":1}]}}`, `2`, `1`},
		{`{"$dynamicAnchor":"n","anyOf":[{"type":"null"},{"type":"array","items":{"$dynamicRef":"#n"}}]}`, `[[null]]`, `[[1]]`},
		{`{"$schema":"http://json-schema.org/draft-04/schema#","oneOf":[{"enum":[1]}]}`, `1`, `2`},
		{`{"pattern":"^ä+$"}`, `"` + long + `"`, `"` + long + `a"`},
		{`{"patternProperties":{"^ä+$":false}}`, `{"a":1}`, `{"` + long + `":1}`},
		{`{"uniqueItems":true}`, `[1,-1,"1",[1],[[1]],[[],1],["a","b"],["ab"],{"a":"b"},null,"<nil>",true]`, `[{"a":10,"b":[]},{"b":[],"a":1e1}]`},
	} {
		s := mustLoad(t, c.schema)
		if err := s.Check([]byte(c.fits), later(), plenty); err != nil {
			t.Errorf("%s refuses %s: %v", c.schema, c.fits, err)
		}
		if err := s.Check([]byte(c.breaks), later(), plenty); !strings.Contains(fmt.Sprint(err), "it breaks the rule") {
			t.Errorf("%s gives %v for %s", c.schema, err, c.breaks)
		}
	}
}

func TestManyAlternativesTakeNoMoreMemory(t *testing.T) {
	s := mustLoad(t, `{"items":{"anyOf":`+numbered(`{"const":"c%d"}`, 300)+`}}`)
	live := func() int64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	var reserved, most int64
	before, done := live(), make(chan error, 1)
	go func() {
		done <- s.Check([]byte(numbered(`"%d"`, 3000)), later(), func(bytes int64, _ bool) (func(), error) {
			reserved += bytes
			return func() {}, nil
		})
	}()
	for len(done) == 0 {
		most = max(most, live()-before)
	}
	// What is allocated during a collection counts as live. An error for each alternative would take 100 MB.
	if err := <-done; most > reserved+30<<20 || !strings.Contains(fmt.Sprint(err), `at "/0"`) {
		t.Errorf("%d bytes were live, and %d reserved; got %v", most, reserved, err)
	}
}

func TestACheckReservesWhatItKeepsInMemory(t *testing.T) {
	s := mustLoad(t, `{"items":{"type":"string"}}`)
	for _, element := range []string{`0`, `{}`, `{"a":0}`, `[0]`} {
		payload := []byte("[" + strings.Repeat(element+",", 20_000) + "0]")
		var reserved, released int64
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		err := s.Check(payload, later(), func(bytes int64, needed bool) (func(), error) {
			if !needed {
				return nil, errors.New("no room")
			}
			reserved += bytes
			return func() { released += bytes }, nil
		})
		runtime.ReadMemStats(&after)
		// About half of what is allocated is garbage at once.
		if allocated := int64(after.TotalAlloc - before.TotalAlloc); allocated > 4*reserved || released != reserved || !strings.Contains(fmt.Sprint(err), "lacked the memory") {
			t.Errorf("%s: %d bytes were allocated, %d reserved and %d released; got %v", element, allocated, reserved, released, err)
		}
	}
}
