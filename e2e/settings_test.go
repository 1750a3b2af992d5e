package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"mqgateway/e2e/harness"
	"mqgateway/internal/testkit/conformance"
)

func TestBrokerWithItsOwnDelayLevels(t *testing.T) {
	t.Parallel()
	const levels = "1s 2s 3s 5s 10s 30s 1m 2m 3m 4m 5m 6m 7m 8m 9m 10m 20m 30m 1h 2h"
	cluster := ownCluster(t, harness.ClusterConfig{
		Version: harness.RocketMQ4, Masters: 1, BrokerSettings: map[string]string{"messageDelayLevel": levels},
	})
	gateway, topic := startGateway(t, cluster), createTopic(t, cluster, 1)

	began := time.Now().Truncate(time.Millisecond)
	for _, query := range []string{"delay=30s", "delay=3s", "delay_level=20"} {
		if r, err := gateway.Publish(t.Context(), topic, parseQuery(t, query), []byte(query)); err != nil || r.State != "scheduled" {
			t.Fatalf("%s gave %s (%v)", query, r, err)
		}
	}
	wantRefusal(t, gateway, topic, "delay_level=21&ack=queued", "invalid_request")
	expectCommand(t, []string{"NAMESRV_ADDR=" + cluster.NameServerList()}, "doctor", 0, "warn  settings of broker-a", levels)
	var messages []harness.Message
	check(t, harness.Await(t.Context(), func() (err error) {
		if messages, err = cluster.Read(t.Context(), topic); err == nil && len(messages) < 2 {
			return fmt.Errorf("%d messages have arrived", len(messages))
		}
		return err
	}))
	for _, m := range messages {
		want, err := time.ParseDuration(strings.TrimPrefix(string(m.Body), "delay="))
		if check(t, err); m.StoredAt.Sub(began) < want {
			t.Errorf("%s arrived after %v", m.Body, m.StoredAt.Sub(began))
		}
	}
}

// Only 4.9 can be told that any disk is full: 5.x takes no limit below 35%.
func TestBrokerWithAFullDisk(t *testing.T) {
	t.Parallel()
	cluster := ownCluster(t, harness.ClusterConfig{
		Version: harness.RocketMQ4, Masters: 1, JVMFlags: []string{"-Drocketmq.broker.diskSpaceWarningLevelRatio=0.0001"},
	})
	conformance.RunFullDisk(t, conformanceTarget(cluster))
	for _, line := range []string{"doctor", "doctor " + createTopic(t, cluster, 1)} {
		expectCommand(t, []string{"NAMESRV_ADDR=" + cluster.NameServerList()}, line, 1, "FAIL  broker broker-a: its store takes no writes")
	}
}

func TestNewestBrokerWithTheRocksDBIndexAndLongTimers(t *testing.T) {
	t.Parallel()
	cluster := ownCluster(t, harness.ClusterConfig{Version: harness.RocketMQ55, Masters: 1, BrokerSettings: map[string]string{
		"indexRocksDBEnable": "true", "indexFileReadEnable": "false", "timerMaxDelaySec": fmt.Sprint(20 * 24 * 3600),
	}})
	t.Run("conformance", func(t *testing.T) { conformance.RunRocksDBIndex(t, conformanceTarget(cluster)) })
	topic := createTopic(t, cluster, 1)

	t.Run("timers", func(t *testing.T) {
		gateway := startGateway(t, cluster)
		for _, query := range []string{"delay=168h", "delay=20d"} {
			if r, err := gateway.Publish(t.Context(), topic, parseQuery(t, query), []byte(query)); err != nil || r.State != "scheduled" {
				t.Errorf("%s gave %s (%v)", query, r, err)
			}
		}
		if r := wantRefusal(t, gateway, topic, "delay=21d&ack=queued", "invalid_request"); !strings.Contains(r.Detail, "at most 20d") {
			t.Errorf("got %s", r)
		}
	})
	t.Run("a repeat after a lost reply", func(t *testing.T) {
		p := startPairOn(t, cluster)
		first := store(t, p.first, topic, "lookup_keys=wanted")
		whileFrozen(t, cluster, func() {
			if r := postOnce(t, p.first, topic, "lost", "timeout=1s"); r.Status != http.StatusGatewayTimeout {
				t.Fatalf("a frozen broker gave %+v", r)
			}
		})
		if r := postOnce(t, p.second, topic, "lost", "timeout=30s"); r.Status != http.StatusOK || !r.Replayed {
			t.Errorf("the repeat got %+v", r)
		}
		wantCount(t, cluster, topic, 2)
		for _, flag := range []string{"--id=" + first.result.ID, "--lookup-key=wanted"} {
			if found, complaints, _ := inspect(t, cluster, "find", topic, flag); len(found) != 1 {
				t.Errorf("find %s printed %d messages: %s", flag, len(found), complaints)
			}
		}
	})
}

func TestNameServersOfTwoClusters(t *testing.T) {
	list := latestCluster(t).NameServerList() + ";" + sharedCluster(t, harness.RocketMQ4).NameServerList()
	gateway := startGatewayWith(t, harness.GatewayConfig{Args: []string{"--nameserver", list}})
	check(t, gateway.AwaitLog(t.Context(), "may belong to different clusters"))
	expectCommand(t, []string{"NAMESRV_ADDR=" + list}, "doctor", 1, "FAIL  nameserver", "may belong to different clusters")
}

func TestBrokerThatAdvertisesACommentIsMapped(t *testing.T) {
	t.Parallel()
	cluster := ownCluster(t, harness.ClusterConfig{Masters: 1})
	topic, broker := createTopic(t, cluster, 1), cluster.Brokers[0]
	// A running broker registers a new brokerIP1 at once.
	const updateBrokerConfig, host = 25, "127.0.0.1 # ip"
	reply, err := cluster.Call(t.Context(), broker.Address(), harness.Command{Code: updateBrokerConfig, Body: []byte("brokerIP1=" + host + "\nbrokerPermission=6\n")})
	if check(t, err); reply.Code != 0 {
		t.Fatalf("got %+v", reply)
	}
	check(t, harness.Await(t.Context(), func() error {
		if printed, _ := runCommand(t, []string{"NAMESRV_ADDR=" + cluster.NameServerList()}, "doctor"); !strings.Contains(printed, host) {
			return fmt.Errorf("doctor prints:\n%s", printed)
		}
		return nil
	}))
	wantRefusal(t, startGateway(t, cluster), topic, "", "broker_unreachable")
	mapping := strings.Replace(broker.Address(), "127.0.0.1", host, 1) + "=" + broker.Address()
	store(t, startGateway(t, cluster, "--broker-address", mapping), topic, "")
}
