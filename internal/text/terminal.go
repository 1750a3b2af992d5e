package text

import (
	"fmt"
	"strconv"
	"strings"
	"unicode/utf8"
)

// Line returns text as one line that cannot move the cursor, recolour or reorder anything.
// Control and formatting characters and invalid UTF-8 become Go escapes; all else is kept.
func Line(text string) string {
	var line strings.Builder
	for len(text) > 0 {
		r, size := utf8.DecodeRuneInString(text)
		switch {
		case r == utf8.RuneError && size == 1:
			fmt.Fprintf(&line, `\x%02x`, text[0])
		case strconv.IsGraphic(r):
			line.WriteString(text[:size])
		default:
			line.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		}
		text = text[size:]
	}
	return line.String()
}

// Preview is the Line of at most limit bytes of data, with an ellipsis if more follow.
func Preview(data []byte, limit int) string {
	if len(data) <= limit {
		return Line(string(data))
	}
	end := limit
	for end > 0 && limit-end < utf8.UTFMax-1 && !utf8.RuneStart(data[end]) {
		end--
	}
	return Line(string(data[:end])) + "…"
}
