package conformance

import (
	"crypto/rand"
	"fmt"
	"net"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"mqgateway/internal/backend/rocketmq/wire"
)

const (
	awaitTimeout    = time.Minute // More than the 30 s between a broker's registrations.
	pollInterval    = 20 * time.Millisecond
	clusterName     = "DefaultCluster"
	brokerA         = "broker-a"
	brokerB         = "broker-b"
	missingTemplate = "conformance-no-such-template"
	bornAt          = 1700000000000
	readWrite       = wire.PermRead | wire.PermWrite
)

// session is one case's connections, and a topic name that the cluster has never seen.
// Sends and reads go to broker-a.
type session struct {
	*testing.T
	Target
	topic      string
	nameServer string
	brokers    map[string]string // addresses by name
	conns      map[string]*wire.Conn
}

func newSession(t *testing.T, target Target) *session {
	t.Helper()
	s := &session{
		T: t, Target: target, topic: "conformance-" + rand.Text(), nameServer: target.NameServers[0],
		brokers: map[string]string{}, conns: map[string]*wire.Conn{},
	}
	info, err := wire.ParseClusterInfo(s.ok(s.call(s.nameServer, request(wire.RequestClusterInfo))).Body)
	s.check(err)
	for name, group := range info.Brokers {
		s.brokers[name] = group.Addresses[wire.MasterID]
	}
	return s
}

// request takes its fields as name, value, name, value…
func request(code int, fields ...any) *wire.Frame {
	return with(&wire.Frame{Format: wire.Binary, Code: code, Version: wire.Version533}, fields...)
}

// with sets fields. An empty value removes one.
func with(f *wire.Frame, fields ...any) *wire.Frame {
	for pair := range slices.Chunk(fields, 2) {
		field := wire.Field{Name: fmt.Sprint(pair[0]), Value: fmt.Sprint(pair[1])}
		f.Fields = slices.DeleteFunc(f.Fields, func(old wire.Field) bool { return old.Name == field.Name })
		if field.Value != "" {
			f.Fields = append(f.Fields, field)
		}
	}
	return f
}

// properties encodes name, value, name, value…
func properties(pairs ...string) string {
	var encoded []byte
	for pair := range slices.Chunk(pairs, 2) {
		encoded = wire.AppendProperty(encoded, pair[0], pair[1])
	}
	return string(encoded)
}

func entry(body string, pairs ...string) wire.Entry {
	return wire.Entry{Body: []byte(body), Properties: []byte(properties(pairs...))}
}

func (s *session) check(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func equal[T any](t testing.TB, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s: got %.400s, want %.400s", what, fmt.Sprintf("%+v", got), fmt.Sprintf("%+v", want))
	}
}

// byLine picks the value for the target's release line.
func byLine[T any](target Target, on4, on5 T) T {
	if target.is5x() {
		return on5
	}
	return on4
}

func (s *session) invalidParameter() int {
	return byLine(s.Target, wire.ReplySystemError, wire.ReplyInvalidParameter)
}

func (s *session) dial(address string) net.Conn {
	s.Helper()
	socket, err := (&net.Dialer{Timeout: awaitTimeout}).DialContext(s.Context(), "tcp", address)
	s.check(err)
	s.Cleanup(func() { _ = socket.Close() })
	return socket
}

// write puts frames on a connection of their own, for the caller to read from.
func (s *session) write(address string, frames ...*wire.Frame) net.Conn {
	s.Helper()
	socket := s.dial(address)
	s.check(socket.SetDeadline(time.Now().Add(awaitTimeout)))
	for _, f := range frames {
		encoded, err := wire.AppendFrame(nil, f)
		s.check(err)
		_, err = socket.Write(encoded)
		s.check(err)
	}
	return socket
}

func (s *session) call(address string, f *wire.Frame) *wire.Frame {
	s.Helper()
	if s.conns[address] == nil {
		s.conns[address] = wire.NewConn(s.dial(address), awaitTimeout)
		s.Cleanup(s.conns[address].Close)
	}
	reply, err := s.conns[address].Call(s.Context(), f, func() {})
	s.check(err)
	return reply
}

func (s *session) ask(f *wire.Frame) *wire.Frame {
	s.Helper()
	return s.call(s.brokers[brokerA], f)
}

func (s *session) ok(reply *wire.Frame) *wire.Frame {
	s.Helper()
	if reply.Code != wire.ReplySuccess {
		s.Fatalf("got code %d (%s), want success", reply.Code, reply.Remark)
	}
	return reply
}

func (s *session) refused(reply *wire.Frame, code int, remarkHas string) {
	s.Helper()
	if reply.Code != code || !strings.Contains(reply.Remark, remarkHas) {
		s.Errorf("got code %d (%.300s), want %d with %q", reply.Code, reply.Remark, code, remarkHas)
	}
}

// await polls, since real servers register topics and build queues after they have answered.
func (s *session) await(what string, done func() bool) {
	s.Helper()
	tick := time.NewTicker(pollInterval)
	defer tick.Stop()
	for deadline := time.Now().Add(awaitTimeout); !done(); <-tick.C {
		if time.Now().After(deadline) {
			s.Fatalf("waited %v for %s", awaitTimeout, what)
		}
	}
}

func topicRequest(topic string, read, write, perm int) *wire.Frame {
	return request(wire.RequestCreateTopic, "topic", topic, "defaultTopic", wire.TemplateTopic,
		"readQueueNums", read, "writeQueueNums", write, "perm", perm,
		"topicFilterType", "SINGLE_TAG", "topicSysFlag", 0, "order", false)
}

// setTopic returns once the route shows the change.
func (s *session) setTopic(broker string, read, write, perm int) {
	s.Helper()
	s.ok(s.call(s.brokers[broker], topicRequest(s.topic, read, write, perm)))
	s.awaitShare(wire.QueueData{Broker: broker, ReadQueues: read, WriteQueues: write, Perm: perm})
}

func (s *session) createTopic(queues int) {
	s.Helper()
	s.setTopic(brokerA, queues, queues, readWrite)
}

func (s *session) askRoute(topic string) *wire.Frame {
	s.Helper()
	return s.call(s.nameServer, request(wire.RequestRoute, "topic", topic))
}

// shares returns a route's queues, sorted by broker, or nil if the topic is unknown.
func (s *session) shares(topic string) []wire.QueueData {
	s.Helper()
	reply := s.askRoute(topic)
	if reply.Code == wire.ReplyTopicNotExist {
		return nil
	}
	route, err := wire.ParseRoute(s.ok(reply).Body)
	s.check(err)
	slices.SortFunc(route.Queues, func(a, b wire.QueueData) int { return strings.Compare(a.Broker, b.Broker) })
	return route.Queues
}

func (s *session) awaitShare(want wire.QueueData) {
	s.Helper()
	s.await(fmt.Sprintf("%+v in the route", want), func() bool { return slices.Contains(s.shares(s.topic), want) })
}

// single is a send to queue 0 that cannot create the topic.
func (s *session) single(body string, fields ...any) *wire.Frame {
	f := request(wire.RequestSend, wire.SendGroup, "conformance", wire.SendTopic, s.topic,
		wire.SendTemplate, missingTemplate, wire.SendTemplateQueues, 4,
		wire.SendQueue, 0, wire.SendSysFlag, 0, wire.SendBornAt, int64(bornAt), wire.SendFlag, 0)
	f.Body = []byte(body)
	return with(f, fields...)
}

func (s *session) batch(entries ...wire.Entry) *wire.Frame {
	f := s.single("", wire.SendBatch, true)
	for _, e := range entries {
		f.Body = wire.AppendEntry(f.Body, e)
	}
	return f
}

// send stores a message in queue 0, with properties given as name, value, name, value…
func (s *session) send(body string, pairs ...string) *wire.Frame {
	s.Helper()
	return s.ok(s.ask(s.single(body, wire.SendProperties, properties(pairs...))))
}

func (s *session) offset(code, queue int) int {
	s.Helper()
	offset, err := strconv.Atoi(s.ok(s.ask(request(code, "topic", s.topic, "queueId", queue))).Fields.Get("offset"))
	s.check(err)
	return offset
}

func (s *session) pull(queue, offset, limit int) *wire.Frame {
	return request(wire.RequestPull, "consumerGroup", "conformance", "topic", s.topic, "queueId", queue,
		"queueOffset", offset, "maxMsgNums", limit, "sysFlag", 4, "commitOffset", 0, "suspendTimeoutMillis", 0,
		"subscription", "*", "subVersion", 0, "expressionType", "TAG")
}

func (s *session) records(reply *wire.Frame) []wire.Record {
	s.Helper()
	records, err := wire.ParseRecords(s.ok(reply).Body)
	s.check(err)
	return records
}

func (s *session) awaitCount(queue, count int) {
	s.Helper()
	s.await(fmt.Sprintf("%d messages in queue %d", count, queue), func() bool { return s.offset(wire.RequestMaxOffset, queue) >= count })
}

// read waits for a queue to hold count messages, and fails if it holds more.
func (s *session) read(queue, count int) []wire.Record {
	s.Helper()
	s.awaitCount(queue, count)
	var records []wire.Record
	for len(records) < count {
		records = append(records, s.records(s.ask(s.pull(queue, len(records), 32)))...)
	}
	if held := s.offset(wire.RequestMaxOffset, queue); held != count {
		s.Fatalf("queue %d holds %d messages, want %d", queue, held, count)
	}
	return records
}

// stored is what a consumer sees of a message sent with these properties.
func (t Target) stored(pairs ...string) map[string]string {
	added := byLine(t, "", properties("MSG_REGION", "DefaultRegion", "TRACE_ON", "true"))
	return wire.ParseProperties(properties(pairs...) + properties("CLUSTER", clusterName) + added)
}

func bodies(records []wire.Record) []string {
	texts := make([]string, len(records))
	for i, r := range records {
		texts[i] = string(r.Body)
	}
	return texts
}
