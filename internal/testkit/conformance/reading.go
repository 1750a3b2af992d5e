package conformance

import (
	"math"
	"slices"
	"strconv"
	"strings"

	"mqgateway/internal/backend/rocketmq/wire"
)

func pulls(s *session) {
	equal(s, "end of an unknown topic", s.offset(wire.RequestMaxOffset, 0), 0)
	s.refused(s.ask(s.pull(0, 0, 1)), wire.ReplyTopicNotExist, "not exist")
	s.createTopic(3)
	s.ok(s.ask(s.batch(slices.Repeat([]wire.Entry{entry("x")}, 40)...)))
	s.ok(s.ask(with(s.batch(slices.Repeat([]wire.Entry{entry(strings.Repeat("x", 100<<10))}, 3)...), wire.SendQueue, 1)))
	s.awaitCount(0, 40)
	s.awaitCount(1, 3)
	equal(s, "oldest offset", s.offset(wire.RequestMinOffset, 0), 0)
	offsetAt := func(queue int, millis int64) int64 {
		offset, err := s.ok(s.ask(request(wire.RequestOffsetAtTime, "topic", s.topic, "queueId", queue, "timestamp", millis))).Fields.Int("offset")
		s.check(err)
		return offset
	}
	equal(s, "offset at an early time, and in an empty queue", [2]int64{offsetAt(0, 1), max(offsetAt(2, 1), 0)}, [2]int64{0, 0})
	equal(s, "whether a late time gives the end, or the last message", offsetAt(0, math.MaxInt64/2) >= 39, true)

	for _, c := range []struct{ queue, offset, limit, code, count, next, end int }{
		{0, 5, 3, wire.ReplySuccess, 3, 8, 40},
		{0, 0, 100, wire.ReplySuccess, 32, 32, 40},
		{0, 38, 32, wire.ReplySuccess, 2, 40, 40},
		{0, 40, 32, wire.ReplyPullNotFound, 0, 40, 40},
		{0, 41, 32, wire.ReplyPullOffsetMoved, 0, 40, 40},
		{0, -1, 32, wire.ReplyPullOffsetMoved, 0, 0, 40},
		{1, 0, 32, wire.ReplySuccess, 2, 2, 3},
		{2, 0, 32, wire.ReplyPullNotFound, 0, 0, 0},
		{2, 5, 32, wire.ReplyPullOffsetMoved, 0, 0, 0},
	} {
		reply := s.ask(s.pull(c.queue, c.offset, c.limit))
		records, err := wire.ParseRecords(reply.Body)
		s.check(err)
		got := c
		got.code, got.count = reply.Code, len(records)
		got.next, _ = strconv.Atoi(reply.Fields.Get("nextBeginOffset"))
		got.end, _ = strconv.Atoi(reply.Fields.Get("maxOffset"))
		equal(s, "pull", got, c)
		equal(s, "minOffset", reply.Fields.Get("minOffset"), "0")
	}

	s.refused(s.ask(s.pull(3, 0, 1)), s.invalidParameter(), "queueId[3] is illegal")
	s.setTopic(brokerA, 3, 3, wire.PermWrite)
	s.refused(s.ask(s.pull(0, 0, 1)), wire.ReplyNoPermission, "forbidden")
}

func (s *session) query(key string, fields ...any) *wire.Frame {
	s.Helper()
	return s.ask(with(request(wire.RequestQueryMessage, "topic", s.topic, "key", key, "maxNum", 32,
		"beginTimestamp", 0, "endTimestamp", int64(math.MaxInt64)), fields...))
}

func queries(s *session) {
	s.createTopic(1)
	query := s.query
	s.send("alone", wire.PropertyID, "ID-1", wire.PropertyKeys, "red blue")
	s.ok(s.ask(s.batch(entry("entry", wire.PropertyID, "ID-2", wire.PropertyKeys, "blue"), entry("last", wire.PropertyID, "ID-3"))))
	s.await("the index", func() bool { return query("ID-3").Code == wire.ReplySuccess })

	equal(s, "by id", bodies(s.records(query("ID-1", "_UNIQUE_KEY_QUERY", true))), []string{"alone"})
	equal(s, "by an entry's id", bodies(s.records(query("ID-2"))), []string{"entry"})
	equal(s, "index files ignore indexType", bodies(s.records(query("ID-2", "indexType", "K"))), []string{"entry"})
	equal(s, "by key", bodies(s.records(query("blue"))), []string{"alone", "entry"})
	equal(s, "the newest", bodies(s.records(query("blue", "maxNum", 1))), []string{"entry"})
	equal(s, "the flag lifts the limit", len(s.records(query("blue", "maxNum", 1, "_UNIQUE_KEY_QUERY", true))), 2)
	s.refused(query("blu"), wire.ReplyQueryNotFound, "can not find message")
	s.refused(query("blue", "endTimestamp", 1000), wire.ReplyQueryNotFound, "can not find message")
	s.refused(query("blue", "topic", s.topic+"-other"), wire.ReplyQueryNotFound, "can not find message")
}
