//go:build slow

package e2e

import (
	"fmt"
	"testing"

	"mqgateway/e2e/harness"
)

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
