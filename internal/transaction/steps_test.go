package transaction_test

import (
	"fmt"
	"sync"
	"testing"
	"time"

	"mqgateway/internal/backend/rocketmq"
	"mqgateway/internal/backend/rocketmq/wire"
	"mqgateway/internal/testkit/simtest"
	"mqgateway/internal/testkit/testcluster"
	"mqgateway/internal/transaction"
	"mqgateway/producerpool"
)

func TestEveryStepCanBeRepeatedAtAnySidecar(t *testing.T) {
	for _, version := range []int{wire.Version533, wire.Version497} {
		for _, noRedis := range []bool{false, true} {
			runOn(t, testcluster.Config{Version: version}, func(t *testing.T, r *rig) {
				one := r.sidecarWith(simtest.Options{NoRedis: noRedis})
				two := one
				if !noRedis {
					two = r.sidecar()
				}
				want(t, one.commit("a"), notFound, one.rollback("a"), notFound, one.state("a"), notFound,
					one.prepare("a"), "prepared", two.prepare("a"), "prepared", two.state("a"), "prepared",
					two.preparePayload("a", "other"), "idempotency_mismatch not_stored", one.prepare("b"), "prepared")
				r.wantBodies("")
				want(t, two.commit("a"), "committed", one.commit("a"), "committed", one.prepare("a"), "committed",
					one.rollback("a"), "transaction_decided unknown", one.state("a"), "committed",
					two.rollback("b"), "rolled_back", one.rollback("b"), "rolled_back", one.prepare("b"), "rolled_back",
					one.commit("b"), "transaction_decided not_stored")
				r.pass(3 * time.Minute)
				r.wantBodies("a")
				if len(r.asked()) > 0 || one.Logged("WARN") || two.Logged("WARN") {
					t.Errorf("the application was asked %v, or a sidecar has warned", r.asked())
				}
			})
		}
	}
}

func TestConcurrentStepsStoreOneCopy(t *testing.T) {
	run(t, func(t *testing.T, r *rig) {
		r.broker.Intercept(testcluster.AnyCode, testcluster.Always(testcluster.Pass().After(20*time.Millisecond)))
		var callers sync.WaitGroup
		for range 3 {
			s := r.sidecar()
			for range 4 {
				callers.Go(func() {
					if got := s.prepare("a"); got != "prepared" && got != "committed" {
						t.Errorf("the prepare gave %s", got)
					}
					want(t, s.commit("a"), "committed")
				})
			}
		}
		callers.Wait()
		r.answers(transaction.Commit)
		r.pass(3 * time.Minute) // The surplus half messages are checked.
		r.wantBodies("a")
		if len(r.asked()) > 0 {
			t.Errorf("the application was asked about a decided transaction: %v", r.asked())
		}
	})
}

func TestHalfMessagesOfManyCallersAreInFlightTogether(t *testing.T) {
	run(t, func(t *testing.T, r *rig) {
		s := r.sidecar()
		s.prepare("first")
		r.broker.Intercept(wire.RequestSend, testcluster.Always(testcluster.Pass().After(100*time.Millisecond)))
		began := time.Now()
		var callers sync.WaitGroup
		for i := range 60 {
			callers.Go(func() { want(t, s.prepare(fmt.Sprint(i)), "prepared") })
		}
		if callers.Wait(); time.Since(began) > 300*time.Millisecond {
			t.Errorf("they took %v of fake time", time.Since(began))
		}
	})
}

func TestALostReplyIsLookedUp(t *testing.T) {
	for name, c := range map[string]struct {
		fault    testcluster.Action
		noLookup bool
		bodies   string
	}{
		"stored":                 {fault: testcluster.StoreThenHangUp(), bodies: "a"},
		"not stored":             {fault: testcluster.HangUp(), bodies: "a"},
		"stored late":            {fault: testcluster.Pass().After(11 * time.Second), bodies: "a"},
		"stored, no look-up":     {fault: testcluster.StoreThenHangUp(), noLookup: true, bodies: "a a"},
		"not stored, no look-up": {fault: testcluster.HangUp(), noLookup: true, bodies: "a"},
	} {
		for _, repeats := range []bool{true, false} {
			t.Run(fmt.Sprint(name, ", repeated ", repeats), func(t *testing.T) {
				run(t, func(t *testing.T, r *rig) {
					one, two := r.sidecar(), r.sidecar()
					if r.onEnd(c.fault); c.noLookup {
						r.refuseLookups()
					}
					want(t, one.prepare("a"), "prepared", one.commit("a"), unknown, two.state("a"), "unknown", two.rollback("a"), "transaction_decided unknown")
					if repeats {
						want(t, two.commit("a"), "committed")
					}
					r.pass(10 * time.Second)
					want(t, one.state("a"), "committed")
					r.pass(time.Minute)
					r.wantBodies(c.bodies)
					if warned := one.Logged("second copy") || two.Logged("second copy"); warned != c.noLookup {
						t.Errorf("warned of a second copy: %t", warned)
					}
				})
			})
		}
	}
}

func TestACommitOutlastsItsBrokersOutage(t *testing.T) {
	for whenDown, wait := range map[producerpool.WhenDown]time.Duration{producerpool.WhenDownReject: 0, producerpool.WhenDownWait: 10 * time.Second} {
		run(t, func(t *testing.T, r *rig) {
			s := r.sidecarWith(simtest.Options{Topic: func(c *producerpool.TopicConfig) { c.WhenDown = whenDown }})
			want(t, s.prepare("a"), "prepared", s.prepare("b"), "prepared")
			r.refuseLookups() // A commit that was never sent needs none.
			r.broker.Stop()
			r.Pass(0)
			began := time.Now()
			want(t, s.commit("a"), unknown)
			if took := time.Since(began); took > wait || took < wait-time.Second {
				t.Errorf("with %s the reply took %v", whenDown, took)
			}
			want(t, s.rollback("b"), "rolled_back")
			r.pass(10 * time.Minute)
			if err := r.broker.StartOnNewPort(); err != nil {
				t.Fatal(err)
			}
			r.pass(2 * time.Minute)
			r.wantBodies("a")
			if s.Logged("second copy") || len(r.asked()) > 0 {
				t.Errorf("it warned of a second copy, or asked %v", r.asked())
			}
		})
	}
}

func TestAFailedPrepareFreesItsIDAndAnUnknownOneDoesNot(t *testing.T) {
	run(t, func(t *testing.T, r *rig) {
		s := r.sidecar()
		tooLarge := testcluster.Times(1, testcluster.Reply(wire.ReplyMessageIllegal, "too large"))
		r.broker.Intercept(wire.RequestSend, tooLarge)
		want(t, s.preparePayload("a", "large"), "broker_rejected not_stored", s.state("a"), notFound, s.prepare("a"), "prepared", s.commit("a"), "committed")

		r.broker.Intercept(wire.RequestSend, testcluster.Times(1, testcluster.HangUp()))
		want(t, s.prepare("b"), unknown, s.state("b"), "unknown", s.preparePayload("b", "other"), "idempotency_mismatch not_stored")
		r.broker.Intercept(wire.RequestSend, testcluster.Times(1, testcluster.Reply(wire.ReplyMessageIllegal, "too large")))
		want(t, s.prepare("b"), unknown, s.commit("b"), unknown, s.prepare("b"), "committed")

		r.broker.Intercept(wire.RequestSend, testcluster.Times(1, testcluster.StoreThenHangUp()))
		want(t, s.prepare("c"), unknown, s.commit("c"), unknown)
		r.pass(time.Minute) // The broker's check brings the half message's place.
		r.wantBodies("a b c")
	})
}

func TestOffsetsThatABrokerGaveOutAgainCommitNoOtherMessage(t *testing.T) {
	run(t, func(t *testing.T, r *rig) {
		s := r.sidecar()
		want(t, s.prepare("a"), "prepared")
		r.broker.Crash()
		r.broker.LoseHalves()
		r.pass(time.Second)
		if err := r.broker.Start(); err != nil {
			t.Fatal(err)
		}
		want(t, s.prepare("b"), "prepared", s.commit("a"), unknown)
		r.wantBodies("")
		want(t, s.prepare("a"), "committed", s.rollback("b"), "rolled_back")
		r.pass(2 * time.Minute)
		r.wantBodies("a")
	})
}

func TestAnIDIsNewAfterTheWindow(t *testing.T) {
	run(t, func(t *testing.T, r *rig) {
		short := simtest.Options{Transactions: func(c *transaction.Config) { c.Window = 10 * time.Second }}
		one, two := r.sidecarWith(short), r.sidecarWith(short)
		r.refuseLookups()
		r.answers(transaction.Commit)
		want(t, one.prepare("a"), "prepared", two.commit("a"), "committed")
		r.pass(2 * time.Minute) // The first sidecar must not bring its old record back.
		want(t, one.state("a"), notFound, two.state("a"), notFound)
		r.wantBodies("a")

		r.broker.Intercept(wire.RequestQueryMessage, nil)
		r.onEnd(testcluster.HangUp())
		want(t, one.prepare("a"), "prepared", one.commit("a"), unknown, one.commit("a"), "committed")
		r.wantBodies("a a")
	})
}

func TestAnotherApplicationCannotShareAnID(t *testing.T) {
	run(t, func(t *testing.T, r *rig) {
		other := r.sidecarWith(simtest.Options{Client: func(c *rocketmq.Config) { c.TransactionGroup = "billing" }})
		s := r.sidecar()
		want(t, s.prepare("a"), "prepared", other.prepare("a"), "idempotency_mismatch not_stored", other.state("a"), "prepared")
		s.Stop()
		r.pass(5 * time.Minute)
		if len(r.asked()) > 0 {
			t.Errorf("the other application was asked %v", r.asked())
		}
	})
}

func TestMemoryIsBoundedAndKeepsWhatIsOpen(t *testing.T) {
	small := func(c *transaction.Config) { c.MaxRecords = 3 }
	run(t, func(t *testing.T, r *rig) {
		s := r.sidecarWith(simtest.Options{NoRedis: true, Transactions: small})
		want(t, s.prepare("a"), "prepared", s.prepare("b"), "prepared", s.prepare("c"), "prepared", s.prepare("d"), "memory_full not_stored",
			s.commit("b"), "committed", s.prepare("d"), "prepared", s.state("b"), notFound, s.commit("a"), "committed")

		shared := r.sidecarWith(simtest.Options{Transactions: small})
		for i := range 10 {
			want(t, shared.prepare(fmt.Sprint(i)), "prepared")
		}
		want(t, shared.commit("0"), "committed")
		r.wantBodies("b a 0")
	})
}
