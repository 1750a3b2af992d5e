//go:build slow

package e2e

import (
	"fmt"
	"net"
	"strings"
	"testing"

	"mqgateway/e2e/harness"
)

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
