package transaction_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"
	"time"

	"mqgateway/internal/backend/rocketmq/wire"
	"mqgateway/internal/testkit/testcluster"
	"mqgateway/internal/transaction"
)

func (r *rig) keys(part string) (keys []string) {
	for _, key := range r.Redis.Keys() {
		if strings.Contains(key, part) {
			keys = append(keys, key)
		}
	}
	return keys
}

func TestTransactionsGoOnWhileRedisIsDown(t *testing.T) {
	run(t, func(t *testing.T, r *rig) {
		one, two := r.sidecar(), r.sidecar()
		r.answers(transaction.Commit)
		want(t, one.prepare("before"), "prepared", two.state("before"), "prepared")
		r.Redis.Freeze()
		want(t, one.commit("before"), "committed", two.state("before"), "committed", two.commit("before"), "committed",
			one.prepare("during"), "prepared", two.commit("during"), unknown, one.commit("during"), "committed", one.prepare("open"), "prepared")
		r.Redis.Thaw()
		r.pass(5 * time.Second)
		one.Stop()
		r.refuseLookups()
		three := r.sidecar()
		want(t, three.commit("before"), "committed", three.commit("during"), "committed", three.commit("open"), "committed")
		r.pass(3 * time.Minute)
		r.wantBodies("before during open")
		if left := r.keys(":txn-due:"); len(left) > 0 {
			t.Errorf("%v still list transactions", left)
		}
	})
}

func TestAnEmptiedRedisCausesNoSecondCopy(t *testing.T) {
	run(t, func(t *testing.T, r *rig) {
		one, two := r.sidecar(), r.sidecar()
		want(t, one.prepare("a"), "prepared", two.commit("a"), "committed", one.prepare("b"), "prepared")
		r.Redis.FlushAll()
		want(t, one.commit("a"), "committed", two.commit("b"), notFound, one.commit("b"), "committed", two.commit("b"), "committed")
		r.wantBodies("a b")
	})
}

func TestTheLeaseOfADeadSidecarIsTakenOver(t *testing.T) {
	run(t, func(t *testing.T, r *rig) {
		one, two := r.sidecar(), r.sidecar()
		want(t, one.prepare("a"), "prepared")
		r.onEnd(testcluster.StoreThenSilence())
		var caller sync.WaitGroup
		caller.Go(func() { one.commit("a") })
		r.pass(time.Second)
		r.Redis.Freeze() // So its last words are lost.
		one.Stop()
		caller.Wait()
		r.Redis.Thaw()
		r.pass(5 * time.Second)
		want(t, two.state("a"), "unknown", two.commit("a"), "committed")
		r.wantBodies("a")
	})
}

func TestCorruptRecordsAreReplaced(t *testing.T) {
	for name, corrupt := range map[string]func(r *rig, key string){
		"short":      func(r *rig, key string) { _ = r.Redis.Set(key, "x") },
		"not JSON":   func(r *rig, key string) { _ = r.Redis.Set(key, strings.Repeat("\xff", 100_000)) },
		"odd state":  func(r *rig, key string) { _ = r.Redis.Set(key, `0123456789abcdef{"state":"done","sum":"1"}`) },
		"wrong type": func(r *rig, key string) { r.Redis.Del(key); r.Redis.HSet(key, "a", "b") },
		"and its list": func(r *rig, key string) {
			r.Redis.Del(key)
			_ = r.Redis.Set(r.keys(":txn-due:")[0], "x")
		},
	} {
		t.Run(name, func(t *testing.T) {
			run(t, func(t *testing.T, r *rig) {
				old := r.sidecar()
				want(t, old.prepare("a"), "prepared")
				old.Stop()
				key := r.keys(":txn:")[0]
				corrupt(r, key)
				r.answers(transaction.Commit)
				s := r.sidecar()
				want(t, s.commit("a"), notFound)
				r.pass(2 * time.Minute)
				r.wantBodies("a")
				if value, _ := r.Redis.Get(key); !strings.Contains(value, `"committed"`) || r.Redis.TTL(key) <= 0 {
					t.Errorf("Redis has %.100q", value)
				}
			})
		})
	}
}

// Callers repeat steps at random sidecars, or stop halfway, while requests and replies are lost.
func TestAMessageIsStoredOnceIfAndOnlyIfItsRowIsCommitted(t *testing.T) {
	for seed := range uint64(4) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			runOn(t, testcluster.Config{Settings: map[string]string{wire.SettingCheckInterval: "2000", wire.SettingCheckAfter: "500"}}, func(t *testing.T, r *rig) {
				faults := []testcluster.Action{
					testcluster.HangUp(), testcluster.StoreThenHangUp(), testcluster.Reply(wire.ReplySystemBusy, "busy"), testcluster.Pass().After(time.Second),
				}
				for i, b := range r.Brokers() {
					random := rand.New(rand.NewPCG(seed, uint64(i)))
					b.Intercept(testcluster.AnyCode, func(*testcluster.Request) testcluster.Action {
						if n := random.IntN(10 * len(faults)); n < len(faults) {
							return faults[n]
						}
						return testcluster.Pass()
					})
				}
				var rows sync.Map
				decide := func(id string, d transaction.Decision) transaction.Decision {
					row, _ := rows.LoadOrStore(id, d)
					return row.(transaction.Decision)
				}
				r.answer = func(q transaction.Question) transaction.Decision { return decide(q.Transaction, transaction.Rollback) }
				sidecars := []sidecar{r.sidecar(), r.sidecar(), r.sidecar()}
				var callers sync.WaitGroup
				for i := range uint64(40) {
					callers.Go(func() { callAtRandom(t, rand.New(rand.NewPCG(seed, 100+i)), fmt.Sprint(i), sidecars, decide) })
				}
				callers.Wait()
				for _, b := range r.Brokers() {
					b.Intercept(testcluster.AnyCode, nil)
				}
				r.pass(150 * time.Second)

				copies := map[string]int{}
				for _, m := range r.Messages(topic) {
					copies[string(m.Body)]++
				}
				for i := range 40 {
					id := fmt.Sprint(i)
					if row := decide(id, transaction.Rollback); copies[id] != map[transaction.Decision]int{transaction.Commit: 1}[row] {
						t.Errorf("%s has the row %s, and %d copies", id, row, copies[id])
					}
				}
				if len(copies) < 10 {
					t.Errorf("only %d were committed", len(copies))
				}
			})
		})
	}
}

func callAtRandom(t *testing.T, random *rand.Rand, id string, sidecars []sidecar, decide func(string, transaction.Decision) transaction.Decision) {
	pick := func() sidecar { return sidecars[random.IntN(len(sidecars))] }
	time.Sleep(time.Duration(random.IntN(5000)) * time.Millisecond)
	if first, second := pick(), pick(); first.prepare(id) != "prepared" && second.prepare(id) != "prepared" {
		return
	}
	time.Sleep(time.Duration(random.IntN(1500)) * time.Millisecond)
	wish := transaction.Commit
	if random.IntN(5) == 0 {
		wish = transaction.Rollback
	}
	step, done := sidecar.commit, "committed"
	if decide(id, wish) == transaction.Rollback {
		step, done = sidecar.rollback, "rolled_back"
	}
	var repeats sync.WaitGroup
	for range random.IntN(4) {
		s := pick()
		repeats.Go(func() {
			if got := step(s, id); got != done && got != unknown {
				t.Errorf("%s gave %s, want %s", id, got, done)
			}
		})
	}
	repeats.Wait()
}

func TestWithoutRedisNoReplyDeniesAnotherSidecarsCommit(t *testing.T) {
	run(t, func(t *testing.T, r *rig) {
		one, two := r.sidecar(), r.sidecar()
		for _, id := range []string{"rollback", "prepare", "state", "hidden"} {
			want(t, one.prepare(id), "prepared", two.commit(id), "committed")
		}
		r.Redis.Freeze()
		want(t, one.rollback("rollback"), "transaction_decided unknown", one.state("rollback"), "committed",
			one.prepare("prepare"), "committed", one.state("state"), "committed", one.prepare("own"), "prepared", one.rollback("own"), "rolled_back")
		r.refuseLookups()
		want(t, one.rollback("hidden"), unknown, one.state("hidden"), "unknown")
		r.Redis.Thaw()
		r.pass(5 * time.Second)
		want(t, one.state("hidden"), "committed", two.state("own"), "rolled_back")
		r.wantBodies("rollback prepare state hidden")
	})
}

func TestACommitThatRedisNeverLearntOfIsNotRepeated(t *testing.T) {
	run(t, func(t *testing.T, r *rig) {
		one, two := r.sidecar(), r.sidecar()
		want(t, one.prepare("a"), "prepared")
		r.Redis.Freeze()
		want(t, one.commit("a"), "committed")
		one.Stop()
		if !strings.Contains(one.Log(), "decisions that Redis does not have") {
			t.Error("the stop is silent")
		}
		r.Redis.Thaw()
		r.pass(6 * time.Second)
		r.broker.Intercept(wire.RequestQueryMessage, testcluster.Times(3, testcluster.HangUp()))
		want(t, two.commit("a"), "committed")
		r.wantBodies("a")
	})
}

func TestWithoutRedisARepeatIsFoundForTheWholeWindow(t *testing.T) {
	run(t, func(t *testing.T, r *rig) {
		one := r.sidecar()
		want(t, one.prepare("a"), "prepared", one.commit("a"), "committed")
		one.Stop()
		r.pass(29 * time.Minute)
		two := r.sidecar()
		r.Redis.Freeze()
		want(t, two.prepare("a"), "committed", two.commit("a"), "committed")
		r.Redis.Thaw()
		r.wantBodies("a")
	})
}
