package idempotency_test

import (
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"mqgateway/internal/backend/rocketmq/wire"
	"mqgateway/internal/testkit/simtest"
	"mqgateway/internal/testkit/testcluster"
	"mqgateway/producerpool"
)

const topic = "orders"

type (
	message = producerpool.Message
	result  = producerpool.Result
	request = producerpool.Request
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// A rig is two sidecars that hold the route of a topic with one queue on each of two brokers.
type rig struct {
	*simtest.World
	t        *testing.T
	one, two *simtest.Sidecar
	a, b     *testcluster.Broker
}

func run(t *testing.T, options simtest.Options, test func(*testing.T, *rig)) {
	t.Helper()
	simtest.Run(t, testcluster.Config{}, func(t *testing.T, w *simtest.World) {
		w.CreateTopic(topic, 1)
		r := &rig{World: w, t: t, one: w.Sidecar(options), two: w.Sidecar(options), a: w.Brokers()[0], b: w.Brokers()[1]}
		for _, s := range []*simtest.Sidecar{r.one, r.two} {
			if _, err := s.Routes.Get(t.Context(), topic); err != nil {
				t.Fatal(err)
			}
		}
		test(t, r)
	})
}

// eachStore runs a test in which r.two knows what r.one did: through Redis, or by being r.one.
func eachStore(t *testing.T, test func(*testing.T, *rig)) {
	t.Run("redis", func(t *testing.T) { run(t, simtest.Options{}, test) })
	t.Run("memory", func(t *testing.T) {
		run(t, simtest.Options{NoRedis: true}, func(t *testing.T, r *rig) {
			r.two = r.one
			test(t, r)
		})
	})
}

// msg is a message for broker-a, whose payload is its idempotency key.
func msg(key string) message {
	return message{IdempotencyKey: key, Payload: []byte(key), HasPartition: true}
}

func altered(key string) message {
	m := msg(key)
	m.Payload = []byte("altered")
	return m
}

func onB(m message) message {
	m.Partition = 1
	return m
}

func plain(payload string) message { return message{Payload: []byte(payload), HasPartition: true} }

func within(timeout time.Duration, messages ...message) *request {
	return &request{Topic: topic, Messages: messages, Deadline: time.Now().Add(timeout)}
}

func send(s *simtest.Sidecar, messages ...message) []result {
	return s.Publish(&request{Topic: topic, Messages: messages})
}

// begin lets a request get as far as it can without time passing.
func begin(s *simtest.Sidecar, r *request) <-chan []result {
	done := make(chan []result, 1)
	go func() { done <- s.Publish(r) }()
	synctest.Wait()
	return done
}

// want spells each result as its outcome, its outcome and code, or "replayed".
func want(t *testing.T, results []result, expected string) []result {
	t.Helper()
	var words []string
	for _, r := range results {
		switch {
		case r.ID == "":
			words = append(words, "nameless")
		case r.Err != nil:
			words = append(words, fmt.Sprintf("%v:%s", r.Outcome, r.Err.Code))
		case r.Replayed:
			words = append(words, "replayed")
		default:
			words = append(words, r.Outcome.String())
		}
	}
	if got := strings.Join(words, " "); got != strings.TrimSpace(expected) {
		t.Fatalf("got %.300s, want %.300s; the first error is %v", got, expected, results[0].Err)
	}
	return results
}

func (r *rig) wantStored(payloads string) {
	r.t.Helper()
	var got []string
	for _, m := range r.Messages(topic) {
		got = append(got, string(m.Body))
	}
	if strings.Join(got, " ") != payloads {
		r.t.Fatalf("the topic holds %q, want %q", got, payloads)
	}
}

func (r *rig) nextSend(action testcluster.Action) {
	r.a.Intercept(wire.RequestSend, testcluster.Times(1, action))
}

// endUnknown makes an attempt at the first sidecar that ends unknown.
func (r *rig) endUnknown(action testcluster.Action, m message) {
	r.t.Helper()
	r.nextSend(action)
	want(r.t, r.one.Publish(within(time.Second, m)), "unknown:outcome_unknown")
}

// age lets time pass in Redis too, whose keys do not expire by themselves.
func (r *rig) age(d time.Duration) {
	r.Pass(d)
	r.Redis.FastForward(d)
}

func redisKey(id string) string { return "gateway:v1:" + simtest.Fleet + ":idem:" + topic + ":" + id }

func rejection() testcluster.Action { return testcluster.Reply(wire.ReplyMessageIllegal, "illegal") }
