package publish

import (
	"slices"
	"strconv"
	"strings"

	"mqgateway/internal/text"
)

// maxEcho bounds how much of a caller's text a reply or the log repeats.
const maxEcho = 80

// Shorten cuts a caller's text to the length that a reply may repeat.
func Shorten(typed string) string {
	if len(typed) > maxEcho {
		return strings.ToValidUTF8(typed[:maxEcho], "") + "…"
	}
	return typed
}

// Quote is Shorten, in quotation marks.
func Quote(typed string) string { return strconv.Quote(Shorten(typed)) }

// suggest returns the hint for a name that is not one of the known ones.
func suggest(name string, known []string) string {
	if len(known) == 0 {
		return "this route takes no parameters"
	}
	meant := usualMeaning(Shorten(name))
	if strings.HasPrefix(meant, PropertyPrefix) {
		if slices.Contains(known, PropertyPrefix+"NAME") {
			return "did you mean " + Quote(meant) + "?"
		}
		meant = "properties"
	}
	if nearest, found := text.Nearest(meant, known); found {
		return "did you mean " + strconv.Quote(nearest) + "?"
	}
	return "this route takes " + strings.Join(known, ", ")
}

// usualMeaning translates the names that RocketMQ's clients and form encoders have for our fields.
func usualMeaning(name string) string {
	head, member := name, "NAME"
	if at := strings.IndexAny(name, ".["); at >= 0 {
		head, member = name[:at], strings.TrimSuffix(name[at+1:], "]")
	}
	switch text.Fold(head) {
	case "prop", "props", "property", "properties":
		return PropertyPrefix + member
	case "keys":
		return "lookup_keys"
	case "shardingkey", "messagegroup", "partitionkey":
		return "key"
	case "queue", "queueid":
		return "partition"
	case "delaytimelevel":
		return "delay_level"
	case "body", "payload", "data", "value", "message":
		return "text"
	case "records":
		return "messages"
	case "duration":
		return "for"
	default:
		return head
	}
}
