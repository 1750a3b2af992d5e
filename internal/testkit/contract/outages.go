package contract

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"mqgateway/internal/wait"
)

func pendingLimits(s *session) {
	tap := s.tap()
	g := s.gateway(append(tap.flags, "--max-pending=2", "--max-pending-across-partitions=3", "--max-pending-bytes=1MiB")...)
	g.post("/messages?partition=0", "before", "stored")
	tap.losesRequests.Store(true)
	large := strings.Repeat("x", 400<<10)
	const queued = "/messages?ack=queued&partition="
	g.post(queued+"0", large, "queued")
	g.post(queued+"0", "small", "queued")
	g.post(queued+"0", "refused", "partition_full")
	g.post(queued+"1", large+large, "memory_full")
	g.post(queued+"1", "small", "queued")
	g.post(queued+"2", "refused", "topic_full")

	tap.heal()
	s.await("room", func() bool { return g.do(http.MethodPost, "/messages?partition=0", large+large).State == "stored" })
	for _, m := range s.Read(s.T, s.topic) {
		if m.Body == "refused" {
			s.Errorf("consumers get %+v", m)
		}
	}
}

func idempotencyKeys(s *session) {
	tap, redis := s.tap(), s.Redis(s.T)
	one, two := s.gateway(append(tap.flags, "--redis", redis)...), s.gateway("--redis", redis)
	const send = "/messages?key=k&idempotency_key="
	first := one.post(send+"a", "a", "stored")
	again := two.post(send+"a", "a", "stored")
	two.post(send+"a", "other", "idempotency_mismatch")

	one.post(send+"warm", "warm", "stored") // A second message may open its producer anew.
	tap.losesReplies.Store(true)
	one.post(send+"b&timeout=1s", "b", "outcome_unknown")
	s.await("the message without a reply", func() bool { return len(s.Read(s.T, s.topic)) == 3 })
	tap.heal()
	found := two.post(send+"b", "b", "stored")

	one.post(send+"c", "c", "stored")
	tap.losesRequests.Store(true)
	one.post(send+"d&timeout=1s", "d", "outcome_unknown")
	tap.heal()
	resent := one.post(send+"d", "d", "stored")

	stored := s.stored(5)
	s.expectAt(stored, first.Result, "a")
	s.expectAt(stored, again.Result, "a")
	s.expectAt(stored, found.Result, "b")
	s.expectAt(stored, resent.Result, "d")
	if first.Replayed || !again.Replayed || !found.Replayed {
		s.Errorf("got %s, %s and %s", first.text, again.text, found.text)
	}
}

func spool(s *session) {
	dir := "--spool-dir=" + s.TempDir()
	cutOff := s.gatewayOn(s.nowhere(), dir)
	cutOff.post("/messages?when_down=reject&timeout=2s", "now", "nameserver_unreachable")
	results := cutOff.post("/batch?ack=spooled", batchOf(objects(0, 200)), "").Results
	cutOff.stop()

	g := s.gateway(dir)
	s.await("an empty spool", func() bool { return len(s.Read(s.T, s.topic)) >= 200 && g.describe().Spool.Messages == 0 })
	stored := s.stored(200)
	for i, result := range results {
		if result.State != "spooled" || stored[result.ID].Body != fmt.Sprint(i) {
			s.Fatalf("%+v became %+v", result, stored[result.ID])
		}
	}
	s.expectOrder()
}

func growth(s *session) {
	const pace = 10 * time.Millisecond
	flags := []string{"--redis", s.Redis(s.T), "--route-refresh=1h"}
	fleet := []gateway{s.gateway(flags...), s.gateway(flags...)}
	fleet[0].post("/messages", "0", "stored")
	before := fleet[1].describe().Layout

	var sent atomic.Int64
	var callers sync.WaitGroup
	var done atomic.Bool
	defer callers.Wait()
	defer done.Store(true)
	for key := range 4 {
		callers.Go(func() {
			for i, last := 0, false; !last && !s.Failed(); i++ {
				last = done.Load()
				fleet[i%2].post(fmt.Sprint("/messages?key=order-", key), fmt.Sprint(i), "stored")
				sent.Add(1)
				_ = wait.For(s.Context(), pace)
			}
		})
	}
	s.await("the first messages", func() bool { return sent.Load() >= 8 })
	s.Grow(s.T, s.topic, 6)
	s.await("the new partitions", func() bool {
		if len(fleet[0].describe().Partitions) < 6 {
			fleet[0].do(http.MethodPost, "/refresh", "")
		}
		return len(fleet[0].describe().Partitions) == 6 && len(fleet[1].describe().Partitions) == 6
	})
	done.Store(true)
	callers.Wait()

	after := fleet[0].describe().Layout
	if other := fleet[1].describe().Layout; after <= before || other != after {
		s.Errorf("the layout went from %d to %d and %d", before, after, other)
	}
	// Each key's messages were sent one after the other, so none of the old layout may follow one of the new.
	var keyed []Message
	for _, m := range s.stored(1 + int(sent.Load())) {
		if m.Key != "" {
			keyed = append(keyed, m)
		}
	}
	slices.SortFunc(keyed, func(a, b Message) int { return number(a) - number(b) })
	layouts := map[string]string{}
	for _, m := range keyed {
		if layout := m.Properties["GATEWAY_LAYOUT"]; layout < layouts[m.Key] {
			s.Fatalf("%+v went back from the layout %s", m, layouts[m.Key])
		}
		layouts[m.Key] = m.Properties["GATEWAY_LAYOUT"]
	}
	if s.expectOrder(); layouts["order-0"] != fmt.Sprint(after) {
		s.Errorf("the last layouts are %v, want %d", layouts, after)
	}
}

func coldStart(s *session) {
	flags := []string{"--redis", s.Redis(s.T), "--cluster-id=east"}
	first := s.gateway(flags...).post("/messages?key=k", "0", "stored")
	cold := s.gatewayOn(s.nowhere(), flags...)
	second := cold.post("/messages?key=k", "1", "stored")
	stored := s.stored(2)
	s.expectAt(stored, first.Result, "0")
	s.expectAt(stored, second.Result, "1")
	if s.expectOrder(); cold.describe().Route.Source != "redis" {
		s.Errorf("the route is %s", cold.describe().text)
	}
}
