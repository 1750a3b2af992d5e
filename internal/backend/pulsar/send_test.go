package pulsar_test

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"mqgateway/internal/backend/pulsar"
	"mqgateway/internal/backend/pulsar/wire"
	"mqgateway/internal/testkit/fakepulsar"
	"mqgateway/producerpool"
)

type action = fakepulsar.Action

func refusal(code wire.Code, text string, stores bool) action {
	return action{Ignore: !stores, Refusal: &wire.Refusal{Code: code, Text: text}}
}

func TestEachAnswerToASendHasItsOutcome(t *testing.T) {
	const before = "first second"
	for name, c := range map[string]struct {
		action
		// These are the outcome and the last payloads without deduplication. With it, an unknown one is stored once.
		outcome, bodies string
	}{
		"the receipt is lost":    {action{Mute: true}, "unknown", " x"},
		"with the connection":    {action{Mute: true, HangUp: true}, "unknown", " x"},
		"the send is lost":       {action{Ignore: true}, "unknown", ""},
		"a write failed late":    {refusal(wire.CodePersistence, "Not enough non-faulty bookies", true), "unknown", " x"},
		"a write failed":         {refusal(wire.CodePersistence, "Not enough non-faulty bookies", false), "unknown", ""},
		"an error of no meaning": {refusal(99, "", true), "unknown", " x"},
		"fenced":                 {refusal(wire.CodePersistence, "BrokerServiceException$TopicFencedException: fenced", false), "stored", " x"},
		"closed":                 {refusal(wire.CodePersistence, "Producer is closed", false), "stored", " x"},
		"checksum":               {refusal(wire.CodeChecksum, "", false), "stored", " x"},
		"terminated":             {refusal(wire.CodeTerminated, "", false), "broker_rejected", ""},
		"too large":              {refusal(wire.CodeNotAllowed, "Exceed maximum message size", false), "too_large", ""},
	} {
		for _, deduplicates := range []bool{false, true} {
			t.Run(fmt.Sprint(name, ", deduplication ", deduplicates), func(t *testing.T) {
				run(t, func(_ *testing.T, r *rig) {
					outcome, bodies := c.outcome, c.bodies
					if deduplicates && outcome == "unknown" {
						outcome, bodies = "stored", " x"
					}
					r.warmUp(fakepulsar.Policies{Deduplication: deduplicates})
					r.owner.OnNext(wire.Send, c.action)
					r.within(3*time.Second, func() { r.send("x", outcome) })
					r.send("after", "stored")
					r.wantBodies(before + bodies + " after")
				})
			})
		}
	}
}

// If the smaller entry had been sent too, the broker would drop the resend of the refused one as a repeat.
func TestALostRefusalIsNotTakenForAReceipt(t *testing.T) {
	run(t, func(_ *testing.T, r *rig) {
		r.warmUp(fakepulsar.Policies{Deduplication: true, MaxBytes: 1000})
		r.owner.OnNext(wire.Send, action{Mute: true})
		r.send("a:"+strings.Repeat("x", 1000)+" b:small", "unknown stored")
		r.wantBodies("first second small")
	})
}

func TestAReceiptAfterAGapDoesNotProveTheEntryBeforeIt(t *testing.T) {
	run(t, func(_ *testing.T, r *rig) {
		r.warmUp(fakepulsar.Policies{Deduplication: true})
		r.owner.OnNext(wire.Send, action{Ignore: true})
		r.send("a:A b:B", "unknown stored")
		r.wantBodies("first second B")
	})
}

// The caller may have repeated it through another sidecar, which has found it absent.
func TestNothingIsResentAfterItsDeadline(t *testing.T) {
	run(t, func(_ *testing.T, r *rig) {
		r.warmUp(fakepulsar.Policies{Deduplication: true})
		r.owner.OnNext(wire.Send, action{Ignore: true})
		time.AfterFunc(time.Second, r.owner.Kill)
		r.send("late", "unknown")
		r.Unload(topic, r.Brokers[1])
		time.Sleep(time.Minute)
		r.wantBodies("first second")
	})
}

func TestAnEntryHasOneKeyOrNone(t *testing.T) {
	run(t, func(t *testing.T, r *rig) {
		var ids []string
		for _, result := range r.send("a:1 2 b:3 a:4 5", "stored stored stored stored stored") {
			ids = append(ids, result.Position)
		}
		if r.wantBodies("1 4 2 5 3"); strings.Join(ids, " ") != "1:0:0:0 1:1:0:0 1:2:0:-1 1:0:0:1 1:1:0:1" {
			t.Errorf("the ids are %v", ids)
		}
	})
}

func TestAnEntryOverTheBrokersLimitIsSplitOrRefused(t *testing.T) {
	runWith(t, options{cluster: fakepulsar.Config{MaxBytes: 1000}}, func(_ *testing.T, r *rig) {
		half := strings.Repeat("x", 500)
		r.send(half+" "+half+half+" "+half, "stored too_large stored")
		r.wantBodies(half + " " + half)
	})
}

func TestAPartitionThatMovesIsNoCutover(t *testing.T) {
	for _, killed := range []bool{false, true} {
		run(t, func(t *testing.T, r *rig) {
			r.warmUp(fakepulsar.Policies{Deduplication: true})
			var mover sync.WaitGroup
			defer mover.Wait()
			if killed {
				r.owner.OnNext(wire.Send, action{Mute: true})
				mover.Go(func() {
					time.Sleep(time.Second)
					r.owner.Kill()
					time.Sleep(6 * time.Second)
					r.Unload(topic, r.Brokers[1])
				})
			} else {
				r.Unload(topic, r.Brokers[1])
			}
			r.send("k:third", "stored")
			if result := r.send("k:fourth", "stored")[0]; result.Broker != r.Brokers[1].Address() || result.Queue >= 0 || r.cutovers > 0 {
				t.Errorf("got %+v after %d cut-overs", result, r.cutovers)
			}
			r.wantBodies("first second third fourth")
		})
	}
}

func TestWithoutDeduplicationADeadOwnerIsReportedAtOnce(t *testing.T) {
	run(t, func(_ *testing.T, r *rig) {
		r.warmUp(fakepulsar.Policies{})
		r.owner.OnNext(wire.Send, action{Mute: true})
		time.AfterFunc(time.Second, r.owner.Kill)
		r.within(time.Second, func() { r.send("x", "unknown") })
		r.send("y", "broker_unreachable")
	})
}

func TestARefusedProducerHoldsUpNoOtherTopic(t *testing.T) {
	for code, want := range map[wire.Code]string{
		wire.CodeQuotaHold: "broker_busy", wire.CodeQuotaException: "broker_busy", wire.CodeSchema: "broker_rejected",
		wire.CodeTerminated: "broker_rejected", wire.CodeAuthorization: "broker_denied", wire.CodeProducerBusy: "partition_unavailable",
	} {
		run(t, func(t *testing.T, r *rig) {
			r.CreateTopic("other", 1)
			r.warmUp(fakepulsar.Policies{})
			r.SetPolicies(topic, fakepulsar.Policies{Refusal: &wire.Refusal{Code: code}})
			synctest.Wait()
			r.send("x", want)
			if down := r.pool.Stats().Brokers; len(down) != 1 || down[0] != (producerpool.BrokerStats{Name: r.owner.Address()}) {
				t.Errorf("the brokers are %+v", down)
			}
			r.expect(r.publish("other", producerpool.Message{}), "stored")
			r.SetPolicies(topic, fakepulsar.Policies{})
			time.Sleep(time.Second)
			r.send("y", "stored")
			r.wantBodies("first second y")
		})
	}
}

func TestAStaleRouteCreatesNoTopic(t *testing.T) {
	for _, partitions := range []int{0, 2} {
		for _, mayCreate := range []bool{false, true} {
			o := options{fakepulsar.Config{AutoCreate: true, AutoPartitions: partitions}, pulsar.Config{MayCreate: func(string) bool { return mayCreate }}}
			runWith(t, o, func(t *testing.T, r *rig) {
				r.send("x", "stored")
				r.DeleteTopic(topic)
				synctest.Wait()
				r.send("y", map[bool]string{false: "topic_not_found", true: "partition_unavailable"}[mayCreate])
				if time.Sleep(time.Minute); len(r.Topics()) > 0 {
					t.Errorf("the topics are %v", r.Topics())
				}
				if r.send("z", map[bool]string{false: "topic_not_found", true: "stored"}[mayCreate]); slices.Equal(r.Topics(), []string{topic}) != mayCreate {
					t.Errorf("the topics are %v", r.Topics())
				}
			})
		}
	}
}

func TestATokenIsReadAgain(t *testing.T) {
	file := filepath.Join(t.TempDir(), "token")
	must(t, os.WriteFile(file, []byte("\uFEFFtoken:old \r\n"), 0o600))
	runWith(t, options{client: pulsar.Config{TokenFile: file}}, func(t *testing.T, r *rig) {
		r.SetTokens(map[string]bool{"old": true})
		r.send("a", "stored")
		must(t, os.WriteFile(file, []byte("Bearer new\n"), 0o600))
		r.SetTokens(map[string]bool{"new": true})
		time.Sleep(2 * time.Second)
		var answers []string
		r.owner.Intercept(func(f *wire.Frame) action {
			if f.Type == wire.AuthResponse {
				answers = append(answers, f.Bytes(wire.AuthContent).Text(wire.AuthData))
			}
			return action{}
		})
		r.owner.Challenge()
		if r.send("b", "stored"); !slices.Equal(slices.Compact(answers), []string{"new"}) {
			t.Errorf("the challenge was answered with %q", answers)
		}
	})
}

func TestAnIdleProducerAndItsConnectionAreClosed(t *testing.T) {
	run(t, func(t *testing.T, r *rig) {
		r.warmUp(fakepulsar.Policies{Deduplication: true})
		owner := r.routes.Peek(topic).Route.Brokers[0]
		if time.Sleep(20 * time.Minute); r.client.BrokerState(owner).State != "not connected" {
			t.Errorf("the broker is %s", r.client.BrokerState(owner).State)
		}
		r.send("third", "stored")
		r.wantBodies("first second third")
	})
}

func TestNoReplyIsFalseUnderRandomFaults(t *testing.T) {
	faults := []action{
		{Mute: true}, {Ignore: true}, {Ignore: true, HangUp: true}, {Mute: true, HangUp: true}, {HangUp: true},
	}
	for seed := range uint64(10) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			run(t, func(t *testing.T, r *rig) {
				deduplicates := seed%2 == 1
				r.warmUp(fakepulsar.Policies{Deduplication: deduplicates})
				for i, b := range r.Brokers {
					random := rand.New(rand.NewPCG(seed, uint64(i)))
					b.Intercept(func(f *wire.Frame) action {
						if n := random.IntN(15 * len(faults)); n < len(faults) && (n > 1 || f.Type == wire.Send) {
							return faults[n]
						}
						return action{}
					})
				}
				var results sync.Map
				var callers sync.WaitGroup
				for key := range 6 {
					callers.Go(func() {
						for i := range 30 {
							payload := fmt.Sprintf("%d-%02d", key, i)
							results.Store(payload, r.publish(topic, producerpool.Message{Key: fmt.Sprint(key), Payload: []byte(payload)})[0])
							if key == 0 && i%7 == 0 {
								r.Unload(topic, r.Brokers[i%2])
							}
						}
					})
				}
				callers.Wait()
				time.Sleep(time.Minute)
				checkResults(t, r, &results, deduplicates)
			})
		})
	}
}

func checkResults(t *testing.T, r *rig, results *sync.Map, deduplicates bool) {
	messages, err := r.Messages(topic)
	must(t, err)
	places, last, outcomes := map[string]string{}, map[string]string{}, map[producerpool.Outcome]int{}
	for _, m := range messages[2:] {
		if string(m.Body) <= last[m.Key] {
			t.Errorf("%s follows %s", m.Body, last[m.Key])
		}
		places[string(m.Body)], last[m.Key] = m.MessageID, string(m.Body)
	}
	for payload, value := range results.Range {
		result := value.(producerpool.Result)
		place, found := places[payload.(string)]
		if outcomes[result.Outcome]++; result.Outcome == producerpool.NotStored && found ||
			result.Outcome == producerpool.Stored && (!found || result.Position != place && (result.Position != "" || !deduplicates)) {
			t.Errorf("%s is at %q, and its result is %+v", payload, place, result)
		}
	}
	if unknown := outcomes[producerpool.Unknown]; outcomes[producerpool.Stored] < 100 || deduplicates && unknown > 12 || !deduplicates && unknown == 0 {
		t.Errorf("the outcomes are %v", outcomes)
	}
}

func TestATopicThatIsMadeAnewKeepsNoOldPartition(t *testing.T) {
	for _, partitions := range []int{0, 2} {
		run(t, func(t *testing.T, r *rig) {
			r.CreateTopic(topic, 4)
			r.send("a:1 b:2 c:3 d:4", "stored stored stored stored")
			r.DeleteTopic(topic)
			r.CreateTopic(topic, partitions)
			time.Sleep(time.Minute)
			r.send("a:5 b:6 c:7 d:8", "stored stored stored stored")
			if layout := r.routes.Peek(topic).Layout; len(layout.Queues) != max(partitions, 1) {
				t.Errorf("the layout is %+v", layout)
			}
		})
	}
}
