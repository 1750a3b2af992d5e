package spool_test

import (
	"flag"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"mqgateway/internal/testkit/faultydisk"
	"mqgateway/internal/testkit/testcluster"
	"mqgateway/producerpool"
)

var crashSeeds = flag.Uint64("seeds", 2, "how many seeds each step of the crash test gets")

// A sent message is one with what its caller was told.
type sent struct {
	topic, key, payload string
	result              result
}

// workload passes through an outage, new segments, a dead letter, an idle time, and new files after it.
// Some of its steps are skipped once stop reports true.
func (r *rig) workload(name string, stop func() bool) (all []sent) {
	send := func(topic, key string, payloads ...string) {
		if !stop() {
			for i, result := range r.try(topic, texts(key, payloads...)...) {
				all = append(all, sent{topic, key, payloads[i], result})
			}
			r.world.Pass(time.Millisecond)
		}
	}
	r.crashBrokers()
	for i := range 3 {
		send("orders", "k", numbered(fmt.Sprint(name, "-down", i, "-"), 3, 900)...)
	}
	send("orders", "k", name+"-poison", name+"-after")
	send("logs", "", name+"-log")
	r.startBrokers()
	r.world.Pass(time.Second)
	send("orders", "k", name+"-up")
	if !stop() {
		r.world.Pass(11 * time.Second)
	}
	send("logs", "", name+"-again")
	return all
}

// expectPromisesKept checks every reply against what the brokers hold.
func (r *rig) expectPromisesKept(all []sent) {
	t := r.t
	t.Helper()
	first, dead := map[string]int{}, r.deadLetters("orders")
	for i, m := range slices.Concat(r.delivered("orders"), r.delivered("logs")) {
		at := slices.IndexFunc(all, func(s sent) bool { return s.payload == string(m.Body) && s.topic == m.Topic })
		if at < 0 || all[at].result.Outcome == producerpool.NotStored || all[at].result.ID != m.ID() {
			t.Fatalf("a broker has %.20q as %s, which was never accepted so", m.Body, m.ID())
		}
		if first[string(m.Body)] == 0 {
			first[string(m.Body)] = i + 1
		}
	}
	last := 0
	for _, s := range all {
		switch at, poison := first[s.payload], strings.Contains(s.payload, "poison"); {
		case poison && s.result.Outcome != producerpool.Unknown && slices.Contains(dead, s.payload) != (s.result.Outcome == producerpool.Spooled):
			t.Errorf("%q was %v, and the dead letters are %q", s.payload, s.result.Outcome, dead)
		case poison || s.result.Outcome != producerpool.Spooled:
		case at == 0:
			t.Errorf("%.20q was spooled, and is lost", s.payload)
		case s.key != "" && at < last:
			t.Errorf("%.20q was stored before an earlier message with its key", s.payload)
		case s.key != "":
			last = at
		}
	}
	if left, _ := r.Spool.Stats().Backlog(); left > 0 {
		t.Errorf("%d messages are left: %+v", left, r.Spool.Stats())
	}
}

func TestNoFaultAtAnyStepBreaksAPromise(t *testing.T) {
	const smallSpool = 48 << 10 // for several segments
	var steps int
	run(t, testcluster.Config{}, func(t *testing.T, r *rig) {
		r.maxBytes = smallSpool
		r.start()
		all := r.workload("a", func() bool { return false })
		steps = r.disk.Steps()
		r.expectPromisesKept(all)
		if got := len(r.delivered("orders")) + len(r.delivered("logs")); got != len(all)-1 || steps < 60 {
			t.Fatalf("without a fault, %d of %d messages were stored in %d steps", got, len(all), steps)
		}
	})

	// Each gives the fault of a step, by its distance from the first one that is hit.
	for name, faultAt := range map[string]func(int) faultydisk.Fault{
		"a power cut":                  func(int) faultydisk.Fault { return faultydisk.PowerCut },
		"an error":                     failing(1, 0),
		"an error, then a power cut":   failing(1, 2),
		"three errors":                 failing(3, 0),
		"two errors, then a power cut": failing(2, 6),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			for seed := range *crashSeeds {
				for step := 1; step <= steps && !t.Failed(); step++ {
					run(t, testcluster.Config{}, func(t *testing.T, r *rig) {
						r.disk, r.maxBytes = faultydisk.New(seed<<16+uint64(step)), smallSpool
						r.survive(step, faultAt)
						if t.Failed() {
							t.Logf("with the fault at step %d, and the seed %d", step, seed)
						}
					})
				}
			}
		})
	}
}

// failing fails that many steps. It cuts the power at the distance cutAt, unless that is 0.
func failing(steps, cutAt int) func(int) faultydisk.Fault {
	return func(distance int) faultydisk.Fault {
		switch {
		case distance < steps:
			return faultydisk.Fail
		case distance == cutAt:
			return faultydisk.PowerCut
		default:
			return faultydisk.None
		}
	}
}

func (r *rig) survive(step int, faultAt func(int) faultydisk.Fault) {
	r.start()
	first, cut := r.disk.Steps()+step, make(chan struct{}, 1)
	r.disk.Intercept(func(s faultydisk.Step) (fault faultydisk.Fault) {
		if s.Number >= first {
			fault = faultAt(s.Number - first)
		}
		if fault == faultydisk.PowerCut && len(cut) == 0 {
			cut <- struct{}{}
		}
		return fault
	})
	all := r.workload("a", func() bool { return len(cut) > 0 })
	r.reboot()
	for _, topic := range []string{"orders", "logs"} {
		id := r.spool(topic, texts("k", topic+"-rebooted")...)[0]
		all = append(all, sent{topic, "k", topic + "-rebooted", result{Outcome: producerpool.Spooled, ID: id}})
	}
	r.settle()
	r.expectPromisesKept(all)
	r.expectTrueSizes()
}

func TestACrashRepeatsOnlyTheLastSecond(t *testing.T) {
	run(t, testcluster.Config{}, func(t *testing.T, r *rig) {
		r.start()
		stuck := r.keyOn("broker-a")
		r.world.Broker("broker-a").Freeze()
		// The round with these lasts until its deadline, and the first of them stays undelivered.
		r.spool("orders", append(texts(stuck, "stuck"), texts(r.keyOn("broker-b"), numbered("free", 50, 0)...)...)...)
		for _, payload := range numbered("log", 30, 0) {
			r.spool("logs", message{Payload: []byte(payload), Partition: 2, HasPartition: true})
			r.world.Pass(100 * time.Millisecond)
		}
		r.reboot()
		r.world.Broker("broker-a").Thaw()
		r.settle()
		if logs, orders := r.payloads("logs"), r.payloads("orders"); len(logs) < 30 || len(logs) > 40 || len(orders) < 51 || len(orders) > 52 {
			t.Errorf("30 and 51 messages were stored as %q and %q", logs, orders)
		}
	})
}

func TestASlowDiskNeverCausesAFalseReply(t *testing.T) {
	run(t, testcluster.Config{}, func(t *testing.T, r *rig) {
		r.start()
		release := make(chan struct{})
		r.disk.Intercept(func(s faultydisk.Step) faultydisk.Fault {
			if s.Op == "sync" && strings.HasSuffix(s.Name, ".log.v1") {
				<-release
			}
			return faultydisk.None
		})
		expectRefusal(t, r.try("orders", texts("k", "being written")...)[0], producerpool.Unknown, "outcome_unknown")
		expectRefusal(t, r.try("orders", texts("k", "never taken")...)[0], producerpool.NotStored, "spool_unavailable")
		close(release)
		r.settle()
		r.expectPayloads("orders", "being written")
		r.expectTrueSizes()
	})
}

func TestConcurrentRequestsShareASync(t *testing.T) {
	run(t, testcluster.Config{}, func(t *testing.T, r *rig) {
		r.start()
		syncs := make(chan struct{}, 100)
		r.disk.Intercept(func(s faultydisk.Step) faultydisk.Fault {
			if s.Op == "sync" && strings.HasSuffix(s.Name, ".log.v1") {
				syncs <- struct{}{}
				time.Sleep(time.Millisecond)
			}
			return faultydisk.None
		})
		for _, payload := range numbered("m", 64, 0) {
			go r.try("orders", texts("", payload)...)
		}
		r.settle()
		if stored := len(r.delivered("orders")); stored != 64 || len(syncs) > 2 {
			t.Errorf("%d messages were stored, after %d syncs", stored, len(syncs))
		}
	})
}
