package producerpool_test

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"

	"mqgateway/internal/backend/rocketmq/wire"
	"mqgateway/internal/testkit/simtest"
	"mqgateway/internal/testkit/testcluster"
	"mqgateway/producerpool"
)

const scenarioBytes = 24 << 10

// A scenario is drawn before fake time starts, so that rapid can shrink it.
type scenario struct {
	Settings settings
	Healthy  bool
	Steps    []step
}

type step struct {
	After   time.Duration
	Do      string
	Which   int // sidecar or broker
	Number  int // of queues, or of requests that a fault hits
	Keys    []string
	Timeout time.Duration
}

func drawScenario(t *rapid.T) scenario {
	s := scenario{Settings: producerpool.DefaultTopicConfig(), Healthy: rapid.IntRange(0, 3).Draw(t, "health") == 3}
	s.Settings.MaxPending = rapid.SampledFrom([]int{1000, 2, 5}).Draw(t, "max-pending")
	s.Settings.MaxPendingAcrossPartitions = rapid.SampledFrom([]int{1000, 3, 12}).Draw(t, "across")
	s.Settings.WhenFull = rapid.SampledFrom([]producerpool.WhenFull{producerpool.WhenFullReject, producerpool.WhenFullWait}).Draw(t, "when-full")
	s.Settings.OnUnknown = rapid.SampledFrom([]producerpool.OnUnknown{producerpool.OnUnknownFail, producerpool.OnUnknownResend}).Draw(t, "on-unknown")
	s.Settings.Routing = rapid.SampledFrom([]producerpool.Routing{producerpool.RoutingRoundRobin, producerpool.RoutingSingle, producerpool.RoutingLeastPending}).Draw(t, "routing")
	s.Settings.Linger = rapid.SampledFrom([]time.Duration{0, 0, 20 * time.Millisecond}).Draw(t, "linger")
	actions := []string{"send", "queue", "send", "queue", "send", "queue", "resize"}
	if !s.Healthy {
		actions = append(actions, "busy", "slow", "illegal", "hang up", "lose reply", "silence", "freeze", "stop", "redis", "flush")
	}
	s.Steps = rapid.SliceOfN(rapid.Custom(func(t *rapid.T) step {
		return step{
			After:   time.Duration(rapid.SampledFrom([]int{0, 1, 5, 40, 300, 900}).Draw(t, "after")) * time.Millisecond,
			Do:      rapid.SampledFrom(actions).Draw(t, "do"),
			Which:   rapid.IntRange(0, 1).Draw(t, "which"),
			Number:  rapid.IntRange(1, 4).Draw(t, "number"),
			Keys:    rapid.SliceOfN(rapid.SampledFrom([]string{"a", "b", "c", ""}), 1, 6).Draw(t, "keys"),
			Timeout: time.Duration(rapid.SampledFrom([]int{8000, 1500, 50}).Draw(t, "timeout")) * time.Millisecond,
		}
	}), 20, 80).Draw(t, "steps")
	return s
}

func TestInvariantsHoldUnderFaultsAndResizes(t *testing.T) {
	seen := map[producerpool.Outcome]int{}
	rapid.Check(t, func(property *rapid.T) {
		s := drawScenario(property)
		var violations error
		simtest.Run(t, testcluster.Config{}, func(t *testing.T, w *simtest.World) {
			p := newSimulation(t, w, s)
			for _, next := range s.Steps {
				w.Pass(next.After)
				p.take(next)
				p.checkLimits()
			}
			p.endFaults()
			p.checkHistory()
			violations = errors.Join(p.violations...)
			for _, m := range p.sent {
				seen[m.final.Outcome]++
			}
		})
		if violations != nil {
			property.Fatal(violations)
		}
	})
	if len(seen) != 3 && !t.Failed() {
		t.Errorf("the scenarios led only to %v", seen)
	}
}

// sent is one message's history. Its ticks order the beginnings and ends of all requests.
type sent struct {
	sidecar, index      int
	key                 string
	began, deadline     time.Time
	beginTick, doneTick int
	final               result
	finals              int
}

type simulation struct {
	scenario
	t        *testing.T
	world    *simtest.World
	sidecars []*simtest.Sidecar
	callers  sync.WaitGroup
	down     map[string]func()

	mu         sync.Mutex
	tick       int
	sent       []*sent
	unknownAt  []time.Time // when an attempt may have become unknown
	violations []error
}

func newSimulation(t *testing.T, w *simtest.World, s scenario) *simulation {
	p := &simulation{scenario: s, t: t, world: w, down: map[string]func(){}}
	w.CreateTopic("orders", 2)
	for _, b := range w.Brokers() {
		b.Reorder(true)
	}
	for range 2 {
		sidecar := w.Sidecar(simtest.Options{
			MaxPendingBytes: scenarioBytes, KeyHold: new(2 * time.Second), Refresh: 2 * time.Second,
			Topic: func(c *settings) { *c = s.Settings },
		})
		if _, err := sidecar.Pool.Describe(t.Context(), "orders"); err != nil {
			t.Fatal(err)
		}
		p.sidecars = append(p.sidecars, sidecar)
	}
	return p
}

func (p *simulation) violated(format string, args ...any) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.violations = append(p.violations, fmt.Errorf(format, args...))
}

func (p *simulation) noteUnknown(after time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.unknownAt = append(p.unknownAt, time.Now().Add(after))
}

func (p *simulation) take(s step) {
	b := p.world.Brokers()[s.Which]
	spoil := func(action testcluster.Action, maybeStored bool) {
		left := s.Number
		b.Intercept(wire.RequestSend, func(*testcluster.Request) testcluster.Action {
			if left--; left < 0 {
				return testcluster.Pass()
			}
			if maybeStored {
				p.noteUnknown(0)
			}
			return action
		})
	}
	toggle := func(name string, cause, repair func()) {
		if undo := p.down[name]; undo != nil {
			delete(p.down, name)
			undo()
		} else {
			p.down[name] = repair
			cause()
		}
	}
	switch s.Do {
	case "send", "queue":
		p.send(s)
	case "resize":
		b.SetTopic("orders", testcluster.TopicConfig{ReadQueues: 4, WriteQueues: s.Number, Perm: wire.PermRead | wire.PermWrite})
	case "busy":
		spoil(busy(), false)
	case "slow":
		spoil(testcluster.Pass().After(s.Timeout/3), false)
	case "illegal":
		spoil(testcluster.Reply(wire.ReplyMessageIllegal, "illegal"), false)
	case "hang up":
		spoil(testcluster.HangUp(), true)
	case "lose reply":
		spoil(testcluster.StoreThenHangUp(), true)
	case "silence":
		spoil(testcluster.StoreThenSilence(), true)
	case "freeze":
		toggle(b.Name(), b.Freeze, b.Thaw)
	case "stop":
		p.noteUnknown(0)
		toggle(b.Name(), b.Stop, func() {
			if err := b.Start(); err != nil {
				p.t.Fatal(err)
			}
		})
	case "redis":
		toggle("redis", p.world.Redis.Freeze, p.world.Redis.Thaw)
	case "flush":
		p.world.Redis.FlushAll()
	}
	synctest.Wait()
}

func (p *simulation) send(s step) {
	var messages []message
	var records []*sent
	p.mu.Lock()
	p.tick++
	for i, key := range s.Keys {
		messages = append(messages, message{Key: key})
		records = append(records, &sent{sidecar: s.Which, index: i, key: key, began: time.Now(), deadline: time.Now().Add(s.Timeout), beginTick: p.tick})
	}
	p.sent = append(p.sent, records...)
	p.mu.Unlock()

	settle := func(results []result) {
		if late := time.Since(records[0].deadline); late > 0 {
			p.violated("a request ended %v after its deadline", late)
		}
		p.mu.Lock()
		defer p.mu.Unlock()
		for i, r := range results {
			records[i].final = r
			records[i].finals++
		}
	}
	r := request(s.Timeout, messages...)
	r.Queued, r.Settled = s.Do == "queue", settle
	p.callers.Go(func() {
		results, err := p.sidecars[s.Which].Pool.Publish(p.t.Context(), r)
		if err != nil {
			for i := range messages {
				results = append(results, result{Outcome: producerpool.NotStored, ID: messages[i].ID()})
			}
		}
		if err != nil || !r.Queued {
			settle(results)
		}
		p.mu.Lock()
		defer p.mu.Unlock()
		p.tick++
		for _, record := range records {
			record.doneTick = p.tick
		}
	})
}

func (p *simulation) checkLimits() {
	for _, sidecar := range p.sidecars {
		stats := sidecar.Pool.Stats()
		if stats.PendingBytes > scenarioBytes || stats.Topics[0].Pending > p.Settings.MaxPendingAcrossPartitions {
			p.violated("past a limit: %+v", stats)
		}
		// A cut-over moves admitted messages even into a full partition. Viewing makes one that is due.
		view := sidecar.Pool.View(sidecar.Routes.Peek("orders"))
		synctest.Wait()
		clean, unclean := sidecar.Cutovers()
		for _, partition := range view.Partitions {
			if partition.Pending > p.Settings.MaxPending && clean+unclean == 0 {
				p.violated("past the partition's limit: %+v", partition)
			}
		}
	}
}

// endFaults ends every fault, and requires that each sidecar recovers by itself.
func (p *simulation) endFaults() {
	for _, undo := range p.down {
		undo()
	}
	for _, b := range p.world.Brokers() {
		b.Intercept(wire.RequestSend, nil)
	}
	p.callers.Wait()
	p.world.Pass(35 * time.Second)
	for _, sidecar := range p.sidecars {
		if stats := sidecar.Pool.Stats(); stats.PendingBytes != 0 || stats.Topics[0].Pending != 0 {
			p.violated("still pending: %+v", stats)
		}
		for partition := range sidecar.Pool.View(sidecar.Routes.Peek("orders")).Partitions {
			if got := sidecar.Send("orders", to(partition)); got.Outcome != producerpool.Stored {
				p.violated("partition %d has not recovered: %v", partition, got.Err)
			}
		}
	}
}

func (p *simulation) maybeStored(m *sent) bool {
	return m.final.Outcome == producerpool.Unknown || p.Settings.OnUnknown == producerpool.OnUnknownResend &&
		slices.ContainsFunc(p.unknownAt, func(at time.Time) bool { return !at.Before(m.began) && !at.After(m.deadline) })
}

func (p *simulation) checkHistory() {
	stored := p.world.Messages("orders")
	copies := map[string][]testcluster.Stored{}
	for _, m := range stored {
		copies[m.ID()] = append(copies[m.ID()], m)
	}
	var ordered []*sent
	for _, m := range p.sent {
		found := copies[m.final.ID]
		atItsPlace := slices.ContainsFunc(found, func(c testcluster.Stored) bool {
			return c.Broker == m.final.Broker && c.Queue == m.final.Queue && c.Offset == m.final.Offset
		})
		switch outcome := m.final.Outcome; {
		case m.finals != 1, outcome == producerpool.Stored && !atItsPlace, outcome == producerpool.NotStored && len(found) > 0:
			p.violated("%+v is contradicted by %+v", m, found)
		case len(found) > 1 && (p.Settings.OnUnknown == producerpool.OnUnknownFail || !p.maybeStored(m)):
			p.violated("%+v has %d copies", m, len(found))
		case outcome == producerpool.Stored && m.key != "" && !p.maybeStored(m):
			ordered = append(ordered, m)
		}
	}
	for i, first := range ordered {
		for _, second := range ordered[i+1:] {
			a, b := copies[first.final.ID][0], copies[second.final.ID][0]
			if first.key != second.key || layoutOf(a) != layoutOf(b) || first.sidecar != second.sidecar {
				continue
			}
			before := first.beginTick == second.beginTick || first.doneTick < second.beginTick
			if a.Broker != b.Broker || a.Queue != b.Queue || before && a.Offset > b.Offset {
				p.violated("%+v and then %+v are out of order", first, second)
			}
		}
	}

	unclean := 0
	for _, sidecar := range p.sidecars {
		_, n := sidecar.Cutovers()
		unclean += n
	}
	if versions := layoutsInOrder(stored); unclean == 0 && !slices.IsSorted(versions) || unclean > 0 && p.Healthy {
		p.violated("messages were stored under the layouts %v, with %d unclean cut-overs", versions, unclean)
	}
}
