package e2e

import (
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"mqgateway/e2e/harness"
)

func startTap(t *testing.T, target string) *harness.Tap {
	t.Helper()
	tap, err := lab.StartTap(target)
	check(t, err)
	return tap
}

func TestSixSidecarsCostTheNameServerWhatOneDoes(t *testing.T) {
	const interval = time.Second
	cluster, redis := latestCluster(t), startRedis(t)
	topic, tap := createTopic(t, cluster, 4), startTap(t, cluster.NameServers[0].Address())
	var gateways []*harness.Gateway
	for range 6 {
		gateways = append(gateways, startGatewayWith(t, harness.GatewayConfig{Args: []string{
			"--nameserver", tap.Address, "--redis", redis.URL(), "--route-refresh", interval.String(),
		}}))
	}
	var posts []post
	for end := time.Now().Add(6 * interval); time.Now().Before(end); {
		posts = append(posts, store(t, gateways[len(posts)%6], topic, ""))
	}
	queries := tap.Count(topic)
	t.Logf("%d sends made %d NameServer queries", len(posts), queries)
	if queries < 3 || queries > 14 {
		t.Errorf("%d queries, want from 3 to 14", queries)
	}
	findAll(t, cluster, topic, posts)
}

func TestFrozenRedisDelaysNoSend(t *testing.T) {
	cluster, redis := latestCluster(t), startRedis(t)
	topic, gateway := createTopic(t, cluster, 4), startGateway(t, cluster, "--redis", redis.URL())
	check(t, gateway.AwaitLog(t.Context(), "Redis answers"))
	check(t, redis.Freeze())

	posts := make([]post, 50)
	for i := range posts {
		posts[i] = post{query: url.Values{"timeout": {"2s"}}, payload: fmt.Append(nil, i)}
	}
	began := time.Now()
	publishAll(t, gateway, topic, posts)
	t.Logf("50 first sends took %v", time.Since(began))
	findAll(t, cluster, topic, posts)

	check(t, redis.Thaw())
	awaitRouteInRedis(t, redis, cluster, topic)
}

func TestWarmSendsMakeNoRedisCall(t *testing.T) {
	cluster, redis := latestCluster(t), startRedis(t)
	topic, tap := createTopic(t, cluster, 4), startTap(t, redis.Address())
	gateway := startGateway(t, cluster, "--redis", "redis://"+tap.Address, "--route-refresh", "1h")
	store(t, gateway, topic, "")
	// The gateway reads its own announcement of the topic, and then reads the entry again. Two more
	// reads of the change stream mean that this is over.
	reads := tap.Count("xread")
	check(t, harness.Await(t.Context(), func() error {
		if n := tap.Count("xread") - reads; n < 2 {
			return fmt.Errorf("%d more reads of the change stream", n)
		}
		return nil
	}))

	// What is left is the heartbeat: a ping, a read of the stream and the script that renews it.
	calls := func() int {
		return tap.Count("\r\n*") - tap.Count("ping") - tap.Count(":changes")
	}
	named, made := tap.Count(topic), calls()
	_, posts := keyedPosts(500)
	publishAll(t, gateway, topic, posts)
	if named == 0 || tap.Count(topic) != named || calls() > made+1 { // A new connection says hello.
		t.Errorf("500 warm sends made %d Redis calls, and named the topic %d times", calls()-made, tap.Count(topic)-named)
	}
}

func TestRoutesOutliveTheNameServers(t *testing.T) {
	for _, version := range versions {
		t.Run(string(version), func(t *testing.T) {
			t.Parallel() // Most of it is waiting for brokers to register again.
			ctx, cluster := t.Context(), ownCluster(t, harness.ClusterConfig{Version: version, NameServers: 2})
			redis, topic := startRedis(t), createTopic(t, cluster, 2)

			// The failed send finds the master's new address, although Redis holds the old one.
			slowRefresh := startGateway(t, cluster, "--redis", redis.URL(), "--route-refresh", "1h", "--cluster-id", "slow-refresh")
			posts := []post{store(t, slowRefresh, topic, "partition=3")}
			check(t, cluster.Brokers[1].RestartOnNewPort(ctx))
			posts = append(posts, store(t, slowRefresh, topic, "partition=3"))

			args := []string{"--redis", redis.URL(), "--route-refresh", "300ms", "--key-hold", "0s"}
			running := startGateway(t, cluster, args...)
			layout := awaitLayout(t, running, topic, "a0 a1 b0 b1").Layout
			for _, nameServer := range cluster.NameServers {
				nameServer.Kill()
			}
			check(t, running.AwaitLog(ctx, "a route could not be fetched"))
			fresh := startGateway(t, cluster, args...)
			for partition := range 4 {
				query := fmt.Sprint("partition=", partition)
				posts = append(posts, store(t, running, topic, query), store(t, fresh, topic, query))
			}
			if source := describe(t, fresh, topic).Route.Source; source != "redis" {
				t.Errorf("the new sidecar has its route from %s", source)
			}
			refusal := wantRefusal(t, fresh, "never-seen", "", "nameserver_unreachable")
			for _, address := range cluster.NameServerAddresses() {
				if !strings.Contains(refusal.Detail, address) {
					t.Errorf("%s does not name %s", refusal, address)
				}
			}

			// A restarted NameServer lists nothing, and then some of the brokers.
			check(t, cluster.NameServers[0].Restart(ctx))
			check(t, cluster.NameServers[1].Restart(ctx))
			check(t, harness.Await(ctx, func() error {
				first, firstErr := cluster.NameServers[0].TopicBrokers(ctx, topic)
				second, secondErr := cluster.NameServers[1].TopicBrokers(ctx, topic)
				brokers, err := slices.Concat(first, second), errors.Join(firstErr, secondErr)
				if d := describe(t, running, topic); d.writable() != "a0 a1 b0 b1" || d.Layout != layout {
					t.Fatalf("while the NameServers list %v, the topic is %+v; want the layout %d", brokers, d, layout)
				}
				if err == nil && len(brokers) < 4 {
					return fmt.Errorf("only %v have registered", brokers)
				}
				return err
			}))
			findAll(t, cluster, topic, posts)
		})
	}
}

func TestClusterIDAndNamespaceKeepFleetsApart(t *testing.T) {
	cluster, redis := latestCluster(t), startRedis(t)
	topic, tap := createTopic(t, cluster, 1), startTap(t, cluster.NameServers[0].Address())
	for _, c := range []struct{ nameServer, id, namespace, wantSource string }{
		{cluster.NameServerList(), "one", "", "nameserver"},
		{tap.Address, "one", "", "redis"},
		{cluster.NameServerList(), "two", "", "nameserver"},
		{cluster.NameServerList(), "one", "shop", "nameserver"},
	} {
		args := []string{"--nameserver", c.nameServer, "--redis", redis.URL(), "--cluster-id", c.id}
		if c.namespace != "" {
			args = append(args, "--namespace", c.namespace, "--namespace-mode", "header")
		}
		gateway := startGatewayWith(t, harness.GatewayConfig{Args: args})
		if source := describe(t, gateway, topic).Route.Source; source != c.wantSource {
			t.Errorf("%+v has its route from %s", c, source)
		}
	}
	for _, fleet := range []string{"one", "two", "one/shop"} {
		if key := "gateway:v1:" + fleet + ":topic:" + topic; redisClient(t, redis).Exists(t.Context(), key).Val() != 1 {
			t.Errorf("Redis has no %s", key)
		}
	}
}
