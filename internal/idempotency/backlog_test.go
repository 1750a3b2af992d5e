package idempotency_test

import (
	"strings"
	"testing"
	"time"

	"mqgateway/internal/idempotency"
	"mqgateway/internal/testkit/simtest"
	"mqgateway/internal/testkit/testcluster"
)

func (r *rig) thaw() {
	r.Redis.Thaw()
	r.Pass(3 * time.Second)
}

func TestResultsAreWrittenWhenRedisIsBack(t *testing.T) {
	run(t, simtest.Options{}, func(t *testing.T, r *rig) {
		r.nextSend(rejection().After(time.Second))
		refused := begin(r.one, within(5*time.Second, msg("refused")))
		r.Redis.Freeze()
		want(t, <-refused, "not_stored:broker_rejected")
		want(t, send(r.one, msg("stored")), "stored")
		r.endUnknown(testcluster.StoreThenHangUp(), msg("unknown"))
		r.Pass(time.Minute)
		r.thaw()

		if left := r.Redis.TTL(redisKey(r.idOf(msg("stored")))); left < 8*time.Minute || left > 9*time.Minute {
			t.Errorf("the key lasts %v more, which is not the rest of its window", left)
		}
		want(t, send(r.two, msg("stored"), msg("unknown"), altered("refused")), "replayed replayed stored")
		r.wantStored("stored unknown altered")
	})
}

func TestALateResultDoesNotReplaceANewerOne(t *testing.T) {
	run(t, simtest.Options{}, func(t *testing.T, r *rig) {
		r.Redis.Freeze()
		want(t, send(r.one, msg("twice"), msg("reused")), "stored stored")
		r.endUnknown(testcluster.HangUp(), msg("settled"))
		r.Redis.Thaw() // A new sidecar gets there before the first one's next probe.
		other := r.Sidecar(simtest.Options{})
		newer := want(t, send(other, msg("twice"), msg("settled")), "stored stored")
		r.nextSend(testcluster.StoreThenHangUp())
		want(t, other.Publish(within(time.Second, altered("reused"))), "unknown:outcome_unknown")
		r.Pass(3 * time.Second)

		got := want(t, send(r.two, msg("twice"), msg("settled"), altered("reused")), "replayed replayed replayed")
		if got[0].Offset != newer[0].Offset {
			t.Errorf("the replay names the offset %d, and the newer result %d", got[0].Offset, newer[0].Offset)
		}
	})
}

func TestALateUnknownResultKeepsAnotherClaimFromFreeingTheKey(t *testing.T) {
	// After 6 min, a look-up that goes by the other claim's start would miss the message.
	for _, outage := range []time.Duration{0, 6 * time.Minute} {
		for outcome, fault := range map[string]testcluster.Action{"not_stored:broker_rejected": rejection(), "unknown:outcome_unknown": testcluster.HangUp()} {
			run(t, simtest.Options{}, func(t *testing.T, r *rig) {
				r.Redis.Freeze()
				r.endUnknown(testcluster.StoreThenHangUp(), msg("x"))
				r.Pass(outage)
				r.Redis.Thaw()
				r.nextSend(fault.After(2 * time.Second))
				want(t, send(r.Sidecar(simtest.Options{}), msg("x")), outcome)
				want(t, send(r.two, msg("x")), "replayed")
				r.wantStored("x")
			})
		}
	}
}

func TestEveryResultIsKeptForItsWholeWindow(t *testing.T) {
	run(t, simtest.Options{}, func(t *testing.T, r *rig) {
		want(t, send(r.two, msg("again")), "stored")
		r.Redis.Freeze()
		want(t, send(r.one, msg("late")), "stored")
		r.age(8 * time.Minute)
		want(t, send(r.one, msg("again")), "stored")
		r.Redis.Thaw()
		r.nextSend(testcluster.HangUp())
		want(t, r.Sidecar(simtest.Options{}).Publish(within(time.Second, msg("late"))), "unknown:outcome_unknown")
		r.Pass(3 * time.Second)
		r.age(5 * time.Minute)
		want(t, send(r.Sidecar(simtest.Options{}), msg("late"), msg("again")), "replayed replayed")
	})
}

func TestTheBacklogIsBounded(t *testing.T) {
	run(t, simtest.Options{Idempotency: func(c *idempotency.Config) { c.MaxKeys = 2 }}, func(t *testing.T, r *rig) {
		r.Redis.Freeze()
		want(t, send(r.one, msg("x"), msg("y"), msg("z")), "stored stored stored")
		r.thaw()
		want(t, send(r.two, msg("x"), msg("y"), msg("z")), "stored replayed replayed")
		if !r.one.Logged("forgetting idempotency keys") {
			t.Error("nothing was logged")
		}
	})
}

func TestWrittenKeysStayInMemoryAndGiveWayToNewerOnes(t *testing.T) {
	run(t, simtest.Options{Idempotency: func(c *idempotency.Config) { c.MaxKeys = 2 }}, func(t *testing.T, r *rig) {
		r.Redis.Freeze()
		want(t, send(r.one, msg("x"), msg("y")), "stored stored")
		r.thaw()
		want(t, send(r.one, msg("z")), "stored")
		r.Redis.FlushAll()
		want(t, send(r.one, msg("x"), msg("y"), msg("z")), "stored replayed replayed")
	})
}

func TestAStoppingSidecarWritesItsBacklogOrSaysThatItCannot(t *testing.T) {
	run(t, simtest.Options{}, func(t *testing.T, r *rig) {
		r.Redis.SetError("OOM command not allowed when used memory > 'maxmemory'.")
		want(t, send(r.one, batch("x", 100)...), strings.Repeat("stored ", 100))
		want(t, send(r.two, msg("lost")), "stored")
		if r.two.Stop(); !r.two.Logged("results that Redis does not have", "idempotency_keys=1") {
			t.Error("the loss was not logged")
		}
		r.Redis.SetError("")
		r.one.Stop()
		want(t, send(r.Sidecar(simtest.Options{}), batch("x", 100)...), strings.Repeat("replayed ", 100))
	})
}
