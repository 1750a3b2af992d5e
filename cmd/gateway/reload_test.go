package main

import (
	"bufio"
	"fmt"
	"io"
	"net/http"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"mqgateway/internal/testkit/testcluster"
)

const inForce = "the changed settings are in force"

func (p *process) awaitLogged(text string, times int) {
	p.t.Helper()
	await(p.t, fmt.Sprintf("^%d$", times), func() string { return fmt.Sprint(strings.Count(p.stderr.String(), text)) })
}

func (p *process) post(target, body string) string {
	return p.call(http.MethodPost, p.listen+"/v1/topics/"+target, body)
}

func TestAChangedFileTakesEffectAndABrokenOneDoesNot(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	schema, file := filepath.Join(dir, "schema.json"), saveFile(t, filepath.Join(dir, "gateway.yaml"), "max-pending: 5\nlinger: 20ms\n")
	gateway, cluster := serve(t, "--config", file)
	cluster.CreateTopic("invalid", 1)
	expect(t, gateway.post("orders/messages", "plain text"), "200 OK")

	// The schema is not there yet.
	settings := "max-pending: 7\nlinger: 2ms\ninvalid-topic: invalid\ntopics:\n  orders:\n    schema-file: " + schema + "\n    key-from: /id\n    key-hash: rocketmq-go\n" +
		"    send-timeout: 15s\n    max-message-bytes: 10\n    max-pending-across-partitions: 9\n    strict: true\n"
	saveFile(t, file, settings)
	gateway.stderr.await(t, `keeping the last good ones.*gateway.yaml:6.*no such file`)
	expect(t, gateway.get(gateway.listen+"/v1/topics/orders"), `"max_pending":5,`)
	saveFile(t, schema, `{"properties":{"id":{"type":"integer"}}}`)
	gateway.stderr.await(t, `need a restart","settings":"key-hash, linger"`)
	expect(t, gateway.get(gateway.listen+"/v1/topics/orders?key=order-1001"), `"key_partition":7`,
		`"max_pending":7,"max_pending_across_partitions":9,"max_pending_bytes":67108864,"max_message_bytes":10,"send_timeout_seconds":15`)
	expect(t, gateway.post("orders/messages", `{"id":"a"}`), "400", `at \"/id\"`)
	expect(t, gateway.post("orders/messages?tag=*", `{"id":1}`), "400", "--strict")

	body, feed := io.Pipe()
	defer feed.Close()
	response, err := gateway.client.Post("http://"+gateway.listen+"/v1/topics/orders/stream?reply=each&format=lines&on_invalid=divert", "", body)
	must(t, err)
	defer response.Body.Close()
	answers := bufio.NewReader(response.Body)
	sendLine := func(want string) {
		fmt.Fprintln(feed, `{"id":1}`)
		answer, _ := answers.ReadString('\n')
		expect(t, answer, want)
	}
	sendLine("stored")
	saveFile(t, schema, `{"properties":{"id":{"type":"string"}}}`)
	gateway.awaitLogged(inForce, 2)
	sendLine("diverted")
	feed.Close()

	for i, broken := range []string{"", settings + "    ack: spooled\nspool-dir: " + dir} {
		saveFile(t, file, broken)
		gateway.awaitLogged("keeping the last good ones", 2+i)
		expect(t, gateway.post("orders/messages", `{"id":"a"}`), "200 OK")
		expect(t, gateway.post("orders/messages", `{"id":1}`), "400")
	}
}

func TestAReloadUnderLoadLosesAndReordersNothing(t *testing.T) {
	t.Parallel()
	file := saveFile(t, filepath.Join(t.TempDir(), "gateway.yaml"), "when-full: wait\n")
	cluster := testcluster.ForTest(t, testcluster.Config{MaxBytes: 512 << 20})
	cluster.CreateTopic("orders", 4)
	gateway := start(t, "serve", "--config", file, "--spool-dir", t.TempDir(), "--nameserver", cluster.NameServerAddresses()[0])
	pace := time.Tick(2 * time.Millisecond) // The cluster must have room for every message.
	var stop atomic.Bool
	var callers sync.WaitGroup
	sent := make([]int, 4)
	for key := range sent {
		callers.Go(func() {
			for !stop.Load() && !t.Failed() {
				<-pace
				var lines strings.Builder
				for range 10 {
					fmt.Fprintln(&lines, sent[key])
					sent[key]++
				}
				if reply := gateway.post(fmt.Sprint("orders/stream?format=lines&key=", key), lines.String()); !strings.HasPrefix(reply, "HTTP/1.1 20") {
					t.Error(reply)
				}
			}
		})
	}
	for i, settings := range []string{"ack: queued\nmax-pending: 2", "ack: spooled\nmax-pending-across-partitions: 100", "ack: stored\nsend-timeout: 30s"} {
		saveFile(t, file, "when-full: wait\n"+settings)
		gateway.awaitLogged(inForce, i+1)
	}
	gateway.awaitMetric(`gateway_spool_messages{topic="orders"} 0`)
	stop.Store(true)
	callers.Wait()
	expect(t, gateway.get(gateway.ops+"/metrics"), `caller="(anonymous)",outcome="queued"}`, `outcome="spooled"}`, `caller="(anonymous)",outcome="stored"}`)

	next := make([]int, len(sent))
	for _, m := range cluster.Messages("orders") {
		key := m.Properties["__SHARDINGKEY"][0] - '0'
		if string(m.Body) != fmt.Sprint(next[key]) {
			t.Fatalf("the key %d has %s where %d belongs", key, m.Body, next[key])
		}
		next[key]++
	}
	if fmt.Sprint(next) != fmt.Sprint(sent) {
		t.Errorf("the keys have %v messages of %v", next, sent)
	}
}

func TestTheSpoolKeepsWhatItAcceptedBeforeAReload(t *testing.T) {
	t.Parallel()
	file := saveFile(t, filepath.Join(t.TempDir(), "gateway.yaml"), "ack: spooled\n")
	gateway, cluster := serve(t, "--config", file, "--spool-dir", t.TempDir())
	for _, broker := range cluster.Brokers() {
		broker.Crash()
	}
	expect(t, gateway.post("orders/messages?tag=*", "plain text"), "202")
	saveFile(t, file, "strict: true\nmax-message-bytes: 5\nschema-file: "+fileWith(t, "false"))
	gateway.awaitLogged(inForce, 1)
	for _, broker := range cluster.Brokers() {
		must(t, broker.Start())
	}
	gateway.awaitMetric(`gateway_spool_messages{topic="orders"} 0`)
	if stored := cluster.Messages("orders"); len(stored) != 1 {
		t.Errorf("%d messages are stored", len(stored))
	}
}

func TestAPayloadThatIsTooLargeForItsTopicIsDiverted(t *testing.T) {
	t.Parallel()
	gateway, cluster := serve(t, "--config", fileWith(t, "invalid-topic: invalid\ntopics: {orders: {max-message-bytes: 10, on-invalid: divert, array-at: /a}}"))
	gateway.stderr.await(t, "applies only to requests with format=array")
	cluster.CreateTopic("invalid", 1)
	long := strings.Repeat("x", 100_000)
	expect(t, gateway.post("orders/messages", long), "200 OK", `"diverted"`, "too_large")
	expect(t, gateway.post("orders/stream?format=lines", "a\n"+long+"\nb\n"), "200 OK", `"stored":2`, `"diverted":1`)
	if diverted := cluster.Messages("invalid"); len(diverted) != 2 || string(diverted[1].Body) != long {
		t.Errorf("%d messages are diverted", len(diverted))
	}
}

func TestAWrongDefaultStopsTheStart(t *testing.T) {
	t.Parallel()
	for settings, want := range map[string]string{
		"key-from: host":                             `key-from is "host" (from`,
		"topics: {a: {array-at: alerts}}":            "is not a JSON Pointer",
		"topics: {a: {keep-headers: [X-A, Cookie]}}": "cookie header",
		"topics: {a: {on-invalid: divert}}":          "add invalid-topic",
		"topics: {a: {invalid-topic: a}}":            "the topic itself",
		"invalid-topic: no.dots":                     `"no.dots"`,
		"format: csv":                                "messages, lines, array",
		"schema-file: " + fileWith(t, `{"type":1}`):  "is not a JSON Schema",
	} {
		expectExit(t, exitUsage, onFreePorts("dev", "--config", fileWith(t, settings)), want)
	}
}

func TestMessagesAreCountedByCaller(t *testing.T) {
	t.Parallel()
	gateway, _ := serve(t, "--tokens-file", fileWith(t, "- {name: shop, token: a-long-token-of-the-shop, topics: [orders]}"))
	shop := ":a-long-token-of-the-shop@" + gateway.listen + "/v1/topics/"
	gateway.call(http.MethodPost, shop+"orders/stream?on_invalid=skip", "{}\n"+strings.Repeat(`{"text":"a"}`+"\n", 3))
	gateway.call(http.MethodPost, shop+"other/messages", "a")
	expect(t, gateway.publish("orders", ""), "401")
	gateway.awaitMetric(`gateway_caller_messages_total{caller="shop",outcome="stored"} 3`)
	gateway.awaitMetric(`gateway_caller_messages_total{caller="shop",outcome="not_stored"} 2`)
}
