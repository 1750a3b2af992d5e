package main

import (
	"encoding/binary"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
)

const (
	headerBytes = 240_000
	// HTTP/2 frame types.
	headersFrame, settingsFrame, continuationFrame, unknownFrame = 1, 4, 9, 32
)

// floods are the scenarios that fill memory with something other than payloads.
func floods() []scenario {
	const (
		second = time.Second
		rate   = 8 * mib
		probe  = "GET /healthz HTTP/1.1\r\nHost: localhost\r\n"
		// noBody ends a header, and announces a body that never comes.
		noBody = "Content-Length: 1\r\n\r\n"
		skip   = "batch?on_invalid=skip"
	)
	large, tiny := "X-Large: "+strings.Repeat("x", headerBytes)+"\r\n", tinyFields()
	stalled := func(callers int, ops bool, raw string) group {
		return group{callers: callers, every: second, behaviour: stall, raw: []byte(raw), ops: ops}
	}
	// A bystander is an ordinary caller that the flood must not harm.
	bystander := func(topic string) group {
		return group{callers: 1, every: second / 4, topics: []string{topic}, route: "messages", body: single(100_000), mustStore: true}
	}
	// fillBudget uses most of --max-pending-bytes.
	fillBudget := func(prefix string) group {
		return group{callers: 40, every: second, topics: numbered(prefix, 8), route: "messages", body: single(4 * mib)}
	}
	almost16MiB := body{bytes: []byte(`{"messages":[` + strings.Repeat(" ", 16*mib-100)), missing: 1}

	return []scenario{
		{name: "headers", about: "1,000 requests with a 240 kB header wait on a frozen broker", brokerRate: rate, frozen: true, groups: []group{
			{callers: 900, every: 2 * second, topics: []string{"headers"}, route: "messages", body: single(100), header: []byte(large)},
			{callers: 100, every: 2 * second, topics: []string{"headers"}, route: "messages", body: single(100), header: []byte(tiny)},
		}},
		{name: "unfinished", about: "3,000 headers of 240 kB that never end and 200 frames of 1 MiB, beside a full budget", brokerRate: rate, groups: []group{
			stalled(1000, false, probe+large), stalled(250, false, probe+tiny), stalled(500, false, unfinishedHTTP2Header()),
			stalled(1000, true, probe+large), stalled(250, true, probe+tiny),
			stalled(200, false, http2Preface()+frame(unknownFrame, 0, strings.Repeat("x", mib))),
			fillBudget("unfinished"),
		}},
		{name: "no-body", about: "600 headers of 40,000 fields, whose bodies never come", brokerRate: rate, groups: []group{
			stalled(200, false, "POST /v1/topics/no-body-0/messages HTTP/1.1\r\nHost: localhost\r\n"+tiny+noBody),
			stalled(200, false, probe+tiny+noBody), stalled(200, true, probe+tiny+noBody),
			bystander("no-body"),
		}},
		{name: "idle", about: "12,000 idle connections, beside a full budget", brokerRate: rate, groups: []group{
			stalled(5000, false, probe+"\r\n"), stalled(2000, false, ""), stalled(2000, true, probe+"\r\n"),
			stalled(2000, false, http2Preface()),
			stalled(1000, false, strings.Replace(probe, "healthz", "healthz?"+strings.Repeat("x", headerBytes), 1)+"\r\n"),
			fillBudget("idle"),
		}},
		{name: "errors", about: "40 batches at once, each 1,000 records with 20 unknown fields", brokerRate: rate, groups: []group{
			{callers: 40, every: second / 10, topics: []string{"errors-0"}, route: skip, body: invalidBatch()},
			bystander("errors"),
		}},
		{name: "unread", about: "the same batches, from callers that read no reply", brokerRate: rate, groups: []group{
			{callers: 40, every: second / 10, topics: []string{"unread-0"}, route: skip, body: invalidBatch(), behaviour: stall},
			bystander("unread"),
		}},
		{name: "cold", about: "16 stalled uploads of 16 MiB, to 4 topics that have not been used", brokerRate: rate, groups: []group{
			{callers: 16, every: second / 10, topics: numbered("cold", 4), route: "batch", body: almost16MiB, behaviour: stall},
			bystander("cold"),
		}},
	}
}

// tinyFields returns header lines with different names, which cost net/http the most memory for their size.
func tinyFields() string {
	var lines strings.Builder
	for i := int64(36 * 36); lines.Len() < headerBytes; i++ {
		lines.WriteString(strconv.FormatInt(i, 36) + ":\r\n")
	}
	return lines.String()
}

func invalidBatch() body {
	record := `{"text":"x"`
	for i := range 20 {
		record += fmt.Sprintf(`,"unknown_field_%d":1`, i)
	}
	return body{bytes: []byte(`{"messages":[` + strings.Join(slices.Repeat([]string{record + "}"}, 1000), ",") + "]}")}
}

func http2Preface() string { return "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + frame(settingsFrame, 0, "") }

// unfinishedHTTP2Header nearly reaches the size limit, and has no frame with the END_HEADERS flag.
func unfinishedHTTP2Header() string {
	field := "\x00\x01a\x74" + strings.Repeat("x", 0x74) // 120 bytes of HPACK, without indexing
	fields := strings.Repeat(field, 100)
	return http2Preface() + frame(headersFrame, 1, fields) + strings.Repeat(frame(continuationFrame, 1, fields), 16)
}

func frame(kind byte, stream uint32, payload string) string {
	length := binary.BigEndian.AppendUint32(nil, uint32(len(payload)))[1:]
	return string(binary.BigEndian.AppendUint32(append(length, kind, 0), stream)) + payload
}
