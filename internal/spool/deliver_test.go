package spool_test

import (
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"mqgateway/internal/backend/rocketmq/wire"
	"mqgateway/internal/testkit/testcluster"
	"mqgateway/producerpool"
)

func TestAMessageArrivesAsIfItHadBeenSentDirectly(t *testing.T) {
	run(t, testcluster.Config{}, func(t *testing.T, r *rig) {
		m := message{
			Payload: []byte("\x00\xff東京\n"), Key: "order 7", Tag: "paid", LookupKeys: []string{"a", "b"},
			Properties: []producerpool.Property{{Name: "region", Value: "eu"}, {Name: "tier", Value: strings.Repeat("g", 300)}},
		}
		r.start()
		r.Send("orders", m)
		r.crashBrokers()
		id := r.spool("orders", m)[0]
		r.reboot()
		r.startBrokers()
		r.settle()
		got := r.delivered("orders")
		if len(got) != 2 || got[1].ID() != id {
			t.Fatalf("got %+v, want a second message with the id %s", got, id)
		}
		for _, name := range []string{wire.PropertyID, "GATEWAY_LAYOUT"} {
			got[0].Properties[name] = got[1].Properties[name]
		}
		if !maps.Equal(got[0].Properties, got[1].Properties) || string(got[0].Body) != string(got[1].Body) || got[0].Queue != got[1].Queue || got[0].Broker != got[1].Broker {
			t.Errorf("sent directly it is\n%+v\nand spooled\n%+v", got[0], got[1])
		}
	})
}

func TestAcceptingNeedsNoServer(t *testing.T) {
	for name, fault := range map[string]func(*testcluster.Server){"dead": (*testcluster.Server).Crash, "frozen": (*testcluster.Server).Freeze} {
		t.Run(name, func(t *testing.T) {
			run(t, testcluster.Config{}, func(t *testing.T, r *rig) {
				servers := []*testcluster.Server{&r.world.NameServers()[0].Server, &r.world.Brokers()[0].Server, &r.world.Brokers()[1].Server}
				for _, server := range servers {
					fault(server)
				}
				r.start()
				began := time.Now()
				for _, payload := range numbered("m", 20, 0) {
					r.spool("orders", texts("k", payload)...)
				}
				if waited := time.Since(began); waited > 50*time.Millisecond {
					t.Errorf("20 requests waited for %v", waited)
				}
				r.world.Pass(time.Hour)
				if stats := r.Spool.Stats().Topics[0]; stats.Messages != 20 || !stats.Stalled || stats.Oldest < time.Hour || stats.LastError == nil {
					t.Errorf("after an hour it has %+v", stats)
				}
				for _, server := range servers {
					server.Crash()
					if err := server.Start(); err != nil {
						t.Fatal(err)
					}
				}
				r.settle()
				r.expectPayloads("orders", numbered("m", 20, 0)...)
				if log := r.Log(); strings.Count(log, "cannot deliver") != 1 || strings.Count(log, "has delivered its backlog") != 1 {
					t.Error("the outage and its end should each be logged once")
				}
				if stats := r.Pool.Stats(); stats.Failed != 0 || stats.Topics[0].NotStored != 0 || stats.Topics[0].Stored != 20 {
					t.Errorf("retries count as failures: %+v", stats)
				}
			})
		})
	}
}

func TestAMissingOrPausedTopicIsRetried(t *testing.T) {
	run(t, testcluster.Config{}, func(t *testing.T, r *rig) {
		r.world.NameServers()[0].Crash()
		r.start()
		r.spool("later", texts("k", "a")...)
		if err := r.world.NameServers()[0].Start(); err != nil {
			t.Fatal(err)
		}
		r.settle()
		expectRefusal(t, r.try("later", texts("k", "b")...)[0], producerpool.NotStored, "topic_not_found")
		expectRefusal(t, r.try("never", texts("k", "b")...)[0], producerpool.NotStored, "topic_not_found")
		r.world.CreateTopic("later", 1)
		r.settle()
		if _, err := r.Routes.Pause(t.Context(), "later", time.Minute); err != nil {
			t.Fatal(err)
		}
		r.spool("later", texts("k", "c")...)
		r.settle()
		r.expectPayloads("later", "a")
		r.world.Pass(time.Minute)
		r.expectPayloads("later", "a", "c")
	})
}

func TestAKeyedMessageDoesNotOvertakeTheSpool(t *testing.T) {
	run(t, testcluster.Config{}, func(t *testing.T, r *rig) {
		r.start()
		key := r.keyOn("broker-a")
		r.world.Broker("broker-a").Crash()
		r.spool("orders", texts(key, "A", "B")...)
		r.world.Pass(5 * time.Second)

		began := time.Now()
		rejected := r.Publish(&producerpool.Request{Topic: "orders", Messages: texts(key, "rejected"), WhenDown: producerpool.WhenDownReject})
		expectRefusal(t, rejected[0], producerpool.NotStored, "behind_spool")
		r.Store("orders", "")
		r.Send("logs", message{Partition: 2, HasPartition: true})
		if time.Since(began) > 0 {
			t.Errorf("those that need not wait took %v", time.Since(began))
		}
		queued := r.Publish(&producerpool.Request{Topic: "orders", Messages: texts(key, "late"), Queued: true})
		expectRefusal(t, queued[0], producerpool.NotStored, "behind_spool")

		r.startBrokers()
		if got := r.Send("orders", texts(key, "C")[0]); got.Err != nil {
			t.Error(got.Err)
		}
		r.expectPayloads("orders", "payload", "A", "B", "C")
	})
}

func TestKeylessMessagesGoToALiveBroker(t *testing.T) {
	run(t, testcluster.Config{}, func(t *testing.T, r *rig) {
		r.start()
		key := r.keyOn("broker-a")
		r.world.Broker("broker-a").Crash()
		r.spool("orders", texts("", numbered("free", 5000, 0)...)...)
		r.spool("orders", append(texts(key, "held"), texts("", "behind it")...)...)
		r.world.Pass(time.Second)
		if got := len(r.delivered("orders")); got != 5001 || r.Spool.Describe("orders").Messages != 1 {
			t.Errorf("%d messages were stored, and it has %+v", got, r.Spool.Describe("orders"))
		}
		r.reboot()
		r.startBrokers()
		r.settle()
		if got := r.payloads("orders"); len(got) != 5002 || got[5001] != "held" {
			t.Errorf("%d messages were stored", len(got))
		}
	})
}

func TestAnUnknownAttemptIsRepeatedUnderItsID(t *testing.T) {
	for key, copies := range map[string]int{"": 2, "idempotent": 1} {
		run(t, testcluster.Config{}, func(t *testing.T, r *rig) {
			r.world.Broker("broker-a").Intercept(wire.RequestSend, testcluster.Times(1, testcluster.StoreThenHangUp()))
			r.start()
			id := r.spool("orders", message{Payload: []byte("A"), HasPartition: true, IdempotencyKey: key})[0]
			r.spool("orders", message{Payload: []byte("B"), HasPartition: true})
			r.settle()
			got := slices.DeleteFunc(r.delivered("orders"), func(m testcluster.Stored) bool { return m.ID() != id })
			if all := r.payloads("orders"); len(got) != copies || all[0] != "A" || all[len(all)-1] != "B" || !r.Logged("sent again", id) {
				t.Errorf("with the idempotency key %q it stored %q, %d under the id", key, all, len(got))
			}
		})
	}
}

func TestEndlessUnknownOutcomesStoreFewCopies(t *testing.T) {
	run(t, testcluster.Config{}, func(t *testing.T, r *rig) {
		r.start()
		key := r.keyOn("broker-a")
		r.Store("orders", key) // From now on its messages share a batch.
		r.world.Broker("broker-a").Intercept(wire.RequestSend, testcluster.Always(testcluster.StoreThenReply(999, "")))
		r.spool("orders", texts(key, numbered("m", 10, 0)...)...)
		r.world.Pass(10 * time.Minute)
		r.world.Broker("broker-a").Intercept(wire.RequestSend, nil)
		r.world.Pass(30 * time.Second)
		if got := r.payloads("orders"); len(got) > 70 || got[len(got)-1] != "m9" || r.Spool.Describe("orders").Messages > 0 {
			t.Errorf("10 messages were stored as %q", got)
		}
	})
}

func TestRequestsThatWaitForTheBacklogDoNotStarveIt(t *testing.T) {
	run(t, testcluster.Config{}, func(t *testing.T, r *rig) {
		r.crashBrokers()
		r.start()
		r.spool("orders", texts("k", "A")...)
		for { // Such requests hold their topic's whole share.
			held, err := r.Pool.Reserve(t.Context(), "orders", 1<<20, time.Now(), false)
			if err != nil {
				break
			}
			defer held.Release()
		}
		r.startBrokers()
		r.world.Pass(2 * time.Second)
		r.expectPayloads("orders", "A")
	})
}

func TestIdempotencyKeysAreJudgedAtDelivery(t *testing.T) {
	run(t, testcluster.Config{}, func(t *testing.T, r *rig) {
		r.options.NoRedis = false
		r.crashBrokers()
		r.start()
		once := func(payload string) string {
			return r.spool("orders", message{Payload: []byte(payload), Key: "k", IdempotencyKey: "once"})[0]
		}
		first := once("A")
		r.world.Pass(time.Hour) // The window has not begun.
		if again, other := once("A"), once("another payload"); again != first || other != first {
			t.Errorf("one key gave the ids %s, %s and %s", first, again, other)
		}
		r.spool("orders", texts("k", "B")...)
		r.startBrokers()
		r.settle()
		r.reboot()
		once("A")
		r.settle()
		r.expectPayloads("orders", "A", "B")
		if dead := r.deadLetters("orders"); !slices.Equal(dead, []string{"another payload"}) {
			t.Errorf("the dead letters are %q", dead)
		}
	})
}

func TestDeadLettersHoldUpNothing(t *testing.T) {
	run(t, testcluster.Config{}, func(t *testing.T, r *rig) {
		r.world.NameServers()[0].Crash()
		r.start()
		r.spool("orders", texts("k", slices.Concat([]string{"A"}, numbered("poison", 300, 0), []string{"B"})...)...)
		r.spool("orders", message{Payload: []byte("no such partition"), Partition: 99, HasPartition: true}, texts("k", "C")[0])
		if err := r.world.NameServers()[0].Start(); err != nil {
			t.Fatal(err)
		}
		r.world.Pass(2 * time.Second)
		r.expectPayloads("orders", "A", "B", "C")
		r.world.Pass(6 * time.Minute) // The partition's broker could have been about to come back.
		if got := r.Spool.Describe("orders"); got.DeadLetters != 301 || got.Messages != 0 || !r.Logged("refused for good", "first_id") {
			t.Errorf("it has %+v", got)
		}
		r.reboot()
		r.settle()
		if got := r.Spool.Describe("orders"); got.DeadLetters != 301 || len(r.deadLetters("orders")) != 301 {
			t.Errorf("after a restart it has %+v", got)
		}
	})
}

func TestARefusalAfterAnUnknownAttemptIsADeadLetterToo(t *testing.T) {
	run(t, testcluster.Config{}, func(t *testing.T, r *rig) {
		lost := testcluster.Times(1, testcluster.HangUp())
		r.world.Broker("broker-a").Intercept(wire.RequestSend, func(request *testcluster.Request) testcluster.Action {
			if action := lost(request); r.world.Broker("broker-a").Requests(wire.RequestSend) <= 1 {
				return action
			}
			return refusePoison(request)
		})
		r.start()
		r.spool("orders", message{Payload: []byte("poison"), HasPartition: true, IdempotencyKey: "once"})
		r.settle()
		if got := r.Spool.Describe("orders"); got.DeadLetters != 1 || got.Messages != 0 {
			t.Errorf("it has %+v", got)
		}
	})
}

func TestWhatAnOperatorCanFixIsRetried(t *testing.T) {
	run(t, testcluster.Config{}, func(t *testing.T, r *rig) {
		r.options.KeyHold, r.options.Refresh = new(time.Second), time.Second
		r.start()
		r.keyOn("broker-b")
		r.world.Broker("broker-b").Intercept(wire.RequestSend, testcluster.Always(testcluster.Reply(wire.ReplyNoPermission, "No accessKey is configured")))
		r.spool("orders", message{Payload: []byte("A"), Partition: 3, HasPartition: true})
		r.settle()
		if got := r.Spool.Describe("orders"); got.Messages != 1 || got.LastError.Code != "broker_denied" {
			t.Errorf("it has %+v", got)
		}
		for _, code := range []int{wire.ReplyNotSupported, wire.ReplyGroupNotExist} {
			r.world.Broker("broker-b").Intercept(wire.RequestSend, testcluster.Always(testcluster.Reply(code, "")))
			r.settle()
		}
		r.world.Broker("broker-b").Stop() // Its partitions leave the layout.
		r.world.Broker("broker-b").Intercept(wire.RequestSend, nil)
		r.settle()
		r.startBrokers()
		r.settle()
		r.expectPayloads("orders", "A")
	})
}

func TestADelayCountsFromAcceptance(t *testing.T) {
	for name, c := range map[string]struct {
		config testcluster.Config
		// want has the seconds from acceptance to the store, after an outage of 20 s.
		want map[string]int
	}{
		"timers":     {testcluster.Config{}, map[string]int{"overdue": 20, "soon": 27, "level": 30, "far": 3 * 3600}},
		"4.9":        {testcluster.Config{Version: wire.Version497}, map[string]int{"overdue": 20, "soon": 30, "level": 30}},
		"timers off": {testcluster.Config{Settings: map[string]string{"timerWheelEnable": "false"}}, map[string]int{"overdue": 20, "soon": 30, "level": 30}},
	} {
		t.Run(name, func(t *testing.T) {
			run(t, c.config, func(t *testing.T, r *rig) {
				r.crashBrokers()
				r.start()
				began := time.Now()
				r.spool("orders", message{Payload: []byte("overdue"), Delay: 5 * time.Second}, message{Payload: []byte("soon"), Delay: 27 * time.Second},
					message{Payload: []byte("level"), DelayLevel: 3}, message{Payload: []byte("far"), Delay: 3 * time.Hour})
				r.world.Pass(20 * time.Second)
				r.startBrokers()
				r.reboot()
				r.world.Pass(time.Minute)
				r.Stop()
				r.world.Pass(3 * time.Hour)
				got := map[string]int{}
				for _, m := range r.delivered("orders") {
					got[string(m.Body)] = int(m.StoredAt.Sub(began).Seconds())
				}
				if dead := r.deadLetters("orders"); !maps.Equal(got, c.want) || len(got)+len(dead) != 4 {
					t.Errorf("got %v and the dead letters %q, want %v", got, dead, c.want)
				}
			})
		})
	}
}

func TestADrainDeliversWhatItCan(t *testing.T) {
	run(t, testcluster.Config{}, func(t *testing.T, r *rig) {
		r.crashBrokers()
		r.start()
		r.spool("orders", message{Payload: []byte("stays"), Partition: 0, HasPartition: true})
		r.spool("logs", texts("", numbered("m", 3000, 0)...)...)
		r.world.Pass(time.Minute)
		if err := r.world.Broker("broker-b").Start(); err != nil {
			t.Fatal(err)
		}
		began := time.Now()
		r.Spool.Drain(t.Context())
		expectRefusal(t, r.try("logs", texts("", "late")...)[0], producerpool.NotStored, "shutting_down")
		expectRefusal(t, r.Send("logs", message{}), producerpool.NotStored, "shutting_down")
		r.Stop()
		if took := time.Since(began); took > 2*time.Second || len(r.delivered("logs")) != 3000 || !r.Logged("stay in the spool", "messages=1") {
			t.Errorf("the drain took %v, and delivered %d", took, len(r.delivered("logs")))
		}
		r.startBrokers()
		r.reboot()
		r.settle()
		if r.expectPayloads("orders", "stays"); len(r.delivered("logs")) != 3000 {
			t.Errorf("the next start repeated messages: there are %d", len(r.delivered("logs")))
		}
	})
}
