package text

import (
	"strings"
	"testing"
)

func TestNearest(t *testing.T) {
	known := []string{"key", "tag", "lookup_keys", "max-pending", "max-pending-bytes"}
	for name, want := range map[string]string{
		"kye": "key", "KEY": "key", "tags": "tag", "lookupKeys": "lookup_keys", "lookup-key": "lookup_keys",
		"MAX_PENDING": "max-pending", "max-pending-byte": "max-pending-bytes",
		"": "", "topic": "", strings.Repeat("key", 1000): "",
	} {
		if got, ok := Nearest(name, known); got != want || ok != (want != "") {
			t.Errorf("Nearest(%.20q) = %q, %t; want %q", name, got, ok, want)
		}
	}
}
