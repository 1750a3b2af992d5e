package e2e

import (
	"context"
	"fmt"
	"net"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"mqgateway/e2e/harness"
)

// The other tests trust the harness to see what is stored and to break what it says it breaks.

func TestHarnessReadsResizesAndDeletesTopics(t *testing.T) {
	eachVersion(t, func(t *testing.T, cluster *harness.Cluster) {
		ctx, topic := t.Context(), createTopic(t, cluster, 4)
		storeDirectly(t, cluster, cluster.Brokers[1], topic, "héllo")
		messages, err := cluster.Read(ctx, topic)
		check(t, err)
		if len(messages) != 1 {
			t.Fatalf("read %d messages, want 1", len(messages))
		}
		if m := messages[0]; m.Queue != (harness.Queue{Broker: "broker-b", ID: 3}) || m.Offset != 0 || m.ID != "DIRECT" ||
			string(m.Body) != "héllo" || m.Properties["colour"] != "grün" || time.Since(m.StoredAt).Abs() > time.Hour {
			t.Errorf("read %+v", m)
		}

		check(t, cluster.CreateTopic(ctx, topic, 6))
		byString, err := cluster.SelectByHash(ctx, topic, []string{"order-1001", "订单😀"})
		check(t, err)
		byLong, err := cluster.SelectByLongHash(ctx, topic, []int64{43})
		check(t, err)
		want := []harness.Queue{{Broker: "broker-b", ID: 5}, {Broker: "broker-a", ID: 2}, {Broker: "broker-b", ID: 1}}
		if got := slices.Concat(byString, byLong); !slices.Equal(got, want) {
			t.Errorf("over 12 queues Java picks %v, want %v", got, want)
		}

		check(t, cluster.DeleteTopic(ctx, topic))
		if messages, err := cluster.Read(ctx, topic); err == nil {
			t.Errorf("a deleted topic still has %d messages", len(messages))
		}
	})
}

func TestHarnessMovesABrokerWithItsStore(t *testing.T) {
	eachVersion(t, func(t *testing.T, cluster *harness.Cluster) {
		topic, broker := createTopic(t, cluster, 4), cluster.Brokers[1]
		storeDirectly(t, cluster, broker, topic, "before")
		before := broker.Address()
		check(t, broker.RestartOnNewPort(t.Context()))
		if broker.Address() == before {
			t.Errorf("the broker is still at %s", before)
		}
		storeDirectly(t, cluster, broker, topic, "after")
		count, err := cluster.Count(t.Context(), topic)
		check(t, err)
		if count != 2 {
			t.Errorf("the topic has %d messages, want 2", count)
		}
	})
}

func TestHarnessRunsAProxyThatSeesTopicAttributes(t *testing.T) {
	for _, version := range []harness.Version{harness.RocketMQ5, harness.RocketMQ55} {
		t.Run(string(version), func(t *testing.T) {
			ctx, cluster := t.Context(), ownCluster(t, harness.ClusterConfig{Version: version, Masters: 1})
			check(t, cluster.Brokers[0].SetTopic(ctx, "plain", harness.TopicConfig{WriteQueues: 4}))
			check(t, cluster.Brokers[0].SetTopic(ctx, "fifo", harness.TopicConfig{WriteQueues: 4, Attributes: "+message.type=FIFO"}))
			proxy, err := cluster.StartProxy(ctx, nil)
			check(t, err)
			if reply := sendDirectly(t, cluster, proxy.Address(), "broker-a", "fifo", "no key"); !strings.Contains(reply.Remark, "FIFO") {
				t.Errorf("a FIFO topic answered a message without a key with %d: %s", reply.Code, reply.Remark)
			}
			if reply := sendDirectly(t, cluster, proxy.Address(), "broker-a", "plain", "hello"); reply.Code != 0 {
				t.Errorf("the Proxy answered %d: %s", reply.Code, reply.Remark)
			}
			wantBodies(t, cluster, "plain", "hello")
			// The port would be taken on every address if the Proxy had bound them all.
			listener, err := net.Listen("tcp", strings.Replace(proxy.Address(), "127.0.0.1", "127.0.0.2", 1))
			check(t, err)
			listener.Close()
		})
	}
}

func TestHarnessChangesTheMasterOfAGroup(t *testing.T) {
	for _, config := range []harness.ClusterConfig{
		{Mode: harness.DLedger, Version: harness.RocketMQ5},
		{Mode: harness.ControllerMode, Version: harness.RocketMQ55},
	} {
		t.Run(string(config.Mode)+"/"+string(config.Version), func(t *testing.T) {
			config.Masters = 1
			ctx, cluster := t.Context(), ownCluster(t, config)
			group, topic := cluster.Group, createTopic(t, cluster, 4)
			first, err := group.Master(ctx)
			check(t, err)
			storeDirectly(t, cluster, first, topic, "first")

			second := group.Followers(first)[0]
			check(t, group.Elect(ctx, second))
			check(t, group.AwaitHealthy(ctx))
			storeDirectly(t, cluster, second, topic, "second")

			second.Kill()
			wantBodies(t, cluster, topic, "first", "second")
			third, err := group.Master(ctx)
			check(t, err)
			check(t, second.Restart(ctx))
			check(t, group.AwaitHealthy(ctx))
			storeDirectly(t, cluster, third, topic, "third")
			wantBodies(t, cluster, topic, "first", "second", "third")
		})
	}
}

func TestHarnessLetsASlaveActAsMaster(t *testing.T) {
	ctx, cluster := t.Context(), ownCluster(t, harness.ClusterConfig{
		NameServerSettings: map[string]string{"supportActingMaster": "true"},
		BrokerSettings:     map[string]string{"enableSlaveActingMaster": "true"},
		SettingsByBroker:   map[string]map[string]string{"broker-a": {"totalReplicas": "2", "inSyncReplicas": "2", "brokerRole": "SYNC_MASTER"}},
	})
	topic, master := createTopic(t, cluster, 4), cluster.Brokers[0]
	storeDirectly(t, cluster, cluster.Brokers[1], topic, "healthy")
	if reply := sendDirectly(t, cluster, master.Address(), master.Name, topic, "alone"); !strings.Contains(reply.Remark, "in-sync replicas") {
		t.Errorf("a master without its replica answered %d: %s", reply.Code, reply.Remark)
	}

	slave, err := cluster.StartSlave(ctx, master)
	check(t, err)
	master.Kill()
	check(t, harness.Await(ctx, func() error {
		const getRoute = 105
		reply, err := cluster.Call(ctx, cluster.NameServerList(), harness.Command{
			Code: getRoute, Fields: map[string]string{"topic": topic, "acceptStandardJsonOnly": "true"},
		})
		if err == nil && !strings.Contains(string(reply.Body), `"0":"`+slave.Address()) {
			return fmt.Errorf("the route does not give the slave id 0: %s", reply.Body)
		}
		return err
	}))
}

func TestHarnessFreezesAndThaws(t *testing.T) {
	server := startRedis(t)
	client := redisClient(t, server)
	check(t, server.Freeze())
	ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	if err := client.Ping(ctx).Err(); !os.IsTimeout(err) {
		t.Errorf("a frozen Redis answered with %v, want silence", err)
	}
	check(t, server.Thaw())
	check(t, client.Ping(t.Context()).Err())
}

func TestHarnessSaysHowToInstallAMissingPart(t *testing.T) {
	t.Setenv("PATH", t.TempDir())
	_, err := lab.StartRedis(t.Context())
	if err == nil || !strings.Contains(err.Error(), "apt-get install redis-server") {
		t.Errorf("got %v, want the command that installs Redis", err)
	}
}

// storeDirectly puts a message into queue 3 without the gateway.
func storeDirectly(t *testing.T, cluster *harness.Cluster, broker *harness.Broker, topic, body string) {
	t.Helper()
	if reply := sendDirectly(t, cluster, broker.Address(), broker.Name, topic, body); reply.Code != 0 {
		t.Fatalf("the broker answered %d: %s", reply.Code, reply.Remark)
	}
}

func sendDirectly(t *testing.T, cluster *harness.Cluster, address, brokerName, topic, body string) harness.Command {
	t.Helper()
	const sendMessage = 310
	reply, err := cluster.Call(t.Context(), address, harness.Command{Code: sendMessage, Body: []byte(body), Fields: map[string]string{
		"a": "e2e", "b": topic, "c": "TBW102", "d": "4", "e": "3", "f": "0", "g": "0", "h": "0", "i": "UNIQ_KEY\x01DIRECT\x02colour\x01grün", "n": brokerName,
	}})
	check(t, err)
	return reply
}

func readBodies(t *testing.T, cluster *harness.Cluster, topic string) (messages []harness.Message, bodies []string) {
	t.Helper()
	messages, err := cluster.Read(t.Context(), topic)
	check(t, err)
	for _, m := range messages {
		bodies = append(bodies, string(m.Body))
	}
	return messages, bodies
}

func wantBodies(t *testing.T, cluster *harness.Cluster, topic string, want ...string) {
	t.Helper()
	if _, got := readBodies(t, cluster, topic); !slices.Equal(got, want) {
		t.Errorf("%s holds %q, want %q", topic, got, want)
	}
}
