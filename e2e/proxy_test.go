package e2e

import (
	"net/http"
	"slices"
	"strings"
	"testing"

	"mqgateway/e2e/harness"
	"mqgateway/internal/testkit/conformance"
)

func TestThroughTheProxy(t *testing.T) {
	t.Run(string(harness.RocketMQ55), func(t *testing.T) { sharedProxyDeployment(t).testProxy(t) })
	t.Run(string(harness.RocketMQ5), func(t *testing.T) {
		cluster := latestCluster(t)
		proxy, err := cluster.StartProxy(t.Context(), nil)
		check(t, err)
		defer proxy.Kill()
		deployment{cluster, proxy}.testProxy(t)
	})
}

func (d deployment) testProxy(t *testing.T) {
	t.Run("conformance", func(t *testing.T) { conformance.RunProxy(t, conformanceTarget(d.Cluster), d.proxy.Address()) })
	gateway := startGateway(t, d)
	normal, fifo := createTopic(t, d.Cluster, 1), createTopicWith(t, d.Cluster, 1, "+message.type=FIFO")
	keyed := slices.Repeat([]map[string]any{{"key": "k"}}, 20)

	t.Run("types hold singly and in batches", func(t *testing.T) {
		wantBatchStored(t, gateway, normal, make([]map[string]any, 20)...)
		wantRejectedAnyhow(t, gateway, normal, "k", "set --key-property")
		wantBatchStored(t, startGateway(t, d, "--key-property", "KEYS"), normal, keyed...)
		wantCount(t, d.Cluster, normal, 40)

		wantBatchStored(t, gateway, fifo, keyed...)
		wantRejectedAnyhow(t, gateway, fifo, "", "Give the message a key")
		wantRefusal(t, startGateway(t, d, "--strict"), fifo, "ack=queued", "invalid_request")
		wantCount(t, d.Cluster, fifo, 20)

		delayed := createTopicWith(t, d.Cluster, 1, "+message.type=DELAY")
		if r, err := gateway.Publish(t.Context(), delayed, parseQuery(t, "delay=1h&key=k"), []byte("later")); err != nil || r.State != "scheduled" {
			t.Errorf("got %s (%v)", r, err)
		}
		wantRejectedAnyhow(t, gateway, delayed, "", "Give the message a delay")
	})
	t.Run("a missing topic", func(t *testing.T) {
		if r := wantRefusal(t, gateway, topicName(t), "", "topic_not_found"); !strings.Contains(r.Detail, "which a Proxy does not do") {
			t.Errorf("got %s", r)
		}
	})
	t.Run("an unknown outcome stays unknown", func(t *testing.T) {
		whileFrozen(t, d.Cluster, func() { postOnce(t, gateway, normal, "frozen", "timeout=500ms") })
		if r := postOnce(t, gateway, normal, "frozen", ""); r.Status != http.StatusGatewayTimeout || !strings.Contains(r.Detail, "cannot look messages up") {
			t.Errorf("got %+v", r)
		}
	})
	t.Run("doctor", func(t *testing.T) {
		environment := []string{"NAMESRV_ADDR=" + d.NameServerList()}
		expectCommand(t, environment, "doctor", 0, "is a Proxy", "ok    broker broker-b")
		expectCommand(t, environment, "doctor "+fifo, 0, "may publish to "+fifo, "trusts --delay-levels")
		expectCommand(t, environment, "doctor "+normal, 0, "warn  topic", "the Proxy refuses messages with a key")
		expectCommand(t, []string{"NAMESRV_ADDR=" + d.Brokers[0].Address()}, "doctor", 1, "not a broker")
		wantCount(t, d.Cluster, fifo, 20)
	})
}
