package producerpool_test

import (
	"flag"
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

type (
	message  = producerpool.Message
	result   = producerpool.Result
	settings = producerpool.TopicConfig
)

func TestMain(m *testing.M) {
	// The command line, which is parsed later, can choose another seed.
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.nofailfile": "true"} {
		if err := flag.Set(name, value); err != nil {
			panic(err)
		}
	}
	goleak.VerifyTestMain(m)
}

// A rig is one sidecar that holds the route of orders, in fake time.
type rig struct {
	*simtest.Sidecar
	t     *testing.T
	world *simtest.World
	a, b  *testcluster.Broker
}

func run(t *testing.T, queuesPerBroker int, options simtest.Options, test func(*testing.T, *rig)) {
	t.Helper()
	simtest.Run(t, testcluster.Config{}, func(t *testing.T, w *simtest.World) {
		w.CreateTopic("orders", queuesPerBroker)
		r := &rig{Sidecar: w.Sidecar(options), t: t, world: w, a: w.Broker("broker-a"), b: w.Broker("broker-b")}
		r.view()
		test(t, r)
	})
}

func with(change func(*settings)) simtest.Options { return simtest.Options{Topic: change} }

func to(partition int) message { return message{Partition: partition, HasPartition: true} }

func repeat(n int, m message) []message {
	messages := make([]message, n)
	for i := range messages {
		messages[i] = m
	}
	return messages
}

func request(timeout time.Duration, messages ...message) *producerpool.Request {
	for i := range messages {
		if messages[i].Payload == nil {
			messages[i].Payload = fmt.Append(nil, i)
		}
	}
	return &producerpool.Request{Topic: "orders", Messages: messages, Deadline: time.Now().Add(timeout)}
}

// begin returns once the request has been admitted, refused or made to wait.
func (r *rig) begin(request *producerpool.Request) (results func() []result) {
	done := make(chan []result, 1)
	go func() { done <- r.Publish(request) }()
	synctest.Wait()
	return func() []result { return <-done }
}

// beginEach makes a request of each message.
func (r *rig) beginEach(timeout time.Duration, messages ...message) (results func() []result) {
	var waits []func() []result
	for _, m := range messages {
		waits = append(waits, r.begin(request(timeout, m)))
	}
	return func() (all []result) {
		for _, wait := range waits {
			all = append(all, wait()...)
		}
		return all
	}
}

func (r *rig) view() *producerpool.TopicView {
	r.t.Helper()
	view, err := r.Pool.Describe(r.t.Context(), "orders")
	if err != nil {
		r.t.Fatal(err)
	}
	return view
}

func (r *rig) refresh() {
	r.t.Helper()
	if _, err := r.Routes.Refresh(r.t.Context(), "orders"); err != nil {
		r.t.Fatal(err)
	}
}

// keyOf returns a key of the partition.
func (r *rig) keyOf(partition int) string {
	for i, view := 0, r.view(); ; i++ {
		if p, _ := view.KeyPartition(fmt.Sprint("key-", i)); p == partition {
			return fmt.Sprint("key-", i)
		}
	}
}

func (r *rig) onSend(hook func() testcluster.Hook) {
	r.a.Intercept(wire.RequestSend, hook())
	r.b.Intercept(wire.RequestSend, hook())
}

func (r *rig) always(action testcluster.Action) {
	r.onSend(func() testcluster.Hook { return testcluster.Always(action) })
}

func (r *rig) sends() int { return r.a.Requests(wire.RequestSend) + r.b.Requests(wire.RequestSend) }

func (r *rig) bodies() string {
	var bodies []string
	for _, m := range r.world.Messages("orders") {
		bodies = append(bodies, string(m.Body))
	}
	return strings.Join(bodies, " ")
}

// wantSettled requires that nothing is pending, and that the brokers confirm the results.
func (r *rig) wantSettled(results []result) {
	r.t.Helper()
	r.world.Pass(time.Minute)
	stats := r.Pool.Stats()
	if stats.PendingBytes != 0 || stats.Topics[0].Pending != 0 {
		r.t.Errorf("still pending: %+v", stats)
	}
	stored := map[string]bool{}
	for _, m := range r.world.Messages("orders") {
		stored[m.ID()] = true
	}
	for _, got := range results {
		if got.Outcome == producerpool.Stored && !stored[got.ID] || got.Outcome == producerpool.NotStored && stored[got.ID] {
			r.t.Errorf("the brokers contradict %+v", got)
		}
	}
}

// summarize gives each result's code, or its outcome if it has none, and counts runs: "stored*2 topic_full".
func summarize(results []result) string {
	word := func(r result) string {
		if r.Err != nil {
			return string(r.Err.Code)
		}
		return r.Outcome.String()
	}
	var words []string
	for start, end := 0, 0; start < len(results); start = end {
		for end < len(results) && word(results[end]) == word(results[start]) {
			end++
		}
		words = append(words, strings.TrimSuffix(fmt.Sprint(word(results[start]), "*", end-start), "*1"))
	}
	return strings.Join(words, " ")
}

func want(t *testing.T, results []result, summary string) []result {
	t.Helper()
	if got := summarize(results); got != summary {
		t.Fatalf("got %s, want %s; the last is %+v (%v)", got, summary, results[len(results)-1], results[len(results)-1].Err)
	}
	return results
}

func wantDetail(t *testing.T, r result, fragments ...string) {
	t.Helper()
	for _, fragment := range fragments {
		if r.Err == nil || !strings.Contains(r.Err.Error(), fragment) {
			t.Errorf("%v lacks %q", r.Err, fragment)
		}
	}
}

func busy() testcluster.Action {
	return testcluster.Reply(wire.ReplySystemBusy, "[OVERLOAD]system busy")
}
