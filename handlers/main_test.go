package handlers_test

import (
	"encoding/json"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"mqgateway/api"
	"mqgateway/internal/backend/rocketmq/wire"
	"mqgateway/internal/testkit/gatewaytest"
	"mqgateway/internal/testkit/testcluster"
)

const (
	orders   = "/v1/topics/orders"
	messages = orders + "/messages"
	batch    = orders + "/batch"
	stream   = orders + "/stream"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// start returns a gateway whose cluster has the topic orders, with four queues on each of two brokers.
func start(t testing.TB, options gatewaytest.Options) *gatewaytest.Gateway {
	t.Helper()
	g := gatewaytest.Start(t, options)
	g.Cluster.CreateTopic("orders", 4)
	return g
}

// find returns the message of orders that a reply names, which must be where the reply says.
func find(t *testing.T, g *gatewaytest.Gateway, reply *gatewaytest.Reply) testcluster.Stored {
	t.Helper()
	result := reply.Result()
	if result.State != api.StateStored || result.Queue == nil || result.Offset == nil {
		t.Fatalf("not stored: %s", reply.Body)
	}
	for _, m := range g.Cluster.Messages(result.Topic) {
		if m.ID() == result.ID && m.Broker == result.Broker && m.Queue == *result.Queue && m.Offset == *result.Offset {
			return m
		}
	}
	t.Fatalf("the cluster does not hold %s", reply.Body)
	return testcluster.Stored{}
}

// decode requires the status, and returns the body.
func decode[Body any](t *testing.T, reply *gatewaytest.Reply, status int) (body Body) {
	t.Helper()
	if err := json.Unmarshal(reply.Body, &body); err != nil || reply.Status != status {
		t.Fatalf("got %d %.2000s (%v), want %d", reply.Status, reply.Body, err, status)
	}
	return body
}

// payloads returns what orders holds, in the order of storing.
func payloads(g *gatewaytest.Gateway) []string {
	var all []string
	for _, m := range g.Cluster.Messages("orders") {
		all = append(all, string(m.Body))
	}
	return all
}

func wantPayloads(t *testing.T, g *gatewaytest.Gateway, want ...string) {
	t.Helper()
	if got := payloads(g); !slices.Equal(got, want) {
		t.Errorf("the brokers hold %.200q, want %.200q", got, want)
	}
}

// refuse makes the brokers turn away every request that holds the payload.
func refuse(g *gatewaytest.Gateway, payload string, action testcluster.Action) {
	for _, broker := range g.Cluster.Brokers() {
		broker.Intercept(wire.RequestSend, func(r *testcluster.Request) testcluster.Action {
			if slices.ContainsFunc(r.Entries(), func(e wire.Entry) bool { return string(e.Body) == payload }) {
				return action
			}
			return testcluster.Pass()
		})
	}
}

func wantFault(t *testing.T, reply *gatewaytest.Reply, code api.Code, field, hint string) {
	t.Helper()
	problem := reply.Problem(code)
	if len(problem.Errors) != 1 || problem.Errors[0].Field != field || !strings.Contains(problem.Errors[0].Detail, hint) ||
		problem.Outcome != api.OutcomeNotStored {
		t.Errorf("got %s, want one fault in %q that says %q", reply.Body, field, hint)
	}
}

func wantNothingSent(t *testing.T, g *gatewaytest.Gateway) {
	t.Helper()
	if stored := g.Cluster.Messages("orders"); len(stored) > 0 {
		t.Errorf("%d messages were stored", len(stored))
	}
	await(t, "all memory to be freed", func() bool { return g.Pool.Stats().PendingBytes == 0 })
}

// await is for a state that the gateway reaches without telling a caller.
func await(t *testing.T, what string, reached func() bool) {
	t.Helper()
	timeout := time.After(time.Minute)
	for tick := time.Tick(time.Millisecond); !reached(); {
		select {
		case <-tick:
		case <-timeout:
			t.Fatalf("waited a minute for %s", what)
		}
	}
}

func onEverySend(g *gatewaytest.Gateway, action testcluster.Action) {
	for _, broker := range g.Cluster.Brokers() {
		broker.Intercept(wire.RequestSend, testcluster.Always(action))
	}
}

// A journal collects lines from any goroutine.
type journal struct {
	mu   sync.Mutex
	text strings.Builder
}

func (j *journal) Write(p []byte) (int, error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.text.Write(p)
}

func (j *journal) String() string {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.text.String()
}

// postToBusy posts with a short time-out to brokers that refuse. If a slow machine leaves the last
// retry unanswered at the deadline, the outcome is rightly unknown, and it posts again.
func postToBusy(g *gatewaytest.Gateway, target, body string) (reply *gatewaytest.Reply) {
	for range 5 {
		if reply = g.Post(target+"&timeout=500ms", body); reply.Status != http.StatusGatewayTimeout {
			break
		}
	}
	return reply
}
