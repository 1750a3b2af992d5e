package e2e

import (
	"context"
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
