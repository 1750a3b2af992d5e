package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"

	"mqgateway/e2e/harness"
)

type receipt struct {
	Status                   int `json:"-"`
	ID, Broker, Code, Detail string
	Partition, Queue         int
	Offset                   int64
	Replayed                 bool
}

// postOnce posts the idempotency key as the payload too. It may run beside the test.
func postOnce(t *testing.T, gateway *harness.Gateway, topic, key, query string) (r receipt) {
	t.Helper()
	reply, err := gateway.API.Do(t.Context(), http.MethodPost, "/v1/topics/"+topic+"/messages?"+query,
		http.Header{"Idempotency-Key": {key}}, []byte(key))
	if err == nil {
		r.Status, err = reply.Status, reply.Decode(&r)
	}
	if err != nil {
		t.Error(err)
	}
	return r
}

func wantCount(t *testing.T, cluster *harness.Cluster, topic string, want int64) {
	t.Helper()
	count, err := cluster.Count(t.Context(), topic)
	if check(t, err); count != want {
		t.Errorf("the topic holds %d messages, want %d", count, want)
	}
}

func startPairOn(t *testing.T, cluster *harness.Cluster, flags ...string) pair {
	t.Helper()
	flags = append(flags, "--redis", startRedis(t).URL())
	p := pair{cluster: cluster, first: startGateway(t, cluster, flags...), second: startGateway(t, cluster, flags...)}
	check(t, p.first.AwaitLog(t.Context(), "Redis answers"))
	check(t, p.second.AwaitLog(t.Context(), "Redis answers"))
	return p
}

// storeOnce requires that 20 posts at once with one key, through both sidecars, store one message.
func (p pair) storeOnce(t *testing.T) {
	t.Helper()
	topic := createTopic(t, p.cluster, 2)
	receipts := make([]receipt, 20)
	var callers sync.WaitGroup
	for i := range receipts {
		callers.Go(func() { receipts[i] = postOnce(t, []*harness.Gateway{p.first, p.second}[i%2], topic, "order-1", "") })
	}
	callers.Wait()
	stored, err := p.cluster.Read(t.Context(), topic)
	if check(t, err); len(stored) != 1 {
		t.Fatalf("the topic holds %d messages", len(stored))
	}
	firsts := 0
	for _, r := range receipts {
		if m := stored[0]; r.Status != http.StatusOK || r.ID != m.ID || r.Broker != m.Queue.Broker || r.Queue != m.Queue.ID {
			t.Errorf("got %+v for %+v", r, m)
		}
		if !r.Replayed {
			firsts++
		}
	}
	if firsts != 1 {
		t.Errorf("%d replies are not replays", firsts)
	}
}

// replayBatch requires that the second sidecar replays 1,000 messages that the first stored.
func (p pair) replayBatch(t *testing.T) {
	t.Helper()
	topic := createTopic(t, p.cluster, 1)
	messages := make([]string, 1000)
	for i := range messages {
		messages[i] = fmt.Sprintf(`{"text":"%d","key":"k","idempotency_key":"%[1]d"}`, i)
	}
	for _, gateway := range []*harness.Gateway{p.first, p.second} {
		reply, err := gateway.API.Do(t.Context(), http.MethodPost, "/v1/topics/"+topic+"/batch", nil,
			[]byte(`{"messages":[`+strings.Join(messages, ",")+`]}`))
		check(t, err)
		var batch struct{ Results []receipt }
		if check(t, reply.Decode(&batch)); reply.Status != http.StatusOK || len(batch.Results) != len(messages) {
			t.Fatalf("got %.500s", reply)
		}
		for i, r := range batch.Results {
			if r.Offset != int64(i) || r.Replayed != (gateway == p.second) {
				t.Fatalf("message %d got %+v", i, r)
			}
		}
	}
	wantCount(t, p.cluster, topic, 1000)
}

func TestIdempotencyAcrossSidecars(t *testing.T) {
	eachVersion(t, func(t *testing.T, cluster *harness.Cluster) {
		p := startPairOn(t, cluster)
		p.storeOnce(t)
		p.replayBatch(t)
	})
}

func TestIdempotencyAfterAFrozenBroker(t *testing.T) {
	eachVersion(t, func(t *testing.T, cluster *harness.Cluster) {
		p, topic := startPairOn(t, cluster), createTopic(t, cluster, 3)
		store(t, p.first, topic, "partition=0")
		store(t, p.second, topic, "partition=0")
		loner := startGateway(t, cluster)
		store(t, loner, topic, "partition=0")
		func() {
			defer func() { check(t, cluster.Brokers[0].Thaw()) }()
			check(t, cluster.Brokers[0].Freeze())
			for i, gateway := range []*harness.Gateway{p.first, p.first, loner} {
				for _, timeout := range []string{"1500ms", "200ms"} {
					if r := postOnce(t, gateway, topic, fmt.Sprint(i), fmt.Sprintf("timeout=%s&partition=%d", timeout, i)); r.Status != http.StatusGatewayTimeout {
						t.Fatalf("a frozen broker gave %+v", r)
					}
				}
			}
		}()
		// Through the other sidecar, the same one, and one without Redis.
		for i, gateway := range []*harness.Gateway{p.second, p.first, loner} {
			r := postOnce(t, gateway, topic, fmt.Sprint(i), fmt.Sprint("partition=", i))
			if r.Status != http.StatusOK || r.Partition != i || r.Broker != "broker-a" {
				t.Errorf("the retry got %+v", r)
			}
		}
		wantCount(t, cluster, topic, 6)

		if r := postOnce(t, p.second, topic, "0", "key=other"); r.Code != "idempotency_mismatch" {
			t.Errorf("another message under the key got %+v", r)
		}
		metrics, err := p.second.Ops.Get(t.Context(), "/metrics")
		check(t, err)
		for _, labels := range []string{`code="idempotency_mismatch",outcome="unknown"`, `code="",outcome="stored"`} {
			if line := fmt.Sprintf("gateway_messages_total{%s,topic=%q} 1\n", labels, topic); !strings.Contains(string(metrics.Body), line) {
				t.Errorf("the metrics lack %s", line)
			}
		}
	})
}

// The broker is killed while frozen, so it never reads the send.
func TestIdempotencyResendsWhatABrokerLost(t *testing.T) {
	cluster := ownCluster(t, harness.ClusterConfig{Masters: 1})
	p, topic := startPairOn(t, cluster), createTopic(t, cluster, 1)
	store(t, p.first, topic, "")
	check(t, cluster.Brokers[0].Freeze())
	if r := postOnce(t, p.first, topic, "lost", "timeout=2s"); r.Status != http.StatusGatewayTimeout {
		t.Fatalf("a frozen broker gave %+v", r)
	}
	check(t, cluster.Brokers[0].Restart(t.Context()))
	if r := postOnce(t, p.second, topic, "lost", ""); r.Status != http.StatusOK || r.Replayed {
		t.Errorf("the retry got %+v", r)
	}
	wantCount(t, cluster, topic, 2)
}
