package producerpool_test

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"mqgateway/internal/testkit/simtest"
	"mqgateway/producerpool"
)

// reserve returns the reservation, or the code of its refusal.
func (r *rig) reserve(topic string, bytes int64) (*producerpool.Reservation, producerpool.Code) {
	reservation, err := r.Pool.Reserve(context.Background(), topic, bytes, time.Now(), false)
	if err != nil {
		return nil, producerpool.RouteError(err).Code
	}
	return reservation, ""
}

func (r *rig) wantReserve(topic string, bytes int64, want producerpool.Code) *producerpool.Reservation {
	r.t.Helper()
	reservation, got := r.reserve(topic, bytes)
	if got != want {
		r.t.Fatalf("reserving %d bytes for %q gave %q, want %q", bytes, topic, got, want)
	}
	return reservation
}

func (r *rig) freezeNameServer() { r.world.NameServers()[0].Freeze() }

func TestStalledUploadsToAnUnusedTopicLeaveMemoryToTheOthers(t *testing.T) {
	run(t, 1, simtest.Options{}, func(t *testing.T, r *rig) {
		for range 4 {
			r.reserve("unused", 16<<20-2048) // Together they would leave 4 KiB.
		}
		want(t, r.Publish(request(time.Second, message{Payload: make([]byte, 100_000)})), "stored")
	})
}

func TestATopicKeepsItsShareWhileItsRouteComesAndGoes(t *testing.T) {
	run(t, 1, simtest.Options{NoRedis: true}, func(t *testing.T, r *rig) {
		r.world.CreateTopic("later", 1)
		for _, routeKnown := range []bool{false, true} {
			if known := r.Routes.Peek("later") != nil; known != routeKnown {
				t.Fatalf("the route is known: %t", known)
			}
			held := r.wantReserve("later", 33<<20, "")
			for range 2 {
				if _, err := r.Pool.Describe(t.Context(), "later"); err != nil {
					t.Fatal(err)
				}
				want(t, []result{r.Send("later", message{})}, "memory_full")
				r.world.Pass(15 * time.Minute)
				if topics := r.Pool.Stats().Topics; len(topics) != 0 {
					t.Fatalf("the pool still has %+v", topics)
				}
				r.wantReserve("later", 1, producerpool.CodeMemoryFull)
			}
			held.Release()
			r.Store("later", "")
		}
	})
}

func TestReservationsForNoTopicHaveNoShareUntilPublished(t *testing.T) {
	run(t, 1, simtest.Options{}, func(t *testing.T, r *rig) {
		first, second := r.wantReserve("", 40<<20, ""), r.wantReserve("", 20<<20, "")
		first.Release()

		r.wantReserve("orders", 33<<20, "")
		moved := request(time.Second, message{})
		moved.Reservation = second
		want(t, r.Publish(moved), "memory_full")
	})
}

func TestAReservationCanGrowAgainAfterPublishTookItOver(t *testing.T) {
	run(t, 1, simtest.Options{}, func(t *testing.T, r *rig) {
		taken := request(time.Second, message{})
		taken.Reservation = r.wantReserve("orders", 100, "")
		results := want(t, r.Publish(taken), "stored")
		if err := taken.Reservation.Grow(33 << 20); err != nil {
			t.Fatal(err)
		}
		r.wantReserve("orders", 1, producerpool.CodeMemoryFull)
		taken.Reservation.Release()
		r.wantSettled(results)
	})
}

func TestNoShareOutlivesItsLastReservation(t *testing.T) {
	run(t, 1, simtest.Options{NoAutoCreate: true, NoRedis: true}, func(t *testing.T, r *rig) {
		r.world.Pass(15 * time.Minute)
		before := r.Pool.Shares()
		var callers sync.WaitGroup
		for range 8 {
			callers.Go(func() {
				for i := range 2000 {
					reservation, _ := r.reserve(fmt.Sprint("name-", i%50), int64(i%3)*(40<<20))
					reservation.Release()
				}
			})
		}
		callers.Wait()
		want(t, []result{r.Send("absent", message{})}, "topic_not_found")
		r.Store("orders", "")
		r.world.Pass(15 * time.Minute)
		if after := r.Pool.Shares(); after != before || r.Pool.Stats().PendingBytes != 0 {
			t.Errorf("%d shares became %d, and the stats are %+v", before, after, r.Pool.Stats())
		}
	})
}

func TestMessagesCountWhileTheyWaitForARoute(t *testing.T) {
	run(t, 1, simtest.Options{}, func(t *testing.T, r *rig) {
		r.freezeNameServer()
		waiting := request(time.Second, repeat(1000, message{})...)
		waiting.Topic = "unused"
		results := r.begin(waiting)
		if held := r.Pool.Stats().PendingBytes; held < 1000*512 {
			t.Errorf("1000 waiting messages count as %d bytes", held)
		}
		r.wantSettled(want(t, results(), "nameserver_unreachable*1000"))
	})
}

func TestEveryWaitEndsAtTheDeadlineAndAtClose(t *testing.T) {
	publish := func(r *rig, topic string, deadline time.Time) error {
		_, err := r.Pool.Publish(context.Background(), &producerpool.Request{
			Topic: topic, Messages: []message{{Payload: []byte("x")}}, Deadline: deadline, Wait: true,
		})
		return err
	}
	for name, c := range map[string]struct {
		wait       func(r *rig, deadline time.Time) error
		atDeadline producerpool.Code
	}{
		"route":             {func(r *rig, deadline time.Time) error { return publish(r, "unused", deadline) }, producerpool.CodeNameServerUnreachable},
		"memory in Publish": {func(r *rig, deadline time.Time) error { return publish(r, "orders", deadline) }, producerpool.CodeMemoryFull},
		"memory in Reserve": {func(r *rig, deadline time.Time) error {
			_, err := r.Pool.Reserve(context.Background(), "orders", 1, deadline, true)
			return err
		}, producerpool.CodeMemoryFull},
	} {
		t.Run(name, func(t *testing.T) {
			run(t, 1, simtest.Options{}, func(t *testing.T, r *rig) {
				r.freezeNameServer()
				r.wantReserve("orders", 33<<20, "")
				deadline := time.Now().Add(300 * time.Millisecond)
				if err := c.wait(r, deadline); err == nil || producerpool.RouteError(err).Code != c.atDeadline || !time.Now().Equal(deadline) {
					t.Errorf("got %v, %v after the deadline", err, time.Since(deadline))
				}

				ended := make(chan error)
				go func() { ended <- c.wait(r, time.Now().Add(time.Hour)) }()
				synctest.Wait()
				closedAt := time.Now()
				err := errors.Join(r.Pool.Close(t.Context()), <-ended)
				if err == nil || producerpool.RouteError(err).Code != producerpool.CodeShuttingDown || !time.Now().Equal(closedAt) {
					t.Errorf("got %v, %v after Close", err, time.Since(closedAt))
				}
			})
		})
	}
}

func TestMessagesThatFailAlikeShareOneError(t *testing.T) {
	run(t, 2, with(func(s *settings) { s.MaxPending = 100 }), func(t *testing.T, r *rig) {
		r.a.Freeze()
		var messages []message
		for i := range 1000 {
			messages = append(messages, message{Key: fmt.Sprint(i)})
		}
		copies, texts := map[*producerpool.Error]bool{}, map[producerpool.Error]bool{}
		for _, got := range r.Publish(request(time.Second, messages...)) {
			if got.Err != nil {
				copies[got.Err], texts[*got.Err] = true, true
			}
		}
		if len(copies) == 0 || len(copies) != len(texts) {
			t.Errorf("%d errors have %d copies", len(texts), len(copies))
		}
	})
}

func TestAnIdleTopicKeepsNoBuffers(t *testing.T) {
	run(t, 1, simtest.Options{}, func(t *testing.T, r *rig) {
		want(t, r.Publish(request(time.Second, repeat(1000, to(0))...)), "stored*1000")
		if r.Pool.BufferSlots("orders") < 500 {
			t.Fatal("the burst made no large buffer")
		}
		if r.world.Pass(time.Second); r.Pool.BufferSlots("orders") != 0 {
			t.Errorf("%d slots are kept", r.Pool.BufferSlots("orders"))
		}
	})
}
