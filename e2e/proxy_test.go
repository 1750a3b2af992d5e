package e2e

import (
	"fmt"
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

func TestProxyWithACL(t *testing.T) {
	t.Parallel()
	c := guardedCluster{Cluster: ownCluster(t, harness.ClusterConfig{
		Masters: 1, AccessKey: "root-user", SecretKey: "root-user-secret", BrokerSettings: acl2Settings(),
	})}
	c.grantRights(t)
	proxy, err := c.StartProxy(t.Context(), map[string]any{
		"enableAclRpcHookForClusterMode":       true,
		"authenticationEnabled":                true,
		"authorizationEnabled":                 true,
		"authenticationMetadataProvider":       "org.apache.rocketmq.proxy.auth.ProxyAuthenticationMetadataProvider",
		"authorizationMetadataProvider":        "org.apache.rocketmq.proxy.auth.ProxyAuthorizationMetadataProvider",
		"innerClientAuthenticationCredentials": `{"accessKey":"root-user","secretKey":"root-user-secret"}`,
	})
	check(t, err)
	user := []string{"NAMESRV_ADDR=" + proxy.Address(), "GATEWAY_ACCESS_KEY=pub-user", "GATEWAY_SECRET_KEY=pub-user-secret"}
	gateway := startGatewayWith(t, harness.GatewayConfig{Env: user})
	wantBatchStored(t, gateway, "granted", make([]map[string]any, 20)...)
	expectNoKeys(t, wantRefusal(t, gateway, "withheld", "", "broker_denied").Detail)
	expectCommand(t, user, "doctor granted", 0, "may publish to granted")
	expectCommand(t, append(user, "GATEWAY_SECRET_KEY=mistaken"), "doctor", 1, "it is a Proxy", "--secret-key-file")
	wantCount(t, c.Cluster, "granted", 20)
}

func TestBrokerBehindTheProxyDiesAndReturns(t *testing.T) {
	t.Parallel()
	cluster := ownCluster(t, harness.ClusterConfig{})
	proxy, err := cluster.StartProxy(t.Context(), map[string]any{"topicRouteServiceCacheRefreshSeconds": 1})
	check(t, err)
	gateway, topic := startGateway(t, deployment{cluster, proxy}, "--route-refresh", "500ms", "--key-hold", "0s"), createTopic(t, cluster, 1)
	posts := []post{store(t, gateway, topic, "partition=0"), store(t, gateway, topic, "partition=1")}

	cluster.Brokers[0].Kill()
	if r, err := gateway.Publish(t.Context(), topic, parseQuery(t, "partition=0&timeout=300ms"), []byte("lost")); err != nil || r.Status < 500 {
		t.Errorf("a dead broker gave %s (%v)", r, err)
	}
	awaitLayout(t, gateway, topic, "b0")
	posts = append(posts, store(t, gateway, topic, ""))
	check(t, cluster.Brokers[0].Restart(t.Context()))
	awaitLayout(t, gateway, topic, "a0 b0")
	for i := range 2 {
		posts = append(posts, store(t, gateway, topic, fmt.Sprint("timeout=1m&partition=", i)))
	}
	findAll(t, cluster, topic, posts)
}
