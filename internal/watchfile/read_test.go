package watchfile

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestReadSecret(t *testing.T) {
	for name, test := range map[string]struct{ content, problem string }{
		"clean":        {content: "p w"},
		"newline":      {content: "p w\n"},
		"BOM and CRLF": {content: "\ufeffp w\r\n\r\n"},
		"UTF-16":       {content: "\xff\xfep\x00 \x00w\x00\r\x00\n\x00"},
		"empty":        {"\n", "is empty"},
		"two lines":    {"p w\nmore", "several lines"},
		"huge":         {strings.Repeat("p w", maxBytes), "larger than 1MiB"},
	} {
		path := filepath.Join(t.TempDir(), "secret")
		if err := os.WriteFile(path, []byte(test.content), 0o600); err != nil {
			t.Fatal(err)
		}
		got, err := ReadSecret(path)
		if test.problem == "" && (err != nil || got != "p w") {
			t.Errorf("%s: got %q, %v", name, got, err)
		}
		if test.problem != "" && (err == nil || !strings.Contains(err.Error(), test.problem) || strings.Contains(err.Error(), "p w")) {
			t.Errorf("%s: got error %v, want %q and no secret", name, err, test.problem)
		}
	}
}
