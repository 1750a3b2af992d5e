package conformance

import (
	"encoding/json"
	"strconv"
	"time"

	"mqgateway/internal/backend/rocketmq/wire"
)

const (
	commit, rollback = wire.SysFlagCommitted, wire.SysFlagRolledBack
	checkInterval    = time.Second
	maxChecks        = 4
)

// TransactionSettings returns the broker settings that RunTransactions needs. With them a broker checks
// every second, and gives up after four checks.
func TransactionSettings() map[string]string {
	return map[string]string{
		wire.SettingCheckInterval: strconv.FormatInt(checkInterval.Milliseconds(), 10), wire.SettingCheckAfter: "500",
		wire.SettingMaxChecks: strconv.Itoa(maxChecks), wire.SettingRecall: "true", wire.SettingTraceTopic: "true",
		// 5.x must write its decisions down before the next scan, or it asks again.
		"transactionOpBatchInterval": "100",
	}
}

// sendHalf uses the topic's name as the group, and returns the request that commits it.
func (s *session) sendHalf(body, id string) *wire.Frame {
	s.Helper()
	reply := s.ok(s.ask(s.single(body, wire.SendSysFlag, wire.SysFlagPrepared, wire.SendBornAt, time.Now().UnixMilli(), wire.SendProperties,
		properties(wire.PropertyID, id, wire.PropertyTransactional, "true", wire.PropertyGroup, s.topic, "colour", "red"))))
	logOffset, err := wire.LogOffsetOf(reply.Fields.Get("msgId"))
	s.check(err)
	return s.end(reply.Fields.Get("queueOffset"), logOffset, id)
}

func (s *session) end(queueOffset, logOffset any, id string) *wire.Frame {
	return request(wire.RequestEndTransaction, wire.EndGroup, s.topic, wire.EndQueueOffset, queueOffset, wire.EndLogOffset, logOffset,
		wire.EndDecision, commit, "fromTransactionCheck", false, "msgId", id, "topic", s.topic)
}

func halfMessages(s *session) {
	s.createTopic(1)
	twice, overridden, dropped := s.sendHalf("twice", "ID-1"), s.sendHalf("overridden", "ID-2"), s.sendHalf("dropped", "ID-3")
	s.send("plain")
	equal(s, "before the commits", bodies(s.read(0, 1)), []string{"plain"})
	query := request(wire.RequestQueryMessage, "topic", s.topic, "key", "ID-1", "maxNum", 8, "beginTimestamp", 0, "endTimestamp", int64(1)<<62)
	s.refused(s.ask(query), wire.ReplyQueryNotFound, "")

	viewed := s.records(s.ask(request(wire.RequestViewMessage, "topic", s.topic, "offset", twice.Fields.Get(wire.EndLogOffset))))
	equal(s, "the viewed topic", viewed[0].Topic, wire.HalfTopic)
	equal(s, "the viewed id", wire.ParseProperties(viewed[0].Properties)[wire.PropertyID], "ID-1")

	s.ok(s.ask(with(dropped, wire.EndDecision, rollback)))
	s.ok(s.ask(with(overridden, wire.EndDecision, rollback)))
	s.ok(s.ask(with(overridden, wire.EndDecision, commit)))
	s.ok(s.ask(twice))
	s.ok(s.ask(with(twice, "msgId", "ANOTHER-ID")))
	s.ok(s.ask(with(twice, wire.EndDecision, rollback)))
	records := s.read(0, 4)
	equal(s, "after the commits", bodies(records), []string{"plain", "overridden", "twice", "twice"})
	equal(s, "sysFlag", records[3].SysFlag&wire.SysFlagRolledBack, commit)
	seen := wire.ParseProperties(records[3].Properties)
	equal(s, "properties", []string{seen[wire.PropertyID], seen["colour"], seen[wire.PropertyGroup]}, []string{"ID-1", "red", s.topic})
	s.await("the committed message in the index", func() bool { return s.ask(query).Code == wire.ReplySuccess })
}

func wrongEnds(s *session) {
	const beyondTheLog = int64(1) << 40
	s.createTopic(1)
	s.refused(s.ask(with(s.sendHalf("a", "ID-1"), wire.EndGroup, "other")), wire.ReplySystemError, "producer group wrong")
	s.refused(s.ask(with(s.sendHalf("b", "ID-2"), wire.EndQueueOffset, beyondTheLog)), wire.ReplySystemError, "offset wrong")
	s.refused(s.ask(s.end(0, beyondTheLog, "ID-3")), wire.ReplySystemError, "Find prepared transaction")
	s.refused(s.ask(request(wire.RequestViewMessage, "topic", s.topic, "offset", beyondTheLog)), wire.ReplySystemError, "can not find message by the offset")
	s.send("plain")
	equal(s, "the topic", bodies(s.read(0, 1)), []string{"plain"})
}

// A check is a broker's question, with the request that answers it by a commit.
type check struct {
	id     string
	count  int
	answer *wire.Frame
}

// listen registers the group, and returns a function that waits for the next check.
func (s *session) listen() (next func() check) {
	s.Helper()
	frames := make(chan *wire.Frame, 100)
	conn := wire.NewListeningConn(s.dial(s.brokers[brokerA]), awaitTimeout, func(f *wire.Frame) { frames <- f })
	s.Cleanup(conn.Close)
	heartbeat := request(wire.RequestHeartbeat)
	heartbeat.Body, _ = json.Marshal(wire.Heartbeat{ClientID: s.topic, Producers: []wire.ProducerGroup{{Name: s.topic}}})
	reply, err := conn.Call(s.Context(), heartbeat, func() {})
	s.check(err)
	s.ok(reply)
	return func() check {
		s.Helper()
		var f *wire.Frame
		select {
		case f = <-frames:
		case <-time.After(awaitTimeout):
			s.Fatal("no check came")
		}
		records, err := wire.ParseRecords(f.Body)
		s.check(err)
		equal(s, "the check", []any{f.Code, f.IsOneWay(), len(records), records[0].Topic}, []any{wire.RequestCheckTransaction, true, 1, s.topic})
		seen := wire.ParseProperties(records[0].Properties)
		count, _ := strconv.Atoi(seen[wire.PropertyCheckCount])
		return check{seen[wire.PropertyID], count, s.end(f.Fields.Get(wire.EndQueueOffset), f.Fields.Get(wire.EndLogOffset), seen[wire.PropertyID])}
	}
}

func checks(s *session) {
	next := s.listen()
	sent := s.sendHalf("asked", "ID-1")
	equal(s, "the first count", next().count, 1)

	// A commit with older offsets is stored, and the checks go on.
	s.ok(s.ask(sent))
	second := next()
	equal(s, "the second check", []any{second.id, second.count}, []any{"ID-1", 2})
	s.ok(s.ask(with(second.answer, wire.EndDecision, rollback)))

	// The checks of another message show that those of the first have ended.
	s.sendHalf("clock", "ID-2")
	equal(s, "later checks", []string{next().id, next().id, next().id}, []string{"ID-2", "ID-2", "ID-2"})
	equal(s, "the topic", bodies(s.read(0, 1)), []string{"asked"})
}

func givingUp(s *session) {
	next := s.listen()
	sent := s.sendHalf("late", "ID-1")
	for count := 1; count <= maxChecks; count++ {
		equal(s, "the count", next().count, count)
	}
	s.sendHalf("clock", "ID-2")
	equal(s, "later checks", []string{next().id, next().id}, []string{"ID-2", "ID-2"})
	s.ok(s.ask(sent))
	equal(s, "the topic", bodies(s.read(0, 1)), []string{"late"})
}

func (s *session) sendTimed(body, id string, delay time.Duration) (recall *wire.Frame) {
	s.Helper()
	reply := s.send(body, wire.PropertyID, id, wire.PropertyTimerDelay, strconv.FormatInt(delay.Milliseconds(), 10))
	return request(wire.RequestRecall, "topic", s.topic, wire.FieldRecallHandle, reply.Fields.Get(wire.FieldRecallHandle))
}

func recallIsOff(s *session) {
	s.createTopic(1)
	s.refused(s.ask(s.sendTimed("later", "ID-1", time.Hour)), byLine(s.Target, wire.ReplyNotSupported, wire.ReplyNoPermission),
		byLine(s.Target, "not supported", "operation is forbidden"))
}

func recall(s *session) {
	withdrawn, kept := s.sendTimed("withdrawn", "ID-1", 3*time.Second), s.sendTimed("kept", "ID-2", 4*time.Second)
	if !s.is5x() {
		equal(s, "the handle", withdrawn.Fields.Get(wire.FieldRecallHandle), "")
		return
	}
	handle, err := wire.ParseRecallHandle(withdrawn.Fields.Get(wire.FieldRecallHandle))
	s.check(err)
	equal(s, "the handle", []string{handle.Topic, handle.Broker, handle.ID, handle.String()},
		[]string{s.topic, brokerA, "ID-1", withdrawn.Fields.Get(wire.FieldRecallHandle)})
	s.ok(s.ask(withdrawn))
	s.ok(s.ask(withdrawn))
	handle.ID = "NEVER-SENT"
	s.ok(s.ask(with(withdrawn, wire.FieldRecallHandle, handle.String())))
	s.refused(s.ask(with(withdrawn, wire.FieldRecallHandle, "junk")), wire.ReplyIllegalOperation, "")

	equal(s, "the topic", bodies(s.read(0, 1)), []string{"kept"})
	s.await("a late recall's refusal", func() bool { return s.ask(kept).Code != wire.ReplySuccess })
	s.refused(s.ask(kept), wire.ReplyIllegalOperation, "timestamp invalid")
	equal(s, "the handle of a delay level", s.send("level", wire.PropertyDelayLevel, "18").Fields.Get(wire.FieldRecallHandle), "")
}
