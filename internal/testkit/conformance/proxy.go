package conformance

import (
	"math"
	"testing"

	"mqgateway/internal/backend/rocketmq/wire"
)

// RunProxy checks the remoting port of a Proxy in cluster mode that stands in front of the target.
func RunProxy(t *testing.T, target Target, address string) {
	t.Helper()
	for name, test := range map[string]func(proxySession){
		"routes and other look-ups": proxyRoutes,
		"passing on":                proxyPassesOn,
		"types":                     proxyTypes,
	} {
		t.Run(name, func(t *testing.T) { test(proxySession{newSession(t, target), address}) })
	}
}

type proxySession struct {
	*session
	proxy string
}

// through sends to broker-a by way of the Proxy.
func (s proxySession) through(send *wire.Frame, pairs ...string) *wire.Frame {
	s.Helper()
	return s.call(s.proxy, with(send, wire.SendBroker, brokerA, wire.SendProperties, properties(pairs...)))
}

func proxyRoutes(s proxySession) {
	s.createTopic(1)
	for topic, code := range map[string]int{s.topic: wire.ReplySuccess, brokerA: wire.ReplySuccess, s.topic + "-absent": wire.ReplyTopicNotExist} {
		reply := s.call(s.proxy, request(wire.RequestRoute, "topic", topic))
		s.refused(reply, code, "")
		equal(s, "the Proxy's and the NameServer's reply have TRACE_ON",
			[]bool{reply.Fields.Get(wire.FieldTraceOn) != "", s.askRoute(topic).Fields.Get(wire.FieldTraceOn) != ""}, []bool{true, false})
		if code == wire.ReplySuccess {
			route, err := wire.ParseRoute(reply.Body)
			s.check(err)
			equal(s, "the master of "+topic, route.Brokers[0].Addresses[wire.MasterID], s.proxy)
		}
	}
	for _, code := range []int{wire.RequestClusterInfo, wire.RequestTopicList, wire.RequestQueryMessage, wire.RequestBrokerConfig, wire.RequestTopicConfig} {
		s.refused(s.call(s.proxy, request(code, "topic", s.topic, wire.FieldBroker, brokerA)), wire.ReplyNotSupported, "")
	}
}

func proxyPassesOn(s proxySession) {
	s.createTopic(1)
	s.refused(s.call(s.proxy, s.single("nameless")), wire.ReplyNoBrokerName, "bname")
	s.refused(s.call(s.proxy, s.pull(0, 0, 1)), wire.ReplyNoBrokerName, "bname")
	s.ok(s.through(s.single("named")))
	s.awaitCount(0, 1)
	equal(s, "pulled", bodies(s.records(s.call(s.proxy, with(s.pull(0, 0, 32), wire.FieldBroker, brokerA)))), []string{"named"})

	lost := with(s.single("lost"), wire.SendBroker, "no-such-broker")
	lost.Opaque = -7
	reply, err := wire.NewReader(s.write(s.proxy, lost), wire.MaxFrameBytes).Read()
	s.check(err)
	equal(s, "a failure to pass a send on has a positive opaque", []bool{reply.Code != wire.ReplySuccess, reply.Opaque > 0}, []bool{true, true})
}

func proxyTypes(s proxySession) {
	s.createTopicWith("+message.type=FIFO")
	const refusal = "the expected type is FIFO, but actual type is "
	s.ok(s.through(s.single("x"), wire.PropertyShardingKey, "k"))
	s.refused(s.through(s.single("x")), wire.ReplyMessageIllegal, refusal+wire.TypeNormal)
	s.refused(s.through(s.single("x"), wire.PropertyShardingKey, "k", wire.PropertyTimerDelay, "1000"), wire.ReplyMessageIllegal, refusal+wire.TypeDelay)
	s.refused(s.through(s.batch(entry("x", wire.PropertyShardingKey, "k"))), wire.ReplyMessageIllegal, refusal+wire.TypeNormal)
	s.refused(s.through(s.single("x", wire.SendQueue, math.MaxInt32), "TRANSFER_FLAG", "true"), s.invalidParameter(), queueRefusal)
	s.refused(s.through(s.single("x", wire.SendTopic, s.topic+"-absent")), wire.ReplyMessageIllegal, "the expected type is UNSPECIFIED")

	s.topic += "-normal"
	s.createTopic(1)
	s.refused(s.through(s.single("x"), wire.PropertyShardingKey, "k"), wire.ReplyMessageIllegal, "the expected type is NORMAL, but actual type is FIFO")
	s.ok(s.through(s.batch(entry("x", wire.PropertyShardingKey, "k"))))
}
