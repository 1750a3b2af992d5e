package e2e

import (
	"bytes"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/apache/rocketmq-client-go/v2/primitive"
	"github.com/apache/rocketmq-client-go/v2/producer"
	"golang.org/x/sync/errgroup"

	"mqgateway/e2e/harness"
)

// attempt makes the posts at once, whatever their outcome. It yields each result as it comes.
func attempt(t *testing.T, gateway *harness.Gateway, topic string, queries []string) <-chan harness.Result {
	results := make(chan harness.Result, len(queries))
	var callers sync.WaitGroup
	t.Cleanup(callers.Wait)
	for _, query := range queries {
		values := parseQuery(t, query)
		callers.Go(func() {
			result, err := gateway.Publish(t.Context(), topic, values, []byte("payload"))
			if err != nil {
				t.Error(err)
			}
			results <- result
		})
	}
	return results
}

// tally takes n results, and counts them by code, or by state if they have none.
func tally(results <-chan harness.Result, n int, all *[]harness.Result) map[string]int {
	counts := map[string]int{}
	for range n {
		r := <-results
		*all = append(*all, r)
		counts[r.Code+r.State]++
	}
	return counts
}

// wantResultsConfirmed requires that nothing stays pending, and that the brokers confirm the results.
func wantResultsConfirmed(t *testing.T, cluster *harness.Cluster, gateway *harness.Gateway, topic string, results []harness.Result) {
	t.Helper()
	// A partition's next message is sent only once the one before has been answered.
	for partition := range describe(t, gateway, topic).Partitions {
		store(t, gateway, topic, fmt.Sprint("partition=", partition))
	}
	if pending := describe(t, gateway, topic).pending(); pending != 0 {
		t.Errorf("%d messages are pending", pending)
	}
	messages, err := cluster.Read(t.Context(), topic)
	check(t, err)
	for _, r := range results {
		found := slices.ContainsFunc(messages, func(m harness.Message) bool { return m.ID == r.ID })
		if found && r.Outcome == "not_stored" || !found && r.State == "stored" || r.ID == "" {
			t.Errorf("found: %v, after %s", found, r)
		}
	}
}

func TestFullPartitionOfAFrozenBroker(t *testing.T) {
	eachVersion(t, func(t *testing.T, cluster *harness.Cluster) {
		gateway := startGateway(t, cluster, "--redis", startRedis(t).URL(), "--max-pending", "5")
		topic := createTopic(t, cluster, 4)
		store(t, gateway, topic, "partition=2")

		var all []harness.Result
		func() {
			defer func() { check(t, cluster.Brokers[0].Thaw()) }()
			check(t, cluster.Brokers[0].Freeze())
			results := attempt(t, gateway, topic, slices.Repeat([]string{"partition=2&timeout=3s"}, 20))
			if got := tally(results, 15, &all); got["partition_full"] != 15 {
				t.Errorf("the first 15 results are %v", got)
			}
			for partition := 4; partition < 8; partition++ {
				store(t, gateway, topic, fmt.Sprint("partition=", partition))
			}
			if got := tally(results, 5, &all); got["outcome_unknown"] == 0 || got["outcome_unknown"]+got["deadline_exceeded"] != 5 {
				t.Errorf("the admitted five ended as %v", got)
			}
		}()
		wantResultsConfirmed(t, cluster, gateway, topic, all)
	})
}

func TestTopicLimitSpansPartitions(t *testing.T) {
	eachVersion(t, func(t *testing.T, cluster *harness.Cluster) {
		gateway := startGateway(t, cluster, "--redis", startRedis(t).URL(), "--max-pending-across-partitions", "3")
		topic := createTopic(t, cluster, 4)
		describe(t, gateway, topic)
		var queries []string
		for i := range 24 {
			queries = append(queries, fmt.Sprint("partition=", i%8))
		}

		var results <-chan harness.Result
		var all []harness.Result
		whileFrozen(t, cluster, func() {
			results = attempt(t, gateway, topic, queries)
			if got, pending := tally(results, 21, &all), describe(t, gateway, topic).pending(); got["topic_full"] != 21 || pending != 3 {
				t.Errorf("the first 21 results are %v, and %d are pending", got, pending)
			}
		})
		if got := tally(results, 3, &all); got["stored"] != 3 {
			t.Errorf("the admitted three ended as %v", got)
		}
		wantResultsConfirmed(t, cluster, gateway, topic, all)
	})
}

func TestQueuedSendsKeepEachKeysOrder(t *testing.T) {
	eachVersion(t, func(t *testing.T, cluster *harness.Cluster) {
		gateway, topic := startGateway(t, cluster, "--redis", startRedis(t).URL()), createTopic(t, cluster, 2)
		const keys = 7
		var posts []post
		for i := range 3000 {
			posts = append(posts, enqueue(t, gateway, topic, post{payload: fmt.Append(nil, i), query: url.Values{"key": {fmt.Sprint(i % keys)}}}))
		}
		if status, err := gateway.Stop(t.Context()); status != 0 || err != nil {
			t.Fatalf("the gateway ended with %d (%v)", status, err)
		}
		found := findAll(t, cluster, topic, posts)
		for i, m := range found[keys:] {
			if before := found[i]; m.Queue != before.Queue || m.Offset <= before.Offset {
				t.Fatalf("message %d is at %v+%d, and its key's next at %v+%d", i, before.Queue, before.Offset, m.Queue, m.Offset)
			}
		}
	})
}

func TestFleetGrowsUnderKeyedLoad(t *testing.T) {
	eachVersion(t, func(t *testing.T, cluster *harness.Cluster) {
		redis, topic := startRedis(t), createTopic(t, cluster, 2)
		var gateways []*harness.Gateway
		for range 3 {
			gateways = append(gateways, startGateway(t, cluster, "--redis", redis.URL(), "--route-refresh", "1s"))
			store(t, gateways[len(gateways)-1], topic, "")
		}

		var callers errgroup.Group
		grown := make(chan struct{})
		finish := sync.OnceValue(func() error { close(grown); return callers.Wait() })
		defer func() { check(t, finish()) }()
		sent := make([]int, 12)
		for caller := range sent {
			callers.Go(func() error {
				pace := time.NewTicker(20 * time.Millisecond)
				defer pace.Stop()
				for last := false; !last; sent[caller]++ {
					select {
					case <-grown:
						last = true
					case <-pace.C:
					}
					key := fmt.Sprint(caller, "-", sent[caller]%5)
					if r, err := gateways[caller%3].Publish(t.Context(), topic, url.Values{"key": {key}}, []byte(key)); err != nil {
						return err
					} else if r.State != "stored" {
						return fmt.Errorf("a send failed: %s", r)
					}
				}
				return nil
			})
		}
		check(t, cluster.CreateTopic(t.Context(), topic, 5))
		for _, gateway := range gateways {
			awaitLayout(t, gateway, topic, "a0 a1 a2 a3 a4 b0 b1 b2 b3 b4")
		}
		check(t, finish())

		messages, err := cluster.Read(t.Context(), topic)
		check(t, err)
		storedAt := map[int64][]time.Time{}
		for _, m := range messages {
			if version, err := strconv.ParseInt(m.Properties["GATEWAY_LAYOUT"], 10, 64); err == nil {
				storedAt[version] = append(storedAt[version], m.StoredAt)
			}
		}
		// The brokers grow one after the other, which may take two cut-overs.
		versions, keyed := slices.Sorted(maps.Keys(storedAt)), len(messages)-len(gateways)
		for _, n := range sent {
			keyed -= n
		}
		if len(versions) < 2 || keyed != 0 {
			t.Fatalf("the layouts are %v, and %d more messages are stored than were sent", versions, keyed)
		}
		for i, version := range versions[1:] {
			gap := slices.MinFunc(storedAt[version], time.Time.Compare).Sub(slices.MaxFunc(storedAt[versions[i]], time.Time.Compare))
			t.Logf("%d messages; %v between the last of layout %d and the first of %d", len(messages), gap, versions[i], version)
			if gap <= 0 {
				t.Error("an old-layout message was stored after a new-layout one")
			}
		}
	})
}

func TestOtherKeyHashesMatchTheOfficialClients(t *testing.T) {
	cluster := latestCluster(t)
	topic := createTopic(t, cluster, 6)
	numbers := []int64{0, 42, -42, 1 << 31, 1<<32 + 5, 1<<63 - 1, -1 << 63, 1798177413980}
	byJava, err := cluster.SelectByLongHash(t.Context(), topic, numbers)
	check(t, err)
	gateway := startGateway(t, cluster, "--key-hash", "rocketmq-java-long")
	for i, n := range numbers {
		if r := store(t, gateway, topic, fmt.Sprint("key=", n)).result; r.Broker != byJava[i].Broker || r.Queue != byJava[i].ID {
			t.Errorf("got %s; Java puts %d in %v", r, n, byJava[i])
		}
	}

	var queues []*primitive.MessageQueue
	for _, p := range describe(t, gateway, topic).Partitions {
		queues = append(queues, &primitive.MessageQueue{BrokerName: p.Broker, QueueId: p.Queue})
	}
	gateway = startGateway(t, cluster, "--key-hash", "rocketmq-go", "--key-property", "SHARDING_KEY")
	keys, _ := keyedPosts(50)
	for _, key := range append(keys, "订单😀") {
		byGo := producer.NewHashQueueSelector().Select(primitive.NewMessage(topic, nil).WithShardingKey(key), queues, "")
		if r := store(t, gateway, topic, "key="+key).result; r.Broker != byGo.BrokerName || r.Queue != byGo.QueueId {
			t.Errorf("got %s; the Go client puts %s in %v", r, key, byGo)
		}
	}
}

func TestJavaReadsEveryCompression(t *testing.T) {
	eachDeployment(t, func(t *testing.T, cluster deployment) {
		for _, compression := range []string{"zlib", "lz4", "zstd"} {
			topic, tap := cluster.createTopic(t, 1), startTap(t, cluster.firstBroker())
			gateway := startGateway(t, cluster, "--compression", compression, "--broker-address", tap.Mapping())
			// Sent at once, they share wire batches. The largest spans several LZ4 blocks.
			var posts []post
			for i, repeats := range slices.Repeat([]int{1, 300, 5000, 100_000}, 5) {
				posts = append(posts, post{query: url.Values{"partition": {"0"}}, payload: bytes.Repeat(fmt.Append(nil, "compressible text ", i), repeats)})
			}
			publishAll(t, gateway, topic, posts)
			findAll(t, cluster.Cluster, topic, posts)
			if plain := tap.Count("compressible text"); plain < 5 || plain > 1000 {
				t.Errorf("with %s, the text crossed the wire %d times", compression, plain)
			}
		}
	})
}

func TestDelayedMessagesArriveNoSoonerThanAsked(t *testing.T) {
	eachDeployment(t, func(t *testing.T, cluster deployment) {
		gateway, topic := startGateway(t, cluster), cluster.createTopic(t, 1)
		began := time.Now().Truncate(time.Millisecond)
		delays := map[string]time.Duration{"delay=1s": time.Second, "delay_level=1": time.Second}
		timers := map[string]time.Duration{
			"delay=2500ms": 2500 * time.Millisecond,
			"deliver_at=" + began.Add(5*time.Second).UTC().Format(time.RFC3339Nano): 5 * time.Second,
		}
		if cluster.Version != harness.RocketMQ4 {
			maps.Copy(delays, timers)
			if r, err := gateway.Publish(t.Context(), topic, parseQuery(t, "delay=72h"), []byte("far")); err != nil || r.State != "scheduled" {
				t.Errorf("the longest delay gave %s (%v)", r, err)
			}
			wantRefusal(t, gateway, topic, "delay=3d1h", "invalid_request")
		} else {
			for query := range timers {
				wantRefusal(t, gateway, topic, query, "unsupported_by_broker")
			}
		}

		due := map[string]time.Time{}
		for query, delay := range delays {
			r, err := gateway.Publish(t.Context(), topic, parseQuery(t, query), []byte(query))
			if check(t, err); r.State != "scheduled" {
				t.Fatalf("%s gave %s", query, r)
			}
			due[r.ID] = began.Add(delay)
		}
		var messages []harness.Message
		check(t, harness.Await(t.Context(), func() (err error) {
			if messages, err = cluster.Read(t.Context(), topic); err == nil && len(messages) != len(due) {
				return fmt.Errorf("%d messages have arrived, want %d", len(messages), len(due))
			}
			return err
		}))
		for _, m := range messages {
			if at, ok := due[m.ID]; !ok || m.StoredAt.Before(at) {
				t.Errorf("%s arrived at %v, and was due at %v", m.Body, m.StoredAt, at)
			}
		}
	})
}
