package body_test

import (
	"runtime"
	"strings"
	"testing"

	"mqgateway/internal/body"
)

func TestASyntaxErrorDoesNotCopyTheNamesBeforeIt(t *testing.T) {
	long := strings.Repeat("~", 1<<20)
	for name, document := range map[string]string{
		"no value":       `{"a":{"` + long + `":}}`,
		"no colon":       `{"a":"b","` + long + `" 1}`,
		"cut short":      `{"a":["b",{"` + long + `":[`,
		"escaped quotes": `{"a\\":"\":","\":` + long + `":x}`,
		"many names":     strings.Repeat(`{"`+long[:200]+`":`, 5000) + "x",
	} {
		var before, after runtime.MemStats
		var parser body.Parser
		data := []byte(document)
		runtime.ReadMemStats(&before)
		parser.Reset(data)
		parser.Value()
		err := parser.End()
		runtime.ReadMemStats(&after)
		if allocated := after.TotalAlloc - before.TotalAlloc; err == nil || len(err.Error()) > 200 || allocated > 1<<20 {
			t.Errorf("%s: allocated %d bytes for %.200v", name, allocated, err)
		}
	}
}

func TestLongNamesAndValuesAreValid(t *testing.T) {
	long := strings.Repeat("~\xff", 1<<17)
	var parser body.Parser
	value, err := parser.Find([]byte(body.BOM+`{"`+long+`":["`+long+`","\ud800"],"id":7,"id2":"`+long+`"} `), body.Pointer{"id"})
	if err != nil || string(value) != "7" {
		t.Errorf("got %q, %v", value, err)
	}
}
