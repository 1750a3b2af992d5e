// Package text reads and prints what people type: durations, topic patterns, mistyped names,
// and untrusted text on a terminal.
package text

import (
	"path"
	"regexp"
)

var globSyntax = regexp.MustCompile(`^[%|a-zA-Z0-9_*?\[\]^-]+$`)

// IsTopicPattern reports whether glob is valid for path.Match, and could match a topic's name.
func IsTopicPattern(glob string) bool {
	_, err := path.Match(glob, "")
	return err == nil && globSyntax.MatchString(glob)
}
