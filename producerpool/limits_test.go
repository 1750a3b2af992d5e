package producerpool_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"mqgateway/internal/backend/rocketmq/wire"
	"mqgateway/internal/testkit/simtest"
	"mqgateway/internal/testkit/testcluster"
	"mqgateway/producerpool"
)

func TestFullPartitionRefusesWhileOthersWork(t *testing.T) {
	run(t, 4, with(func(s *settings) { s.MaxPending = 5 }), func(t *testing.T, r *rig) {
		r.a.Freeze()
		stuck := r.beginEach(time.Second, repeat(20, to(2))...)
		if view := r.view(); view.Partitions[2].Pending != 5 || view.Settings.MaxPendingAcrossPartitions != 50_000 {
			t.Errorf("the topic is %+v with %+v", view, view.Settings)
		}
		want(t, r.Publish(request(time.Second, to(4), to(7))), "stored*2")
		results := want(t, stuck(), "outcome_unknown deadline_exceeded*4 partition_full*15")
		wantDetail(t, results[19], "partition 2 (broker-a, queue 2)", "--max-pending")
		r.a.Thaw()
		r.wantSettled(results)
	})
}

func TestTopicLimitIsOneSharedCount(t *testing.T) {
	run(t, 8, with(func(s *settings) { s.MaxPendingAcrossPartitions = 3 }), func(t *testing.T, r *rig) {
		r.always(testcluster.Pass().After(100 * time.Millisecond))
		var spread []message
		for i := range 16 {
			spread = append(spread, to(i))
		}
		for _, messages := range [][]message{spread, repeat(16, to(0)), repeat(16, message{})} {
			results := want(t, r.beginEach(time.Second, messages...)(), "stored*3 topic_full*13")
			wantDetail(t, results[15], "--max-pending-across-partitions")
		}
	})
}

func TestWaitingForRoomKeepsArrivalOrderAndTheDeadline(t *testing.T) {
	run(t, 1, with(func(s *settings) { s.MaxPending, s.WhenFull = 1, producerpool.WhenFullWait }), func(t *testing.T, r *rig) {
		r.always(testcluster.Pass().ReplyAfter(100 * time.Millisecond))
		waiting := r.beginEach(time.Second, repeat(5, to(0))...)
		began := time.Now()
		want(t, r.Publish(request(250*time.Millisecond, to(0))), "partition_full")
		if waited := time.Since(began); waited != 250*time.Millisecond {
			t.Errorf("it waited %v", waited)
		}
		for i, got := range want(t, waiting(), "stored*5") {
			if got.Offset != int64(i) {
				t.Errorf("message %d has the offset %d", i, got.Offset)
			}
		}
	})
}

func TestIdlePoolTakesARequestLargerThanItsLimits(t *testing.T) {
	run(t, 1, with(func(s *settings) { s.MaxPending, s.MaxPendingAcrossPartitions = 2, 3 }), func(t *testing.T, r *rig) {
		for i, got := range want(t, r.Publish(request(time.Second, repeat(50, to(1))...)), "stored*50") {
			if got.Offset != int64(i) {
				t.Fatalf("message %d has the offset %d", i, got.Offset)
			}
		}
		r.wantSettled(want(t, r.Publish(request(time.Second, repeat(50, message{})...)), "stored*50"))
	})
}

func TestStuckTopicLeavesMemoryToTheOthers(t *testing.T) {
	const limit = 16 << 20
	run(t, 1, simtest.Options{MaxPendingBytes: limit}, func(t *testing.T, r *rig) {
		r.b.CreateTopic("healthy", 1)
		r.a.Freeze()
		large := to(0)
		large.Payload = make([]byte, 1<<20)
		stuck := r.beginEach(5*time.Second, repeat(20, large)...)
		if held := r.Pool.Stats().PendingBytes; held > limit/2+2<<20 {
			t.Errorf("the stuck topic holds %d bytes", held)
		}
		want(t, []result{r.Send("healthy", message{Payload: make([]byte, 4<<20)})}, "stored")
		r.a.Thaw()
		results := want(t, stuck(), "stored*8 memory_full*12")
		wantDetail(t, results[19], "--max-pending-bytes")
		r.wantSettled(results)

		want(t, r.Publish(request(time.Second, repeat(17, large)...)), "too_large*17")
	})
}

func TestWaitingForMemory(t *testing.T) {
	options := simtest.Options{MaxPendingBytes: 1 << 20, Topic: func(s *settings) { s.WhenFull = producerpool.WhenFullWait }}
	run(t, 1, options, func(t *testing.T, r *rig) {
		r.always(testcluster.Pass().After(100 * time.Millisecond))
		large := message{Payload: make([]byte, 600<<10)}
		waiting := r.beginEach(time.Second, repeat(4, large)...)
		want(t, r.Publish(request(50*time.Millisecond, large)), "memory_full")
		r.wantSettled(want(t, waiting(), "stored*4"))
	})
}

func TestBodiesThatFillTheShareDoNotWaitForEachOther(t *testing.T) {
	options := simtest.Options{MaxPendingBytes: 1 << 20, Topic: func(s *settings) { s.WhenFull = producerpool.WhenFullWait }}
	run(t, 1, options, func(t *testing.T, r *rig) {
		var requests []*producerpool.Request
		for range 3 {
			read := request(time.Second, repeat(24, message{Payload: make([]byte, 10<<10)})...)
			var err error
			if read.Reservation, err = r.Pool.Reserve(t.Context(), "orders", 240<<10, read.Deadline, false); err != nil {
				t.Fatal(err)
			}
			requests = append(requests, read)
		}
		for _, read := range requests {
			want(t, r.Publish(read), "stored*24")
		}
	})
}

func TestReservationCountsABodyBeingRead(t *testing.T) {
	run(t, 1, simtest.Options{MaxPendingBytes: 1 << 20}, func(t *testing.T, r *rig) {
		reserve := func() (*producerpool.Reservation, error) {
			return r.Pool.Reserve(t.Context(), "orders", 600<<10, time.Now().Add(time.Second), false)
		}
		held, err := reserve()
		if err != nil {
			t.Fatal(err)
		}
		if _, err := reserve(); producerpool.RouteError(err).Code != producerpool.CodeMemoryFull {
			t.Errorf("a second reservation gave %v", err)
		}
		if err := held.Grow(600 << 10); producerpool.RouteError(err).Code != producerpool.CodeTooLarge {
			t.Errorf("growing past the budget gave %v", err)
		}
		taken := request(time.Second, message{Payload: make([]byte, 600<<10)})
		taken.Reservation = held
		results := want(t, r.Publish(taken), "stored")
		held.Release()
		r.wantSettled(results)
	})
}

func TestEveryKindOfEndReturnsItsRoom(t *testing.T) {
	run(t, 1, with(func(s *settings) { s.MaxPending, s.MaxMessageBytes = 2, 100 }), func(t *testing.T, r *rig) {
		var all []result
		for _, c := range []struct {
			action  testcluster.Action
			payload int
			want    string
		}{
			{testcluster.Pass(), 101, "too_large"},
			{busy(), 1, "broker_busy"},
			{testcluster.HangUp(), 1, "outcome_unknown"},
			{testcluster.Reply(wire.ReplyMessageIllegal, "illegal"), 1, "broker_rejected"},
			{testcluster.Pass().ReplyAfter(time.Second), 1, "outcome_unknown"},
			{testcluster.Silence(), 1, "outcome_unknown"},
		} {
			r.always(c.action)
			for range 10 {
				m := to(0)
				m.Payload = make([]byte, c.payload)
				all = append(all, want(t, r.Publish(request(200*time.Millisecond, m)), c.want)...)
				r.world.Pass(32 * time.Second)
			}
		}
		r.wantSettled(all)
		r.always(testcluster.Pass().After(time.Millisecond))
		want(t, r.beginEach(time.Second, repeat(3, to(0))...)(), "stored*2 partition_full")
	})
}

func TestLingerBatchesAndAnyLimitFlushesEveryPartition(t *testing.T) {
	run(t, 2, with(func(s *settings) { s.Linger, s.MaxPending, s.MaxPendingAcrossPartitions = time.Second, 4, 6 }), func(t *testing.T, r *rig) {
		for _, c := range []struct {
			name     string
			messages []message
			timeout  time.Duration
			took     time.Duration
			sends    int
		}{
			{"the first of their kind", []message{to(0), to(3)}, time.Minute, time.Second, 2},
			{"no limit", []message{to(0), to(0), to(3)}, time.Minute, time.Second, 2},
			{"a short deadline", []message{to(0)}, 200 * time.Millisecond, 100 * time.Millisecond, 1},
			{"a partition's limit", append([]message{to(3)}, repeat(4, to(0))...), time.Minute, 0, 2},
			{"the topic's limit", []message{to(0), to(0), to(1), to(1), to(2), to(3)}, time.Minute, 0, 4},
		} {
			began, before := time.Now(), r.sends()
			r.beginEach(c.timeout, c.messages...)()
			if took, sends := time.Since(began), r.sends()-before; took != c.took || sends != c.sends {
				t.Errorf("%s: %d requests after %v, want %d after %v", c.name, sends, took, c.sends, c.took)
			}
		}
		if n := len(r.world.Messages("orders")); n != 17 {
			t.Errorf("%d messages are stored", n)
		}
	})
}

func TestShortDeadlineCutsAnothersLingerShort(t *testing.T) {
	run(t, 1, with(func(s *settings) { s.Linger = time.Second }), func(t *testing.T, r *rig) {
		waiting := r.begin(request(time.Minute, to(0)))
		want(t, append(r.Publish(request(100*time.Millisecond, to(0))), waiting()...), "stored*2")
	})
}

func TestCloseDrainsAndThenGivesExactResults(t *testing.T) {
	run(t, 1, simtest.Options{}, func(t *testing.T, r *rig) {
		r.a.Freeze()
		r.b.Intercept(wire.RequestSend, testcluster.Always(testcluster.Pass().After(100*time.Millisecond)))
		pending := r.beginEach(time.Minute, to(1), to(1), to(0), to(0))
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if err := r.Pool.Close(ctx); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("Close gave %v", err)
		}
		want(t, pending(), "stored*2 outcome_unknown shutting_down")
		want(t, r.Publish(request(time.Second, to(1))), "shutting_down")
		if stats := r.Pool.Stats(); stats.Failed != 2 || stats.PendingBytes != 0 {
			t.Errorf("the stats are %+v", stats)
		}
	})
}
