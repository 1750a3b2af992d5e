package routecache_test

import (
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"mqgateway/internal/backend/rocketmq/wire"
	"mqgateway/internal/testkit/simtest"
	"mqgateway/producerpool"
	"mqgateway/routecache"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const ordersKey = "gateway:v1:" + simtest.Fleet + ":topic:orders"

func routeQueries(w *simtest.World) int {
	total := 0
	for _, n := range w.NameServers() {
		total += n.Requests(wire.RequestRoute)
	}
	return total
}

func get(t *testing.T, s *simtest.Sidecar, topic string) *routecache.Snapshot {
	t.Helper()
	snapshot, err := s.Routes.Get(t.Context(), topic)
	if err != nil {
		t.Fatal(err)
	}
	return snapshot
}

func refresh(t *testing.T, s *simtest.Sidecar, topic string) *routecache.Snapshot {
	t.Helper()
	snapshot, err := s.Routes.Refresh(t.Context(), topic)
	if err != nil {
		t.Fatal(err)
	}
	return snapshot
}

// summarize writes queues as "a0 a1 b0".
func summarize(queues []routecache.Queue) string {
	var words []string
	for _, q := range queues {
		words = append(words, fmt.Sprint(strings.TrimPrefix(q.Broker, "broker-"), q.ID))
	}
	return strings.Join(words, " ")
}

func wantRoute(t *testing.T, s *simtest.Sidecar, want string) {
	t.Helper()
	if got := summarize(get(t, s, "orders").Route.Queues); got != want {
		t.Fatalf("the route is %q, want %q", got, want)
	}
}

func wantLayout(t *testing.T, s *simtest.Sidecar, want string) int64 {
	t.Helper()
	layout := get(t, s, "orders").LayoutAt(time.Now())
	if got := summarize(layout.Queues); got != want {
		t.Fatalf("the layout is %q, want %q", got, want)
	}
	return layout.Version
}

func wantRefusal(t *testing.T, r producerpool.Result, code producerpool.Code, fragments ...string) {
	t.Helper()
	if r.Outcome != producerpool.NotStored || r.Err.Code != code {
		t.Fatalf("got %v (%#v), want not_stored (%s)", r.Outcome, r.Err, code)
	}
	for _, fragment := range fragments {
		if !strings.Contains(r.Err.Detail, fragment) {
			t.Fatalf("the detail %q lacks %q", r.Err.Detail, fragment)
		}
	}
}

func concurrently(n int, do func(i int)) {
	var all sync.WaitGroup
	for i := range n {
		all.Go(func() { do(i) })
	}
	all.Wait()
}
