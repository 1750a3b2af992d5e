package idempotency_test

import (
	"strings"
	"testing"
	"time"

	"mqgateway/internal/backend/rocketmq/wire"
	"mqgateway/internal/idempotency"
	"mqgateway/internal/testkit/simtest"
	"mqgateway/internal/testkit/testcluster"
	"mqgateway/producerpool"
)

const unknown = "unknown:outcome_unknown"

func wantUnsure(t *testing.T, results []result, cause string) {
	t.Helper()
	if detail := want(t, results, unknown)[0].Err.Detail; !strings.Contains(detail, cause) {
		t.Fatalf("%q does not mention %q", detail, cause)
	}
}

func TestAfterUnknownAStoredMessageIsFound(t *testing.T) {
	eachStore(t, func(t *testing.T, r *rig) {
		want(t, send(r.one, plain("w")), "stored")
		r.endUnknown(testcluster.StoreThenHangUp(), msg("x"))
		r.b.Freeze() // One broker's yes is enough.
		if got := want(t, send(r.two, msg("x")), "replayed")[0]; got.Broker != "broker-a" || got.Partition != 0 || got.Offset != 1 {
			t.Errorf("got %+v", got)
		}
		r.a.Freeze()
		want(t, send(r.one, msg("x")), "replayed")
		r.wantStored("w x")
	})
}

func TestAfterUnknownALostMessageIsResentInOrder(t *testing.T) {
	eachStore(t, func(t *testing.T, r *rig) {
		r.endUnknown(testcluster.HangUp(), msg("x"))
		want(t, send(r.two, msg("x"), msg("y")), "stored stored")
		want(t, send(r.one, msg("x")), "replayed")
		r.wantStored("x y")
	})
}

func TestShortRetriesAddUpToAnAnswer(t *testing.T) {
	eachStore(t, func(t *testing.T, r *rig) {
		r.endUnknown(testcluster.HangUp(), msg("x"))
		wantUnsure(t, r.two.Publish(within(200*time.Millisecond, msg("x"))), "indexing")
		r.Pass(2 * time.Second)
		want(t, r.one.Publish(within(200*time.Millisecond, msg("x"))), "stored")
	})
}

func TestAFrozenBrokerGetsNoSecondCopy(t *testing.T) {
	eachStore(t, func(t *testing.T, r *rig) {
		r.a.Freeze()
		want(t, r.one.Publish(within(time.Second, msg("x"))), unknown)
		wantUnsure(t, send(r.two, msg("x")), "broker-a")
		want(t, send(r.two, msg("x"), msg("y"), onB(msg("z"))), unknown+" not_stored:predecessor_failed stored")
		// Once awake, it answers the query before it gets to the send.
		r.nextSend(testcluster.Pass().After(1500 * time.Millisecond))
		retry := begin(r.two, within(10*time.Second, msg("x")))
		r.Pass(3 * time.Second)
		r.a.Thaw()
		want(t, <-retry, "replayed")
		r.Pass(time.Minute)
		r.wantStored("z x")
	})
}

func TestAnAttemptStillOnTheWireIsNotOvertaken(t *testing.T) {
	run(t, simtest.Options{}, func(t *testing.T, r *rig) {
		r.endUnknown(testcluster.Pass().After(15*time.Second), msg("x"))
		wantUnsure(t, send(r.one, msg("x")), "yet to answer")
		want(t, send(r.one, msg("x")), "replayed")
		r.wantStored("x")
	})
}

func TestNothingIsSentUnlessEveryBrokerAnswers(t *testing.T) {
	denied := testcluster.Always(testcluster.Reply(wire.ReplyNoPermission, "no right to pull"))
	for cause, fault := range map[string]func(*rig){
		"no right to pull": func(r *rig) { r.b.Intercept(wire.RequestQueryMessage, denied) },
		"at broker-b":      func(r *rig) { r.b.Crash() },
		"broker-a may have it": func(r *rig) {
			r.a.Stop()
			r.Pass(7 * time.Minute) // It has left the layout too.
		},
	} {
		run(t, simtest.Options{}, func(t *testing.T, r *rig) {
			r.endUnknown(testcluster.HangUp(), msg("x"))
			fault(r)
			wantUnsure(t, send(r.two, msg("x")), cause)
			r.wantStored("")
		})
	}
}

func TestResendGoesAheadOnlyIfTheBrokersCannotTell(t *testing.T) {
	run(t, simtest.Options{}, func(t *testing.T, r *rig) {
		resender := r.Sidecar(simtest.Options{Topic: func(c *producerpool.TopicConfig) { c.OnUnknown = producerpool.OnUnknownResend }})
		r.endUnknown(testcluster.StoreThenHangUp(), msg("x"))
		r.endUnknown(testcluster.StoreThenHangUp(), msg("y"))
		want(t, send(resender, msg("x")), "replayed")
		r.a.Intercept(wire.RequestQueryMessage, testcluster.Always(testcluster.Silence()))
		want(t, send(resender, msg("y")), "stored")
		r.wantStored("x y y")
	})
}

func TestAKeyOnceUnknownIsNeverFreedOrNotStored(t *testing.T) {
	eachStore(t, func(t *testing.T, r *rig) {
		r.endUnknown(testcluster.HangUp(), msg("x"))
		want(t, send(r.two, altered("x")), "unknown:idempotency_mismatch")
		r.nextSend(rejection())
		wantUnsure(t, send(r.two, msg("x")), "illegal")

		want(t, send(r.one, msg("w")), "stored")
		want(t, send(r.two, altered("w"), msg("x")), "not_stored:idempotency_mismatch "+unknown)
		if _, err := r.two.Routes.Pause(t.Context(), topic, time.Minute); err != nil {
			t.Fatal(err)
		}
		wantUnsure(t, send(r.two, msg("x")), "paused")
		want(t, send(r.one, altered("x")), "unknown:idempotency_mismatch")
		r.wantStored("w")
	})
}

func TestADelayedMessageIsAwaitedUntilItIsDue(t *testing.T) {
	shortWindow := func(c *idempotency.Config) { c.Window = func(string) time.Duration { return 20 * time.Second } }
	run(t, simtest.Options{Idempotency: shortWindow}, func(t *testing.T, r *rig) {
		kept, lost := msg("kept"), msg("lost")
		kept.Delay, lost.DelayLevel = time.Minute, 5 // Both outlast the window.
		r.endUnknown(testcluster.StoreThenHangUp(), kept)
		r.endUnknown(testcluster.HangUp(), lost)
		wantUnsure(t, send(r.two, lost), "delayed")
		r.age(50 * time.Second)
		wantUnsure(t, send(r.two, kept), "delayed")
		r.age(20 * time.Second)
		want(t, send(r.two, kept, lost), "replayed stored")
		r.Pass(61 * time.Second)
		r.wantStored("kept lost")
	})
}

func TestAnEarlierWindowsCopyIsNotTakenForThisOne(t *testing.T) {
	eachStore(t, func(t *testing.T, r *rig) {
		want(t, send(r.one, msg("x")), "stored")
		r.age(10*time.Minute + time.Second)
		r.endUnknown(testcluster.HangUp(), msg("x"))
		want(t, send(r.two, msg("x")), "stored")
		r.wantStored("x x")
	})
}

func TestTheClaimOfADeadSidecarExpiresAndCountsAsUnknown(t *testing.T) {
	for outcome, action := range map[string]testcluster.Action{"replayed": testcluster.StoreThenSilence(), "stored": testcluster.Silence()} {
		run(t, simtest.Options{}, func(t *testing.T, r *rig) {
			r.nextSend(action)
			dying := begin(r.one, within(3*time.Second, msg("x")))
			_ = r.one.Redis.Close() // It cannot record its result.
			r.one.Stop()
			<-dying
			want(t, r.two.Publish(within(time.Second, msg("x"))), "unknown:idempotency_in_progress")
			want(t, send(r.two, altered("x")), "unknown:idempotency_mismatch")
			want(t, send(r.two, msg("x")), outcome)
			r.wantStored("x")
		})
	}
}

func TestADeadSidecarsClaimNamesItsBrokers(t *testing.T) {
	run(t, simtest.Options{}, func(t *testing.T, r *rig) {
		r.nextSend(testcluster.StoreThenSilence())
		cold := r.Sidecar(simtest.Options{})
		dying := begin(cold, within(3*time.Second, msg("x")))
		_ = cold.Redis.Close()
		cold.Stop()
		<-dying
		r.a.Stop()
		r.Pass(7 * time.Minute) // It has left the layout too.
		wantUnsure(t, send(r.two, msg("x")), "broker-a may have it")
		r.wantStored("x")
	})
}

func TestLookUpsFromBeforeAnAttemptThatRedisMissedDoNotCount(t *testing.T) {
	run(t, simtest.Options{}, func(t *testing.T, r *rig) {
		r.endUnknown(testcluster.HangUp(), msg("x"))
		wantUnsure(t, r.one.Publish(within(200*time.Millisecond, msg("x"))), "indexing")
		r.Redis.Freeze()
		r.Pass(3 * time.Second)
		r.endUnknown(testcluster.HangUp(), msg("x"))
		r.Redis.Thaw()
		r.Pass(3 * time.Second)
		wantUnsure(t, r.one.Publish(within(200*time.Millisecond, msg("x"))), "indexing")
		want(t, send(r.two, msg("x")), "stored")
	})
}

func TestWithoutAFinderAnUnknownKeyIsSentAgainOnlyWithResend(t *testing.T) {
	for onUnknown, expected := range map[producerpool.OnUnknown]string{
		producerpool.OnUnknownFail: "unknown:outcome_unknown", producerpool.OnUnknownResend: "stored",
	} {
		options := simtest.Options{
			Idempotency: func(c *idempotency.Config) { c.Finder = nil },
			Topic:       func(c *producerpool.TopicConfig) { c.OnUnknown = onUnknown },
		}
		run(t, options, func(t *testing.T, r *rig) {
			r.a.Intercept(wire.RequestSend, testcluster.Always(testcluster.HangUp()))
			want(t, r.one.Publish(within(time.Second, msg("x"))), "unknown:outcome_unknown")
			r.a.Intercept(wire.RequestSend, nil)
			if got := want(t, send(r.two, msg("x")), expected)[0]; got.Err != nil && !strings.Contains(got.Err.Detail, "cannot look messages up") {
				t.Errorf("the repeat got %v", got.Err)
			}
		})
	}
}
