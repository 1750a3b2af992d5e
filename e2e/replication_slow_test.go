//go:build slow

package e2e

import (
	"fmt"
	"strings"
	"sync/atomic"
	"testing"

	"golang.org/x/sync/errgroup"

	"mqgateway/e2e/harness"
)

// loadDuring posts batches of 900 while during runs, and compares every result with what a consumer gets.
func loadDuring(t *testing.T, cluster *harness.Cluster, during func(awaitBatch func())) {
	t.Helper()
	const callers, size, maxBatches = 2, 900, 100
	gateway, topic := startGateway(t, cluster), createTopic(t, cluster, 2)
	messages := make([]map[string]any, size)
	for i := range messages {
		messages[i] = map[string]any{"key": fmt.Sprint("key-", i)}
	}
	var stop atomic.Bool
	var load errgroup.Group
	answered := make(chan []batchResult, callers*maxBatches)
	for caller := range callers {
		load.Go(func() error {
			for n := 0; n < maxBatches && !stop.Load(); n++ {
				results, err := postBatch(t, gateway, topic, fmt.Sprint(caller, "-", n), messages...)
				if answered <- results; err != nil {
					return err
				}
			}
			return nil
		})
	}
	var results []batchResult
	func() {
		defer func() { stop.Store(true); check(t, load.Wait()) }()
		during(func() {
			before := len(answered)
			check(t, harness.Await(t.Context(), func() error {
				if len(answered) < min(before+callers, cap(answered)) {
					return fmt.Errorf("%d batches are answered", len(answered))
				}
				return nil
			}))
		})
	}()
	for close(answered); len(answered) > 0; {
		results = append(results, <-answered...)
	}

	check(t, cluster.Group.AwaitHealthy(t.Context()))
	stored, err := cluster.Read(t.Context(), topic)
	check(t, err)
	copies := map[string][]harness.Message{}
	for _, m := range stored {
		copies[m.ID] = append(copies[m.ID], m)
	}
	states, wrong := map[string]int{}, 0
	for _, r := range results {
		states[r.State+r.Error.Outcome]++
		found := copies[r.ID]
		if len(found) > 1 || r.Error.Outcome == "not_stored" && len(found) > 0 ||
			r.State == "stored" && (len(found) == 0 || found[0].Offset != r.Offset || found[0].Queue.ID != r.Queue) {
			if wrong++; wrong == 1 {
				t.Errorf("%s was answered %s %s at offset %d, and has %d copies", r.ID, r.State, r.Error.Outcome, r.Offset, len(found))
			}
		}
	}
	if t.Logf("%d messages: %v", len(results), states); wrong > 0 || states["stored"] < size {
		t.Errorf("%d of %d results are false, and %d are stored", wrong, len(results), states["stored"])
	}
}

func TestDLedgerChangesItsLeaderUnderLoad(t *testing.T) {
	cluster := ownCluster(t, harness.ClusterConfig{Masters: 1, Mode: harness.DLedger})
	group := cluster.Group
	follower := func(t *testing.T) *harness.Broker {
		master, err := group.Master(t.Context())
		check(t, err)
		return group.Followers(master)[0]
	}
	t.Run("the largest message", func(t *testing.T) {
		gateway, topic := startGateway(t, cluster), createTopic(t, cluster, 1)
		r, err := gateway.Publish(t.Context(), topic, nil, make([]byte, 4<<20))
		if check(t, err); r.Code != "too_large" {
			t.Errorf("4 MiB gave %s", r)
		}
		// On a slow machine, one that fits can miss the 2.5 s that DLedger allows for its quorum.
		r, err = gateway.Publish(t.Context(), topic, parseQuery(t, "timeout=1m"), make([]byte, 4<<20-500))
		if check(t, err); r.State != "stored" && !strings.Contains(r.Detail, "in-sync replicas") {
			t.Errorf("500 bytes less gave %s", r)
		}
	})
	t.Run("transfers", func(t *testing.T) {
		loadDuring(t, cluster, func(awaitBatch func()) {
			for range 3 {
				awaitBatch()
				check(t, group.Elect(t.Context(), follower(t)))
			}
			awaitBatch()
		})
	})
	// The leader refuses to hand over to a follower that lags, and goes on with the other one.
	t.Run("transfers that fail", func(t *testing.T) {
		master, err := group.Master(t.Context())
		check(t, err)
		frozen := group.Followers(master)[0]
		loadDuring(t, cluster, func(awaitBatch func()) {
			defer func() { check(t, frozen.Thaw()) }()
			check(t, frozen.Freeze())
			for range 4 {
				awaitBatch()
				if group.HandOver(t.Context(), master, frozen) == nil {
					t.Error("a frozen broker took the lead")
				}
			}
			awaitBatch()
		})
	})
}

func TestActingMasterMode(t *testing.T) {
	t.Parallel()
	cluster := ownCluster(t, harness.ClusterConfig{
		NameServerSettings: map[string]string{"supportActingMaster": "true"},
		BrokerSettings:     map[string]string{"enableSlaveActingMaster": "true"},
		SettingsByBroker:   map[string]map[string]string{"broker-a": {"brokerRole": "SYNC_MASTER", "totalReplicas": "2", "inSyncReplicas": "2"}},
	})
	gateway, topic := startGateway(t, cluster, "--route-refresh", "200ms"), createTopic(t, cluster, 2)

	t.Run("keyless messages avoid a master that lacks its replica", func(t *testing.T) {
		var posts []post
		for range 24 {
			posts = append(posts, store(t, gateway, topic, ""))
		}
		if r := wantRefusal(t, gateway, topic, "partition=0&timeout=1s", "partition_unavailable"); !strings.Contains(r.Detail, "replicas") {
			t.Errorf("got %s", r)
		}
		findAll(t, cluster, topic, posts)
	})
	t.Run("keys leave a master whose topic is read-only", func(t *testing.T) {
		check(t, cluster.Brokers[0].SetTopic(t.Context(), topic, harness.TopicConfig{WriteQueues: 2, ReadOnly: true}))
		awaitLayout(t, gateway, topic, "b0 b1")
		_, posts := keyedPosts(20)
		publishAll(t, gateway, topic, posts)
	})
	t.Run("keys stay with a master for which a slave stands in", func(t *testing.T) {
		topic := createTopic(t, cluster, 1)
		_, err := cluster.StartSlave(t.Context(), cluster.Brokers[0])
		check(t, err)
		check(t, harness.Await(t.Context(), func() error {
			r, err := gateway.Publish(t.Context(), topic, parseQuery(t, "partition=0"), []byte("replicated"))
			if err == nil && r.State != "stored" {
				return fmt.Errorf("got %s", r)
			}
			return err
		}))
		cluster.Brokers[0].Kill()
		check(t, harness.Await(t.Context(), func() error {
			r, err := gateway.Publish(t.Context(), topic, parseQuery(t, "partition=0&timeout=300ms"), []byte("held"))
			if err == nil && !strings.Contains(r.Detail, "has no master") {
				return fmt.Errorf("got %s", r)
			}
			return err
		}))
		awaitLayout(t, gateway, topic, "- b0")
	})
}
