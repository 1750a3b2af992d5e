package conformance

import (
	"encoding/json"
	"math"
	"slices"
	"strconv"
	"strings"

	"mqgateway/internal/backend/rocketmq/wire"
)

const queueRefusal = "request queueId["

func share(broker string, queues, perm int) wire.QueueData {
	return wire.QueueData{Broker: broker, ReadQueues: queues, WriteQueues: queues, Perm: perm}
}

func routes(s *session) {
	s.refused(s.askRoute(s.topic), wire.ReplyTopicNotExist, "No topic route info")
	s.setTopic(brokerA, 3, 2, readWrite)
	s.setTopic(brokerB, 5, 5, wire.PermRead)

	standard := s.ok(s.askRoute(s.topic)).Body
	equal(s, "the route is standard JSON", json.Valid(standard), true)
	route, err := wire.ParseRoute(standard)
	s.check(err)
	equal(s, "broker groups", len(route.Brokers), 2)
	for _, group := range route.Brokers {
		equal(s, "cluster", group.Cluster, clusterName)
		equal(s, "addresses", group.Addresses, map[int64]string{wire.MasterID: s.brokers[group.Name]})
	}

	old := request(wire.RequestRoute, "topic", s.topic)
	old.Version = 317
	equal(s, "an old client gets unquoted keys", strings.Contains(string(s.ok(s.call(s.nameServer, old)).Body), `{0:"`), true)
	equal(s, "unless it asks otherwise", json.Valid(s.ok(s.call(s.nameServer, with(old, "acceptStandardJsonOnly", true))).Body), true)
}

func listings(s *session) {
	body := s.ok(s.call(s.nameServer, request(wire.RequestClusterInfo))).Body
	equal(s, "cluster info has unquoted keys", strings.Contains(string(body), `{0:"`), true)
	info, err := wire.ParseClusterInfo(body)
	s.check(err)
	equal(s, "brokers", slices.Sorted(slices.Values(info.Clusters[clusterName])), []string{brokerA, brokerB})

	s.createTopic(1)
	var list struct {
		Topics []string `json:"topicList"`
	}
	s.check(json.Unmarshal(s.ok(s.call(s.nameServer, request(wire.RequestTopicList))).Body, &list))
	for _, topic := range []string{s.topic, wire.TemplateTopic, brokerA} {
		equal(s, topic+" is listed", slices.Contains(list.Topics, topic), true)
	}
}

func topicLife(s *session) {
	s.createTopic(2)
	s.ok(s.ask(s.single("kept", wire.SendQueue, 1)))
	s.createTopic(1)
	s.refused(s.ask(s.single("x", wire.SendQueue, 1)), s.invalidParameter(), queueRefusal)
	s.createTopic(4)
	equal(s, "after shrinking and growing", bodies(s.read(1, 1)), []string{"kept"})

	s.ok(s.ask(request(wire.RequestDeleteInBroker, "topic", s.topic)))
	s.refused(s.ask(s.single("x")), wire.ReplyTopicNotExist, "not exist")
	equal(s, "the route outlives the broker's topic", len(s.shares(s.topic)), 1)
	// A registration that was already on its way brings the route back.
	s.await("the route to go", func() bool {
		s.ok(s.call(s.nameServer, request(wire.RequestDeleteInRoutes, "topic", s.topic)))
		return s.shares(s.topic) == nil
	})

	s.createTopic(2)
	equal(s, "first offset of the new topic", s.ok(s.ask(s.single("new", wire.SendQueue, 1))).Fields.Get("queueOffset"), "0")
}

func topicNames(s *session) {
	longest := s.topic + "%|_" + strings.Repeat("x", 127-3-len(s.topic))
	sendTo := func(topic string) *wire.Frame {
		return s.ask(s.single("x", wire.SendTopic, topic, wire.SendTemplate, wire.TemplateTopic))
	}
	s.ok(sendTo(longest))
	for topic, remark := range map[string]string{longest + "x": "longer than", "a.b": "illegal characters", " ": "blank"} {
		s.refused(sendTo(topic), s.invalidParameter(), remark)
		s.refused(s.ask(topicRequest(topic, 1, 1, readWrite)), s.invalidParameter(), remark)
	}
	for _, topic := range []string{
		"SCHEDULE_TOPIC_XXXX", "RMQ_SYS_TRANS_HALF_TOPIC", "RMQ_SYS_TRANS_OP_HALF_TOPIC",
		"TRANS_CHECK_MAX_TIME_TOPIC", "SELF_TEST_TOPIC", "OFFSET_MOVED_EVENT",
	} {
		s.refused(sendTo(topic), wire.ReplyNoPermission, "is forbidden")
	}
	for _, topic := range []string{wire.TemplateTopic, brokerA, "rmq_sys_conformance", "SELF_TEST_TOPIC"} {
		s.refused(s.ask(topicRequest(topic, 1, 1, readWrite)), s.invalidParameter(), "conflict with system topic")
	}
}

func autoCreation(s *session) {
	const templatePerm = readWrite | wire.PermInherit
	equal(s, "template", s.shares(wire.TemplateTopic), []wire.QueueData{share(brokerA, 8, templatePerm), share(brokerB, 8, templatePerm)})

	s.ok(s.ask(s.single("x", wire.SendTemplate, wire.TemplateTopic)))
	s.awaitShare(share(brokerA, 4, readWrite))
	equal(s, "only the broker that was sent to has the topic", len(s.shares(s.topic)), 1)
	s.refused(s.ask(s.single("x", wire.SendTopic, s.topic+"-child", wire.SendTemplate, s.topic)), wire.ReplyTopicNotExist, "not exist")

	s.ok(s.call(s.brokers[brokerB], with(s.batch(entry("x")), wire.SendTemplate, wire.TemplateTopic, wire.SendTemplateQueues, 100)))
	s.awaitShare(share(brokerB, 8, readWrite))
}

// A send to a queue that cannot exist asks whether a broker has a topic, or has it make one,
// and never stores anything.
func probes(s *session) {
	probe := func(broker, template string) *wire.Frame {
		return s.call(s.brokers[broker], s.single("probe", wire.SendQueue, math.MaxInt32, wire.SendTemplate, template))
	}
	s.refused(probe(brokerA, missingTemplate), wire.ReplyTopicNotExist, "not exist")
	s.refused(probe(brokerA, missingTemplate), wire.ReplyTopicNotExist, "not exist")

	s.refused(probe(brokerA, wire.TemplateTopic), s.invalidParameter(), queueRefusal)
	s.awaitShare(share(brokerA, 4, readWrite))

	reply := probe(brokerA, missingTemplate)
	s.refused(reply, s.invalidParameter(), queueRefusal)
	equal(s, "the remark begins with the refusal", strings.HasPrefix(reply.Remark, queueRefusal), true)
	// 5.x fails on an empty body before it looks at the topic or the queue, so a probe needs one.
	empty := s.single("", wire.SendQueue, math.MaxInt32)
	s.refused(s.ask(empty), wire.ReplySystemError, byLine(s.Target, queueRefusal, "NullPointerException"))
	s.refused(s.call(s.brokers[brokerB], empty), byLine(s.Target, wire.ReplyTopicNotExist, wire.ReplySystemError), byLine(s.Target, "not exist", "NullPointerException"))
	s.refused(probe(brokerB, missingTemplate), wire.ReplyTopicNotExist, "not exist")

	for queue := range 4 {
		equal(s, "offset of the first real message", s.ok(s.ask(s.single("x", wire.SendQueue, queue))).Fields.Get("queueOffset"), "0")
	}
}

func noAutoCreation(s *session) {
	s.refused(s.askRoute(wire.TemplateTopic), wire.ReplyTopicNotExist, "No topic route info")
	s.refused(s.ask(s.single("x", wire.SendTemplate, wire.TemplateTopic)), wire.ReplyTopicNotExist, "not exist")
	s.ok(s.ask(request(wire.RequestMaxOffset, "topic", wire.TemplateTopic, "queueId", 0)))

	// The topic named after the broker is still a template, so callers must never choose one.
	s.ok(s.ask(s.single("x", wire.SendTemplate, brokerA)))
	s.awaitShare(share(brokerA, 1, readWrite))
}

func writePermission(s *session) {
	s.createTopic(2)
	change := func(code int, countField string, perm int) {
		// A registration that was already on its way undoes the change.
		s.await("the permission to change", func() bool {
			count, err := strconv.Atoi(s.ok(s.call(s.nameServer, request(code, "brokerName", brokerA))).Fields.Get(countField))
			s.check(err)
			return count > 0 && slices.Contains(s.shares(s.topic), share(brokerA, 2, perm))
		})
	}
	change(wire.RequestWipeWritePerm, "wipeTopicCount", wire.PermRead)
	s.send("the broker itself goes on accepting")
	change(wire.RequestAddWritePerm, "addTopicCount", readWrite)
	equal(s, "a template loses its inherit bit in routes", s.shares(brokerA), []wire.QueueData{share(brokerA, 1, readWrite)})
}
