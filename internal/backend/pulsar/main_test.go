package pulsar_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"mqgateway/internal/backend/pulsar"
	"mqgateway/internal/testkit/fakepulsar"
	"mqgateway/internal/testkit/memnet"
	"mqgateway/producerpool"
	"mqgateway/routecache"
)

const topic = "orders"

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// A rig is a pool in fake time, on two brokers. The first owns the topic's only partition.
type rig struct {
	*fakepulsar.Cluster
	t        *testing.T
	owner    *fakepulsar.Broker
	client   *pulsar.Client
	routes   *routecache.Cache
	pool     *producerpool.Pool
	cutovers int
}

type options struct {
	cluster fakepulsar.Config
	client  pulsar.Config
}

func run(t *testing.T, test func(*testing.T, *rig)) { runWith(t, options{}, test) }

func runWith(t *testing.T, o options, test func(*testing.T, *rig)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		network := memnet.New()
		o.cluster.Listen = network.Listen
		r := &rig{Cluster: fakepulsar.Start(t, o.cluster), t: t}
		r.CreateTopic(topic, 1)
		r.owner, o.client.Services, o.client.Dial = r.Brokers[0], r.Addresses(), network.Dial
		var err error
		r.client, err = pulsar.New(o.client)
		must(t, err)
		defer r.client.Close()
		r.routes, err = routecache.New(routecache.Config{Source: r.client, Topic: func(name string) routecache.TopicConfig {
			return routecache.TopicConfig{AutoCreate: o.client.MayCreate != nil && o.client.MayCreate(name)}
		}})
		must(t, err)
		defer r.routes.Close()
		settings := producerpool.DefaultTopicConfig()
		settings.KeyHash, settings.KeyProperty = producerpool.HashPulsarJava, ""
		r.pool, err = producerpool.New(producerpool.Config{
			Routes: r.routes, Backend: r.client, OnCutover: func(producerpool.Cutover) { r.cutovers++ },
			Topic: func(string) *producerpool.TopicConfig { return &settings },
		})
		must(t, err)
		defer func() { must(t, r.pool.Close(context.Background())) }()
		test(t, r)
	})
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (r *rig) publish(name string, messages ...producerpool.Message) []producerpool.Result {
	results, err := r.pool.Publish(r.t.Context(), &producerpool.Request{Topic: name, Messages: messages})
	if err != nil {
		return []producerpool.Result{{Outcome: producerpool.NotStored, Err: producerpool.RouteError(err)}}
	}
	return results
}

// send takes messages such as "payload" or "key:payload" as one request, and requires their outcomes or codes.
func (r *rig) send(messages, want string) []producerpool.Result {
	r.t.Helper()
	var all []producerpool.Message
	for text := range strings.FieldsSeq(messages) {
		key, payload, keyed := strings.Cut(text, ":")
		if !keyed {
			key, payload = "", text
		}
		all = append(all, producerpool.Message{Key: key, Payload: []byte(payload)})
	}
	results := r.publish(topic, all...)
	r.expect(results, want)
	return results
}

func (r *rig) expect(results []producerpool.Result, want string) {
	r.t.Helper()
	var got, causes []string
	for _, result := range results {
		if got = append(got, result.Outcome.String()); result.Outcome == producerpool.NotStored {
			got[len(got)-1] = string(result.Err.Code)
		}
		causes = append(causes, fmt.Sprint(result.Err))
	}
	if strings.Join(got, " ") != want {
		r.t.Errorf("got %v, want %s; the causes: %q", got, want, causes)
	}
}

func (r *rig) wantBodies(want string) {
	r.t.Helper()
	synctest.Wait()
	messages, err := r.Messages(topic)
	must(r.t, err)
	var bodies []string
	for _, m := range messages {
		if bodies = append(bodies, string(m.Body)); m.EntryKey != m.Key {
			r.t.Errorf("%q has the key %q in an entry of %q", m.Body, m.Key, m.EntryKey)
		}
	}
	if got := strings.Join(bodies, " "); got != want {
		r.t.Errorf("consumers get %.200q, want %.200q", got, want)
	}
}

// warmUp stores two messages, after which the gateway knows whether the broker deduplicates.
func (r *rig) warmUp(policies fakepulsar.Policies) {
	r.t.Helper()
	r.SetPolicies(topic, policies)
	r.send("first", "stored")
	r.send("k:second", "stored")
}

func (r *rig) within(limit time.Duration, do func()) {
	r.t.Helper()
	began := time.Now()
	if do(); time.Since(began) > limit {
		r.t.Errorf("it took %v, want at most %v", time.Since(began), limit)
	}
}
