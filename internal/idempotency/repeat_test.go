package idempotency_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"mqgateway/internal/backend/rocketmq/wire"
	"mqgateway/internal/idempotency"
	"mqgateway/internal/testkit/simtest"
	"mqgateway/internal/testkit/testcluster"
	"mqgateway/producerpool"
)

func TestARepeatGetsTheFirstResultUntilTheWindowEnds(t *testing.T) {
	eachStore(t, func(t *testing.T, r *rig) {
		delayed := onB(msg("later"))
		delayed.Delay = time.Hour
		r.nextSend(testcluster.StoreThenReply(wire.ReplyFlushDiskTimeout, ""))
		first := want(t, send(r.one, msg("x"), msg("y"), delayed), "stored stored stored")
		r.age(9 * time.Minute)
		for i, again := range want(t, send(r.two, msg("x"), msg("y"), delayed), "replayed replayed replayed") {
			first[i].Replayed, first[i].DeliverAt = true, first[i].DeliverAt.Truncate(time.Millisecond)
			if fmt.Sprint(again) != fmt.Sprint(first[i]) {
				t.Errorf("got %+v, want %+v", again, first[i])
			}
		}
		r.age(61 * time.Second)
		want(t, send(r.two, altered("x")), "stored")
		r.wantStored("x y altered")
	})
}

func TestAKeyBelongsToOneTopicPayloadAndKey(t *testing.T) {
	eachStore(t, func(t *testing.T, r *rig) {
		m := message{IdempotencyKey: "x", Key: "ab", Payload: []byte("c")}
		want(t, send(r.one, m), "stored")
		for _, other := range [][2]string{{"ab", "d"}, {"a", "c"}, {"", "c"}, {"a", "bc"}} {
			want(t, send(r.two, message{IdempotencyKey: "x", Key: other[0], Payload: []byte(other[1])}), "not_stored:idempotency_mismatch")
		}
		m.Tag = "another"
		want(t, send(r.two, m), "replayed")
		want(t, []result{r.two.Send("other", m)}, "stored")
		r.wantStored("c")
	})
}

func TestNotStoredFreesTheKey(t *testing.T) {
	eachStore(t, func(t *testing.T, r *rig) {
		r.nextSend(rejection())
		want(t, send(r.one, msg("x")), "not_stored:broker_rejected")
		_, err := r.one.Publisher.Publish(t.Context(), within(0, msg("x")))
		if refusal, _ := errors.AsType[*producerpool.Error](err); refusal == nil || refusal.Code != producerpool.CodeDeadlineExceeded {
			t.Fatalf("the refusal of a whole request is %v", err)
		}
		want(t, send(r.two, altered("x")), "stored")
	})
}

func TestConcurrentRepeatsStoreOneMessage(t *testing.T) {
	eachStore(t, func(t *testing.T, r *rig) {
		r.nextSend(testcluster.Pass().After(time.Second))
		first := begin(r.one, within(5*time.Second, msg("x")))
		var repeats []<-chan []result
		for i := range 19 {
			repeats = append(repeats, begin([]*simtest.Sidecar{r.one, r.two}[i%2], within(5*time.Second, msg("x"))))
		}
		other := begin(r.two, within(5*time.Second, altered("x")))
		want(t, r.two.Publish(within(500*time.Millisecond, msg("x"), msg("y"), onB(msg("z")))),
			"unknown:idempotency_in_progress not_stored:predecessor_failed stored")
		want(t, <-first, "stored")
		for _, repeat := range repeats {
			want(t, <-repeat, "replayed")
		}
		want(t, <-other, "not_stored:idempotency_mismatch")
		want(t, send(r.one, msg("y")), "stored")
		r.wantStored("z x y")
	})
}

func TestAWaiterSendsInOrderIfTheFirstFails(t *testing.T) {
	eachStore(t, func(t *testing.T, r *rig) {
		r.nextSend(rejection().After(time.Second))
		first := begin(r.one, within(5*time.Second, msg("x")))
		want(t, send(r.two, msg("w"), msg("x"), plain("y"), msg("z")), "stored stored stored stored")
		want(t, <-first, "not_stored:broker_rejected")
		r.wantStored("w x y z")
	})
}

func TestAWaiterWhoseCallerLeavesStopsWaiting(t *testing.T) {
	eachStore(t, func(t *testing.T, r *rig) {
		r.nextSend(testcluster.Pass().After(5 * time.Second))
		first := begin(r.one, within(time.Minute, msg("x")))
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		results, _ := r.two.Publisher.Publish(ctx, within(time.Minute, msg("x")))
		want(t, results, "unknown:idempotency_in_progress")
		want(t, <-first, "stored")
	})
}

func TestRepeatsInsideOneRequest(t *testing.T) {
	eachStore(t, func(t *testing.T, r *rig) {
		want(t, send(r.one, msg("x"), msg("x"), msg("y"), altered("x"), plain("z"), msg("y"), onB(msg("x"))),
			"stored replayed stored not_stored:idempotency_mismatch not_stored:predecessor_failed replayed replayed")
		r.nextSend(rejection())
		want(t, send(r.two, msg("v"), msg("v")), "not_stored:broker_rejected not_stored:broker_rejected")
		r.wantStored("x y")
	})
}

func TestOverlappingBatchesDoNotDeadlock(t *testing.T) {
	run(t, simtest.Options{}, func(t *testing.T, r *rig) {
		var forward []message
		for i := range 40 {
			forward = append(forward, msg(fmt.Sprint(i)))
		}
		backward := slices.Clone(forward)
		slices.Reverse(backward)
		// While both ends are taken, each batch can claim what the other needs.
		r.nextSend(rejection().After(time.Second))
		r.b.Intercept(wire.RequestSend, testcluster.Times(1, rejection().After(time.Second)))
		third := r.Sidecar(simtest.Options{})
		ends := begin(third, within(time.Minute, forward[0], onB(backward[0])))
		began := time.Now()
		one, two := begin(r.one, within(time.Minute, forward...)), begin(r.two, within(time.Minute, backward...))
		<-ends
		for _, got := range append(<-one, <-two...) {
			if got.Outcome != producerpool.Stored {
				t.Fatalf("got %+v: %v", got, got.Err)
			}
		}
		if stored, took := len(r.Messages(topic)), time.Since(began); stored != 40 || took > 3*time.Second {
			t.Errorf("%d messages were stored in %v of fake time", stored, took)
		}
	})
}

func TestABatchOfAThousandKeys(t *testing.T) {
	run(t, simtest.Options{}, func(t *testing.T, r *rig) {
		var batch []message
		for i := range 1000 {
			batch = append(batch, msg(fmt.Sprint(i)))
		}
		want(t, send(r.one, batch...), strings.Repeat("stored ", 1000))
		for i, got := range want(t, send(r.two, batch...), strings.Repeat("replayed ", 1000)) {
			if got.Offset != int64(i) {
				t.Fatalf("message %d is at %d", i, got.Offset)
			}
		}
	})
}

func TestQueuedRequestsRecordTheirFinalResults(t *testing.T) {
	eachStore(t, func(t *testing.T, r *rig) {
		settled := make(chan []result, 1)
		queued := func(s *simtest.Sidecar, messages ...message) []result {
			return s.Publish(&request{Topic: topic, Messages: messages, Queued: true, Settled: func(final []result) { settled <- final }})
		}
		r.nextSend(rejection().After(time.Second))
		want(t, queued(r.one, msg("x")), "queued")
		want(t, <-settled, "not_stored:broker_rejected")

		r.nextSend(testcluster.Pass().After(time.Second))
		want(t, queued(r.two, msg("x")), "queued")
		want(t, send(r.one, msg("x")), "replayed")
		want(t, <-settled, "stored")

		want(t, queued(r.two, msg("x"), msg("y"), msg("y")), "replayed queued replayed")
		want(t, <-settled, "replayed stored replayed")
		want(t, queued(r.one, msg("y")), "replayed")
		want(t, <-settled, "replayed")
		r.wantStored("x y")
	})
}

func TestOnlyFailuresThatThePoolMissedAreReported(t *testing.T) {
	var reported []result
	options := simtest.Options{Idempotency: func(c *idempotency.Config) {
		c.OnFailed = func(report producerpool.Report) { reported = append(reported, report.Results...) }
	}}
	run(t, options, func(t *testing.T, r *rig) {
		want(t, send(r.one, msg("x")), "stored")
		r.b.Intercept(wire.RequestSend, testcluster.Always(rejection()))
		send(r.one, msg("x"), altered("x"), msg("y"), onB(msg("z")))
		want(t, r.one.Publish(within(0, msg("x"), msg("y"))), "replayed not_stored:deadline_exceeded")
		want(t, reported, "not_stored:idempotency_mismatch not_stored:predecessor_failed not_stored:deadline_exceeded")
	})
}

func TestARequestWithoutKeysAllocatesNoMoreThanInThePool(t *testing.T) {
	run(t, simtest.Options{NoRedis: true}, func(t *testing.T, r *rig) {
		// The pool refuses this before any goroutine of its own has work.
		refused := &request{Topic: topic, Messages: []message{{Payload: []byte("x"), Key: "k", HasPartition: true}}}
		count := func(publish func(context.Context, *request) ([]result, error)) float64 {
			return testing.AllocsPerRun(100, func() { _, _ = publish(t.Context(), refused) })
		}
		if direct, through := count(r.one.Pool.Publish), count(r.one.Publisher.Publish); through != direct {
			t.Errorf("%v allocations, against %v", through, direct)
		}
	})
}
