// Package e2e tests the gateway's binary against real RocketMQ and real Redis.
package e2e

import (
	"context"
	"fmt"
	"os"
	"regexp"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/redis/go-redis/v9"

	"mqgateway/e2e/harness"
)

var (
	lab      *harness.Lab
	versions = []harness.Version{harness.RocketMQ5, harness.RocketMQ4}
	// JVMs start slowly, so tests share one cluster per version, started on first use.
	sharedClusters = map[harness.Version]func() (*harness.Cluster, error){}
	sharedProxy    func() (*harness.RocketMQProxy, error)
	topicsNamed    atomic.Int64
)

func TestMain(m *testing.M) {
	var err error
	if lab, err = harness.NewLab(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	for version, settings := range map[harness.Version]map[string]string{
		harness.RocketMQ5: nil, harness.RocketMQ4: nil, harness.RocketMQ55: {"enableMixedMessageType": "true", "recallMessageEnable": "true"},
	} {
		sharedClusters[version] = sync.OnceValues(func() (*harness.Cluster, error) {
			return lab.StartCluster(context.Background(), harness.ClusterConfig{Version: version, BrokerSettings: settings})
		})
	}
	sharedProxy = sync.OnceValues(func() (*harness.RocketMQProxy, error) {
		cluster, err := sharedClusters[harness.RocketMQ55]()
		if err != nil {
			return nil, err
		}
		return cluster.StartProxy(context.Background(), nil)
	})
	status := m.Run()
	if err := lab.Close(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		status = 1
	}
	os.Exit(status)
}

// eachVersion runs a test on each shared cluster: one NameServer, broker-a and broker-b.
// The test uses topics of its own, and leaves every server running.
func eachVersion(t *testing.T, test func(*testing.T, *harness.Cluster)) {
	t.Helper()
	for _, version := range versions {
		t.Run(string(version), func(t *testing.T) { test(t, sharedCluster(t, version)) })
	}
}

func sharedCluster(t *testing.T, version harness.Version) *harness.Cluster {
	t.Helper()
	cluster, err := sharedClusters[version]()
	check(t, err)
	return cluster
}

// An endpoint is what --nameserver names: a cluster's NameServers, or a Proxy.
type endpoint interface{ NameServerList() string }

// A deployment is a cluster, and the Proxy through which gateways reach it, if there is one.
type deployment struct {
	*harness.Cluster
	proxy *harness.RocketMQProxy
}

func (d deployment) NameServerList() string {
	if d.proxy != nil {
		return d.proxy.Address()
	}
	return d.Cluster.NameServerList()
}

// firstBroker is the address at which gateways reach broker-a.
func (d deployment) firstBroker() string {
	if d.proxy != nil {
		return d.proxy.Address()
	}
	return d.Brokers[0].Address()
}

// createTopic gives a topic behind a Proxy the type that takes every message.
func (d deployment) createTopic(t *testing.T, queuesPerBroker int) string {
	t.Helper()
	if d.proxy != nil {
		return createTopicWith(t, d.Cluster, queuesPerBroker, "+message.type=MIXED")
	}
	return createTopic(t, d.Cluster, queuesPerBroker)
}

// eachDeployment is eachVersion, and then the newest release, directly and through its Proxy.
func eachDeployment(t *testing.T, test func(*testing.T, deployment)) {
	t.Helper()
	eachVersion(t, func(t *testing.T, cluster *harness.Cluster) { test(t, deployment{Cluster: cluster}) })
	t.Run(string(harness.RocketMQ55), func(t *testing.T) { test(t, deployment{Cluster: sharedCluster(t, harness.RocketMQ55)}) })
	t.Run("proxy", func(t *testing.T) { test(t, sharedProxyDeployment(t)) })
}

func sharedProxyDeployment(t *testing.T) deployment {
	t.Helper()
	proxy, err := sharedProxy()
	check(t, err)
	return deployment{sharedCluster(t, harness.RocketMQ55), proxy}
}

// latestCluster is the shared 5.x cluster, for a test in which RocketMQ's version plays no part.
func latestCluster(t *testing.T) *harness.Cluster {
	t.Helper()
	return sharedCluster(t, harness.RocketMQ5)
}

// ownCluster is for a test that needs other settings, or does lasting damage.
func ownCluster(t *testing.T, config harness.ClusterConfig) *harness.Cluster {
	t.Helper()
	cluster, err := lab.StartCluster(t.Context(), config)
	check(t, err)
	t.Cleanup(func() { check(t, cluster.Close()) })
	return cluster
}

var notInTopicNames = regexp.MustCompile(`[^A-Za-z0-9]+`)

// topicName returns a name that no other test has used.
func topicName(t *testing.T) string {
	return fmt.Sprintf("%.80s-%d", notInTopicNames.ReplaceAllString(t.Name(), "-"), topicsNamed.Add(1))
}

func createTopic(t *testing.T, cluster *harness.Cluster, queuesPerBroker int) string {
	t.Helper()
	topic := topicName(t)
	check(t, cluster.CreateTopic(t.Context(), topic, queuesPerBroker))
	return topic
}

// createTopicWith is createTopic with attributes, such as +message.type=FIFO.
func createTopicWith(t *testing.T, cluster *harness.Cluster, queuesPerBroker int, attributes string) string {
	t.Helper()
	topic := topicName(t)
	for _, broker := range cluster.Brokers {
		check(t, broker.SetTopic(t.Context(), topic, harness.TopicConfig{WriteQueues: queuesPerBroker, Attributes: attributes}))
	}
	return topic
}

func startRedis(t *testing.T, args ...string) *harness.Redis {
	t.Helper()
	server, err := lab.StartRedis(t.Context(), args...)
	check(t, err)
	t.Cleanup(server.Kill)
	return server
}

func redisClient(t *testing.T, server *harness.Redis) *redis.Client {
	client := redis.NewClient(&redis.Options{Addr: server.Address(), ContextTimeoutEnabled: true})
	t.Cleanup(func() { client.Close() })
	return client
}

// startGateway returns a ready gateway, whose log is shown if the test fails.
func startGateway(t *testing.T, cluster endpoint, args ...string) *harness.Gateway {
	t.Helper()
	return startGatewayWith(t, harness.GatewayConfig{Args: append([]string{"--nameserver", cluster.NameServerList()}, args...)})
}

func startGatewayWith(t *testing.T, config harness.GatewayConfig) *harness.Gateway {
	t.Helper()
	gateway, err := lab.StartGateway(t.Context(), config)
	check(t, err)
	t.Cleanup(func() {
		gateway.Kill()
		if t.Failed() {
			t.Logf("the gateway's log ends:\n%s", gateway.LogTail())
		}
	})
	check(t, gateway.AwaitReady(t.Context()))
	return gateway
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
