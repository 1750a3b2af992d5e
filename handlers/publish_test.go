package handlers_test

import (
	"bytes"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"mqgateway/api"
	"mqgateway/internal/backend/rocketmq/wire"
	"mqgateway/internal/testkit/gatewaytest"
	"mqgateway/internal/testkit/testcluster"
)

func TestMessageArrivesWithItsFields(t *testing.T) {
	g := start(t, gatewaytest.Options{})
	const parent = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"
	reply := g.Post(messages+"?key=order-7&tag=paid&lookup_keys=a&lookup_keys=b&prop.region=eu&prop.n=007", `{"order": 7}`,
		"Content-Type", "application/json; charset=utf-8", "traceparent", parent, "tracestate", "a=1", "tracestate", "b=2")
	stored := find(t, g, reply)
	if string(stored.Body) != `{"order": 7}` {
		t.Errorf("the body is %q", stored.Body)
	}
	for name, want := range map[string]string{
		"__SHARDINGKEY": "order-7", "TAGS": "paid", "KEYS": "a b", "region": "eu", "n": "007",
		"contentType": "application/json; charset=utf-8", "traceparent": parent, "tracestate": "a=1,b=2",
	} {
		if got := stored.Properties[name]; got != want {
			t.Errorf("%s is %q, want %q", name, got, want)
		}
	}
	// The next request reuses this one's memory, and must inherit nothing.
	for name := range find(t, g, g.Post(messages, "bare")).Properties {
		if slices.Contains(strings.Fields("__SHARDINGKEY TAGS KEYS region contentType traceparent tracestate"), name) {
			t.Errorf("a bare message has the property %s", name)
		}
	}
}

func TestPayloadIsNeverTouched(t *testing.T) {
	g := start(t, gatewaytest.Options{})
	for _, payload := range []string{"test", "null", "\xff\x00\x01", "\uFEFFa\r\n\r\n", " ", "key=a&tag=b+c%20", strings.Repeat("0123456789", 20_000)} {
		sized := find(t, g, g.Post(messages, payload, "Content-Type", "application/x-www-form-urlencoded"))
		chunked := find(t, g, g.Do(g.Request(http.MethodPost, messages, io.MultiReader(strings.NewReader(payload)))))
		if string(sized.Body) != payload || string(chunked.Body) != payload {
			t.Errorf("%.40q came back as %.40q and, chunked, as %.40q", payload, sized.Body, chunked.Body)
		}
		if kind, kept := sized.Properties["contentType"]; kept {
			t.Errorf("the form type was kept as %q", kind)
		}
	}
}

func TestConcurrentPostsAreEachWhereTheirReplySays(t *testing.T) {
	g := start(t, gatewaytest.Options{})
	random := rand.NewChaCha8([32]byte{1})
	payloads, replies := make([][]byte, 200), make([]*gatewaytest.Reply, 200)
	for i := range payloads {
		payloads[i] = make([]byte, 900+random.Uint64()%200)
		_, _ = random.Read(payloads[i])
	}
	var callers sync.WaitGroup
	for caller := range 10 {
		callers.Go(func() {
			for i := caller; i < len(payloads); i += 10 {
				replies[i] = g.Post(fmt.Sprintf("%s?prop.n=%d", messages, i), string(payloads[i]))
			}
		})
	}
	callers.Wait()
	partitions := map[int]bool{}
	for i, reply := range replies {
		if stored := find(t, g, reply); !bytes.Equal(stored.Body, payloads[i]) || stored.Properties["n"] != fmt.Sprint(i) {
			t.Fatalf("message %d came back as another", i)
		}
		partitions[*reply.Result().Partition] = true
	}
	if len(partitions) != 8 {
		t.Errorf("only the partitions %v were used", partitions)
	}
}

func TestKeyAndPartitionChooseTheQueue(t *testing.T) {
	g := start(t, gatewaytest.Options{})
	for query, want := range map[string]string{
		"key=a":       "1 broker-a 1", // Java's hash of "a" is 97.
		"key=abc":     "2 broker-a 2", // and of "abc" 96354
		"key=g":       "7 broker-b 3",
		"partition=0": "0 broker-a 0",
		"partition=5": "5 broker-b 1",
	} {
		reply := g.Post(messages+"?"+query, "x")
		stored := find(t, g, reply)
		if got := fmt.Sprint(*reply.Result().Partition, " ", stored.Broker, " ", stored.Queue); got != want {
			t.Errorf("%s went to %s, want %s", query, got, want)
		}
	}
	wantFault(t, g.Post(messages+"?partition=8", "x"), api.CodeInvalidRequest, "partition", "")
}

func TestMetadataComesBackExactly(t *testing.T) {
	g := start(t, gatewaytest.Options{})
	for _, text := range []string{"007", "1.50", "true", "null", " padded ", "a+b&c=d;e%", "订单-7 🚚", "line\r\nbreak", "\uFEFFx", `"<b>\`} {
		value := url.QueryEscape(text)
		stored := find(t, g, g.Post(messages+"?key="+value+"&prop.v="+value+"&prop.n"+value+"=1", "x"))
		if stored.Properties["__SHARDINGKEY"] != text || stored.Properties["v"] != text || stored.Properties["n"+text] != "1" {
			t.Errorf("%q came back in %q", text, stored.Properties)
		}
	}
}

func TestTopicNameMayBeEscaped(t *testing.T) {
	g := start(t, gatewaytest.Options{})
	for path, want := range map[string]string{"%6Frders": "orders", "a%25b": "a%b", "a%2541%7cb": "a%41|b"} {
		if stored := find(t, g, g.Post("/v1/topics/"+path+"/messages", "x")); stored.Topic != want {
			t.Errorf("%s went to %s, want %s", path, stored.Topic, want)
		}
	}
	for _, name := range []string{"TBW102", "SCHEDULE_TOPIC_XXXX", "a.b", "a%2Fb", "a%20b", "%FF", strings.Repeat("t", 128)} {
		wantFault(t, g.Post("/v1/topics/"+name+"/messages", "x"), api.CodeInvalidRequest, "topic", "")
		wantFault(t, g.Get("/v1/topics/"+name), api.CodeInvalidRequest, "topic", "")
	}
}

func TestQueuedIsAnsweredBeforeTheBrokerIs(t *testing.T) {
	arrived, release := make(chan testcluster.Stored, 1), make(chan struct{})
	g := start(t, gatewaytest.Options{
		Cluster: testcluster.ForTest(t, testcluster.Config{OnStore: func(m testcluster.Stored) { arrived <- m }}),
	})
	onEverySend(g, testcluster.Pass().When(release))
	reply := g.Post(messages+"?ack=QUEUED", "later")
	result := reply.Result()
	if want := (api.Result{State: api.StateQueued, ID: result.ID, Topic: "orders"}); reply.Status != http.StatusAccepted || result != want {
		t.Fatalf("got %d %s", reply.Status, reply.Body)
	}
	close(release)
	if stored := <-arrived; stored.ID() != result.ID || string(stored.Body) != "later" {
		t.Errorf("the broker got %+v", stored)
	}
}

func TestDelayedMessageIsScheduled(t *testing.T) {
	g := start(t, gatewaytest.Options{})
	for query, delay := range map[string]time.Duration{
		"delay=1d12h":   36 * time.Hour,
		"delay=1.5d":    36 * time.Hour,
		"delay=90s":     90 * time.Second,
		"delay_level=5": time.Minute,
		"deliver_at=" + time.Now().Add(time.Hour).UTC().Format(time.RFC3339Nano): time.Hour,
	} {
		reply := g.Post(messages+"?"+query, "x")
		result := reply.Result()
		if result.State != api.StateScheduled || result.Offset != nil || (time.Until(result.DeliverAt)-delay).Abs() > 20*time.Second {
			t.Errorf("%s: got %s", query, reply.Body)
		}
	}
	if early := g.Cluster.Messages("orders"); len(early) > 0 {
		t.Errorf("%d messages were delivered at once", len(early))
	}
	find(t, g, g.Post(messages+"?delay=0s", "now"))
}

func TestOldBrokerTakesOnlyStockDelays(t *testing.T) {
	g := start(t, gatewaytest.Options{Cluster: testcluster.ForTest(t, testcluster.Config{Version: wire.Version497})})
	if result := g.Post(messages+"?delay=1m", "x").Result(); result.State != api.StateScheduled {
		t.Errorf("got %+v", result)
	}
	g.Post(messages+"?delay=61s", "x").Problem(api.CodeUnsupportedByBroker)
	if early := g.Cluster.Messages("orders"); len(early) > 0 {
		t.Errorf("%d messages were delivered at once", len(early))
	}
}
