package producerpool_test

import (
	"fmt"
	"strconv"
	"sync"
	"testing"
	"time"

	"mqgateway/internal/backend/rocketmq/wire"
	"mqgateway/internal/testkit/simtest"
	"mqgateway/internal/testkit/testcluster"
	"mqgateway/producerpool"
)

func (r *rig) wantCutovers(clean, unclean int) {
	r.t.Helper()
	if gotClean, gotUnclean := r.Cutovers(); gotClean != clean || gotUnclean != unclean {
		r.t.Errorf("%d clean and %d unclean cut-overs, want %d and %d", gotClean, gotUnclean, clean, unclean)
	}
}

// layoutOf returns 0 for a message without a key.
func layoutOf(m testcluster.Stored) int64 {
	version, _ := strconv.ParseInt(m.Properties["GATEWAY_LAYOUT"], 10, 64)
	return version
}

// layoutsInOrder returns the versions in the order of storing, with repeats left out.
func layoutsInOrder(stored []testcluster.Stored) (versions []int64) {
	for _, m := range stored {
		if version := layoutOf(m); version != 0 && (len(versions) == 0 || versions[len(versions)-1] != version) {
			versions = append(versions, version)
		}
	}
	return versions
}

func TestKeyStaysWithItsStoppedBrokerForKeyHold(t *testing.T) {
	run(t, 2, simtest.Options{KeyHold: new(time.Minute)}, func(t *testing.T, r *rig) {
		stranded, healthy := r.keyOf(3), r.keyOf(1)
		r.Store("orders", stranded)
		r.b.Stop()
		r.world.Pass(0)
		got := want(t, r.Publish(request(5*time.Second, message{Key: stranded})), "partition_unavailable")[0]
		wantDetail(t, got, "broker-b", "--key-hold")
		if p := r.Store("orders", healthy).Partition; p != 1 {
			t.Errorf("a key of the healthy broker moved to %d", p)
		}
		r.wantCutovers(0, 0)

		r.world.Pass(50 * time.Second)
		if got := want(t, r.Publish(request(20*time.Second, message{Key: stranded})), "stored")[0]; got.Broker != "broker-a" {
			t.Errorf("after the hold: %+v", got)
		}
		r.wantCutovers(1, 0)
	})
}

func TestFleetResizesUnderLoadWithoutAFailure(t *testing.T) {
	for name, queues := range map[string][2]int{"grow": {2, 5}, "shrink": {5, 2}} {
		t.Run(name, func(t *testing.T) {
			run(t, queues[0], simtest.Options{Refresh: 2 * time.Second}, func(t *testing.T, r *rig) {
				r.always(testcluster.Pass().After(7 * time.Millisecond))
				rigs := []*rig{r}
				for range 2 {
					rigs = append(rigs, &rig{Sidecar: r.world.Sidecar(simtest.Options{Refresh: 2 * time.Second}), t: t})
				}
				var callers sync.WaitGroup
				end := time.Now().Add(10 * time.Second)
				for i := range 9 {
					callers.Go(func() {
						for time.Now().Before(end) {
							if got := rigs[i%3].Send("orders", message{Key: fmt.Sprint("key-", i)}); got.Outcome != producerpool.Stored {
								t.Errorf("got %+v (%v)", got, got.Err)
							}
							time.Sleep(40 * time.Millisecond)
						}
					})
				}
				r.world.Pass(time.Second)
				// Consumers go on reading the queues that no longer take writes.
				for _, b := range r.world.Brokers() {
					b.SetTopic("orders", testcluster.TopicConfig{ReadQueues: 5, WriteQueues: queues[1], Perm: wire.PermRead | wire.PermWrite})
				}
				callers.Wait()

				versions := layoutsInOrder(r.world.Messages("orders"))
				if view := r.view(); len(versions) != 2 || versions[1] != view.Layout || len(view.Partitions) != 2*queues[1] {
					t.Errorf("messages were stored under %v; the topic is %+v", versions, view)
				}
				for _, sidecar := range rigs {
					sidecar.wantCutovers(1, 0)
				}
				if !r.Logged("cut over", "clean=true", "topic=orders") {
					t.Error("the cut-over was not logged")
				}
			})
		})
	}
}

func TestKeylessAreNotHeldAndUseNewPartitionsFromTheCutover(t *testing.T) {
	run(t, 1, simtest.Options{}, func(t *testing.T, r *rig) {
		r.world.CreateTopic("orders", 2)
		r.refresh()
		r.world.Pass(2500 * time.Millisecond)
		keyed, began := r.begin(request(time.Second, to(1))), time.Now()
		if used := r.partitionsUsed(8); len(used) != 2 || time.Since(began) > 0 {
			t.Errorf("during the hold it used %v, in %v", used, time.Since(began))
		}
		if got := want(t, keyed(), "stored")[0]; got.Broker != "broker-a" || got.Queue != 1 {
			t.Errorf("partition 1 of the new layout is not %+v", got)
		}
		if used := r.partitionsUsed(8); len(used) != 4 {
			t.Errorf("afterwards it used %v", used)
		}
	})
}

func TestQueuesThatAreRemovedAtOnceLoseNothing(t *testing.T) {
	run(t, 4, simtest.Options{}, func(t *testing.T, r *rig) {
		key := r.keyOf(7)
		r.world.CreateTopic("orders", 1)
		results := r.beginEach(10*time.Second, append(repeat(16, message{}), message{Key: key}, to(7))...)()
		r.wantSettled(want(t, results, "stored*17 partition_unavailable"))
	})
}

func TestUnansweredWriteMakesTheCutoverUnclean(t *testing.T) {
	for name, action := range map[string]testcluster.Action{"slow": testcluster.Pass().After(6 * time.Second), "lost": testcluster.HangUp()} {
		t.Run(name, func(t *testing.T) {
			run(t, 1, simtest.Options{}, func(t *testing.T, r *rig) {
				r.a.Intercept(wire.RequestSend, testcluster.Times(1, action))
				late := r.begin(request(10*time.Second, to(0)))
				r.world.CreateTopic("orders", 2)
				r.refresh()
				r.world.Pass(3100 * time.Millisecond)
				began := time.Now()
				want(t, r.Publish(request(time.Second, to(3))), "stored")
				if time.Since(began) > 0 {
					t.Error("the cut-over waited for the write")
				}
				late()
				r.wantCutovers(0, 1)
				if !r.Logged("WARN", "clean=false", "keyed write") {
					t.Error("no warning gives the cause")
				}
			})
		})
	}
}

func TestWithoutRedisASidecarCutsOverByItself(t *testing.T) {
	run(t, 1, simtest.Options{NoRedis: true}, func(t *testing.T, r *rig) {
		r.always(testcluster.Pass().After(300 * time.Millisecond))
		old := r.begin(request(time.Second, to(1)))
		r.world.CreateTopic("orders", 2)
		r.refresh()
		r.always(testcluster.Pass())
		want(t, append(r.Publish(request(time.Second, to(0))), old()...), "stored*2")
		if versions := layoutsInOrder(r.world.Messages("orders")); len(versions) != 2 || versions[0] >= versions[1] {
			t.Errorf("messages were stored under %v", versions)
		}
		r.wantCutovers(1, 0)
	})
}

func TestPauseRefusesNewMessagesAndLetsAdmittedOnesFinish(t *testing.T) {
	run(t, 1, simtest.Options{}, func(t *testing.T, r *rig) {
		r.always(testcluster.Pass().After(100 * time.Millisecond))
		admitted := r.beginEach(time.Second, to(0), to(0))
		if _, err := r.Routes.Pause(t.Context(), "orders", time.Minute); err != nil {
			t.Fatal(err)
		}
		wantDetail(t, want(t, r.Publish(request(time.Second, message{})), "topic_paused")[0], "paused until")
		want(t, admitted(), "stored*2")
	})
}

func TestIdleTopicsCutOverEvenIfThereAreMany(t *testing.T) {
	run(t, 1, simtest.Options{NoRedis: true}, func(t *testing.T, r *rig) {
		for i := range 1100 {
			name := fmt.Sprint("idle-", i)
			r.world.CreateTopic(name, 1)
			r.Store(name, "key")
		}
		r.world.CreateTopic("idle-7", 2)
		if _, err := r.Routes.Refresh(t.Context(), "idle-7"); err != nil {
			t.Fatal(err)
		}
		r.world.Pass(2 * time.Second)
		r.wantCutovers(1, 0)
	})
}
