package conformance

import (
	"bytes"
	"io"
	"strings"
	"testing"

	"mqgateway/internal/backend/rocketmq/wire"
)

// Record returns, by name, the bytes of the replies to a short fixed conversation.
// Those of real servers are kept in testdata, because a codec cannot check itself.
func Record(t *testing.T, target Target) map[string][]byte {
	t.Helper()
	return newSession(t, target).record()
}

func (s *session) record() map[string][]byte {
	s.createTopic(4)
	frames := map[string][]byte{}
	record := func(name, address string, f *wire.Frame) {
		var raw bytes.Buffer
		f.Opaque = 42
		_, err := wire.NewReader(io.TeeReader(s.write(address, f), &raw), wire.MaxFrameBytes).Read()
		s.check(err)
		frames[name] = raw.Bytes()
	}
	route := request(wire.RequestRoute, "topic", s.topic)
	record("route", s.nameServer, route)
	route.Version = 317
	record("route-unquoted", s.nameServer, route)

	broker := s.brokers[brokerA]
	record("send", broker, s.single("\xff\x00\x01", wire.SendQueue, 2, wire.SendProperties, properties(wire.PropertyID, "ONE", "city", "Zürich")))
	record("send-batch", broker, with(s.batch(entry("two", wire.PropertyID, "TWO"), entry("three", wire.PropertyID, "THREE")), wire.SendQueue, 2))
	record("send-refused", broker, s.single("x", wire.SendQueue, 4))
	s.awaitCount(2, 3)
	record("pull", broker, s.pull(2, 0, 32))
	return frames
}

// CheckFrames decodes what Record returned from a server of that version.
func CheckFrames(t *testing.T, version int, frames map[string][]byte) {
	t.Helper()
	s := &session{T: t, Target: Target{Version: version}}
	decode := func(name string) *wire.Frame {
		f, err := wire.NewReader(bytes.NewReader(frames[name]), wire.MaxFrameBytes).Read()
		if err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		equal(t, name+": flag, opaque and version", []int{f.Flag, int(f.Opaque), f.Version}, []int{wire.FlagReply, 42, version})
		return f
	}

	pull := decode("pull")
	equal(t, "nextBeginOffset", pull.Fields.Get("nextBeginOffset"), "3")
	records := s.records(pull)
	if len(records) != 3 {
		t.Fatalf("pulled %d records, want 3", len(records))
	}
	equal(t, "bodies", bodies(records), []string{"\xff\x00\x01", "two", "three"})
	var ids []string
	for i, sent := range [][]string{{wire.PropertyID, "ONE", "city", "Zürich"}, {wire.PropertyID, "TWO"}, {wire.PropertyID, "THREE"}} {
		r := records[i]
		equal(t, "queue, offset and birth", []int64{int64(r.Queue), r.QueueOffset, r.BornAt}, []int64{2, int64(i), bornAt})
		equal(t, "properties", wire.ParseProperties(r.Properties), s.stored(sent...))
		ids = append(ids, wire.OffsetID(r.StoreHost, r.LogOffset))
	}

	for name, want := range map[string][]string{"send": {"2", "0", ids[0]}, "send-batch": {"2", "1", strings.Join(ids[1:], ",")}} {
		fields := s.ok(decode(name)).Fields
		equal(t, name, []string{fields.Get("queueId"), fields.Get("queueOffset"), fields.Get("msgId")}, want)
	}
	s.refused(decode("send-refused"), s.invalidParameter(), queueRefusal+"4]")

	for _, name := range []string{"route", "route-unquoted"} {
		route, err := wire.ParseRoute(s.ok(decode(name)).Body)
		s.check(err)
		equal(t, name, route.Queues, []wire.QueueData{share(brokerA, 4, readWrite)})
		equal(t, name, route.Brokers, []wire.BrokerData{{
			Name: brokerA, Cluster: clusterName, Addresses: map[int64]string{wire.MasterID: records[0].StoreHost.String()},
		}})
	}
}
