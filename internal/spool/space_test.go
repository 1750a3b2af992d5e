package spool_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"mqgateway/internal/testkit/testcluster"
	"mqgateway/producerpool"
)

// fill spools 1 KB messages until one is refused, and returns those that were accepted.
func (r *rig) fill(topic, prefix string, code producerpool.Code) (accepted []string) {
	r.t.Helper()
	for _, payload := range numbered(prefix, 1000, 1000) {
		if got := r.try(topic, texts("k", payload)...)[0]; got.Outcome != producerpool.Spooled {
			expectRefusal(r.t, got, producerpool.NotStored, code)
			return accepted
		}
		accepted = append(accepted, payload)
	}
	r.t.Fatal("nothing was refused")
	return nil
}

func TestOneTopicLeavesHalfToTheOthers(t *testing.T) {
	run(t, testcluster.Config{}, func(t *testing.T, r *rig) {
		r.maxBytes = 200_000
		r.crashBrokers()
		r.start()
		orders := r.fill("orders", "o", "spool_full")
		logs := r.fill("logs", "l", "spool_full")
		if len(orders) < 88 || len(orders) > 100 || len(logs) < 42 || len(logs) > 50 {
			t.Errorf("the first topic got %d kB of 200, and the second %d", len(orders), len(logs))
		}
		expectRefusal(t, r.try("logs", texts("", numbered("", 1, 200_000)...)...)[0], producerpool.NotStored, "too_large")
		r.expectTrueSizes()

		// A request that waits for room gets it as soon as the brokers are back.
		time.AfterFunc(3*time.Second, r.startBrokers)
		if got := r.Publish(&producerpool.Request{Topic: "orders", Messages: texts("k", "waited"), Spool: true, Wait: true}); got[0].Err != nil {
			t.Error(got[0].Err)
		}
		r.settle()
		r.expectPayloads("orders", append(orders, "waited")...)
		r.expectPayloads("logs", logs...)
	})
}

func TestDeadLettersLeaveRoomForOtherTopics(t *testing.T) {
	run(t, testcluster.Config{}, func(t *testing.T, r *rig) {
		r.maxBytes = 200_000
		r.crashBrokers()
		r.start()
		accepted := 0
		for r.try("orders", texts("", numbered("poison", 20, 0)...)...)[0].Err == nil {
			accepted += 20
		}
		r.startBrokers()
		r.settle()
		if dead, stats := len(r.deadLetters("orders")), r.Spool.Stats(); dead != accepted || stats.Bytes > 125_000 || stats.Topics[0].Messages > 0 {
			t.Errorf("%d of %d messages are dead letters, and it has %+v", dead, accepted, stats)
		}
		r.spool("logs", texts("", numbered("m", 30, 1000)...)...)
	})
}

func TestDeliveredMessagesDoNotFillTheSpool(t *testing.T) {
	run(t, testcluster.Config{}, func(_ *testing.T, r *rig) {
		r.maxBytes = 400_000
		r.start()
		for round := range 40 {
			for i := range 20 {
				if round == 0 {
					r.world.CreateTopic(fmt.Sprint("t", i), 1)
				}
				r.spool(fmt.Sprint("t", i), texts("", numbered("m", 1, 1500)...)...)
			}
			r.world.Pass(20 * time.Millisecond)
		}
		r.expectTrueSizes()
	})
}

func TestAFullVolumeDrainsWithNoFreeSpace(t *testing.T) {
	run(t, testcluster.Config{}, func(t *testing.T, r *rig) {
		r.crashBrokers()
		r.start()
		r.spool("orders", texts("k", "poison 1")...)
		r.start()
		r.disk.SetCapacity(50_000)
		accepted := r.fill("orders", "m", "spool_unavailable")
		r.disk.SetCapacity(1) // Something else has taken all that the spool frees.
		for range 5 {
			r.reboot()
			r.fill("orders", "late", "spool_unavailable")
			r.fill("logs", "late", "spool_unavailable")
		}
		if r.Spool.HasRoom() {
			t.Error("it claims to have room")
		}
		r.startBrokers()
		r.settle()
		r.expectPayloads("orders", accepted...)
		r.expectPayloads("logs")
		if files, _ := r.disk.List(); r.disk.Used() > 2000 || len(files) != 3 || r.Spool.Describe("orders").DeadLetters != 1 {
			t.Errorf("only the dead letter's segment should be left, but there are %v and %+v", files, r.Spool.Stats())
		}

		for _, capacity := range []int64{1, 50_000} { // First it stays in its segment, and then it moves.
			r.disk.SetCapacity(capacity)
			r.reboot()
			r.settle()
			if dead := r.deadLetters("orders"); !slices.Equal(dead, []string{"poison 1"}) {
				t.Errorf("with %d bytes the dead letters are %q", capacity, dead)
			}
		}
		if files, _ := r.disk.List(); r.disk.Used() > 200 {
			t.Errorf("only the dead letters' file should be left, but there are %v", files)
		}
		r.spool("orders", texts("k", "again")...)
		r.settle()
		r.expectPayloads("orders", append(accepted, "again")...)
		r.expectTrueSizes()
	})
}

func TestDeliveryHoldsAQuarterOfTheMemoryAtMost(t *testing.T) {
	run(t, testcluster.Config{}, func(t *testing.T, r *rig) {
		const budget = 4 << 20
		r.options.MaxPendingBytes = budget
		r.world.Broker("broker-a").Freeze()
		r.start()
		for i := range 30 {
			topic := fmt.Sprint("stuck", i)
			r.world.Broker("broker-a").CreateTopic(topic, 1)
			r.spool(topic, texts("", numbered("m", 200, 1000)...)...)
		}
		r.start()
		r.world.Pass(time.Second)
		if pending := r.Pool.Stats().PendingBytes; pending == 0 || pending > budget/4 {
			t.Errorf("a backlog of 6 MB holds %d bytes", pending)
		}

		r.world.Broker("broker-b").CreateTopic("free", 1)
		r.spool("free", texts("k", numbered("m", 100, 1000)...)...)
		r.world.Pass(100 * time.Millisecond)
		r.expectPayloads("free", numbered("m", 100, 1000)...)

		r.world.Broker("broker-a").Thaw()
		r.spool("free", texts("k", numbered("larger than the quarter", 1, budget/2)...)...)
		r.settle()
		if left, _ := r.Spool.Stats().Backlog(); left > 0 || len(r.delivered("free")) != 101 {
			t.Errorf("%d messages are left", left)
		}
	})
}

func TestTheTopicsOfASpoolAreBounded(t *testing.T) {
	run(t, testcluster.Config{}, func(t *testing.T, r *rig) {
		r.world.NameServers()[0].Crash()
		r.start()
		for i := range 100 {
			r.spool(fmt.Sprint("t", i), texts("", "x")...)
		}
		r.world.Pass(time.Minute) // The retries use up the look-ups that unknown names may have.
		for i := range 100 {
			r.spool(fmt.Sprint("t", i), texts("", "x")...)
		}
		expectRefusal(t, r.try("one-more", texts("", "x")...)[0], producerpool.NotStored, "too_many_topics")
	})
}
