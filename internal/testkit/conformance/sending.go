package conformance

import (
	"strconv"
	"strings"
	"time"

	"mqgateway/internal/backend/rocketmq/wire"
)

const (
	maxMessageBytes = 4 << 20
	illegalRemark   = "the message is illegal"
)

func singleSend(s *session) {
	s.createTopic(2)
	s.ok(s.ask(s.single("first", wire.SendQueue, 1)))
	const body = "\xff\x00\x01 not really compressed"
	sent := []string{wire.PropertyID, "ID-1", wire.PropertyTags, "paid", "city", "Zürich 订单"}
	before := time.Now().UnixMilli()
	reply := s.ok(s.ask(s.single(body, wire.SendQueue, 1, wire.SendFlag, -7, wire.SendSysFlag, wire.SysFlagZstd,
		wire.SendProperties, properties("city", "overridden", "empty", "", "WAIT", "true")+properties(sent...))))
	equal(s, "queueId", reply.Fields.Get("queueId"), "1")
	equal(s, "queueOffset", reply.Fields.Get("queueOffset"), "1")
	equal(s, "transactionId", reply.Fields.Get("transactionId"), byLine(s.Target, "", "ID-1"))
	equal(s, "MSG_REGION", reply.Fields.Get("MSG_REGION"), "DefaultRegion")
	equal(s, "TRACE_ON", reply.Fields.Get("TRACE_ON"), "true")

	records := s.read(1, 2)
	equal(s, "the broker made an id", wire.ParseProperties(records[0].Properties)[wire.PropertyID] != "", s.is5x())
	got := records[1]
	equal(s, "body", string(got.Body), body)
	equal(s, "topic", got.Topic, s.topic)
	equal(s, "queue, offset, flag and sysFlag", []int{got.Queue, int(got.QueueOffset), int(got.Flag), got.SysFlag}, []int{1, 1, -7, wire.SysFlagZstd})
	equal(s, "born at", got.BornAt, bornAt)
	equal(s, "stored just now", got.StoredAt >= before && got.StoredAt <= time.Now().UnixMilli(), true)
	equal(s, "store host", got.StoreHost.String(), s.brokers[brokerA])
	equal(s, "msgId", reply.Fields.Get("msgId"), wire.OffsetID(got.StoreHost, got.LogOffset))
	equal(s, "properties", wire.ParseProperties(got.Properties), s.stored(append(sent, byLine(s.Target, nil, []string{"WAIT", "true"})...)...))

	s.send("again", wire.PropertyID, "ID-1")
	s.send("again", wire.PropertyID, "ID-1")
	equal(s, "a repeated id is stored again", bodies(s.read(0, 2)), []string{"again", "again"})
}

func queueIDs(s *session) {
	to := func(queue int) *wire.Frame { return s.ask(s.single("x", wire.SendQueue, queue)) }
	for _, counts := range [][2]int{{1, 3}, {3, 1}} {
		s.setTopic(brokerA, counts[0], counts[1], readWrite)
		s.ok(to(2))
		s.refused(to(3), s.invalidParameter(), queueRefusal)
		s.refused(s.ask(with(s.batch(entry("x")), wire.SendQueue, 3)), s.invalidParameter(), queueRefusal)
	}
	equal(s, "a negative id picks a write queue", s.ok(to(-1)).Fields.Get("queueId"), "0")

	s.setTopic(brokerA, 1, 1, wire.PermRead)
	s.send("the write bit is not checked")
}

func sizeLimits(s *session) {
	s.createTopic(2)
	largest := strings.Repeat("x", maxMessageBytes)
	s.refused(s.ask(s.single(largest+"x")), wire.ReplyMessageIllegal, illegalRemark)
	s.send(largest)

	s.refused(s.ask(s.batch(entry(largest[wire.EntryOverhead-1:]))),
		byLine(s.Target, wire.ReplyMessageIllegal, wire.ReplySystemError), byLine(s.Target, illegalRemark, "size exceeded"))
	s.ok(s.ask(s.batch(entry(largest[wire.EntryOverhead:]))))

	// The limit counts what the broker adds.
	padded := func(total int) []string {
		return []string{wire.PropertyID, "I", "p", largest[:total-len(properties(wire.PropertyID, "I", "p", ""))]}
	}
	s.refused(s.ask(s.single("x", wire.SendProperties, properties(padded(wire.MaxStoredPropertyBytes-10)...))), wire.ReplyMessageIllegal, illegalRemark)
	s.send("x", padded(32000)...)
	s.ok(s.ask(s.batch(entry("x", padded(32000)...))))

	records := s.read(0, 4)
	equal(s, "body sizes", []int{len(records[0].Body), len(records[1].Body)}, []int{maxMessageBytes, maxMessageBytes - wire.EntryOverhead})
	for _, r := range records[2:] {
		equal(s, "properties", wire.ParseProperties(r.Properties), s.stored(padded(32000)...))
	}

	s.refused(s.ask(s.single("", wire.SendQueue, 1)), byLine(s.Target, wire.ReplySuccess, wire.ReplySystemError), byLine(s.Target, "", "NullPointerException"))
	s.ok(s.ask(with(s.batch(entry("")), wire.SendQueue, 1)))
	equal(s, "empty bodies", bodies(s.read(1, byLine(s.Target, 2, 1))), byLine(s.Target, []string{"", ""}, []string{""}))
}

func missingFields(s *session) {
	s.createTopic(1)
	s.refused(s.ask(s.single("x", wire.SendQueue, "")), wire.ReplySystemError, "")
	equal(s, "the next offset", s.send("x").Fields.Get("queueOffset"), "0")
}

func batches(s *session) {
	s.createTopic(1)
	s.send("alone")
	sent := [][]string{{wire.PropertyID, "A", wire.PropertyTags, "t"}, {wire.PropertyID, "B", wire.PropertyDelayLevel, "18"}, nil}
	entries := []wire.Entry{entry("a", sent[0]...), entry("b", sent[1]...), entry("c")}
	entries[0].Properties = entries[0].Properties[:len(entries[0].Properties)-1] // the last separator is optional
	for i := range entries {
		entries[i].Flag = int32(10 + i)
	}
	for round, code := range []int{wire.RequestSend, wire.RequestSendBatch} {
		f := with(s.batch(entries...), wire.SendSysFlag, wire.SysFlagZlib)
		f.Code = code
		reply, first := s.ok(s.ask(f)), 1+3*round
		equal(s, "queueOffset", reply.Fields.Get("queueOffset"), strconv.Itoa(first))
		records := s.read(0, first+3)[first:]
		equal(s, "bodies", bodies(records), []string{"a", "b", "c"})
		var ids []string
		for i, r := range records {
			equal(s, "properties", wire.ParseProperties(r.Properties), s.stored(sent[i]...))
			equal(s, "offset, flag and sysFlag", []int{int(r.QueueOffset), int(r.Flag), r.SysFlag}, []int{first + i, 10 + i, wire.SysFlagZlib})
			ids = append(ids, wire.OffsetID(r.StoreHost, r.LogOffset))
		}
		equal(s, "msgId", reply.Fields.Get("msgId"), strings.Join(ids, ","))
	}
}

func batchHeaders(s *session) {
	s.createTopic(1)
	pair := func(fields ...any) *wire.Frame {
		return with(s.batch(entry("a", wire.PropertyID, "A"), entry("b", wire.PropertyID, "B")), fields...)
	}
	s.refused(s.ask(pair(wire.SendProperties, properties(wire.PropertyDelayLevel, "1"))), wire.ReplyMessageIllegal, illegalRemark)

	s.ok(s.ask(pair(wire.SendProperties, properties(wire.PropertyID, "HEADER"))))
	for _, r := range s.read(0, 2) {
		equal(s, "the header's properties win", wire.ParseProperties(r.Properties), s.stored(wire.PropertyID, "HEADER"))
	}

	unmarked := pair(wire.SendBatch, "")
	unmarked.Code = wire.RequestSendBatch
	s.ok(s.ask(unmarked))
	equal(s, "without m, a batch is one message", s.read(0, 3)[2].Body, unmarked.Body)
}

// delays sends everything at once, so that the case waits only once.
func delays(s *session) {
	s.createTopic(4)
	start := time.Now()
	for queue, sent := range [][]string{
		{wire.PropertyDelayLevel, "1", wire.PropertyTimerDelay, "3600000"},
		{"TIMER_DELAY_SEC", "1", wire.PropertyTimerDelay, "3600000"},
		{wire.PropertyTimerDelay, "1000", wire.PropertyTimerDeliver, strconv.FormatInt(start.Add(time.Hour).UnixMilli(), 10)},
		{wire.PropertyTimerDeliver, strconv.FormatInt(start.Add(3*time.Second).UnixMilli(), 10)}, // Not yet due when it arrives.
	} {
		reply := s.ok(s.ask(s.single("later", wire.SendQueue, queue, wire.SendProperties, properties(sent...))))
		equal(s, "queueId", reply.Fields.Get("queueId"), strconv.Itoa(queue))
	}
	for queue := range 4 {
		record := s.read(queue, 1)[0]
		got := wire.ParseProperties(record.Properties)
		if queue > 0 && !s.is5x() {
			equal(s, "4.9 has no timers", got["REAL_TOPIC"], "")
			continue
		}
		equal(s, "REAL_TOPIC and REAL_QID", []string{got["REAL_TOPIC"], got["REAL_QID"]}, []string{s.topic, strconv.Itoa(queue)})
		if waited := record.StoredAt - start.UnixMilli(); waited < 1000 {
			s.Errorf("the message in queue %d arrived after %d ms, want a second or more", queue, waited)
		}
	}
}

func timerRules(s *session) {
	s.createTopic(1)
	try := func(name, value string) *wire.Frame {
		return s.ask(s.single(value, wire.SendProperties, properties(name, value)))
	}
	s.refused(try(wire.PropertyDelayLevel, "soon"), wire.ReplySystemError, "NumberFormatException")
	s.ok(try(wire.PropertyDelayLevel, "99"))
	s.ok(try(wire.PropertyDelayLevel, "0"))
	s.ok(try(wire.PropertyTimerDeliver, "1"))
	s.ok(try("TIMER_DELAY_SEC", "259200"))
	for _, value := range []string{"259210", "soon"} {
		s.refused(try("TIMER_DELAY_SEC", value), byLine(s.Target, wire.ReplySuccess, wire.ReplyMessageIllegal), byLine(s.Target, "", "timer message illegal"))
	}
	want := byLine(s.Target, []string{"0", "1", "259200", "259210", "soon"}, []string{"0", "1"})
	equal(s, "delivered at once", bodies(s.read(0, len(want))), want)
}
