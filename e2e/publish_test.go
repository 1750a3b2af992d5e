package e2e

import (
	"bytes"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"

	"mqgateway/e2e/harness"
)

func TestConcurrentPostsAreWhereTheirRepliesSay(t *testing.T) {
	eachDeployment(t, func(t *testing.T, cluster deployment) {
		gateway := startGateway(t, cluster, "--redis", startRedis(t).URL())
		topic := cluster.createTopic(t, 4)

		source := rand.NewChaCha8([32]byte{})
		posts := make([]post, 0, 608)
		for range 600 {
			payload := make([]byte, 1+source.Uint64()%8192)
			_, _ = source.Read(payload) // It cannot fail.
			posts = append(posts, post{payload: payload})
		}
		publishAll(t, gateway, topic, posts)
		// A burst can leave in fewer batches than there are partitions. Single posts take turns.
		for range 8 {
			posts = append(posts, store(t, gateway, topic, ""))
		}
		findAll(t, cluster.Cluster, topic, posts)

		perPartition := map[int]int{}
		for _, p := range posts {
			perPartition[p.result.Partition]++
			if want := cluster.Brokers[p.result.Partition/4].Name; p.result.Broker != want || p.result.Queue != p.result.Partition%4 {
				t.Errorf("partitions are sorted by broker and then queue, but got %s", p.result)
			}
		}
		if len(perPartition) != 8 {
			t.Errorf("messages per partition: %v; want some on each of 8", perPartition)
		}
	})
}

func TestKeysLandWhereJavaPutsThem(t *testing.T) {
	// polygenelubricants hashes to the smallest int32, and the emoji takes two UTF-16 units.
	keys := []string{"order-1001", "customer-42", "polygenelubricants", "订单😀", "42", "a b+c&d=%41", strings.Repeat("long", 200)}
	for i := range 200 {
		keys = append(keys, fmt.Sprintf("%x-user", i*7919))
	}
	eachDeployment(t, func(t *testing.T, cluster deployment) {
		gateway := startGateway(t, cluster)
		// 12 is not a power of two, so it tells Java's remainder from similar formulas.
		for _, queuesPerBroker := range []int{4, 6} {
			topic := cluster.createTopic(t, queuesPerBroker)
			posts := make([]post, len(keys))
			for i, key := range keys {
				posts[i] = post{query: url.Values{"key": {key}}, payload: []byte(key)}
			}
			publishAll(t, gateway, topic, posts)

			want, err := cluster.SelectByHash(t.Context(), topic, keys)
			check(t, err)
			for i, m := range findAll(t, cluster.Cluster, topic, posts) {
				if m.Queue != want[i] || m.Properties["__SHARDINGKEY"] != keys[i] {
					t.Errorf("key %q is in %v with properties %q; Java puts it in %v", keys[i], m.Queue, m.Properties, want[i])
				}
			}
		}
	})
}

func TestConsumersSeeTheMetadata(t *testing.T) {
	eachDeployment(t, func(t *testing.T, cluster deployment) {
		gateway, topic := startGateway(t, cluster), cluster.createTopic(t, 4)
		posts := []post{{payload: []byte{0xFF, 0, 1}, query: url.Values{
			"partition": {"5"}, "tag": {"paid"}, "lookup_keys": {"order-7", "user-9"}, "prop.city": {"Zürich & 東京"},
		}}}
		publishAll(t, gateway, topic, posts)

		m := findAll(t, cluster.Cluster, topic, posts)[0]
		if want := (harness.Queue{Broker: "broker-b", ID: 1}); m.Queue != want {
			t.Errorf("partition 5 is %v, want %v", m.Queue, want)
		}
		for name, want := range map[string]string{"TAGS": "paid", "KEYS": "order-7 user-9", "city": "Zürich & 東京"} {
			if got := m.Properties[name]; got != want {
				t.Errorf("%s is %q, want %q", name, got, want)
			}
		}
	})
}

// A post is one request, and then its result.
type post struct {
	query   url.Values
	payload []byte
	result  harness.Result
}

// publishAll makes all the posts at once, and requires that each is stored.
func publishAll(t *testing.T, gateway *harness.Gateway, topic string, posts []post) {
	t.Helper()
	var group errgroup.Group
	for i := range posts {
		p := &posts[i]
		group.Go(func() (err error) {
			p.result, err = gateway.Publish(t.Context(), topic, p.query, p.payload)
			if err == nil && (p.result.Status != http.StatusOK || p.result.State != "stored" || p.result.Topic != topic) {
				return fmt.Errorf("post %d was not stored in %s: %s", i, topic, p.result)
			}
			return err
		})
	}
	check(t, group.Wait())
}

// findAll requires that the topic holds the posts and nothing else, each with the place,
// id and bytes that its reply named. It returns the messages in the posts' order.
func findAll(t *testing.T, cluster *harness.Cluster, topic string, posts []post) []harness.Message {
	t.Helper()
	messages, err := cluster.Read(t.Context(), topic)
	check(t, err)
	byID := map[string]harness.Message{}
	for _, m := range messages {
		byID[m.ID] = m
	}
	if len(messages) != len(posts) || len(byID) != len(posts) {
		t.Fatalf("the topic holds %d messages with %d ids, want %d", len(messages), len(byID), len(posts))
	}

	found := make([]harness.Message, len(posts))
	for i, p := range posts {
		m, ok := byID[p.result.ID]
		delete(byID, p.result.ID)
		switch {
		case !ok:
			t.Fatalf("no message has the id of %s, or two replies gave that id", p.result)
		case !bytes.Equal(m.Body, p.payload):
			t.Fatalf("the payload of %s changed: sent %.40q, stored %.40q", p.result, p.payload, m.Body)
		case p.result.State == "queued": // Its reply names no place.
		case m.Queue != harness.Queue{Broker: p.result.Broker, ID: p.result.Queue} || m.Offset != p.result.Offset:
			t.Fatalf("the reply was %s, but the message is in %v at offset %d", p.result, m.Queue, m.Offset)
		}
		found[i] = m
	}
	return found
}

// enqueue makes a post with ack=queued, and requires that it is admitted.
func enqueue(t *testing.T, gateway *harness.Gateway, topic string, p post) post {
	t.Helper()
	query := url.Values{"ack": {"queued"}}
	maps.Copy(query, p.query)
	var err error
	p.result, err = gateway.Publish(t.Context(), topic, query, p.payload)
	check(t, err)
	if p.result.Status != http.StatusAccepted {
		t.Fatalf("got %s, want 202", p.result)
	}
	return p
}

// whileFrozen runs during with every broker frozen.
func whileFrozen(t *testing.T, cluster *harness.Cluster, during func()) {
	t.Helper()
	for _, broker := range cluster.Brokers {
		defer func() { check(t, broker.Thaw()) }()
		check(t, broker.Freeze())
	}
	during()
}
