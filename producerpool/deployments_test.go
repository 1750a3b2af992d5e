package producerpool_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"mqgateway/internal/backend/rocketmq/wire"
	"mqgateway/internal/testkit/simtest"
	"mqgateway/internal/testkit/testcluster"
	"mqgateway/producerpool"
)

func (r *rig) compact() {
	for _, broker := range r.world.Brokers() {
		broker.SetTopic("orders", testcluster.TopicConfig{ReadQueues: 1, WriteQueues: 1, Perm: 6, Compacted: true})
	}
}

// The embedded cluster fails the test if a batch would have lost a message.
func TestACompactedTopicRefusesAMessageWithoutKeysHoweverItArrives(t *testing.T) {
	run(t, 1, simtest.Options{}, func(t *testing.T, r *rig) {
		r.compact()
		r.always(testcluster.Pass().After(time.Millisecond))
		good, bad, blank := message{LookupKeys: []string{"k"}}, message{Key: "k"}, message{LookupKeys: []string{"\t\u3000"}}
		all := want(t, r.Publish(request(time.Second, repeat(9, good)...)), "stored*9")

		wantDetail(t, want(t, r.Publish(request(time.Second, bad)), "broker_rejected")[0], "--key-property KEYS")
		all = append(all, want(t, r.beginEach(time.Second, repeat(16, bad)...)(), "broker_rejected*16")...)
		all = append(all, want(t, r.Publish(request(time.Second, good, message{}, blank, good)), "stored broker_rejected*2 stored")...)
		r.wantSettled(all)
	})
	run(t, 1, with(func(s *settings) { s.KeyProperty = wire.PropertyKeys }), func(t *testing.T, r *rig) {
		r.compact()
		r.wantSettled(want(t, r.Publish(request(time.Second, repeat(5, message{Key: "k"})...)), "stored*5"))
	})
}

func TestOneMessageOfEachKindGoesSinglyAfterEachRefresh(t *testing.T) {
	run(t, 1, simtest.Options{}, func(t *testing.T, r *rig) {
		requestsFor := func(m message) int {
			before := r.sends()
			want(t, r.Publish(request(time.Second, repeat(10, m)...)), "stored*10")
			return r.sends() - before
		}
		plain, withKeys := to(0), to(0)
		withKeys.LookupKeys = []string{"k"}
		got := []int{requestsFor(plain), requestsFor(plain), requestsFor(withKeys), requestsFor(to(1))}
		r.world.Pass(40 * time.Second)
		if got = append(got, requestsFor(plain), requestsFor(plain)); !slices.Equal(got, []int{2, 1, 2, 2, 2, 1}) {
			t.Errorf("ten messages took %v requests", got)
		}

		r.compact()
		want(t, r.Publish(request(time.Second, plain)), "broker_rejected")
		want(t, r.beginEach(time.Second, repeat(3, plain)...)(), "broker_rejected*3")
	})
}

func TestARefusedBatchIsNotBlamedOnAMessageThatRunsOutOfTime(t *testing.T) {
	run(t, 1, simtest.Options{}, func(t *testing.T, r *rig) {
		r.a.Intercept(wire.RequestSend, func(request *testcluster.Request) testcluster.Action {
			if request.IsBatch() {
				return testcluster.Reply(wire.ReplyMessageIllegal, "the expected type is FIFO, but actual type is NORMAL")
			}
			return testcluster.Pass().After(330 * time.Millisecond)
		})
		want(t, r.Publish(request(time.Second, repeat(4, to(0))...)), "stored*3 deadline_exceeded")
	})
}

func TestAResultNamesTheQueueThatTheBrokerChose(t *testing.T) {
	run(t, 4, simtest.Options{}, func(t *testing.T, r *rig) {
		want(t, r.Publish(request(time.Second, to(4))), "stored")
		for _, c := range []struct {
			queue, offset string
			want          string
		}{{"3", "9", "7/3/9 7/3/10 "}, {"50", "9", "-1/50/9 -1/50/10 "}, {"0", "-1", "4/0/-1 4/0/-1 "}} {
			r.always(testcluster.ReplyFields(wire.Fields{{Name: "queueId", Value: c.queue}, {Name: "queueOffset", Value: c.offset}}))
			got := ""
			for _, result := range want(t, r.Publish(request(time.Second, to(4), to(4))), "stored*2") {
				got += fmt.Sprintf("%d/%d/%d ", result.Partition, result.Queue, result.Offset)
			}
			if got != c.want {
				t.Errorf("partition, queue and offset are %q, want %q", got, c.want)
			}
		}
	})
}

func TestKeylessMessagesAvoidABrokerThatLacksItsReplica(t *testing.T) {
	run(t, 4, simtest.Options{}, func(t *testing.T, r *rig) {
		r.a.Intercept(wire.RequestSend, testcluster.Always(testcluster.Reply(wire.ReplySystemError, "in-sync replicas not enough")))
		r.wantSettled(want(t, r.beginEach(time.Second, repeat(24, message{})...)(), "stored*24"))
		wantDetail(t, want(t, r.Publish(request(time.Second, to(0))), "partition_unavailable")[0], "replicas")
	})
}

func onDLedger(t *testing.T, test func(*testing.T, *rig)) {
	simtest.Run(t, testcluster.Config{Brokers: 1, Settings: map[string]string{wire.SettingDLedger: "true"}}, func(t *testing.T, w *simtest.World) {
		w.CreateTopic("orders", 1)
		test(t, &rig{Sidecar: w.Sidecar(simtest.Options{}), t: t, world: w, a: w.Broker("broker-a")})
	})
}

func TestOnlyWhatWasWrittenToDLedgerIsUnknownAtTheDeadline(t *testing.T) {
	onDLedger(t, func(t *testing.T, r *rig) {
		r.a.Intercept(wire.RequestSend, testcluster.Always(testcluster.Pass().ReplyAfter(600*time.Millisecond)))
		want(t, r.Publish(request(time.Second, repeat(100, message{})...)), "stored outcome_unknown*32 deadline_exceeded*67")
	})
}

func TestEachMessageGetsDLedgersOwnRefusal(t *testing.T) {
	onDLedger(t, func(t *testing.T, r *rig) {
		want(t, r.Publish(request(time.Second, message{})), "stored")
		r.a.Intercept(wire.RequestSend, testcluster.Always(testcluster.Reply(wire.ReplyMessageIllegal, "illegal").After(400*time.Millisecond)))
		want(t, r.Publish(request(time.Second, repeat(3, message{})...)), "broker_rejected*3")
		r.a.Intercept(wire.RequestSend, testcluster.Always(testcluster.Reply(wire.ReplySystemBusy, "busy")))
		want(t, r.Publish(request(time.Second, repeat(40, message{})...)), "broker_busy*40")
	})
}

func TestADLedgerBrokerGetsNoBatches(t *testing.T) {
	onDLedger(t, func(t *testing.T, r *rig) {
		faults := map[string]testcluster.Action{
			"10": testcluster.Reply(wire.ReplySystemBusy, "[PC_SYNCHRONIZED]broker busy"),
			"81": testcluster.StoreThenReply(wire.ReplySystemError, "in-sync replicas not enough"),
		}
		r.a.Reorder(true)
		r.a.Intercept(wire.RequestSend, func(request *testcluster.Request) testcluster.Action {
			if request.IsBatch() {
				t.Error("a batch was sent")
			}
			defer delete(faults, string(request.Body))
			return faults[string(request.Body)].ReplyAfter(10 * time.Millisecond)
		})
		messages := make([]message, 90)
		for i := range messages {
			messages[i].Key = fmt.Sprint("key-", i%5)
		}
		began := time.Now()
		results := want(t, r.Publish(request(time.Minute, messages...)), "stored*81 outcome_unknown stored*4 predecessor_failed stored*3")
		if took := time.Since(began); took > 400*time.Millisecond {
			t.Errorf("18 messages for each of 5 keys took %v, so the keys were not sent side by side", took)
		}

		stored := r.world.Messages("orders")
		if len(stored) != 89 {
			t.Fatalf("%d messages are stored", len(stored))
		}
		for i, result := range results {
			if result.Outcome == producerpool.Stored && (stored[result.Offset].ID() != result.ID || i >= 5 && result.Offset < results[i-5].Offset) {
				t.Errorf("message %d is not at offset %d, or has overtaken its key", i, result.Offset)
			}
		}
	})
}
