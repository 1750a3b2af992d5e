package rocketmq

import (
	"slices"
	"strings"
	"unicode"

	"mqgateway/internal/backend/rocketmq/wire"
	"mqgateway/producerpool"
)

// The bits of Encoded.Kind: the properties that are checked only when a message is sent singly.
const (
	kindAny = 1 << iota
	// kindKeys is what a compacted topic needs. It drops a batch entry without it.
	kindKeys
	// kindShardingKey makes a message FIFO at a Proxy, which treats every batch as NORMAL.
	kindShardingKey
)

// kindOf is for a message that may share a batch.
func kindOf(m *producerpool.Message, keyProperty string) int {
	kind := kindAny
	if keyProperty == wire.PropertyKeys && hasText(m.Key) || slices.ContainsFunc(m.LookupKeys, hasText) {
		kind |= kindKeys
	}
	if keyProperty == wire.PropertyShardingKey && m.Key != "" {
		kind |= kindShardingKey
	}
	return kind
}

// hasText reports whether the value has more than white space, by Java's definition.
func hasText(value string) bool {
	return strings.ContainsFunc(value, func(r rune) bool {
		noBreak := r == 0xA0 || r == 0x2007 || r == 0x202F
		return noBreak || !unicode.Is(unicode.Z, r) && (r < '\t' || r > '\r') && (r < 0x1C || r > 0x1F)
	})
}
