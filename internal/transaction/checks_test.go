package transaction_test

import (
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"mqgateway/internal/backend/rocketmq"
	"mqgateway/internal/backend/rocketmq/wire"
	"mqgateway/internal/testkit/simtest"
	"mqgateway/internal/testkit/testcluster"
	"mqgateway/internal/transaction"
	"mqgateway/producerpool"
)

func TestANewSidecarRegistersUnpromptedAndSettlesWhatIsOpen(t *testing.T) {
	for _, noRedis := range []bool{false, true} {
		run(t, func(t *testing.T, r *rig) {
			options := simtest.Options{
				NoRedis: noRedis, Client: func(c *rocketmq.Config) { c.Namespace = "tenant" },
				Topic: func(c *producerpool.TopicConfig) { c.Compression = producerpool.CompressionZlib },
			}
			r.CreateTopic("tenant%"+topic, 1)
			large := fmt.Sprintf("%5000s", "yes")
			old := r.sidecarWith(options)
			want(t, old.preparePayload("yes", large), "prepared", old.prepare("no"), "prepared")
			old.Stop()
			r.answer = func(q transaction.Question) transaction.Decision {
				return map[string]transaction.Decision{"yes": transaction.Commit, "no": transaction.Rollback}[q.Transaction]
			}
			s := r.sidecarWith(options)
			r.pass(3 * time.Minute)
			want(t, s.state("yes"), "committed", s.state("no"), "rolled_back", s.preparePayload("yes", large), "committed")
			stored, asked := r.Messages("tenant%"+topic), r.asked()
			if len(stored) != 1 || len(asked) != 2 ||
				!slices.Contains(asked, transaction.Question{Topic: topic, Transaction: "yes", ID: stored[0].ID(), Checks: 1}) {
				t.Errorf("%d messages were stored after the questions %v", len(stored), asked)
			}
		})
	}
}

func TestARestartedBrokerIsToldOfTheGroupBeforeItsChecksAreUsedUp(t *testing.T) {
	settings := map[string]string{wire.SettingCheckInterval: "1000", wire.SettingCheckAfter: "500", wire.SettingMaxChecks: "4"}
	runOn(t, testcluster.Config{Brokers: 1, Settings: settings}, func(t *testing.T, r *rig) {
		r.answers(transaction.Commit)
		want(t, r.sidecar().prepare("a"), "prepared")
		r.pass(100 * time.Millisecond)
		r.broker.Stop()
		r.pass(1500 * time.Millisecond)
		if err := r.broker.Start(); err != nil {
			t.Fatal(err)
		}
		r.pass(5 * time.Second)
		r.wantBodies("a")
	})
}

func TestUnknownTwiceAndThenCommitStoresOneCopy(t *testing.T) {
	for _, byCaller := range []bool{false, true} {
		run(t, func(t *testing.T, r *rig) {
			s, _ := r.sidecar(), r.sidecar()
			r.answers(transaction.Unknown, transaction.Unknown, transaction.Commit)
			want(t, s.prepare("a"), "prepared")
			r.pass(65 * time.Second)
			if want(t, s.state("a"), "prepared"); byCaller {
				want(t, s.commit("a"), "committed")
			}
			r.pass(5 * time.Minute)
			r.wantBodies("a")
			if asked := r.asked(); asked[len(asked)-1].Checks != len(asked) || len(asked) != map[bool]int{false: 3, true: 2}[byCaller] {
				t.Errorf("the questions were %v", asked)
			}
			if ends := r.broker.Requests(wire.RequestEndTransaction); ends != 1 {
				t.Errorf("it took %d requests to end the checks", ends)
			}
		})
	}
}

func TestCommitsBesideACheckBackStoreOneCopy(t *testing.T) {
	run(t, func(t *testing.T, r *rig) {
		one, two := r.sidecar(), r.sidecar()
		r.refuseLookups()
		r.broker.Intercept(wire.RequestEndTransaction, testcluster.Always(testcluster.Pass().After(time.Second)))
		var callers sync.WaitGroup
		r.answer = func(q transaction.Question) transaction.Decision {
			for _, s := range []sidecar{one, two} {
				callers.Go(func() { want(t, s.commit(q.Transaction), "committed") })
			}
			return transaction.Commit
		}
		want(t, one.prepare("a"), "prepared")
		r.pass(3 * time.Minute)
		callers.Wait()
		r.wantBodies("a")
	})
}

func TestWithoutARecordACheckLooksForTheMessage(t *testing.T) {
	run(t, func(t *testing.T, r *rig) {
		old := r.sidecarWith(simtest.Options{NoRedis: true})
		r.broker.Intercept(wire.RequestSend, testcluster.Times(1, testcluster.StoreThenHangUp()))
		want(t, old.prepare("a"), unknown, old.prepare("a"), "prepared", old.commit("a"), "committed")
		old.Stop()
		r.answers(transaction.Commit)
		s := r.sidecarWith(simtest.Options{NoRedis: true})
		r.pass(3 * time.Minute)
		want(t, s.state("a"), "committed")
		r.wantBodies("a")
	})
}

func TestTheCallersCommitOverridesACheckBacksRollback(t *testing.T) {
	run(t, func(t *testing.T, r *rig) {
		s := r.sidecar()
		r.answers(transaction.Rollback)
		want(t, s.prepare("a"), "prepared", s.prepare("b"), "prepared")
		r.pass(time.Minute)
		want(t, s.state("a"), "rolled_back", s.commit("a"), "committed", s.rollback("b"), "rolled_back", s.commit("b"), "transaction_decided not_stored")
		r.wantBodies("a")
		if !s.Logged("WARN", "check-back has rolled back", "transaction=a") {
			t.Error("there was no warning")
		}
	})
}

func TestTheGatewayAsksOnAfterTheBrokerHasGivenUp(t *testing.T) {
	run(t, func(t *testing.T, r *rig) {
		old := r.sidecar()
		want(t, old.prepare("a"), "prepared")
		old.Stop()
		r.pass(10 * time.Minute) // Nobody listens to the broker's 15 checks.
		s, _ := r.sidecar(), r.sidecar()
		r.pass(8 * time.Minute)
		if len(r.asked()) != 4 { // At once, and after 1, 3 and 7 minutes.
			t.Errorf("two sidecars asked %v", r.asked())
		}
		r.answers(transaction.Commit)
		r.pass(8 * time.Minute)
		want(t, s.state("a"), "committed")
		r.wantBodies("a")
	})
}

func TestTheGatewaysOwnQuestionsSlowToOneInTenMinutes(t *testing.T) {
	run(t, func(t *testing.T, r *rig) {
		want(t, r.sidecarWith(simtest.Options{NoRedis: true}).prepare("a"), "prepared")
		r.Pass(time.Hour)
		before := len(r.asked())
		if r.Pass(time.Hour); len(r.asked())-before != 6 {
			t.Errorf("it asked %d times in the second hour", len(r.asked())-before)
		}
	})
}

func TestAnUndecidedTransactionIsGivenUpAloudAfter72Hours(t *testing.T) {
	run(t, func(t *testing.T, r *rig) {
		old := r.sidecar()
		want(t, old.prepare("a"), "prepared")
		old.Stop()
		record := r.keys(":txn:")[0]
		if life := r.Redis.TTL(record); life != 72*time.Hour {
			t.Errorf("the record is kept for %v", life)
		}
		r.Redis.SetTTL(record, 15*time.Minute)
		s := r.sidecar()
		r.pass(5 * time.Minute)
		if want(t, s.state("a"), "prepared"); s.Logged("giving up") {
			t.Error("it gave up early")
		}
		r.pass(11 * time.Minute)
		if want(t, s.state("a"), notFound); !s.Logged("ERROR", "giving up", "transaction=a") {
			t.Error("it gave up silently")
		}
	})
}

func TestASlowApplicationGetsFewCallsAtOnceAndLosesNothing(t *testing.T) {
	run(t, func(t *testing.T, r *rig) {
		const transactions = 200
		old := r.sidecarWith(simtest.Options{NoRedis: true})
		for i := range transactions {
			want(t, old.prepare(fmt.Sprint(i)), "prepared")
		}
		old.Stop()
		var calls atomic.Int64
		r.answer = func(transaction.Question) transaction.Decision {
			if calls.Add(1) > 16 {
				t.Error("too many calls at once")
			}
			defer calls.Add(-1)
			time.Sleep(4 * time.Second)
			return transaction.Commit
		}
		r.sidecarWith(simtest.Options{NoRedis: true})
		r.Pass(3 * time.Minute)
		if stored := len(r.Messages(topic)); stored != transactions {
			t.Errorf("%d of %d were stored", stored, transactions)
		}
	})
}
