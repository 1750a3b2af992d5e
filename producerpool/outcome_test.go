package producerpool_test

import (
	"bytes"
	"testing"
	"testing/synctest"
	"time"

	"mqgateway/internal/backend/rocketmq/wire"
	"mqgateway/internal/testkit/simtest"
	"mqgateway/internal/testkit/testcluster"
	"mqgateway/producerpool"
)

func TestRetryCarriesTheSameBytesFlagsAndID(t *testing.T) {
	for _, compression := range []producerpool.Compression{producerpool.CompressionZlib, producerpool.CompressionLZ4, producerpool.CompressionZstd} {
		run(t, 1, with(func(s *settings) { s.Compression = compression }), func(t *testing.T, r *rig) {
			var attempts []string
			refuseOnce := testcluster.Times(1, busy())
			r.a.Intercept(wire.RequestSend, func(request *testcluster.Request) testcluster.Action {
				attempts = append(attempts, request.Fields.Get(wire.SendSysFlag)+request.Fields.Get(wire.SendProperties)+string(request.Body))
				return refuseOnce(request)
			})
			m := to(0)
			m.Payload = bytes.Repeat([]byte("sixteen bytes..."), 4096)
			want(t, r.Publish(request(time.Second, m)), "stored")

			stored := r.world.Messages("orders")[0]
			unpacked, err := wire.Decompress(stored.SysFlag, stored.Body, 1<<20)
			if len(attempts) != 2 || attempts[0] != attempts[1] || len(stored.Body) > 4096 || err != nil || !bytes.Equal(unpacked, m.Payload) {
				t.Errorf("%s: %d attempts stored %d bytes that unpack to %d (%v)", compression, len(attempts), len(stored.Body), len(unpacked), err)
			}
		})
	}
}

func TestSendsThatFailedOnTimeNeverAppear(t *testing.T) {
	run(t, 1, simtest.Options{}, func(t *testing.T, r *rig) {
		r.a.Crash()
		began := time.Now()
		failing := r.beginEach(200*time.Millisecond, repeat(10, to(0))...)
		want(t, r.Publish(request(time.Second, to(1))), "stored")
		results := want(t, failing(), "broker_unreachable*10")
		if took := time.Since(began); took > 200*time.Millisecond {
			t.Errorf("they failed after %v", took)
		}
		r.world.Pass(2 * time.Second)
		if err := r.a.Start(); err != nil {
			t.Fatal(err)
		}
		r.wantSettled(append(results, want(t, r.Publish(request(5*time.Second, to(0))), "stored")...))
	})
}

func TestRefusedBatchGoesSinglyAndABadMessageFailsAlone(t *testing.T) {
	run(t, 1, simtest.Options{}, func(t *testing.T, r *rig) {
		r.a.Intercept(wire.RequestSend, func(request *testcluster.Request) testcluster.Action {
			if request.IsBatch() || string(request.Body) == "bad" {
				return testcluster.Reply(wire.ReplyMessageIllegal, "the message is illegal")
			}
			return testcluster.Pass()
		})
		want(t, r.Publish(request(time.Second, repeat(5, to(0))...)), "stored*5")

		bad := message{Key: r.keyOf(0), Payload: []byte("bad")}
		want(t, r.Publish(request(time.Second, to(0), bad, to(0), message{Key: bad.Key})), "stored broker_rejected stored predecessor_failed")
		if got := r.bodies(); got != "0 1 2 3 4 0 2" {
			t.Errorf("the broker holds %s", got)
		}
	})
}

func TestUnknownIsNotResentByDefault(t *testing.T) {
	for _, action := range []testcluster.Action{testcluster.StoreThenSilence(), testcluster.StoreThenHangUp(), testcluster.StoreThenReply(9999, "new")} {
		run(t, 1, simtest.Options{}, func(t *testing.T, r *rig) {
			r.a.Intercept(wire.RequestSend, testcluster.Times(1, action))
			got := want(t, r.Publish(request(time.Minute, to(0))), "outcome_unknown")[0]
			r.wantSettled(nil)
			if stored := r.world.Messages("orders"); got.Outcome != producerpool.Unknown || len(stored) != 1 || stored[0].ID() != got.ID {
				t.Errorf("got %+v, and the broker holds %+v", got, stored)
			}
		})
	}
}

func TestResendKeepsTheIDAndNeedsTimeLeft(t *testing.T) {
	for _, c := range []struct {
		action  testcluster.Action
		timeout time.Duration
		want    string
		copies  int
	}{
		{testcluster.StoreThenHangUp(), time.Second, "stored", 2},
		{testcluster.StoreThenSilence(), time.Minute, "stored", 2},
		{testcluster.StoreThenSilence(), 10 * time.Second, "outcome_unknown", 1},
		{testcluster.StoreThenHangUp().ReplyAfter(990 * time.Millisecond), time.Second, "outcome_unknown", 1},
	} {
		run(t, 1, with(func(s *settings) { s.OnUnknown = producerpool.OnUnknownResend }), func(t *testing.T, r *rig) {
			r.a.Intercept(wire.RequestSend, testcluster.Times(1, c.action))
			got := want(t, r.Publish(request(c.timeout, to(0))), c.want)[0]
			r.wantSettled(nil)
			if stored := r.world.Messages("orders"); len(stored) != c.copies || stored[0].ID() != got.ID || stored[c.copies-1].ID() != got.ID {
				t.Errorf("got %+v, and the broker holds %+v; want %d copies", got, stored, c.copies)
			}
		})
	}
}

func TestOnceUnknownNeverNotStored(t *testing.T) {
	for _, later := range []testcluster.Action{busy(), testcluster.Reply(wire.ReplyNoPermission, "denied")} {
		run(t, 1, with(func(s *settings) { s.OnUnknown = producerpool.OnUnknownResend }), func(t *testing.T, r *rig) {
			action := testcluster.StoreThenHangUp()
			r.a.Intercept(wire.RequestSend, func(*testcluster.Request) (now testcluster.Action) {
				now, action = action, later
				return now
			})
			want(t, r.Publish(request(time.Second, to(0))), "outcome_unknown")
		})
	}
}

func TestQueuedKeepsOrderAndCountsWhatItLoses(t *testing.T) {
	run(t, 1, simtest.Options{}, func(t *testing.T, r *rig) {
		enqueue := func(payload string) {
			queued := request(time.Second, message{Key: "key", Payload: []byte(payload)})
			queued.Queued = true
			want(t, r.Publish(queued), "queued")
			r.world.Pass(time.Millisecond / 2)
		}
		r.a.Reorder(true)
		r.b.Reorder(true)
		r.onSend(func() testcluster.Hook { return testcluster.Times(2, busy()) })
		for _, payload := range []string{"A", "B", "C", "D"} {
			enqueue(payload)
		}
		r.world.Pass(time.Second)
		r.always(busy())
		enqueue("lost")
		r.wantSettled(nil)
		if got := r.bodies(); got != "A B C D" || r.Lost() != 1 {
			t.Errorf("the brokers hold %s, and %d were counted as lost", got, r.Lost())
		}
	})
}

func TestDeadlineDoesNotFreeThePartition(t *testing.T) {
	run(t, 1, simtest.Options{}, func(t *testing.T, r *rig) {
		r.a.Intercept(wire.RequestSend, testcluster.Times(1, testcluster.Pass().After(5*time.Second)))
		first, second := to(0), to(0)
		first.Payload, second.Payload = []byte("first"), []byte("second")
		want(t, r.Publish(request(time.Second, first)), "outcome_unknown")
		want(t, r.Publish(request(10*time.Second, second)), "stored")
		if got := r.bodies(); got != "first second" {
			t.Errorf("the broker holds %s", got)
		}
	})
}

func TestDelays(t *testing.T) {
	for _, version := range []int{wire.Version533, wire.Version497} {
		simtest.Run(t, testcluster.Config{Version: version}, func(t *testing.T, w *simtest.World) {
			w.CreateTopic("orders", 1)
			r, began := &rig{Sidecar: w.Sidecar(simtest.Options{}), t: t, world: w}, time.Now()
			results := r.Publish(request(time.Second,
				message{Delay: 5 * time.Second}, message{DelayLevel: 3}, message{}, message{DeliverAt: began.Add(-time.Hour)},
				message{Delay: 7 * time.Second}, message{DeliverAt: began.Add(8 * time.Second)}))
			wantResults, wantLater := "stored*6", " 0 4 5 1"
			if version == wire.Version497 {
				wantResults, wantLater = "stored*4 unsupported_by_broker*2", " 0 1"
			}
			want(t, results, wantResults)
			if got := results[1].DeliverAt.Sub(began); got != 10*time.Second || !results[3].DeliverAt.IsZero() {
				t.Errorf("level 3 is due after %v, and a past time at %v", got, results[3].DeliverAt)
			}
			w.Pass(4 * time.Second)
			early := r.bodies()
			w.Pass(7 * time.Second)
			if len(early) != len("2 3") || r.bodies() != early+wantLater {
				t.Errorf("first %s was delivered, and in the end %s", early, r.bodies())
			}
		})
	}
}

func TestDelayBeyondAShorterRangeOfTheBrokers(t *testing.T) {
	run(t, 1, simtest.Options{}, func(t *testing.T, r *rig) {
		r.always(testcluster.Reply(wire.ReplyMessageIllegal, "timer message illegal, the delay time should not be bigger than the max delay 60000ms"))
		wantDetail(t, want(t, r.Publish(request(time.Second, message{Delay: time.Hour})), "invalid_request")[0], "60000ms", "timerMaxDelaySec")
	})
}

func TestAMessageIsInFlightUntilItsAnswerWhateverItsDeadline(t *testing.T) {
	run(t, 1, simtest.Options{}, func(t *testing.T, r *rig) {
		r.a.Intercept(wire.RequestSend, testcluster.Always(testcluster.Pass().After(5*time.Second)))
		result := r.Publish(request(time.Second, to(0)))[0]
		if ids := r.Pool.InFlightIDs("orders"); result.Outcome != producerpool.Unknown || len(ids) != 1 || ids[0] != result.ID {
			t.Errorf("after %+v, %q are in flight", result, ids)
		}
		r.world.Pass(5 * time.Second)
		if ids := append(r.Pool.InFlightIDs("orders"), r.Pool.InFlightIDs("other")...); len(ids) > 0 {
			t.Errorf("after the answer, %q are in flight", ids)
		}
	})
}

func TestBrokerThatStopsReadingIsLeftAndLaterUsedAgain(t *testing.T) {
	run(t, 1, simtest.Options{}, func(t *testing.T, r *rig) {
		results := want(t, r.Publish(request(time.Second, to(0))), "stored")
		r.a.Freeze()
		large, began := to(0), time.Now()
		large.Payload = make([]byte, 1<<20)
		results = append(results, want(t, r.Publish(request(2*time.Second, large)), "outcome_unknown")...)
		if took := time.Since(began); took != 2*time.Second {
			t.Errorf("the caller was answered after %v", took)
		}
		r.world.Pass(40 * time.Second)
		r.a.Thaw()
		results = append(results, want(t, r.Publish(request(5*time.Second, large)), "stored")...)
		synctest.Wait() // The broker has yet to notice the end of the old connection.
		if open, accepted := r.a.Connections(); open != 1 || accepted < 2 {
			t.Errorf("the broker has %d connections open, of %d ever", open, accepted)
		}
		r.wantSettled(results)
	})
}
