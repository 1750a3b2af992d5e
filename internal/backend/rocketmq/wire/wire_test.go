package wire_test

import (
	"maps"
	"net/netip"
	"reflect"
	"strings"
	"testing"
	"time"

	"mqgateway/internal/backend/rocketmq/wire"
)

func TestPropertiesAreReadAsRocketMQReadsThem(t *testing.T) {
	if got := wire.AppendProperty([]byte("a\x011\x02"), "名", "x y"); string(got) != "a\x011\x02名\x01x y\x02" {
		t.Errorf("wrote %q", got)
	}
	for encoded, want := range map[string]map[string]string{
		"":                               {},
		"a\x011\x02b\x012\x02":           {"a": "1", "b": "2"},
		"a\x011\x02b\x012":               {"a": "1", "b": "2"},
		"a\x011\x02a\x012\x02a\x01":      {"a": "2"},
		"\x01v\x02n\x01\x02bare\x02\x02": {},
	} {
		if got := wire.ParseProperties(encoded); got == nil || !maps.Equal(got, want) {
			t.Errorf("%q gave %q", encoded, got)
		}
	}
}

func TestBatchEntriesMatchTheProtocolToTheByte(t *testing.T) {
	const first = "\x00\x00\x00\x1C" + "\x00\x00\x00\x00" + "\x00\x00\x00\x00" + "\xFF\xFF\xFF\xFF" + "\x00\x00\x00\x02hi" + "\x00\x04k\x01v\x02"
	want := []wire.Entry{{Flag: -1, Body: []byte("hi"), Properties: []byte("k\x01v\x02")}, {Body: []byte{0}, Properties: []byte{}}}
	body := wire.AppendEntry(nil, want[0])
	if string(body) != first {
		t.Errorf("wrote %q", body)
	}
	if got, err := wire.ParseEntries(wire.AppendEntry(body, want[1])); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("read %+v, %v", got, err)
	}
	broken := []string{"\x00\x00\x00\x1D" + first[4:], first[:16] + "\xFF\xFF\xFF\xFF" + first[20:]}
	for n := 1; n < len(first); n++ {
		broken = append(broken, first+first[:n])
	}
	for _, body := range broken {
		if got, err := wire.ParseEntries([]byte(body)); err == nil {
			t.Errorf("%q gave %+v", body, got)
		}
	}
}

// storedRecord is the stored form of sampleRecord. The CRC-32 of its body is 0xCBF43926.
const storedRecord = "\x00\x00\x00\x69" + "\xDA\xA3\x20\xA7" + "\x4B\xF4\x39\x26" + "\x00\x00\x00\x03" + "\x00\x00\x00\x04" +
	"\x00\x00\x00\x00\x00\x00\x00\x05" + "\x00\x00\x00\x01\x00\x00\x00\x00" + "\x00\x00\x03\x01" +
	"\x00\x00\x00\x00\x00\x00\x00\x07" + "\xC0\x00\x02\x01\x00\x00\xC3\x50" +
	"\x00\x00\x00\x00\x00\x00\x00\x08" + "\xC0\x00\x02\x02\x00\x00\x2A\x9F" +
	"\x00\x00\x00\x09" + "\x00\x00\x00\x00\x00\x00\x00\x00" + "\x00\x00\x00\x09123456789" + "\x01T" + "\x00\x04k\x01v\x02"

func sampleRecord() wire.Record {
	return wire.Record{
		Topic: "T", Queue: 3, Flag: 4, QueueOffset: 5, LogOffset: 1 << 32, SysFlag: wire.SysFlagZlib, BornAt: 7, StoredAt: 8, Reconsumed: 9,
		BornHost: netip.MustParseAddrPort("192.0.2.1:50000"), StoreHost: netip.MustParseAddrPort("192.0.2.2:10911"),
		Body: []byte("123456789"), Properties: "k\x01v\x02",
	}
}

func TestRecordsMatchTheProtocol(t *testing.T) {
	plain := sampleRecord()
	if got := wire.AppendRecord(nil, &plain); string(got) != storedRecord {
		t.Errorf("wrote %q", got)
	}
	v6 := netip.MustParseAddrPort("[2001:db8::1]:10911")
	for name, c := range map[string]struct {
		change      func(*wire.Record)
		bits, extra int
	}{
		"IPv6 sender": {func(r *wire.Record) { r.BornHost = v6 }, 0x10, 12},
		"IPv6 broker": {func(r *wire.Record) { r.StoreHost = v6 }, 0x20, 12},
		"both":        {func(r *wire.Record) { r.BornHost, r.StoreHost = v6, v6 }, 0x30, 24},
		"long topic":  {func(r *wire.Record) { r.Topic = strings.Repeat("T", 128) }, 0, 128},
	} {
		r := sampleRecord()
		c.change(&r)
		stored := wire.AppendRecord(nil, &r)
		r.SysFlag |= c.bits
		got, err := wire.ParseRecords(append(stored, storedRecord...))
		if err != nil || !reflect.DeepEqual(got, []wire.Record{r, plain}) || len(stored) != len(storedRecord)+c.extra {
			t.Errorf("%s: %d bytes gave %+v, %v", name, len(stored), got, err)
		}
	}
}

func TestDamagedRecordIsRefused(t *testing.T) {
	damaged := map[string]string{
		strings.Replace(storedRecord, "1234", "4321", 1): "checksum",
		strings.Replace(storedRecord, "\xDA", "\x00", 1): "magic",
		"\x00\x00\x00\x00" + storedRecord[4:]:            "cut short",
		"\xFF\xFF\xFF\xFF" + storedRecord[4:]:            "cut short",
	}
	for n := 1; n < len(storedRecord); n++ {
		damaged[storedRecord+storedRecord[:n]] = "cut short"
	}
	for body, cause := range damaged {
		if _, err := wire.ParseRecords([]byte(body)); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("%q gave %v, want %q", body, err, cause)
		}
	}
}

func TestOffsetIDNamesTheBrokerAndThePlace(t *testing.T) {
	for broker, want := range map[string]string{
		"192.0.2.2:10911":          "C000020200002A9F00000000000000FF",
		"[::ffff:192.0.2.2]:10911": "C000020200002A9F00000000000000FF",
		"[2001:db8::1]:10911":      "20010DB800000000000000000000000100002A9F00000000000000FF",
	} {
		if got := wire.OffsetID(netip.MustParseAddrPort(broker), 255); got != want {
			t.Errorf("%s gave %s", broker, got)
		}
	}
}

func TestRouteIsReadWithQuotedAndUnquotedKeys(t *testing.T) {
	const quoted = `{"brokerDatas":[{"brokerAddrs":{"0":"[::1]:10911","10" :"b:2"},"brokerName":"7","cluster":"\"{0:1,2:3}\\"}],` +
		`"queueDatas":[{"brokerName":"7","perm":6,"readQueueNums":8,"writeQueueNums":4}],"filterServerTable":{},` +
		`"topicQueueMappingByBroker":{"b":{"currIdMap":{"-1":0,"3":1},"epoch":9,"totalQueues":4}}}`
	unquoted := strings.NewReplacer(`"0":`, `0:`, `"10" :`, `10 :`, `"-1":`, `-1:`, `"3":`, `3:`).Replace(quoted)
	if got := wire.UnquoteIntegerKeys([]byte(quoted)); string(got) != unquoted {
		t.Errorf("unquoting gave %s", got)
	}
	want := &wire.Route{
		Brokers:  []wire.BrokerData{{Addresses: map[int64]string{0: "[::1]:10911", 10: "b:2"}, Name: "7", Cluster: `"{0:1,2:3}\`}},
		Queues:   []wire.QueueData{{Broker: "7", Perm: 6, ReadQueues: 8, WriteQueues: 4}},
		Mappings: map[string]wire.QueueMapping{"b": {Queues: map[int]int{-1: 0, 3: 1}, Epoch: 9, TotalQueues: 4}},
	}
	for _, body := range []string{quoted, unquoted} {
		if got, err := wire.ParseRoute([]byte(body)); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s gave %+v, %v", body, got, err)
		}
		for n := range len(body) {
			if _, err := wire.ParseRoute([]byte(body[:n])); err == nil {
				t.Errorf("%s was accepted as a route", body[:n])
			}
		}
	}
	for _, body := range []string{`null`, `{}`, `[]`, `{"error":"no"}`} {
		if _, err := wire.ParseRoute([]byte(body)); err == nil {
			t.Errorf("%s was accepted as a route", body)
		}
	}
}

func TestClusterInfoIsReadWithUnquotedKeys(t *testing.T) {
	const body = `{"brokerAddrTable":{"a":{"brokerAddrs":{0:"a:1"},"brokerName":"a"}},"clusterAddrTable":{"c":["a"]}}`
	if info, err := wire.ParseClusterInfo([]byte(body)); err != nil || info.Brokers["a"].Addresses[wire.MasterID] != "a:1" {
		t.Errorf("got %+v, %v", info, err)
	}
	if _, err := wire.ParseClusterInfo([]byte(body[:40])); err == nil {
		t.Error("half a list was accepted as a whole one")
	}
}

func TestDelayLevelsInTheBrokersSyntax(t *testing.T) {
	levels, err := wire.ParseDelayLevels(" 0s 90s  120s 36h 2d ")
	if got := levels.String(); err != nil || got != "0s 90s 2m 36h 2d" || levels.Delay(2) != 90*time.Second || levels.Delay(99) != 48*time.Hour {
		t.Errorf("got %q (%v)", got, err)
	}
	for _, bad := range []string{"", "s", "5", "1.5h", "-1s", "1m30s", "500ms", "30000d", "1秒"} {
		if levels, err := wire.ParseDelayLevels(bad); err == nil {
			t.Errorf("%q gave %v", bad, levels)
		}
	}
}
