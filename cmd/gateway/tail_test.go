package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"

	"mqgateway/internal/backend/rocketmq/wire"
	"mqgateway/internal/testkit/testcluster"
)

// A place is what a reply and a printed message must agree on.
type place struct {
	ID, Topic, Broker string
	Partition         *int
	Queue             int
	Offset            int64
}

type printedMessage struct {
	place
	StoredAt   string   `json:"stored_at"`
	LookupKeys []string `json:"lookup_keys"`
	RawBase64  []byte   `json:"raw_base64"`
	Key, Tag   string
	Properties map[string]string
	Text       string
	Base64     []byte
	Error      string
}

func (p *process) store(topic, query, payload string) (at place) {
	p.t.Helper()
	reply := p.call(http.MethodPost, p.listen+"/v1/topics/"+topic+"/messages?"+query, payload)
	status, body, _ := strings.Cut(reply, "\n")
	if err := json.Unmarshal([]byte(body), &at); err != nil || !strings.HasSuffix(status, "200 OK") {
		p.t.Fatal(reply, err)
	}
	return at
}

func against(cluster *testcluster.Cluster, args ...string) []string {
	return append(args, "--nameserver", strings.Join(cluster.NameServerAddresses(), ","))
}

// startReading runs tail or find.
func startReading(t *testing.T, args []string) *process {
	ctx, signal := context.WithTimeout(context.Background(), 4*waitTimeout)
	status := make(chan int, 1)
	p := &process{t: t, signal: signal, wait: sync.OnceValue(func() int { return <-status })}
	go func() { status <- run(ctx, args, &p.stdout, &p.stderr) }()
	t.Cleanup(func() {
		p.signal()
		p.wait()
	})
	return p
}

// messages waits for the exit status, and requires that stdout is nothing but JSON lines.
func (p *process) messages(want int) (messages []printedMessage) {
	p.t.Helper()
	if status := p.wait(); status != want {
		p.t.Fatalf("exit %d, want %d:\n%s", status, want, &p.stderr)
	}
	for line := range strings.Lines(p.stdout.String()) {
		var m printedMessage
		if err := json.Unmarshal([]byte(line), &m); err != nil {
			p.t.Fatalf("%.200q: %v", line, err)
		}
		messages = append(messages, m)
	}
	return messages
}

func expectTexts(t *testing.T, messages []printedMessage, want ...string) {
	t.Helper()
	var got []string
	for _, m := range messages {
		got = append(got, m.Text)
	}
	if slices.Sort(got); !slices.Equal(got, want) {
		t.Errorf("printed %q, want %q", got, want)
	}
}

func TestTailMergesByStoreTimeAndAgreesWithTheReplies(t *testing.T) {
	t.Parallel()
	gateway, cluster := serve(t)
	replies := map[string]place{}
	for i := range 120 {
		replies[fmt.Sprint(i)] = gateway.store("orders", fmt.Sprint("partition=", i*5%3*3), fmt.Sprint(i))
	}
	for flag, first := range map[string]int64{"--from-start": 0, "--from-start=false": 30} {
		messages := startReading(t, against(cluster, "tail", "orders", "--json", flag)).messages(exitOK)
		if len(messages) != 3*(40-int(first)) {
			t.Fatalf("%s printed %d messages", flag, len(messages))
		}
		seen := map[int]int64{}
		for i, m := range messages {
			if !reflect.DeepEqual(m.place, replies[m.Text]) || m.Offset != first+seen[*m.Partition] || i > 0 && m.StoredAt < messages[i-1].StoredAt {
				t.Fatalf("line %d is %+v; its reply was %+v", i, m, replies[m.Text])
			}
			seen[*m.Partition]++
		}
	}
}

func TestTailPrintsPayloadsExactlyAndSafely(t *testing.T) {
	t.Parallel()
	gateway, cluster := serve(t)
	const hostile, binary = "{\"a\": 1.0}\n\x1b[2J\x7f\u009b\u202e\U000e0001<é>", "\xff\x00\x1b"
	gateway.store("orders", "key=k%1B&tag=a+|+b&lookup_keys=x&lookup_keys=y&prop.c%0Dity=Z%C3%BCrich", hostile)
	gateway.store("orders", "key=k%1B", binary)

	asJSON, asText := startReading(t, against(cluster, "tail", "orders", "--json")), startReading(t, against(cluster, "tail", "orders"))
	m := asJSON.messages(exitOK)
	if len(m) != 2 || m[0].Text != hostile || m[0].Key != "k\x1b" || m[0].Tag != "a | b" || !slices.Equal(m[0].LookupKeys, []string{"x", "y"}) ||
		m[0].Properties["c\rity"] != "Zürich" || m[1].Text != "" || string(m[1].Base64) != binary {
		t.Errorf("printed %+v", m)
	}
	asText.wait()
	expect(t, asText.stdout.String(), `key="k\x1b" tag="a | b" lookup_keys=x lookup_keys=y "prop.c\rity"=Zürich | {"a": 1.0}\n\x1b[2J`, `| \xff\x00\x1b`)
	if all := asJSON.stdout.String() + asText.stdout.String(); strings.ContainsAny(all, "\r\x1b\x7f\u009b\u202e\U000e0001") || strings.Count(all, "\n") != 4 {
		t.Errorf("a terminal would obey %q", all)
	}
}

func TestTailKeepsOrderBeyondItsMemoryBound(t *testing.T) {
	t.Parallel()
	gateway, cluster := serve(t)
	for i := range 10 {
		gateway.store("orders", fmt.Sprint("partition=", i%8), strings.Repeat("x", 3<<20))
	}
	var places []string
	reader := startReading(t, against(cluster, "tail", "orders"))
	status := reader.wait()
	for line := range strings.Lines(reader.stdout.String()) {
		words := strings.SplitN(line, " ", 6)
		places = append(places, words[0]+words[1]+words[4])
	}
	if status != exitOK || !slices.IsSorted(places) || len(slices.Compact(places)) != 10 {
		t.Errorf("exit %d after %q", status, places)
	}
}

func TestTailReadsQueuesThatTakeNoWrites(t *testing.T) {
	t.Parallel()
	gateway, cluster := serve(t)
	for _, partition := range []string{"0", "4", "7"} {
		gateway.store("orders", "partition="+partition, partition)
	}
	cluster.Broker("broker-a").SetTopic("orders", testcluster.TopicConfig{ReadQueues: 4, WriteQueues: 4, Perm: wire.PermRead})
	cluster.Broker("broker-b").SetTopic("orders", testcluster.TopicConfig{ReadQueues: 4, WriteQueues: 2, Perm: wire.PermRead | wire.PermWrite})
	m := startReading(t, against(cluster, "tail", "orders", "--json")).messages(exitOK)
	if len(m) != 3 || m[0].Partition != nil || !reflect.DeepEqual(m[1].Partition, new(0)) || m[2].Partition != nil {
		t.Errorf("printed %+v", m)
	}
}

func TestTailPrintsTheRestAndFailsWhenABrokerCannotBeRead(t *testing.T) {
	t.Parallel()
	for cause, damage := range map[string]func(*testcluster.Broker){
		"cannot reach": (*testcluster.Broker).Crash,
		"right to pull": func(b *testcluster.Broker) {
			b.Intercept(wire.RequestPull, testcluster.Always(testcluster.Reply(wire.ReplyNoPermission, "no\x1b")))
		},
		"gave nothing": func(b *testcluster.Broker) {
			b.Intercept(wire.RequestPull, testcluster.Always(testcluster.Reply(wire.ReplyPullNotFound, "")))
		},
		"perm": func(b *testcluster.Broker) {
			b.SetTopic("orders", testcluster.TopicConfig{ReadQueues: 4, WriteQueues: 4, Perm: wire.PermWrite})
		},
		"readQueueNums": func(b *testcluster.Broker) {
			b.SetTopic("orders", testcluster.TopicConfig{ReadQueues: 1, WriteQueues: 4, Perm: wire.PermRead | wire.PermWrite})
		},
	} {
		gateway, cluster := serve(t)
		gateway.store("orders", "partition=3", "lost")
		gateway.store("orders", "partition=4", "kept")
		damage(cluster.Broker("broker-a"))
		reader := startReading(t, against(cluster, "tail", "orders", "--json"))
		expectTexts(t, reader.messages(exitFailure), "kept")
		expect(t, reader.stderr.String(), "incomplete", "broker-a", cause)
	}
}

func TestTailReportsWhatItCannotDecode(t *testing.T) {
	t.Parallel()
	bomb, err := new(wire.Compressor).Compress(wire.SysFlagZstd, make([]byte, 65<<20))
	if err != nil {
		t.Fatal(err)
	}
	damaged := wire.AppendRecord(nil, &wire.Record{Body: []byte("payload")})
	for cause, stored := range map[string][]byte{
		"decompressing": wire.AppendRecord(nil, &wire.Record{SysFlag: wire.SysFlagZlib, Body: []byte("not zlib")}),
		"too large":     wire.AppendRecord(nil, &wire.Record{SysFlag: wire.SysFlagZstd, Body: bomb}),
		"checksum":      bytes.Replace(damaged, []byte("pay"), []byte("PAY"), 1),
	} {
		gateway, cluster := serve(t)
		gateway.store("orders", "partition=0", "replaced")
		gateway.store("orders", "partition=0", "sound")
		cluster.Broker("broker-a").Intercept(wire.RequestPull, func(r *testcluster.Request) testcluster.Action {
			if r.Fields.Get("queueOffset") != "0" {
				return testcluster.Pass()
			}
			return pullReply(t, r, stored)
		})
		reader := startReading(t, against(cluster, "tail", "orders", "--json"))
		if m := reader.messages(exitFailure); len(m) != 2 || !strings.Contains(m[0].Error, cause) || len(m[0].RawBase64) == 0 || m[1].Text != "sound" {
			t.Errorf("%s: printed %.500s", cause, &reader.stdout)
		}
		expect(t, reader.stderr.String(), `offset 0 in queue 0 of broker "broker-a" cannot be decoded`)
	}
}

func pullReply(t *testing.T, r *testcluster.Request, records []byte) testcluster.Action {
	frame, err := wire.AppendFrame(nil, &wire.Frame{
		Opaque: r.Opaque, Flag: wire.FlagReply, Fields: wire.Fields{{Name: "nextBeginOffset", Value: "1"}}, Body: records,
	})
	if err != nil {
		t.Error(err)
	}
	return testcluster.ReplyRaw(string(frame))
}

func TestTailSaysWhatExpiredUnderIt(t *testing.T) {
	t.Parallel()
	cluster := testcluster.ForTest(t, testcluster.Config{MaxBytes: 64 << 10})
	cluster.CreateTopic("orders", 1)
	gateway, release := start(t, "serve", against(cluster)...), make(chan struct{})
	gateway.store("orders", "partition=0", strings.Repeat("x", 40<<10))
	a := cluster.Broker("broker-a")
	a.Intercept(wire.RequestPull, testcluster.Always(testcluster.Pass().When(release)))
	reader := startReading(t, against(cluster, "tail", "orders"))
	await(t, "1", func() string { return fmt.Sprint(a.Requests(wire.RequestPull)) })
	gateway.store("orders", "partition=0", strings.Repeat("y", 40<<10))
	close(release)
	reader.stderr.await(t, `queue 0 of broker "broker-a" no longer holds offsets 0 to 0`)
}

func TestReadersShareTheSidecarsSettingsFile(t *testing.T) {
	t.Parallel()
	cluster := testcluster.ForTest(t, testcluster.Config{Brokers: 1})
	cluster.CreateTopic("shop%orders", 1)
	broker := cluster.Broker("broker-a")
	broker.Advertise("broker.invalid:10911")
	file := filepath.Join(t.TempDir(), "gateway.yaml")
	settings := fmt.Sprintf("nameserver: %s\nnamespace: shop\nbroker-address: broker.invalid:10911=%s\nsend-timeout: 1m\n"+
		"topics:\n  orders: {key-property: routedBy, linger: 1ms, compression: lz4}\n", cluster.NameServerAddresses()[0], broker.Address())
	if err := os.WriteFile(file, []byte(settings), 0o600); err != nil {
		t.Fatal(err)
	}
	payload := strings.Repeat("packed ", 1000)
	at := start(t, "serve", "--config", file).store("orders", "key=k", payload)
	expectExit(t, exitOK, []string{"tail", "orders", "--config", file}, " key=k ", payload)
	expectExit(t, exitOK, []string{"find", "orders", "--config", file, "--id", at.ID}, " key=k ", payload)
}

func TestReadersRefuseBadInput(t *testing.T) {
	t.Parallel()
	cluster := testcluster.ForTest(t, testcluster.Config{})
	expectExit(t, exitOK, []string{"tail", "--help"}, "--from-start", "--broker-address")
	expectExit(t, exitUsage, []string{"tail", "orders"}, "no NameServer is set")
	expectExit(t, exitUsage, against(cluster, "tail"), "topic")
	expectExit(t, exitUsage, against(cluster, "tail", "a.b", "--follow"), "contains '.'")
	expectExit(t, exitUsage, against(cluster, "find", "orders"), "either --id or --lookup-key")
	expectExit(t, exitUsage, against(cluster, "find", "orders", "--id=1", "--lookup-key=2"), "either --id or --lookup-key")
	expectExit(t, exitFailure, against(cluster, "tail", "absent"), `do not know "absent"`)
	expectExit(t, exitFailure, against(cluster, "find", "absent", "--id=1"), `do not know "absent"`)
	cluster.NameServers()[0].Stop()
	expectExit(t, exitFailure, against(cluster, "tail", "orders"), "NameServer "+cluster.NameServerAddresses()[0])
}

func TestTailReadsATopicThatStaysOnOneBroker(t *testing.T) {
	t.Parallel()
	gateway, cluster := serve(t)
	cluster.Broker("broker-b").CreateTopic("narrow", 2)
	gateway.store("narrow", "partition=1", "hello")
	expectExit(t, exitOK, against(cluster, "tail", "narrow"), "partition=1 broker=broker-b queue=1")
}
