package routecache_test

import (
	"context"
	"fmt"
	"net"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"mqgateway/internal/backend/rocketmq"
	"mqgateway/internal/backend/rocketmq/wire"
	"mqgateway/internal/testkit/simtest"
	"mqgateway/internal/testkit/testcluster"
	"mqgateway/producerpool"
	"mqgateway/routecache"
)

func TestNameServersNeverTakeAGoodRouteAway(t *testing.T) {
	simtest.Run(t, testcluster.Config{NameServers: 2}, func(t *testing.T, w *simtest.World) {
		first, second := w.NameServers()[0], w.NameServers()[1]
		first.Lag() // Only the second lists the topic.
		w.CreateTopic("orders", 2)
		s := w.Sidecar(simtest.Options{Refresh: 2 * time.Second, KeyHold: new(time.Duration(0))})
		version := wantLayout(t, s, "a0 a1 b0 b1")
		for _, fault := range []func(){
			func() { first.Forget(); second.Forget() },
			func() { first.Remember("broker-a") },
			func() { first.Freeze(); second.Stop() },
			func() {
				first.Intercept(wire.RequestRoute, testcluster.Always(testcluster.ReplyBody(`{"brokerDatas":[{"brok`)))
				first.Thaw()
			},
		} {
			fault()
			for i := range 15 {
				w.Pass(2 * time.Second)
				s.Store("orders", fmt.Sprint(i))
				wantRoute(t, s, "a0 a1 b0 b1")
			}
		}
		if got := wantLayout(t, w.Sidecar(simtest.Options{}), "a0 a1 b0 b1"); got != version {
			t.Fatalf("the version went from %d to %d", version, got)
		}
		if !s.Logged("could not be fetched", "decod") {
			t.Error("the undecodable route was not logged with its cause")
		}
	})
}

func TestVanishedBrokerKeepsItsKeysForKeyHold(t *testing.T) {
	for _, c := range []struct {
		hold          time.Duration
		early, atLast string
	}{
		{0, "a0 a1", "a0 a1"},
		{time.Minute, "a0 a1 b0 b1", "a0 a1"},
		{routecache.HoldForever, "a0 a1 b0 b1", "a0 a1 b0 b1"},
	} {
		simtest.Run(t, testcluster.Config{}, func(t *testing.T, w *simtest.World) {
			w.CreateTopic("orders", 2)
			s := fleet(t, w, 1, simtest.Options{KeyHold: &c.hold, Refresh: 5 * time.Minute})[0]
			w.Broker("broker-b").Stop()
			refresh(t, s, "orders")
			w.Pass(59 * time.Second)
			wantLayout(t, s, c.early)
			w.Pass(6 * time.Second)
			wantLayout(t, s, c.atLast)

			if err := w.Broker("broker-b").Start(); err != nil {
				t.Fatal(err)
			}
			refresh(t, s, "orders")
			w.Pass(4 * time.Second)
			wantLayout(t, s, "a0 a1 b0 b1")
		})
	}
}

func TestDrainedOrEmptiedBrokerIsNotHeld(t *testing.T) {
	for name, drain := range map[string]func(*testcluster.Broker){
		"read-only": func(b *testcluster.Broker) {
			b.SetTopic("orders", testcluster.TopicConfig{ReadQueues: 2, WriteQueues: 2, Perm: wire.PermRead})
		},
		"deleted": func(b *testcluster.Broker) { b.DeleteTopic("orders") },
	} {
		t.Run(name, func(t *testing.T) {
			simtest.Run(t, testcluster.Config{}, func(t *testing.T, w *simtest.World) {
				w.CreateTopic("orders", 2)
				s := fleet(t, w, 1, simtest.Options{})[0]
				drain(w.Broker("broker-b"))
				refresh(t, s, "orders")
				for range 8 {
					if r := s.Store("orders", ""); r.Broker != "broker-a" {
						t.Fatalf("a keyless message went to %s", r.Broker)
					}
				}
				w.Pass(4 * time.Second)
				wantLayout(t, s, "a0 a1")
				w.Pass(time.Minute)
				wantLayout(t, s, "a0 a1")
			})
		})
	}
}

func TestRouteWithoutAWriteQueueIsLookedUpAgain(t *testing.T) {
	simtest.Run(t, testcluster.Config{Brokers: 1}, func(t *testing.T, w *simtest.World) {
		w.Broker("broker-a").SetTopic("orders", testcluster.TopicConfig{ReadQueues: 2, WriteQueues: 2, Perm: wire.PermRead})
		s := w.Sidecar(simtest.Options{})
		for range 50 {
			wantRefusal(t, s.Send("orders", producerpool.Message{}), producerpool.CodePartitionUnavailable, "write permission")
		}
		w.CreateTopic("orders", 2)
		w.Pass(time.Second)
		s.Store("orders", "key")
		if got := routeQueries(w); got != 2 {
			t.Fatalf("%d queries, want 2", got)
		}
	})
}

func TestMasterOnANewAddressIsFoundDespiteTheRouteInRedis(t *testing.T) {
	simtest.Run(t, testcluster.Config{Brokers: 1}, func(t *testing.T, w *simtest.World) {
		w.CreateTopic("orders", 2)
		w.CreateTopic("quiet", 2)
		s := fleet(t, w, 2, simtest.Options{})
		s[0].Store("quiet", "")
		b := w.Broker("broker-a")
		b.Stop()
		if err := b.StartOnNewPort(); err != nil {
			t.Fatal(err)
		}
		w.Pass(0)
		s[0].Store("orders", "key")
		w.Pass(100 * time.Millisecond)
		for _, snapshot := range []*routecache.Snapshot{s[1].Routes.Peek("orders"), s[0].Routes.Peek("quiet")} {
			if got := snapshot.Route.Brokers[0].Address; got != b.Address() {
				t.Errorf("%s leads to %s, want %s", snapshot.Topic, got, b.Address())
			}
		}
	})
}

func TestUnusableBrokerAddresses(t *testing.T) {
	simtest.Run(t, testcluster.Config{Brokers: 1}, func(t *testing.T, w *simtest.World) {
		w.CreateTopic("orders", 1)
		b := w.Broker("broker-a")
		b.Advertise("127.0.0.1:9")
		plain := w.Sidecar(simtest.Options{})
		wantRefusal(t, plain.Send("orders", producerpool.Message{}), producerpool.CodeBrokerUnreachable,
			"broker-a", "127.0.0.1:9", "brokerIP1", "--broker-address")
		w.Sidecar(simtest.Options{Client: func(c *rocketmq.Config) {
			c.BrokerAddresses = map[string]string{"127.0.0.1:9": b.Address()}
		}}).Store("orders", "")

		b.Advertise("127.0.0.1 #note:10911")
		w.CreateTopic("other", 1)
		r := plain.Send("other", producerpool.Message{})
		wantRefusal(t, r, producerpool.CodeBrokerUnreachable, "#note", "brokerIP1")
		if !plain.Logged("#note") || w.Redis.Exists("gateway:v1:test:topic:other") {
			t.Fatal("the malformed address was not logged, or was cached")
		}
	})
}

func TestMalformedAddressCostsOnlyItsOwnBroker(t *testing.T) {
	simtest.Run(t, testcluster.Config{}, func(t *testing.T, w *simtest.World) {
		w.CreateTopic("orders", 2)
		w.Broker("broker-b").Advertise("127.0.0.1 #note:10911")
		s := w.Sidecar(simtest.Options{})
		s.Store("orders", "key")
		wantRoute(t, s, "a0 a1")
		if !s.Logged("broker-b", "#note", "brokerIP1") || strings.Contains(w.Redis.HGet(ordersKey, "entry"), "#note") {
			t.Fatal("the malformed address was not logged, or was cached")
		}
	})
}

func TestNameServerNameIsResolvedAfresh(t *testing.T) {
	simtest.Run(t, testcluster.Config{NameServers: 2}, func(t *testing.T, w *simtest.World) {
		w.CreateTopic("orders", 1)
		var resolved atomic.Int32
		s := w.Sidecar(simtest.Options{NoAutoCreate: true, Client: func(c *rocketmq.Config) {
			c.NameServers = []string{"nameserver.test:9876"}
			c.Dial = func(ctx context.Context, network, address string) (net.Conn, error) {
				if address == c.NameServers[0] {
					address = w.NameServerAddresses()[resolved.Load()]
				}
				return w.Network.Dial(ctx, network, address)
			}
		}})
		s.Store("orders", "")

		// The old server stays up, and the connection to it stays in use.
		w.Pass(time.Second)
		resolved.Store(1)
		w.NameServers()[0].Forget()
		w.CreateTopic("orders", 2)
		w.CreateTopic("other", 1)
		s.Store("other", "")

		// So it does if the old server goes on giving routes, which have gone stale.
		w.NameServers()[0].Remember()
		w.NameServers()[1].Lag()
		resolved.Store(0)
		w.CreateTopic("orders", 3)
		w.Pass(2 * time.Minute)
		wantRoute(t, s, "a0 a1 a2 b0 b1 b2")
	})
}

func TestRouteInEitherOrderPlacesKeysAlike(t *testing.T) {
	simtest.Run(t, testcluster.Config{}, func(t *testing.T, w *simtest.World) {
		w.CreateTopic("orders", 3)
		serve := func(first, second *testcluster.Broker) {
			const group = `{"brokerName":%q,"brokerAddrs":{"0":%q}}`
			const queues = `{"brokerName":%q,"perm":6,"readQueueNums":3,"writeQueueNums":3}`
			body := fmt.Sprintf(`{"brokerDatas":[`+group+`,`+group+`],"queueDatas":[`+queues+`,`+queues+`]}`,
				first.Name(), first.Address(), second.Name(), second.Address(), first.Name(), second.Name())
			w.NameServers()[0].Intercept(wire.RequestRoute, testcluster.Always(testcluster.ReplyBody(body)))
		}
		serve(w.Broker("broker-b"), w.Broker("broker-a"))
		fetcher := fleet(t, w, 1, simtest.Options{})[0]
		serve(w.Broker("broker-a"), w.Broker("broker-b"))
		throughRedis, alone := w.Sidecar(simtest.Options{}), w.Sidecar(simtest.Options{NoRedis: true})
		for i := range 100 {
			key := fmt.Sprint("order-", i)
			if a, b := throughRedis.Store("orders", key), alone.Store("orders", key); a.Broker != b.Broker || a.Queue != b.Queue {
				t.Fatalf("%s went to %+v and to %+v", key, a, b)
			}
		}
		if next := refresh(t, fetcher, "orders").Next; next != nil || fetcher.Logged("route changed") {
			t.Fatalf("the other order was taken for a change: %+v", next)
		}
	})
}
