package main

import (
	"crypto/tls"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/alicebob/miniredis/v2"

	"mqgateway/internal/backend/rocketmq/wire"
	"mqgateway/internal/testkit/loopback"
	"mqgateway/internal/testkit/testcert"
	"mqgateway/internal/testkit/testcluster"
)

func doctorLine(cluster *testcluster.Cluster, args ...string) []string {
	return append([]string{"doctor", "--nameserver", strings.Join(cluster.NameServerAddresses(), ",")}, args...)
}

func fileWith(t *testing.T, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestDoctorPassesAndLeavesNothingBehind(t *testing.T) {
	for _, version := range []int{wire.Version533, wire.Version497} {
		stored := make(chan testcluster.Stored, 100)
		cluster := testcluster.ForTest(t, testcluster.Config{Version: version, NameServers: 2, OnStore: func(s testcluster.Stored) { stored <- s }})
		cluster.CreateTopic("orders", 4)
		redis := miniredis.RunT(t)
		printed := expectExit(t, 0, doctorLine(cluster, "orders", "--redis", "redis://"+redis.Addr()),
			"ok    broker broker-b: answers at "+cluster.Broker("broker-b").Address(), "8 partitions on 2 brokers", "ok    queues", "ok    redis")
		if strings.Count(printed, "\n") != 10 || strings.Count(printed, "ok    ") != 10 {
			t.Errorf("want ten lines that pass:\n%s", printed)
		}
		expectExit(t, 0, doctorLine(cluster), "skip  topic")
		expectExit(t, 0, doctorLine(cluster, "unmade"), "warn  topic unmade", "would create it")
		expectExit(t, 1, doctorLine(cluster, "unmade", "--auto-create=false"), "FAIL  topic unmade", "create it")
		for _, topic := range []string{"unmade", "GATEWAY_NO_TOPIC"} {
			if _, made := cluster.Broker("broker-a").Topic(topic); made {
				t.Errorf("doctor made the topic %s", topic)
			}
		}
		if len(stored) > 0 || len(redis.Keys()) > 0 {
			t.Errorf("doctor left %d messages and the keys %q", len(stored), redis.Keys())
		}
	}
}

func TestDoctorNamesEachFaultAndItsFix(t *testing.T) {
	type cluster = *testcluster.Cluster
	refuse := func(code int, remark string) func(cluster) {
		return func(c cluster) {
			c.Broker("broker-b").Intercept(wire.RequestSend, testcluster.Always(testcluster.Reply(code, remark)))
		}
	}
	shape := func(config testcluster.TopicConfig) func(cluster) {
		return func(c cluster) { c.Broker("broker-b").SetTopic("orders", config) }
	}
	for _, tc := range []struct {
		name       string
		fault      func(cluster)
		line, hint string
	}{
		{"a NameServer is down", func(c cluster) { c.NameServers()[1].Stop() }, "nameserver", "--nameserver"},
		{"a NameServer is frozen", func(c cluster) { c.NameServers()[1].Freeze() }, "nameserver", "no reply within 2s"},
		{"a NameServer is empty", func(c cluster) { c.NameServers()[1].Forget() }, "nameserver", "namesrvAddr"},
		{"a NameServer lacks a broker", func(c cluster) { c.NameServers()[1].Forget("broker-b") }, "nameserver", `such as "broker-b"`},
		{"a broker is out of reach", func(c cluster) { c.Broker("broker-b").Crash() }, "broker broker-b", "brokerIP1 to an address that the gateway can reach, or map this one with --broker-address"},
		{"an address is no address", func(c cluster) { c.Broker("broker-b").Advertise("\x1b[2J\nok") }, "broker broker-b", "brokerIP1"},
		{"a broker is read-only", refuse(16, "the broker[b] sending message is forbidden"), "broker broker-b", "brokerPermission"},
		{"a disk is full", func(c cluster) { c.Broker("broker-b").FillDisk(true) }, "broker broker-b", "free space"},
		{"a broker wants keys", refuse(1, "AclException: No accessKey is configured\x1b[2J\n"), "credentials at broker-b", "--access-key-file"},
		{"write queues are hidden", shape(testcluster.TopicConfig{ReadQueues: 2, WriteQueues: 4, Perm: 6}), "queues of orders", "readQueueNums"},
		{"a topic is write-only", shape(testcluster.TopicConfig{ReadQueues: 4, WriteQueues: 4, Perm: 2}), "queues of orders", "perm"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			t.Parallel()
			c := testcluster.ForTest(t, testcluster.Config{NameServers: 2})
			c.CreateTopic("orders", 4)
			tc.fault(c)
			printed := expectExit(t, 1, doctorLine(c, "orders"), "FAIL  "+tc.line, tc.hint, "1 check failed")
			if strings.Contains(printed, "\x1b") || strings.Contains(printed, "\nok:") {
				t.Errorf("a server's text reached the terminal: %q", printed)
			}
		})
	}
}

func TestDoctorWarnsOfABrokersSettings(t *testing.T) {
	for want, settings := range map[string]map[string]string{
		`its delay levels are "1s 2s"`:       {wire.SettingDelayLevels: "1s 2s"},
		"Set its messageIndexEnable":         {wire.SettingIndex: "false"},
		"duplicationEnable=true":             {"duplicationEnable": "true"},
		"Set allAckInSyncStateSet=true":      {wire.SettingController: "true", "inSyncReplicas": "1"},
		"Set recheckReputOffsetFromCq":       {wire.SettingDLedger: "true", "recheckReputOffsetFromCq": "false"},
		"timerStopDequeue=true":              {"timerStopDequeue": "true"},
		"mappedFileSizeCommitLog well above": {"mappedFileSizeCommitLog": "1048576", "maxMessageSize": "4194304"},
	} {
		expectExit(t, 0, doctorLine(testcluster.ForTest(t, testcluster.Config{Settings: settings})), "warn  settings of broker-a", want)
	}
	cluster := testcluster.ForTest(t, testcluster.Config{Settings: map[string]string{wire.SettingDelayLevels: "1s 120s"}})
	if printed := expectExit(t, 0, doctorLine(cluster, "--delay-levels", "1s 2m")); strings.Contains(printed, "warn") {
		t.Errorf("equal levels get a warning:\n%s", printed)
	}
}

func TestDoctorAndTailThroughAProxy(t *testing.T) {
	cluster := testcluster.ForTest(t, testcluster.Config{Proxy: true, NoAutoCreate: true})
	cluster.CreateTopic("orders", 1)
	proxy := "--nameserver=" + cluster.Proxy().Address()
	expectExit(t, 0, []string{"doctor", proxy}, "is a Proxy", "skip  brokers and credentials")
	expectExit(t, 0, []string{"doctor", proxy, "orders"}, "ok    broker broker-b", "skip  settings of broker-b", "refuses messages with a key")
	expectExit(t, 1, []string{"doctor", proxy, "unmade"}, "which a Proxy does not do")
	expectExit(t, 0, []string{"tail", proxy, "orders"})
	expectExit(t, 1, []string{"find", proxy, "orders", "--id=A"}, "cannot look messages up")
}

func TestDoctorAcceptsTheFixForAnAddress(t *testing.T) {
	cluster := testcluster.ForTest(t, testcluster.Config{})
	closed, broker := cluster.Broker("broker-b"), cluster.Broker("broker-a")
	closed.Stop()
	broker.Advertise(closed.Address())
	expectExit(t, 1, doctorLine(cluster), "FAIL  broker broker-a")
	expectExit(t, 0, doctorLine(cluster, "--broker-address", closed.Address()+"="+broker.Address()), "advertised as "+closed.Address())
}

func TestDoctorOnRedis(t *testing.T) {
	cluster, redis := testcluster.ForTest(t, testcluster.Config{}), loopback.Redis(t)
	redis.RequireAuth("right")
	line := doctorLine(cluster, "--redis", "redis://:hunter2@"+redis.Addr())
	printed := expectExit(t, 1, line, "FAIL  redis", "--redis-password-file")
	redis.Close()
	if printed += expectExit(t, 1, line, "FAIL  redis", "Check that it runs"); strings.Contains(printed, "hunter2") {
		t.Errorf("the password is in:\n%s", printed)
	}
}

func TestWrongBrokerAccessSettings(t *testing.T) {
	cluster, key := testcluster.ForTest(t, testcluster.Config{}), fileWith(t, "key")
	for want, args := range map[string][]string{
		"add --secret-key-file or GATEWAY_SECRET_KEY": {"--access-key-file", key},
		"add --access-key-file or GATEWAY_ACCESS_KEY": {"--secret-key-file", key},
		"is blank":              {"--access-key-file", key, "--secret-key-file", fileWith(t, " \r\n")},
		"no such file":          {"--access-key-file", key + "x", "--secret-key-file", key},
		"holds no certificate":  {"--broker-ca-file", key},
		"which would ignore it": {"--broker-ca-file", key, "--broker-tls-insecure"},
		`broker-tls is "false"`: {"--broker-ca-file", key, "--broker-tls=false"},
		"max-pending":           {"--max-pending=many"},
	} {
		expectExit(t, 1, doctorLine(cluster, args...), "FAIL  settings", want)
	}
	t.Setenv("GATEWAY_ACCESS_KEY", "key")
	t.Setenv("GATEWAY_SECRET_KEY", "key")
	if printed := expectExit(t, 0, doctorLine(cluster), "the access key is accepted"); strings.Contains(printed, "warn") {
		t.Errorf("the variables are reported as unknown:\n%s", printed)
	}
	t.Setenv("GATEWAY_SECRET_KEY_FILE", key)
	expectExit(t, 1, doctorLine(cluster), "and so is GATEWAY_SECRET_KEY; keep one")
}

// A tlsNetwork makes the embedded cluster enforce TLS.
type tlsNetwork struct{ certificate tls.Certificate }

func (n tlsNetwork) Listen(address string) (net.Listener, error) {
	return tls.Listen("tcp", address, &tls.Config{Certificates: []tls.Certificate{n.certificate}})
}

func TestBrokerTLSIsVerifiedAndItsFaultsAreNamed(t *testing.T) {
	files, err := testcert.Write(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	certificate, err := tls.LoadX509KeyPair(files.Cert, files.Key)
	if err != nil {
		t.Fatal(err)
	}
	enforcing := testcluster.ForTest(t, testcluster.Config{Network: tlsNetwork{certificate}})
	expectExit(t, 0, doctorLine(enforcing, "--broker-ca-file", files.CA), "ok    broker broker-a")
	expectExit(t, 0, doctorLine(enforcing, "--broker-tls-insecure"), "warn  settings", "ok    broker broker-a")
	expectExit(t, 1, doctorLine(enforcing, "--broker-tls"), "unknown authority", "--broker-ca-file")
	expectExit(t, 1, doctorLine(enforcing), "set --broker-tls")
	expectExit(t, 1, doctorLine(testcluster.ForTest(t, testcluster.Config{}), "--broker-tls"), "turn --broker-tls off")

	unnamed := testcluster.ForTest(t, testcluster.Config{Network: tlsNetwork{certificate}, NameServerAddress: "127.0.0.2:0"})
	expectExit(t, 1, doctorLine(unnamed, "--broker-ca-file", files.CA), "a certificate that names 127.0.0.2")
}

func TestDenialIsOneAttemptAndEchoesNoKey(t *testing.T) {
	secret := fileWith(t, "first-secret\n")
	gateway, cluster := serve(t, "--log-level=debug", "--access-key-file", fileWith(t, "\ufeffour-user \r\n"), "--secret-key-file", secret)
	broker := cluster.Broker("broker-a")
	expect(t, gateway.publish("orders", "partition=0"), "200 OK")
	sends, lookups := broker.Requests(wire.RequestSend), cluster.NameServers()[0].Requests(wire.RequestRoute)
	broker.Intercept(wire.RequestSend, func(r *testcluster.Request) testcluster.Action {
		return testcluster.Reply(1, "AclException: Check signature failed for <"+r.Fields.Get("AccessKey")+"> <first-secret> <"+r.Fields.Get("Signature")+">")
	})
	expect(t, gateway.publish("orders", "partition=0"), "502", "broker_denied", "--secret-key-file")
	if again := gateway.publish("orders", "partition=0"); strings.Count(again, "***") != 3 {
		t.Errorf("want the two keys and the signature hidden in:\n%s", again)
	}
	if sends, lookups = broker.Requests(wire.RequestSend)-sends, cluster.NameServers()[0].Requests(wire.RequestRoute)-lookups; sends != 2 || lookups != 0 {
		t.Errorf("two denials took %d sends and %d look-ups; want 2 and 0", sends, lookups)
	}
	if log := gateway.stderr.String(); strings.Contains(log, "our-user") || strings.Contains(log, "first-secret") {
		t.Errorf("a key is in the log:\n%s", log)
	}
}

func TestDoctorOpensTheCallersFiles(t *testing.T) {
	t.Parallel()
	missing := t.TempDir() + "/missing"
	for _, flags := range [][]string{{"--tokens-file", missing}, {"--admin-token-file", missing}, {"--tls-cert-file", missing, "--tls-key-file", missing}} {
		expectExit(t, exitFailure, append([]string{"doctor", "--nameserver", "127.0.0.1:1"}, flags...), "FAIL", missing)
	}
}
