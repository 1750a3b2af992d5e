package e2e

import (
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"mqgateway/e2e/harness"
)

type description struct {
	Partitions []struct {
		Broker         string
		Queue, Pending int
		Writable       bool
	}
	Route struct {
		Source     string
		AgeSeconds float64 `json:"age_seconds"`
	}
	Layout int64
	Shared bool
}

// writable lists the writable partitions as "a0 a1 b0", and the others as "-".
func (d description) writable() string {
	var words []string
	for _, p := range d.Partitions {
		if p.Writable {
			words = append(words, fmt.Sprint(strings.TrimPrefix(p.Broker, "broker-"), p.Queue))
		} else {
			words = append(words, "-")
		}
	}
	return strings.Join(words, " ")
}

func (d description) pending() (total int) {
	for _, p := range d.Partitions {
		total += p.Pending
	}
	return total
}

func describe(t *testing.T, gateway *harness.Gateway, topic string) description {
	t.Helper()
	return askAbout(t, gateway, http.MethodGet, topic)
}

func refresh(t *testing.T, gateway *harness.Gateway, topic string) description {
	t.Helper()
	return askAbout(t, gateway, http.MethodPost, topic+"/refresh")
}

func askAbout(t *testing.T, gateway *harness.Gateway, method, path string) (d description) {
	t.Helper()
	reply, err := gateway.API.Do(t.Context(), method, "/v1/topics/"+path, nil, nil)
	check(t, err)
	if reply.Status != http.StatusOK {
		t.Fatalf("%s %s: %s", method, path, reply)
	}
	check(t, reply.Decode(&d))
	return d
}

// awaitLayout waits until the gateway has cut over to these partitions, as writable lists them.
func awaitLayout(t *testing.T, gateway *harness.Gateway, topic, want string) (d description) {
	t.Helper()
	check(t, harness.Await(t.Context(), func() error {
		if d = describe(t, gateway, topic); d.writable() != want {
			return fmt.Errorf("the partitions are %q, want %q", d.writable(), want)
		}
		return nil
	}))
	return d
}

// store makes one post, which must be stored. The query is written as in a URL.
func store(t *testing.T, gateway *harness.Gateway, topic, query string) post {
	t.Helper()
	posts := []post{{query: parseQuery(t, query), payload: []byte("payload")}}
	publishAll(t, gateway, topic, posts)
	return posts[0]
}

// wantRefusal makes one post, which must be refused with that code.
func wantRefusal(t *testing.T, gateway *harness.Gateway, topic, query, code string) harness.Result {
	t.Helper()
	result, err := gateway.Publish(t.Context(), topic, parseQuery(t, query), []byte("refused"))
	check(t, err)
	if result.Code != code || result.Outcome != "not_stored" {
		t.Fatalf("got %s, want %s", result, code)
	}
	return result
}

func parseQuery(t *testing.T, query string) url.Values {
	t.Helper()
	values, err := url.ParseQuery(query)
	check(t, err)
	return values
}

// keyedPosts returns a post for each of n keys.
func keyedPosts(n int) (keys []string, posts []post) {
	for i := range n {
		key := fmt.Sprint("order-", i)
		keys, posts = append(keys, key), append(posts, post{query: url.Values{"key": {key}}, payload: []byte(key)})
	}
	return keys, posts
}

// command sends a request through the official client. It must succeed.
func command(t *testing.T, cluster *harness.Cluster, address string, request harness.Command) harness.Command {
	t.Helper()
	reply, err := cluster.Call(t.Context(), address, request)
	check(t, err)
	if reply.Code != 0 {
		t.Fatalf("request %d was answered with code %d: %s", request.Code, reply.Code, reply.Remark)
	}
	return reply
}
