package conformance

import (
	"fmt"
	"math"
	"strconv"
	"time"

	"mqgateway/internal/backend/rocketmq/wire"
)

// ExclusiveSettings returns the broker settings that RunExclusive needs, besides autoCreateTopicEnable=false.
func ExclusiveSettings(version int) map[string]string {
	settings := map[string]string{wire.SettingDelayLevels: "1d 1s", wire.SettingIndex: "false"}
	if version >= wire.Version500 {
		settings[wire.SettingMaxTimer], settings["enableSlaveActingMaster"] = "1728000", "true"
	}
	return settings
}

func (s *session) settings() map[string]string {
	s.Helper()
	return wire.ParseSettings(s.ok(s.ask(request(wire.RequestBrokerConfig))).Body)
}

func stockSettings(s *session) {
	told := s.settings()
	for name, want := range map[string]string{
		wire.SettingDelayLevels: wire.StockDelayLevels().String(),
		wire.SettingMaxTimer:    byLine(s.Target, "", fmt.Sprint(wire.StockMaxTimer.Seconds())),
		wire.SettingDLedger:     "false",
		wire.SettingController:  byLine(s.Target, "", "false"),
		wire.SettingIndex:       "true",
		wire.SettingQueryLimit:  "64",
	} {
		equal(s, name, told[name], want)
	}
}

func ownSettings(s *session) {
	told := s.settings()
	for name, want := range ExclusiveSettings(s.Version) {
		equal(s, name, told[name], want)
	}

	s.createTopic(1)
	start := time.Now()
	s.send("a day", wire.PropertyDelayLevel, "1")
	s.send("beyond the last level", wire.PropertyDelayLevel, "18", wire.PropertyID, "ID-1")
	record := s.read(0, 1)[0]
	equal(s, "the first to arrive", string(record.Body), "beyond the last level")
	equal(s, "it waited a second", record.StoredAt-start.UnixMilli() >= 1000, true)
	s.refused(s.query("ID-1"), wire.ReplyQueryNotFound, "")

	if s.is5x() {
		const days = 24 * 3600
		s.send("far", "TIMER_DELAY_SEC", strconv.Itoa(20*days))
		s.refused(s.ask(s.single("x", wire.SendProperties, properties("TIMER_DELAY_SEC", strconv.Itoa(21*days)))), wire.ReplyMessageIllegal, "timer message illegal")
	}
}

// actingMaster shows that a route cannot tell this master from a slave that acts as master, and the list of brokers can.
func actingMaster(s *session) {
	s.setTopic(brokerA, 1, 1, wire.PermRead)
	route, err := wire.ParseRoute(s.ok(s.askRoute(s.topic)).Body)
	s.check(err)
	equal(s, "enableActingMaster", route.Brokers[0].ActingMaster, s.is5x())
	equal(s, "the master in the route and in the list", route.Brokers[0].Addresses[wire.MasterID], s.brokers[brokerA])
}

func (s *session) createTopicWith(attributes string) {
	s.Helper()
	s.ok(s.ask(with(topicRequest(s.topic, 1, 1, readWrite), "attributes", attributes)))
	s.awaitShare(wire.QueueData{Broker: brokerA, ReadQueues: 1, WriteQueues: 1, Perm: readWrite})
}

func topicAttributes(s *session) {
	describe := request(wire.RequestTopicConfig, "topic", s.topic)
	if !s.is5x() {
		s.createTopic(1)
		s.refused(s.ask(describe), wire.ReplyNotSupported, "not supported")
		return
	}
	s.refused(s.ask(describe), wire.ReplyTopicNotExist, "")
	s.createTopicWith("+cleanup.policy=COMPACTION,+message.type=FIFO")
	settings, err := wire.ParseTopicSettings(s.ok(s.ask(describe)).Body)
	s.check(err)
	equal(s, "attributes", settings.Attributes, map[string]string{wire.AttributeCleanup: wire.CleanupCompact, wire.AttributeType: wire.TypeFIFO})

	for _, keys := range []string{"", "\t\u3000"} {
		s.refused(s.ask(s.single("x", wire.SendProperties, properties(wire.PropertyKeys, keys))), wire.ReplyMessageIllegal, "Required message key is missing")
	}
	s.send("a broker does not check the type", wire.PropertyKeys, "k")
}

func (s *session) rolledBackBatch() *wire.Frame {
	return with(s.batch(entry("x")), wire.SendSysFlag, wire.SysFlagRolledBack)
}

func rolledBackBatches(s *session) {
	s.createTopic(1)
	s.refused(s.ask(s.rolledBackBatch()), wire.ReplyMessageIllegal, illegalRemark)
	equal(s, "the next offset", s.send("x").Fields.Get("queueOffset"), "0")
}

// fullDisk waits for the broker to notice its disk.
func fullDisk(s *session) {
	s.createTopic(1)
	s.await("a rolled-back batch to meet the full disk", func() bool { return s.ask(s.rolledBackBatch()).Code == wire.ReplyServiceNotAvailable })
	s.refused(s.ask(s.single("x", wire.SendQueue, math.MaxInt32)), s.invalidParameter(), queueRefusal)
}

func rocksDBIndex(s *session) {
	told := s.settings()
	equal(s, "the index settings", []string{told[wire.SettingIndexRocksDB], told[wire.SettingIndexFileRead]}, []string{"true", "false"})
	s.createTopic(1)
	s.send("x", wire.PropertyID, "ID-1", wire.PropertyKeys, "red")
	s.await("the index", func() bool { return s.query("ID-1", "indexType", "U").Code == wire.ReplySuccess })
	s.await("the index", func() bool { return s.query("red", "indexType", "K").Code == wire.ReplySuccess })
	s.refused(s.query("ID-1"), wire.ReplyQueryNotFound, "")
	s.refused(s.query("red", "indexType", "U"), wire.ReplyQueryNotFound, "")
}
