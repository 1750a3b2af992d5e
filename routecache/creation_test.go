package routecache_test

import (
	"testing"
	"time"

	"mqgateway/internal/backend/rocketmq/wire"
	"mqgateway/internal/testkit/simtest"
	"mqgateway/internal/testkit/testcluster"
	"mqgateway/producerpool"
)

const fromTemplate = "a0 a1 a2 a3 b0 b1 b2 b3"

func storeOnPartition(t *testing.T, s *simtest.Sidecar, partition int) {
	t.Helper()
	if r := s.Send("orders", producerpool.Message{HasPartition: true, Partition: partition}); r.Outcome != producerpool.Stored {
		t.Fatalf("partition %d gave %v", partition, r.Err)
	}
}

func TestBrokerThatDiesBeforeMakingATopicKeepsItsKeysForKeyHold(t *testing.T) {
	for _, comesBack := range []bool{true, false} {
		simtest.Run(t, testcluster.Config{}, func(t *testing.T, w *simtest.World) {
			s, b := w.Sidecar(simtest.Options{}), w.Broker("broker-b")
			wantLayout(t, s, fromTemplate)
			b.Stop()
			storeOnPartition(t, s, 0)
			w.Pass(4 * time.Minute)
			wantLayout(t, s, fromTemplate)
			want := "a0 a1 a2 a3"
			if comesBack {
				if want = fromTemplate; b.Start() != nil {
					t.Fatal("the broker did not start")
				}
			}
			w.Pass(2 * time.Minute)
			wantLayout(t, s, want)
			if _, made := b.Topic("orders"); made != comesBack {
				t.Errorf("back: %v; has the topic: %v", comesBack, made)
			}
		})
	}
}

func TestTopicThatNoNameServerListsSpreadsAndCostsFewQueries(t *testing.T) {
	simtest.Run(t, testcluster.Config{}, func(t *testing.T, w *simtest.World) {
		s := w.Sidecar(simtest.Options{})
		w.NameServers()[0].Lag()
		for range 120 {
			storeOnPartition(t, s, 0)
			w.Pass(time.Second)
		}
		if _, made := w.Broker("broker-b").Topic("orders"); !made || routeQueries(w) > 10 {
			t.Errorf("on the second broker: %v, after %d queries", made, routeQueries(w))
		}
		wantLayout(t, s, fromTemplate)
	})
}

func TestBrokerWhoseTopicIsNotListedOutlastsAStall(t *testing.T) {
	simtest.Run(t, testcluster.Config{}, func(t *testing.T, w *simtest.World) {
		s, a, nameServer := w.Sidecar(simtest.Options{}), w.Broker("broker-a"), w.NameServers()[0]
		wantLayout(t, s, fromTemplate)
		storeOnPartition(t, s, 4)
		nameServer.Lag()
		w.Pass(time.Minute)
		a.Freeze()
		w.Pass(time.Minute)
		a.Thaw()
		storeOnPartition(t, s, 0)
	})
}

func TestTopicWhoseOnlyMasterIsAwayIsNotMadeElsewhere(t *testing.T) {
	const onlyASlave = `{"brokerDatas":[{"brokerName":"broker-a","brokerAddrs":{1:"slave:1"}}],` +
		`"queueDatas":[{"brokerName":"broker-a","perm":6,"readQueueNums":2,"writeQueueNums":2}]}`
	for want, meanwhile := range map[string]func(*testcluster.Broker){
		"a0 a1":      func(*testcluster.Broker) {},
		fromTemplate: func(b *testcluster.Broker) { b.DeleteTopic("orders") },
	} {
		simtest.Run(t, testcluster.Config{}, func(t *testing.T, w *simtest.World) {
			s, a, nameServer := w.Sidecar(simtest.Options{}), w.Broker("broker-a"), w.NameServers()[0]
			a.CreateTopic("orders", 2)
			version := wantLayout(t, s, "a0 a1")
			a.Stop()
			nameServer.Intercept(wire.RequestRoute, testcluster.Always(testcluster.ReplyBody(onlyASlave)))
			w.Pass(time.Minute)
			nameServer.Intercept(wire.RequestRoute, nil)
			w.Pass(time.Minute)
			if r := s.Send("orders", producerpool.Message{Key: "k"}); r.Outcome != producerpool.NotStored || r.Err.Code == producerpool.CodeTopicNotFound {
				t.Fatalf("got %+v", r)
			}
			if now := s.Routes.Peek("orders").Layout.Version; now != version {
				t.Fatalf("the layout went from %d to %d", version, now)
			}

			meanwhile(a)
			if err := a.Start(); err != nil {
				t.Fatal(err)
			}
			w.Pass(time.Minute)
			s.Store("orders", "k")
			wantLayout(t, s, want)
		})
	}
}

func TestPauseOfATopicNotYetMadeIsKeptToItsEnd(t *testing.T) {
	simtest.Run(t, testcluster.Config{}, func(t *testing.T, w *simtest.World) {
		s := w.Sidecar(simtest.Options{})
		get(t, s, "orders")
		if _, err := s.Routes.Pause(t.Context(), "orders", time.Hour); err != nil {
			t.Fatal(err)
		}
		if kept := w.Redis.TTL(ordersKey); kept < time.Hour {
			t.Errorf("the entry is kept for %v", kept)
		}
	})
}
