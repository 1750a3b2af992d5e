package spool

import (
	"fmt"
	"net/url"
	"strconv"
	"strings"
)

const (
	// formatVersion ends the name of every file with content, as in ".v1". So a flipped bit cannot change it.
	formatVersion = 1
	lockName      = "lock"
	ownerName     = "spool.v1"
	// maxEscapedTopic leaves room for the rest of a name within the usual 255 bytes.
	maxEscapedTopic = 210
)

// A kind says what a file holds.
type kind string

const (
	messagesKind kind = "log"
	deadKind     kind = "dead"
	cursorKind   kind = "cursor"
)

// A fileName is TOPIC.SERIAL.FIRST.KIND.v1.
type fileName struct {
	topic string
	kind  kind
	// serial is higher in each new file of the spool. It also keeps apart topics that differ only in
	// case, on a file system that ignores case.
	serial uint64
	// first is the sequence number of a segment's first record.
	first uint64
}

func (n fileName) String() string {
	return fmt.Sprintf("%s.%016x.%016x.%s.v%d", url.QueryEscape(n.topic), n.serial, n.first, n.kind, formatVersion)
}

// parseName reports whether the name is one that String gives.
func parseName(text string) (n fileName, ok bool) {
	parts := strings.Split(text, ".")
	at := len(parts) - 4
	if at < 1 {
		return n, false
	}
	// After an error the name does not come back the same.
	n.topic, _ = url.QueryUnescape(strings.Join(parts[:at], "."))
	n.serial, _ = strconv.ParseUint(parts[at], 16, 62)
	n.first, _ = strconv.ParseUint(parts[at+1], 16, 62)
	n.kind = kind(parts[at+2])
	return n, n.topic != "" && n.String() == text && (n.kind == messagesKind || n.kind == deadKind || n.kind == cursorKind)
}

// versionOf returns the format that a name ends in, or 0.
func versionOf(name string) uint64 {
	at := strings.LastIndex(name, ".v")
	if at < 0 {
		return 0
	}
	version, _ := strconv.ParseUint(name[at+2:], 10, 64) // Any other ending is no version.
	return version
}
