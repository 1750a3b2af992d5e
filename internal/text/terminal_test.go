package text

import "testing"

func TestLine(t *testing.T) {
	for text, want := range map[string]string{
		`{"name":"Zoë's 订单"}`:  `{"name":"Zoë's 订单"}`,
		"\x1b[2Jgone":          `\x1b[2Jgone`,
		"a\r\nb\tc\x00\x7f":    `a\r\nb\tc\x00\x7f`,
		"\u009b31m \u202eevil": `\u009b31m \u202eevil`,
		"\xff\x9b":             `\xff\x9b`,
	} {
		if got := Line(text); got != want {
			t.Errorf("Line(%q) = %s, want %s", text, got, want)
		}
	}
}

func TestPreviewCutsBetweenCharacters(t *testing.T) {
	for limit, want := range map[int]string{0: "…", 3: "a…", 4: "a订…", 7: "a订单"} {
		if got := Preview([]byte("a订单"), limit); got != want {
			t.Errorf("limit %d gives %q, want %q", limit, got, want)
		}
	}
}
