package main

import (
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"mqgateway/internal/backend/rocketmq/wire"
	"mqgateway/internal/testkit/testcluster"
)

func (p *process) stop() {
	p.t.Helper()
	if p.signal(); p.wait() != exitOK {
		p.t.Errorf("the gateway exits %d:\n%s", p.wait(), &p.stderr)
	}
}

func startAll(t *testing.T, brokers []*testcluster.Broker) {
	t.Helper()
	for _, b := range brokers {
		if err := b.Start(); err != nil {
			t.Fatal(err)
		}
	}
}

func TestAnOutageShowsAndItsBacklogOutlivesTheGateway(t *testing.T) {
	t.Parallel()
	dir := filepath.Join(t.TempDir(), "not", "there yet")
	gateway, cluster := serve(t, "--spool-dir", dir, "--ack=spooled")
	cluster.CreateTopic("a-fine-topic", 1)
	expect(t, gateway.publish("a-fine-topic", "ack=stored"), "200 OK")
	for _, b := range cluster.Brokers() {
		b.Crash()
	}
	for range 3 {
		expect(t, gateway.publish("orders", ""), "202 Accepted", `"state":"spooled"`)
	}
	for _, line := range []string{
		`gateway_spool_messages{topic="orders"} 3`, `gateway_spool_dead_total{topic="orders"} 0`, `gateway_spool_damaged_total 0`,
		`gateway_broker_up{broker="broker-a"} 0`, `gateway_broker_up{broker="broker-b"} 0`,
	} {
		gateway.awaitMetric(line)
	}
	status := await(t, `.*not draining.*`, func() string { return gateway.get(gateway.ops + "/status.json") })[0]
	expect(t, status, `"degraded":"Brokers that are down: broker-a, broker-b. The spool is not draining for: orders."`,
		`"topics":[{"name":"orders"`, `"spool":{"messages":3`, `"state":"unreachable"`, `"code":"broker_unreachable"`)

	nameServer := "--nameserver=" + cluster.NameServerAddresses()[0]
	expectExit(t, exitOK, []string{"spool", "list", "--spool-dir", dir}, "MESSAGES", "orders  3 ")
	for _, args := range [][]string{{"spool", "drain", nameServer}, {"spool", "drop", "orders", "--yes"}, {"spool", "dead", "orders", "--clear"}, onFreePorts("serve", nameServer)} {
		expectExit(t, exitFailure, append(args, "--spool-dir", dir), "locked by another process", "stop that gateway")
	}
	files, _ := filepath.Glob(filepath.Join(dir, "*"))
	for _, path := range append(files, dir) {
		if info, err := os.Stat(path); err != nil || info.Mode().Perm()&0o077 != 0 {
			t.Errorf("%s is not private: %v, %v", path, info.Mode(), err)
		}
	}
	gateway.stop()
	expect(t, gateway.stderr.String(), `stay in the spool`, `"messages":3`)

	drain := []string{"spool", "drain", nameServer, "--spool-dir", dir}
	expectExit(t, exitFailure, append(drain, "--drain-timeout=200ms"), "3 of 3 messages are still in the spool", "cannot reach broker")
	startAll(t, cluster.Brokers())
	expectExit(t, exitOK, drain, "Messages: 3.")
	expectExit(t, exitOK, []string{"spool", "list", "--spool-dir", dir}, "the spool is empty")
	if stored := cluster.Messages("orders"); len(stored) != 3 {
		t.Errorf("%d messages were stored", len(stored))
	}
}

func TestAColdStartWithNoServerIsReadyAndAMistypedTopicCanBeDropped(t *testing.T) {
	t.Parallel()
	dir, cluster := t.TempDir(), testcluster.ForTest(t, testcluster.Config{})
	cluster.NameServers()[0].Stop()
	gone := cluster.NameServerAddresses()[0]
	gateway := start(t, "serve", "--nameserver", gone, "--redis=redis://"+gone, "--spool-dir", dir)
	expect(t, gateway.get(gateway.listen+"/readyz"), "200 OK")
	for _, topic := range []string{"orders", "odrers", "odrers"} {
		expect(t, gateway.publish(topic, "ack=spooled&idempotency_key=a"), "202")
	}
	gateway.awaitMetric(`gateway_spool_messages{topic="odrers"} 2`)
	expect(t, gateway.get(gateway.listen+"/v1/topics/odrers"), "503", "Messages of this topic in the spool: 2")
	gateway.stop()

	drop := []string{"spool", "drop", "odrers", "--spool-dir", dir}
	expectExit(t, exitFailure, drop, "has 2 undelivered messages", "add --yes")
	expectExit(t, exitOK, append(drop, "--yes"), "has 2 undelivered messages", "discarded")
	expectExit(t, exitFailure, append(drop, "--yes"), "has no spooled messages")
	if listed := expectExit(t, exitOK, []string{"spool", "list", "--json", "--spool-dir", dir}, `{"topic":"orders","messages":1,"bytes":`); strings.Count(listed, "\n") != 1 {
		t.Errorf("it lists %s", listed)
	}
}

func TestDeadLettersGoBackThroughAStream(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	gateway, cluster := serve(t, "--spool-dir", dir)
	for _, b := range cluster.Brokers() {
		b.Intercept(wire.RequestSend, testcluster.Always(testcluster.Reply(wire.ReplyMessageIllegal, "too large")))
	}
	const lines = `{"key":"k","tag":"t","lookup_keys":["a","b"],"properties":{"n":"v"},"idempotency_key":"i","text":"\u001b[31m東京\u009b"}` + "\n" +
		`{"partition":0,"delay_level":1,"base64":"AP8="}` + "\n"
	for line := range strings.Lines(lines) {
		expect(t, gateway.call(http.MethodPost, gateway.listen+"/v1/topics/orders/stream?ack=spooled", line), `"spooled":1`)
	}
	gateway.awaitMetric(`gateway_spool_dead_total{topic="orders"} 2`)
	gateway.awaitMetric(`gateway_messages_total{code="broker_rejected",outcome="not_stored",topic="orders"} 2`)

	var stdout, stderr output
	dead := []string{"spool", "dead", "orders", "--spool-dir", dir}
	if status := run(t.Context(), dead, &stdout, &stderr); status != exitOK || stdout.String() != lines {
		t.Errorf("it exits %d, and prints\n%s", status, &stdout)
	}
	expect(t, stderr.String(), "line 2, id ", "broker_rejected: ", "too large")
	for _, b := range cluster.Brokers() {
		b.Intercept(wire.RequestSend, nil)
	}
	expect(t, gateway.call(http.MethodPost, gateway.listen+"/v1/topics/orders/stream", stdout.String()), `"stored":2`)
	gateway.stop()

	closed, err := os.Create(filepath.Join(t.TempDir(), "closed"))
	if err != nil || closed.Close() != nil {
		t.Fatal(err)
	}
	if status := run(t.Context(), append(dead, "--clear"), closed, &stderr); status != exitFailure {
		t.Errorf("with an output that fails it exits %d", status)
	}
	expectExit(t, exitOK, append(dead, "--clear"), `"AP8="`, "dead letters removed: 2")
	expectExit(t, exitOK, dead, "has no dead letters")
}

func TestABadSpoolStopsTheStart(t *testing.T) {
	t.Parallel()
	used, newer, blocked := t.TempDir(), t.TempDir(), t.TempDir()
	gateway, cluster := serve(t, "--spool-dir", used)
	gateway.stop()
	file := filepath.Join(newer, "spool.v2")
	if err := os.WriteFile(file, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	// File modes do not stop root, but a directory in the place of a file does.
	if err := os.Mkdir(filepath.Join(blocked, "lock"), 0o700); err != nil {
		t.Fatal(err)
	}
	serving := onFreePorts("serve", "--nameserver", cluster.NameServerAddresses()[0])
	for _, c := range []struct {
		args   []string
		wanted []string
	}{
		{append(serving, "--spool-dir", newer), []string{"format version 2", "run the newer gateway"}},
		{[]string{"spool", "list", "--spool-dir", newer}, []string{"format version 2"}},
		{[]string{"spool", "list", "--spool-dir", newer + "x"}, []string{"there is no spool"}},
		{[]string{"spool", "drain", "--spool-dir", newer + "x", serving[3], serving[4]}, []string{"there is no spool"}},
		{[]string{"spool", "drain", "--spool-dir", filepath.Dir(used), serving[3], serving[4]}, []string{"holds other files"}},
		{[]string{"doctor", "--spool-dir", file + "/below", serving[3], serving[4]}, []string{"FAIL  spool: ", "not a directory"}},
		{[]string{"doctor", "--spool-dir", newer, serving[3], serving[4]}, []string{"FAIL  spool: ", "format version 2"}},
		{[]string{"doctor", "--spool-dir", used, "--namespace=shop", serving[3], serving[4]}, []string{"FAIL  spool: ", `the namespace "shop"`}},
		{onFreePorts("dev", "--spool-dir", blocked), []string{"cannot be used", "may read and write"}},
		{onFreePorts("dev", "--spool-dir", file+"/below"), []string{"cannot be created", "not a directory"}},
		{onFreePorts("dev", "--spool-dir", used), []string{"written for RocketMQ without a namespace", "gateway dev"}},
		{onFreePorts("serve", serving[3], serving[4], "--spool-dir", used, "--namespace=shop"), []string{`the namespace "shop"`, "another --spool-dir"}},
	} {
		expectExit(t, exitFailure, c.args, c.wanted...)
	}
	for args, want := range map[string]string{
		"serve --nameserver=a:1 --ack=spooled": "add --spool-dir", "spool list": "no spool is set", "spool drain --nameserver=a:1": "no spool is set",
		"spool": "must be list, dead", "spool lsit": "did you mean spool list?", "spool dead --spool-dir=x": "give the name of a topic",
	} {
		expectExit(t, exitUsage, strings.Fields(args), want)
	}
	expectExit(t, exitOK, []string{"doctor", "--spool-dir", used + "/new/deep", serving[3], serving[4]}, "ok    spool: ")
	expectExit(t, exitOK, []string{"spool", "--help"}, "spool drop TOPIC")
}

func TestDevHasATemporarySpool(t *testing.T) {
	temporary := t.TempDir()
	t.Setenv("TMPDIR", temporary)
	dev := start(t, "dev")
	expect(t, dev.publish("orders", "ack=spooled"), "202")
	dev.stdout.await(t, "stored orders .* hello")
	dev.stop()
	if left, err := os.ReadDir(temporary); err != nil || len(left) > 0 {
		t.Errorf("it leaves %v, %v", left, err)
	}

	t.Setenv("TMPDIR", filepath.Join(temporary, "missing"))
	dev = start(t, "dev")
	expect(t, dev.publish("orders", "ack=spooled"), "400", "--spool-dir")
	expect(t, dev.publish("orders", ""), "200 OK")
}
