package idempotency_test

import (
	"fmt"
	"runtime"
	"strings"
	"testing"
	"time"

	"mqgateway/internal/testkit/simtest"
	"mqgateway/internal/testkit/testcluster"
	"mqgateway/producerpool"
)

func TestCancelWaitsEndsTheWaitForAKeyAndForALookUp(t *testing.T) {
	eachStore(t, func(t *testing.T, r *rig) {
		r.endUnknown(testcluster.HangUp(), msg("lost"))
		r.a.Freeze()
		begin(r.one, within(20*time.Second, msg("busy")))
		waiter, lookUp := begin(r.two, within(time.Minute, msg("busy"))), begin(r.two, within(time.Minute, msg("lost")))
		r.Pass(time.Second)
		cancelled := time.Now()
		r.two.Publisher.CancelWaits()
		want(t, <-waiter, "unknown:idempotency_in_progress")
		want(t, <-lookUp, "unknown:outcome_unknown")
		if waited := time.Since(cancelled); waited > 0 {
			t.Errorf("the requests waited %v of fake time more", waited)
		}
	})
}

func TestTheReservationCoversMessagesThatWaitForAKey(t *testing.T) {
	eachStore(t, func(t *testing.T, r *rig) {
		const size = 1 << 20
		r.a.Freeze()
		begin(r.one, within(20*time.Second, msg("busy")))
		request := within(5*time.Second, msg("busy"), onB(msg("free")))
		var err error
		if request.Reservation, err = r.two.Pool.Reserve(t.Context(), topic, size, request.Deadline, false); err != nil {
			t.Fatal(err)
		}
		defer request.Reservation.Release()
		done := begin(r.two, request)
		r.Pass(time.Second)
		r.wantStored("free")
		if counted := r.two.Pool.Stats().PendingBytes; counted < size {
			t.Errorf("while the request waits, %d of its %d bytes are counted", counted, size)
		}
		want(t, <-done, "unknown:idempotency_in_progress stored")
	})
}

func TestResultsOfManyQueuedRequestsReachRedisFromBoundedGoroutines(t *testing.T) {
	run(t, simtest.Options{Topic: func(c *producerpool.TopicConfig) { c.MaxPending = 5000 }}, func(t *testing.T, r *rig) {
		const requests = 2500
		r.a.Freeze()
		var last string
		for i := range requests {
			request := within(time.Minute, msg(fmt.Sprint(i)))
			request.Queued = true
			last = want(t, r.one.Publish(request), "queued")[0].ID
		}
		r.Redis.SlowScripts(time.Millisecond)
		before := runtime.NumGoroutine()
		r.a.Thaw()
		r.Pass(time.Millisecond)
		if stored, started := len(r.Messages(topic)), runtime.NumGoroutine()-before; stored != requests || started > 2000 {
			t.Errorf("%d messages are stored, and %d goroutines write their results", stored, started)
		}
		r.Pass(10 * time.Second)
		if state := r.Redis.HGet(redisKey(last), "state"); state != "stored" || strings.Contains(r.one.Log(), "WARN") {
			t.Errorf("the last key is %q in Redis", state)
		}
	})
}
