package main

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/alicebob/miniredis/v2"

	"mqgateway/internal/backend/rocketmq/wire"
	"mqgateway/internal/testkit/testcluster"
)

// A recording is all that a sidecar left in Redis.
type recording struct {
	AtMillis   int64                         `json:"at_millis"`
	Hashes     map[string]map[string]string  `json:"hashes"`
	Streams    map[string][][]string         `json:"streams"`
	Strings    map[string]string             `json:"strings"`
	SortedSets map[string]map[string]float64 `json:"sorted_sets"`
}

func recordingOfFormat1(t *testing.T) (r recording) {
	t.Helper()
	must(t, json.Unmarshal([]byte(readText(t, "testdata/format-v1/redis.json")), &r))
	return r
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// restore makes a Redis as it was a minute after the recording.
func (r recording) restore(t *testing.T) *miniredis.Miniredis {
	redis := miniredis.RunT(t)
	redis.SetTime(time.UnixMilli(r.AtMillis).Add(time.Minute))
	for key, fields := range r.Hashes {
		for field, value := range fields {
			redis.HSet(key, field, value)
		}
		redis.SetTTL(key, 9*time.Minute)
	}
	for key, entries := range r.Streams {
		for _, values := range entries {
			_, err := redis.XAdd(key, "*", values)
			must(t, err)
		}
	}
	for key, value := range r.Strings {
		must(t, redis.Set(key, value))
	}
	for key, scores := range r.SortedSets {
		for member, score := range scores {
			_, err := redis.ZAdd(key, score, member)
			must(t, err)
		}
	}
	return redis
}

// record makes this build write an entry of every kind, as the first release did for its recording.
func record(t *testing.T) recording {
	redis := miniredis.RunT(t)
	gateway, cluster := serve(t, "--redis=redis://"+redis.Addr(), "--cluster-id=east", "--key-hold=forever",
		"--admin-token-file", saveFile(t, t.TempDir()+"/admin", "admin"))
	steer := func(topic, action string) string {
		return gateway.call(http.MethodPost, "any:admin@"+gateway.listen+"/v1/topics/"+topic+"/"+action, "")
	}
	for _, topic := range []string{"paused", "grown", "held", "deleted"} {
		cluster.CreateTopic(topic, 1)
		expect(t, gateway.publish(topic, ""), "200 OK")
	}
	expect(t, gateway.publish("orders", "key=order-7&idempotency_key=stored"), "200 OK")
	expect(t, gateway.publish("orders", "partition=0&delay=1h&idempotency_key=scheduled"), "200 OK")
	expect(t, steer("paused", "pause?for=1h"), "200 OK")
	cluster.DeleteTopic("deleted")
	expect(t, steer("deleted", "refresh"), "topic_not_found")

	cluster.Broker("broker-a").Intercept(wire.RequestSend, testcluster.Times(1, testcluster.HangUp()))
	expect(t, gateway.publish("orders", "partition=0&idempotency_key=unknown"), "outcome_unknown")
	cluster.CreateTopic("grown", 2)
	expect(t, steer("grown", "refresh"), "200 OK")
	cluster.Broker("broker-b").Stop()
	expect(t, steer("held", "refresh"), `"writable":false`)
	return recordingOf(t, redis)
}

func recordingOf(t *testing.T, redis *miniredis.Miniredis) recording {
	r := recording{time.Now().UnixMilli(), map[string]map[string]string{}, map[string][][]string{}, map[string]string{}, map[string]map[string]float64{}}
	for _, key := range redis.Keys() {
		var err error
		switch redis.Type(key) {
		case "hash":
			r.Hashes[key] = map[string]string{}
			var fields []string
			fields, err = redis.HKeys(key)
			for _, field := range fields {
				r.Hashes[key][field] = redis.HGet(key, field)
			}
		case "stream":
			var entries []miniredis.StreamEntry
			entries, err = redis.Stream(key)
			for _, entry := range entries {
				r.Streams[key] = append(r.Streams[key], entry.Values)
			}
		case "zset":
			var live map[string]float64
			live, err = redis.SortedSet(key)
			r.SortedSets[key] = maps.Clone(live)
		default:
			r.Strings[key], err = redis.Get(key)
		}
		must(t, err)
	}
	return r
}

// shape lists the keys, fields and types of a recording, without the values.
func (r recording) shape() surface {
	s := surface{}
	var walk func(path string, value any)
	walk = func(path string, value any) {
		s.add("%s %T", path, value)
		switch value := value.(type) {
		case map[string]any:
			for name, inner := range value {
				walk(path+"."+name, inner)
			}
		case []any:
			for _, inner := range value {
				walk(path+"[]", inner)
			}
		}
	}
	for key, fields := range r.Hashes {
		for field, text := range fields {
			var value any
			if json.Unmarshal([]byte(text), &value) != nil {
				value = text
			}
			walk(key+" "+field, value)
		}
	}
	for key, entries := range r.Streams {
		for _, values := range entries {
			s.add("%s %q", key, values)
		}
	}
	for key, text := range r.Strings {
		s.add("%s", key)
		var value any
		if stamp := strings.Index(text, "{"); stamp >= 0 && json.Unmarshal([]byte(text[stamp:]), &value) == nil {
			walk(fmt.Sprint(key, " after ", stamp, " bytes"), value)
		}
	}
	for key, scores := range r.SortedSets {
		s.add("%s %q", key, slices.Sorted(maps.Keys(scores)))
	}
	return s
}

func TestRedisEntriesOfFormat1StillOpen(t *testing.T) {
	t.Parallel()
	recorded := recordingOfFormat1(t)
	entry := func(topic string) (e struct {
		Brokers      []struct{ Name, Address string }
		Layout, Next struct{ Version int64 }
	}) {
		must(t, json.Unmarshal([]byte(recorded.Hashes["gateway:v1:east:topic:"+topic]["entry"]), &e))
		return e
	}
	cluster := testcluster.ForTest(t, testcluster.Config{})
	cluster.CreateTopic("orders", 4)
	cluster.NameServers()[0].Stop()
	args := []string{"--redis=redis://" + recorded.restore(t).Addr(), "--cluster-id=east", "--key-hold=forever", "--nameserver", cluster.NameServerAddresses()[0]}
	for _, broker := range entry("orders").Brokers {
		args = append(args, "--broker-address", broker.Address+"="+cluster.Broker(broker.Name).Address())
	}
	gateway := start(t, "serve", args...)
	describe := func(topic string) string { return gateway.get(gateway.listen + "/v1/topics/" + topic) }

	expect(t, gateway.get(gateway.ops+"/readyz"), "200 OK")
	expect(t, describe("orders"), `"source":"redis"`, fmt.Sprintf(`"layout":%d`, entry("orders").Layout.Version), `{"partition":7,"broker":"broker-b","queue":3,`)
	expect(t, describe("grown"), fmt.Sprintf(`"layout":%d`, entry("grown").Next.Version), `{"partition":3,"broker":"broker-b","queue":1,`)
	expect(t, describe("held"), `{"partition":1,"broker":"broker-b","queue":0,"writable":false`)
	expect(t, gateway.publish("paused", ""), "topic_paused")
	expect(t, gateway.publish("orders", "key=order-7&idempotency_key=stored"), `"state":"stored"`, `"replayed":true,"partition":0,"broker":"broker-a","queue":0,"offset":0`)
	expect(t, gateway.publish("orders", "partition=0&delay=1h&idempotency_key=scheduled"), `"state":"scheduled"`, `"replayed":true`)
	expect(t, gateway.publish("orders", "key=other&idempotency_key=unknown"), "idempotency_mismatch", `"outcome":"unknown"`)
	if stored := cluster.Messages("orders"); len(stored) > 0 {
		t.Errorf("a repeat was sent again: %+v", stored)
	}
	expect(t, gateway.publish("orders", "key=order-7"), `"partition":0,`)
	expect(t, describe("deleted"), "nameserver_unreachable")
	if log := gateway.stderr.String(); strings.Contains(log, "corrupt") {
		t.Errorf("an entry was taken for a corrupt one:\n%s", log)
	}
}

// During a rolling upgrade, old sidecars read what new ones write.
func TestRedisEntriesAreStillWrittenInFormat1(t *testing.T) {
	t.Parallel()
	record(t).expectShapeOf(t, recordingOfFormat1(t))
}

func (r recording) expectShapeOf(t *testing.T, released recording) {
	t.Helper()
	written := r.shape().lines()
	for _, line := range released.shape().lines() {
		if !slices.Contains(written, line) {
			t.Errorf("this build no longer writes %s", line)
		}
	}
}
