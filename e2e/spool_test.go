package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"mqgateway/e2e/harness"
)

func spool(t *testing.T, gateway *harness.Gateway, topic, query, payload string) harness.Result {
	t.Helper()
	result, err := gateway.Publish(t.Context(), topic, parseQuery(t, query+"&ack=spooled"), []byte(payload))
	check(t, err)
	return result
}

// startCutOff returns a gateway whose NameServer does not exist.
func startCutOff(t *testing.T, spoolDir string) *harness.Gateway {
	t.Helper()
	config, err := lab.CutOff(spoolDir)
	check(t, err)
	return startGatewayWith(t, config)
}

func TestAFullVolumeDrainsAndAcceptsAgain(t *testing.T) {
	eachVersion(t, func(t *testing.T, cluster *harness.Cluster) {
		volume, err := lab.StartVolume(t.Context(), 1)
		check(t, err)
		t.Cleanup(volume.Kill)
		topic, gateway := createTopic(t, cluster, 2), startCutOff(t, volume.Path)
		var ids []string
		for restarts := 0; restarts <= 5; {
			result := spool(t, gateway, topic, "key=k", strings.Repeat("x", 20_000))
			if result.Status == http.StatusAccepted {
				ids = append(ids, result.ID)
				continue
			}
			if result.Code != "spool_unavailable" || result.Outcome != "not_stored" || len(ids) < 40 {
				t.Fatalf("after %d messages it answers %s", len(ids), result.Reply)
			}
			check(t, volume.Fill())
			check(t, gateway.Restart(t.Context()))
			restarts++
		}
		gateway.Kill()

		gateway = startGateway(t, cluster, "--spool-dir", volume.Path)
		check(t, harness.Await(t.Context(), func() error {
			result := spool(t, gateway, topic, "key=k", "again")
			if result.Status != http.StatusAccepted {
				return fmt.Errorf("it answers %s", result.Reply)
			}
			ids = append(ids, result.ID)
			return nil
		}))
		check(t, gateway.Ops.AwaitEmptySpool(t.Context()))
		held, err := cluster.Read(t.Context(), topic)
		if check(t, err); len(held) != len(ids) {
			t.Fatalf("%d messages were accepted, and %d stored", len(ids), len(held))
		}
		for i, m := range held {
			if m.ID != ids[i] {
				t.Errorf("message %d has the id %s, want %s", i, m.ID, ids[i])
			}
		}
	})
}

// expectSpooledDelay checks that a delay which no level equals is neither refused nor early.
func expectSpooledDelay(t *testing.T, cluster *harness.Cluster, gateway *harness.Gateway, topic string) {
	t.Helper()
	const delay = 800 * time.Millisecond
	began := time.Now()
	id := spool(t, gateway, topic, "delay="+delay.String(), "delayed").ID
	check(t, harness.Await(t.Context(), func() error {
		held, err := cluster.Read(t.Context(), topic)
		for _, m := range held {
			// A timer is due at the start of its second.
			if m.ID == id && (m.Properties["DELAY"] == "" && m.Properties["TIMER_DELIVER_MS"] != "" || m.StoredAt.Sub(began) >= delay) {
				return nil
			}
		}
		return fmt.Errorf("the topic holds %+v (%w), and the log ends %s", held, err, gateway.LogTail())
	}))
}

func TestASpoolsDelaysAndDeadLetters(t *testing.T) {
	eachVersion(t, func(t *testing.T, cluster *harness.Cluster) {
		topic, gateway := createTopic(t, cluster, 2), startGateway(t, cluster, "--spool-dir", t.TempDir(), "--max-message-bytes", "8MiB")
		spool(t, gateway, topic, "key=k", strings.Repeat("x", 5<<20)) // over the broker's maxMessageSize
		after := spool(t, gateway, topic, "key=k", "after")
		check(t, gateway.Ops.AwaitEmptySpool(t.Context()))
		held, err := cluster.Read(t.Context(), topic)
		check(t, err)
		sums, err := gateway.Ops.Metrics(t.Context())
		if check(t, err); len(held) != 1 || held[0].ID != after.ID || sums["gateway_spool_dead_total"] != 1 {
			t.Errorf("the topic holds %d messages, and there are %v dead letters", len(held), sums["gateway_spool_dead_total"])
		}
		expectSpooledDelay(t, cluster, gateway, topic)
	})
}

func TestASpooledDelayOnABrokerWithoutTimers(t *testing.T) {
	t.Parallel()
	cluster := ownCluster(t, harness.ClusterConfig{Masters: 1, BrokerSettings: map[string]string{"timerWheelEnable": "false"}})
	expectSpooledDelay(t, cluster, startGateway(t, cluster, "--spool-dir", t.TempDir()), createTopic(t, cluster, 1))
}

func TestAnOverdueSpooledMessageIsStoredAtOnce(t *testing.T) {
	eachDeployment(t, func(t *testing.T, d deployment) {
		dir, topic := t.TempDir(), d.createTopic(t, 1)
		if d.proxy != nil {
			topic = createTopicWith(t, d.Cluster, 1, "+message.type=DELAY")
		}
		cutOff := startCutOff(t, dir)
		id := spool(t, cutOff, topic, "delay=1ms", "overdue").ID
		cutOff.Kill()
		gateway := startGateway(t, d, "--spool-dir", dir)
		check(t, gateway.Ops.AwaitEmptySpool(t.Context()))
		if held, err := d.Read(t.Context(), topic); err != nil || len(held) != 1 || held[0].ID != id {
			t.Errorf("the topic holds %+v (%v), want %s", held, err, id)
		}
	})
}
