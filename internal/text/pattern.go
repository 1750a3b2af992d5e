// Package text reads and prints what people type: durations, topic patterns, mistyped names,
// and untrusted text on a terminal.
package text

import (
	"path"
	"regexp"
	"strings"
)

var globSyntax = regexp.MustCompile(`^[.%|a-zA-Z0-9_*?\[\]^-]+$`)

// IsTopicPattern reports whether glob is valid for path.Match, and could match a topic's name.
// Where names have no dots, a dot shows that a regular expression was meant.
func IsTopicPattern(glob string, dots bool) bool {
	_, err := path.Match(glob, "")
	return err == nil && globSyntax.MatchString(glob) && (dots || !strings.Contains(glob, "."))
}
