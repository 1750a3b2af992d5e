package main

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"mqgateway/internal/testkit/fakepulsar"
)

// serveOnPulsar starts a gateway on a cluster that has the topic orders.
func serveOnPulsar(t *testing.T, args ...string) (*process, *fakepulsar.Cluster) {
	t.Helper()
	cluster := fakepulsar.Start(t, fakepulsar.Config{})
	cluster.CreateTopic("orders", 2)
	return start(t, "serve", append(args, "--pulsar", cluster.URL())...), cluster
}

func TestPulsarRefusesWhatItDoesNotHave(t *testing.T) {
	t.Parallel()
	gateway, cluster := serveOnPulsar(t, "--spool-dir", t.TempDir())
	for _, target := range []string{
		"messages?delay_level=1", "messages?delay_level=1&ack=spooled", "messages?transaction=a",
		"transactions/a/commit", "transactions/a/rollback", "recall?handle=a",
	} {
		expect(t, gateway.call(http.MethodPost, gateway.listen+"/v1/topics/orders/"+target, "x"), `"code":"unsupported_by_broker"`)
	}
	for topic, want := range map[string]string{"orders-partition-0": "names one partition", "__change_events": "Pulsar's own", "a%25b": "contains '%'"} {
		expect(t, gateway.publish(topic, ""), "400 Bad Request", want)
	}
	expect(t, gateway.publish("orders", "prop.GATEWAY_ID=a"), "400 Bad Request", "reserved")
	if stored, err := cluster.Messages("orders"); len(stored) > 0 || err != nil {
		t.Errorf("Pulsar has %+v, %v", stored, err)
	}
}

func TestFilesMayNameATopicWithDots(t *testing.T) {
	t.Parallel()
	gateway, cluster := serveOnPulsar(t, "--config", fileWith(t, `topics: {"orders.*": {ack: queued}}`),
		"--tokens-file", fileWith(t, "- {name: shop, token: a-long-token-of-the-shop, topics: [orders.eu]}"))
	cluster.CreateTopic("orders.eu", 1)
	expect(t, gateway.call(http.MethodPost, ":a-long-token-of-the-shop@"+gateway.listen+"/v1/topics/orders.eu/messages", "x"), `"state":"queued"`)
}

func TestOperatorsSeePulsarsBrokersAndNotItsPartitions(t *testing.T) {
	t.Parallel()
	gateway, cluster := serveOnPulsar(t)
	owner := cluster.Brokers[1].Address()
	if reply := gateway.publish("orders", "partition=1"); strings.Contains(reply, `"queue"`) || strings.Contains(reply, `"offset"`) {
		t.Errorf("got %s", reply)
	}
	for _, target := range []string{gateway.listen + "/v1/topics/orders", gateway.ops + "/metrics", gateway.ops + "/status.json"} {
		shown := gateway.get(target)
		if expect(t, shown, `"`+owner+`"`); strings.Contains(shown, "-partition-") {
			t.Errorf("%s shows:\n%s", target, shown)
		}
	}
}

func TestTailAndFindOnPulsar(t *testing.T) {
	t.Parallel()
	gateway, cluster := serveOnPulsar(t)
	read := func(args ...string) *process {
		return startReading(t, append(args, "orders", "--json", "--pulsar", cluster.URL()))
	}
	expectTexts(t, read("tail").messages(exitOK))
	batch := `{"messages":[{"text":"a"},{"text":"b","lookup_keys":["x","y"]}` + strings.Repeat(`,{"text":"c"}`, 8) + "]}"
	gateway.call(http.MethodPost, gateway.listen+"/v1/topics/orders/batch?partition=0", batch)
	cluster.Unload("orders", cluster.Brokers[1])
	gateway.store("orders", "partition=0&lookup_keys=y", "d")

	expectTexts(t, read("tail").messages(exitOK), strings.Split("bccccccccd", "")...)
	expectTexts(t, read("find", "--lookup-key=y").messages(exitOK), "b", "d")
	expectTexts(t, read("find", "--id=7F").messages(exitFailure))

	following := read("tail", "--follow", "--from-start")
	following.stdout.await(t, `"text":"d"`)
	cluster.Unload("orders", cluster.Brokers[0])
	gateway.store("orders", "partition=1", "e")
	gateway.store("orders", "partition=0", "f")
	following.stdout.await(t, `"text":"e"`)
	following.stdout.await(t, `"text":"f"`)
	following.signal()
	expectTexts(t, following.messages(exitOK), strings.Split("abccccccccdef", "")...)
}

func TestDoctorReadsThePolicyThatApplies(t *testing.T) {
	t.Parallel()
	cluster := fakepulsar.Start(t, fakepulsar.Config{})
	cluster.CreateTopic("orders", 2)
	const none, defaults = `{"retentionTimeInMinutes":0,"retentionSizeInMB":0}`,
		`{"defaultRetentionTimeInMinutes":"5","defaultRetentionSizeInMB":"-1","brokerDeduplicationEnabled":"false"}`
	for _, c := range []struct {
		// replies are by the last two parts of a path. A number is a status.
		replies map[string]any
		want    []string
	}{
		{map[string]any{"orders/retention": none, "orders/subscriptions": "[]", "orders/deduplicationEnabled": "true"},
			[]string{"warn  retention: the topic has no subscription and no retention", "deduplication: on"}},
		{map[string]any{"orders/retention": 405, "default/retention": none, "orders/subscriptions": `["a"]`, "default/deduplication": "true"},
			[]string{"ok    retention: there is none, but", "deduplication: on"}},
		{map[string]any{"configuration/runtime": defaults}, []string{"kept for 5 minutes, up to any size", "deduplication: off"}},
		{map[string]any{"orders/retention": 403, "orders/deduplicationEnabled": "<html>"}, []string{"administrator's token", "HTTP port"}},
	} {
		admin := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			parts := strings.Split(r.URL.Path, "/")
			switch reply := c.replies[strings.Join(parts[len(parts)-2:], "/")].(type) {
			case int:
				w.WriteHeader(reply)
			case string:
				fmt.Fprint(w, reply)
			}
		}))
		expectExit(t, exitOK, []string{"doctor", "orders", "--pulsar", cluster.URL(), "--pulsar-admin-url", admin.URL}, c.want...)
		admin.Close()
	}
	expectExit(t, exitFailure, []string{"doctor", "absent", "--auto-create=false", "--pulsar", cluster.URL()}, `no topic "absent"`)
}
