package producerpool_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"mqgateway/internal/testkit/simtest"
	"mqgateway/producerpool"
)

func rejecting() simtest.Options {
	return with(func(s *settings) { s.WhenDown = producerpool.WhenDownReject })
}

func (r *rig) expectAtOnce(request *producerpool.Request, want ...string) {
	r.t.Helper()
	began := time.Now()
	for i, got := range r.Publish(request) {
		outcome := got.Outcome.String()
		if got.Err != nil {
			outcome += " " + string(got.Err.Code)
		}
		if outcome != want[i] || time.Since(began) > 0 {
			r.t.Errorf("message %d is %s after %v, want %s at once", i, outcome, time.Since(began), want[i])
		}
	}
}

func (r *rig) expectDown(want string) {
	r.t.Helper()
	var down []string
	for _, b := range r.Pool.Stats().Brokers {
		if b.Down != nil {
			down = append(down, b.Name)
		}
	}
	if got := strings.Join(down, " "); got != want {
		r.t.Errorf("the brokers %q count as down, want %q", got, want)
	}
}

const unreachable = "not_stored broker_unreachable"

func TestRejectFailsOnlyWhatHasNoLivePartition(t *testing.T) {
	run(t, 2, rejecting(), func(t *testing.T, r *rig) {
		r.a.Crash()
		r.expectAtOnce(request(time.Minute, to(0)), unreachable)
		r.expectAtOnce(request(time.Minute, to(1), message{}, to(2), message{Key: r.keyOf(0)}), unreachable, "stored", "stored", unreachable)
		r.expectDown("broker-a")

		r.b.Crash()
		r.expectAtOnce(request(time.Minute, message{}), unreachable)
		queued := request(time.Minute, message{})
		queued.Queued = true
		r.expectAtOnce(queued, unreachable)
		r.expectDown("broker-a broker-b")

		// No message causes a dial now, so only the probes can find this.
		r.world.Pass(time.Minute)
		if err := r.a.Start(); err != nil {
			t.Fatal(err)
		}
		r.world.Pass(time.Second)
		r.expectDown("broker-b")
		r.expectAtOnce(request(time.Minute, message{}, to(0), to(2)), "stored", "stored", unreachable)
	})
}

func TestRejectFailsForABrokerWithoutAMaster(t *testing.T) {
	run(t, 2, rejecting(), func(_ *testing.T, r *rig) {
		r.a.Stop()
		r.refresh()
		r.expectAtOnce(request(time.Minute, to(0), to(2)), unreachable, "stored")
		r.expectDown("broker-a")
		r.b.Stop()
		r.expectAtOnce(request(time.Minute, message{}), unreachable)
		r.world.Pass(time.Minute)
		r.expectAtOnce(request(time.Minute, to(3)), unreachable)
	})
}

func TestARequestOverridesWhenDown(t *testing.T) {
	run(t, 2, rejecting(), func(t *testing.T, r *rig) {
		r.a.Crash()
		r.expectAtOnce(request(time.Minute, to(0)), unreachable)
		waiting := request(time.Minute, to(0))
		waiting.WhenDown = producerpool.WhenDownWait
		results := r.begin(waiting)
		r.world.Pass(20 * time.Second)
		if err := r.a.Start(); err != nil {
			t.Fatal(err)
		}
		if got := results()[0]; got.Outcome != producerpool.Stored {
			t.Error(got.Err)
		}
	})
}

func TestRejectKeepsAMessageThatWasAnsweredAsQueued(t *testing.T) {
	run(t, 2, rejecting(), func(t *testing.T, r *rig) {
		r.a.Crash()
		queued := request(time.Minute, to(0))
		queued.Queued = true
		r.expectAtOnce(queued, "queued")
		r.world.Pass(20 * time.Second)
		if err := r.a.Start(); err != nil {
			t.Fatal(err)
		}
		r.world.Pass(2 * time.Second)
		if stored := r.world.Messages("orders"); len(stored) != 1 || r.Lost() != 0 {
			t.Errorf("%d messages were stored, and %d lost", len(stored), r.Lost())
		}
	})
}

func TestLostQueuedMessagesAreLoggedAtABoundedRate(t *testing.T) {
	run(t, 2, simtest.Options{}, func(t *testing.T, r *rig) {
		r.a.Crash()
		lose := func(topic string, n int) (results []result) {
			queued := request(time.Second/2, repeat(n, to(0))...)
			queued.Topic, queued.Queued = topic, true
			return r.Publish(queued)
		}
		lost := lose("orders", 3)
		r.world.Pass(2 * time.Second)
		if !r.Logged("WARN", "topic=orders", "count=3", "broker_unreachable", lost[0].ID, lost[1].ID, lost[2].ID) {
			t.Error("the loss of three messages is not logged with their ids")
		}

		for i := range 30 {
			r.world.CreateTopic(fmt.Sprint("t", i), 1)
			lose(fmt.Sprint("t", i), 100)
		}
		r.world.Pass(600 * time.Millisecond)
		r.Stop() // The last losses are logged too.
		if lines := strings.Count(r.Log(), "first_ids"); lines != 11 || len(r.Log()) > 20_000 || !r.Logged("more queued messages", "count=2000") {
			t.Errorf("the log has %d lines with ids, in %d bytes", lines, len(r.Log()))
		}
	})
}
