package handlers

import (
	"slices"
	"strconv"
	"strings"

	"mqgateway/internal/text"
)

// maxEcho bounds how much of a caller's text a reply or the log repeats.
const maxEcho = 80

func shorten(text string) string {
	if len(text) > maxEcho {
		return strings.ToValidUTF8(text[:maxEcho], "") + "…"
	}
	return text
}

func quote(text string) string { return strconv.Quote(shorten(text)) }

// suggest words the mend for a name that is none of the known ones.
func suggest(name string, known []string) string {
	if len(known) == 0 {
		return "this route takes no parameters"
	}
	all := "this route takes " + strings.Join(known, ", ")
	meant := intention(shorten(name))
	if strings.HasPrefix(meant, propertyPrefix) && slices.Contains(known, "properties") {
		meant = "properties"
	}
	best, bestDistance := "", 0
	for _, candidate := range known {
		if strings.HasPrefix(candidate, propertyPrefix) && strings.HasPrefix(meant, propertyPrefix) {
			return "did you mean " + quote(meant) + "?"
		}
		distance := text.Distance(fold(meant), fold(candidate))
		if distance <= max(1, len(candidate)/3) && (best == "" || distance < bestDistance) {
			best, bestDistance = candidate, distance
		}
	}
	if best == "" {
		return all
	}
	return "did you mean " + strconv.Quote(best) + "?"
}

// intention translates the names that RocketMQ's clients and form encoders have for our fields.
func intention(name string) string {
	head, member := name, "NAME"
	if at := strings.IndexAny(name, ".["); at >= 0 {
		head, member = name[:at], strings.TrimSuffix(name[at+1:], "]")
	}
	switch fold(head) {
	case "prop", "props", "property", "properties":
		return propertyPrefix + member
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

// fold makes snake_case, kebab-case and camelCase alike.
func fold(name string) string {
	return strings.ToLower(strings.ReplaceAll(strings.ReplaceAll(name, "_", ""), "-", ""))
}
