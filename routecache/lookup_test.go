package routecache_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"mqgateway/internal/backend/rocketmq/wire"
	"mqgateway/internal/testkit/simtest"
	"mqgateway/internal/testkit/testcluster"
	"mqgateway/internal/wait"
	"mqgateway/producerpool"
	"mqgateway/routecache"
)

func TestMemoryThenRedisThenNameServer(t *testing.T) {
	simtest.Run(t, testcluster.Config{}, func(t *testing.T, w *simtest.World) {
		w.CreateTopic("orders", 2)
		first, second := w.Sidecar(simtest.Options{}), w.Sidecar(simtest.Options{})
		fetched := get(t, first, "orders")
		if fetched.Origin != routecache.FromNameServer || summarize(fetched.Route.Queues) != "a0 a1 b0 b1" || !fetched.Shared {
			t.Fatalf("the first look-up gave %+v", fetched)
		}
		copied := get(t, second, "orders")
		if copied.Origin != routecache.FromRedis || copied.Layout.Version != fetched.Layout.Version {
			t.Fatalf("the second sidecar has %+v", copied)
		}
		w.Pass(100 * time.Millisecond)
		commands := w.Redis.CommandCount()
		for range 100 {
			first.Store("orders", "")
		}
		if queries, calls := routeQueries(w), w.Redis.CommandCount()-commands; queries != 1 || calls != 0 {
			t.Fatalf("%d NameServer queries in all, and %d Redis calls for warm sends; want 1 and 0", queries, calls)
		}
	})
}

func TestConcurrentMissesShareOneLookup(t *testing.T) {
	simtest.Run(t, testcluster.Config{}, func(t *testing.T, w *simtest.World) {
		w.CreateTopic("orders", 2)
		w.NameServers()[0].Intercept(wire.RequestRoute, testcluster.Always(testcluster.Pass().After(100*time.Millisecond)))
		sidecars := []*simtest.Sidecar{w.Sidecar(simtest.Options{}), w.Sidecar(simtest.Options{}), w.Sidecar(simtest.Options{})}
		concurrently(90, func(i int) { sidecars[i%3].Store("orders", "") })
		if got := routeQueries(w); got != 1 {
			t.Fatalf("%d queries, want 1", got)
		}
	})
}

// A slowSource finds every topic, a second after it is asked.
type slowSource struct{ asked atomic.Int64 }

func (s *slowSource) Lookup(ctx context.Context, _ routecache.Query) (routecache.Route, error) {
	s.asked.Add(1)
	return routecache.Route{Queues: []routecache.Queue{{Broker: "broker-a"}}}, wait.For(ctx, time.Second)
}

func TestAbandonedLookupsAreBoundedAndLaterOnesWaitTheirTurn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		source := new(slowSource)
		cache, err := routecache.New(routecache.Config{Source: source})
		if err != nil {
			t.Fatal(err)
		}
		defer cache.Close()
		ended, cancel := context.WithCancel(t.Context())
		cancel()
		for i := range 3000 {
			if _, err := cache.Get(ended, fmt.Sprint("name-", i)); !errors.Is(err, context.Canceled) {
				t.Fatalf("a caller that had stopped waiting got %v", err)
			}
		}
		if synctest.Wait(); source.asked.Load() != 2048 {
			t.Errorf("%d look-ups are in progress", source.asked.Load())
		}
		if _, err := cache.Get(t.Context(), "orders"); err != nil {
			t.Error(err)
		}

		go func() {
			synctest.Wait()
			cache.Close()
		}()
		began := time.Now()
		if _, err := cache.Get(context.Background(), "payments"); !errors.Is(err, routecache.ErrClosed) || time.Since(began) != 0 {
			t.Errorf("Close ended a wait with %v after %v", err, time.Since(began))
		}
	})
}

func TestMissingTopicIsPromptCheapAndFoundOnceMade(t *testing.T) {
	simtest.Run(t, testcluster.Config{}, func(t *testing.T, w *simtest.World) {
		s, began := w.Sidecar(simtest.Options{NoAutoCreate: true}), time.Now()
		for range 200 {
			wantRefusal(t, s.Send("ordrs", producerpool.Message{}), producerpool.CodeTopicNotFound, "ordrs")
		}
		if took, queries := time.Since(began), routeQueries(w); took != 0 || queries != 1 {
			t.Fatalf("200 refusals took %v and %d queries", took, queries)
		}
		w.Pass(5 * time.Minute)
		if _, made := w.Broker("broker-a").Topic("ordrs"); made || routeQueries(w) != 1 || len(s.Routes.Snapshots()) != 0 {
			t.Fatalf("made: %v; %d queries; in use: %v", made, routeQueries(w), s.Routes.Snapshots())
		}
		if keys := strings.Join(w.Redis.Keys(), " "); strings.Contains(keys, "ordrs") {
			t.Fatalf("Redis holds %s", keys)
		}

		wantRefusal(t, s.Send("ordrs", producerpool.Message{}), producerpool.CodeTopicNotFound)
		w.CreateTopic("ordrs", 1)
		w.Pass(time.Second)
		s.Store("ordrs", "")
	})
}

func TestFindCreatesNothingAndDoesNotBlockASend(t *testing.T) {
	simtest.Run(t, testcluster.Config{}, func(t *testing.T, w *simtest.World) {
		s := w.Sidecar(simtest.Options{})
		if _, err := s.Routes.Find(t.Context(), "orders"); !errors.Is(err, routecache.ErrNotFound) {
			t.Fatalf("Find gave %v", err)
		}
		if _, err := s.Routes.Refresh(t.Context(), "orders"); !errors.Is(err, routecache.ErrNotFound) {
			t.Fatalf("Refresh gave %v", err)
		}
		s.Store("orders", "")
	})
}

func TestCreatedTopicSpreadsFromOneMessage(t *testing.T) {
	simtest.Run(t, testcluster.Config{Brokers: 3}, func(t *testing.T, w *simtest.World) {
		s := w.Sidecar(simtest.Options{})
		if origin := get(t, s, "orders").Origin; origin != routecache.FromTemplate {
			t.Fatalf("the route is from %s", origin)
		}
		const all = "a0 a1 a2 a3 b0 b1 b2 b3 c0 c1 c2 c3"
		version := wantLayout(t, s, all)
		s.Store("orders", "")
		w.Pass(time.Hour)
		if !s.Logged("WARN", "created", "topic=orders") {
			t.Error("the creation was not logged as a warning")
		}
		late := w.Sidecar(simtest.Options{NoRedis: true, NoAutoCreate: true})
		wantRoute(t, late, all)
		if now := wantLayout(t, s, all); now != version || len(w.Messages("orders")) != 1 {
			t.Fatalf("the layout went from %d to %d, and %d messages are stored", version, now, len(w.Messages("orders")))
		}
	})
}

func TestSidecarWithoutAutoCreateIgnoresAnothersTemplateRoute(t *testing.T) {
	simtest.Run(t, testcluster.Config{}, func(t *testing.T, w *simtest.World) {
		get(t, w.Sidecar(simtest.Options{}), "orders")
		strict := w.Sidecar(simtest.Options{NoAutoCreate: true})
		wantRefusal(t, strict.Send("orders", producerpool.Message{}), producerpool.CodeTopicNotFound)
	})
}

func TestDeletedTopicIsDroppedByTheFleet(t *testing.T) {
	simtest.Run(t, testcluster.Config{}, func(t *testing.T, w *simtest.World) {
		w.CreateTopic("orders", 2)
		options := simtest.Options{NoAutoCreate: true}
		a, b := w.Sidecar(options), w.Sidecar(options)
		before := wantLayout(t, a, "a0 a1 b0 b1")
		b.Store("orders", "")
		w.DeleteTopic("orders")
		w.Pass(32 * time.Second)
		for _, s := range []*simtest.Sidecar{a, b} {
			wantRefusal(t, s.Send("orders", producerpool.Message{}), producerpool.CodeTopicNotFound)
		}
		w.CreateTopic("orders", 1)
		w.Pass(2 * time.Second)
		b.Store("orders", "key")
		if after := wantLayout(t, a, "a0 b0"); after <= before {
			t.Fatalf("the version went from %d to %d", before, after)
		}
	})
}

func TestOldRouteOfADeletedTopicDoesNotBlockItsCreation(t *testing.T) {
	simtest.Run(t, testcluster.Config{}, func(t *testing.T, w *simtest.World) {
		w.CreateTopic("orders", 1)
		old := w.Sidecar(simtest.Options{})
		old.Store("orders", "")
		old.Stop()
		w.DeleteTopic("orders")
		w.Pass(time.Hour)
		s := w.Sidecar(simtest.Options{})
		s.Store("orders", "key")
		wantLayout(t, s, "a0 a1 a2 a3 b0 b1 b2 b3")
	})
}

func TestIdleTopicsAreDroppedWithTheirProducers(t *testing.T) {
	simtest.Run(t, testcluster.Config{}, func(t *testing.T, w *simtest.World) {
		s := w.Sidecar(simtest.Options{NoRedis: true})
		s.Store("idle", "")
		for range 12 {
			s.Store("busy", "")
			s.Routes.Peek("idle")
			w.Pass(time.Minute)
		}
		routes, producers := s.Routes.Snapshots(), s.Pool.Stats().Topics
		if len(routes) != 1 || routes[0].Topic != "busy" || len(producers) != 1 {
			t.Fatalf("routes: %v; producers: %v", routes, producers)
		}
		s.Store("idle", "")
	})
}

func TestAutoCreatedTopicsAreEvictedForExistingOnes(t *testing.T) {
	simtest.Run(t, testcluster.Config{}, func(t *testing.T, w *simtest.World) {
		s := w.Sidecar(simtest.Options{MaxTopics: 3})
		for i := range 4 {
			w.CreateTopic(fmt.Sprint("real", i), 1)
		}
		s.Store("real0", "")
		s.Store("created0", "")
		s.Store("created1", "")
		wantRefusal(t, s.Send("created2", producerpool.Message{}), producerpool.CodeTooManyTopics, "--max-topics")
		if _, made := w.Broker("broker-a").Topic("created2"); made || w.Redis.Exists("gateway:v1:test:topic:created2") {
			t.Fatal("the refused topic left a trace")
		}
		s.Store("real1", "")
		s.Store("real2", "")
		wantRefusal(t, s.Send("real3", producerpool.Message{}), producerpool.CodeTooManyTopics)
		s.Store("real0", "")
		if n := len(s.Routes.Snapshots()); n != 3 {
			t.Fatalf("%d topics are in use", n)
		}
	})
}

func TestFloodOfUnknownNamesCostsTheNameServersLittle(t *testing.T) {
	for _, c := range []struct {
		name       string
		listServed bool
		want       producerpool.Code
	}{
		{"with the topic list", true, producerpool.CodeTopicNotFound},
		{"without it", false, producerpool.CodeTooManyTopics},
	} {
		t.Run(c.name, func(t *testing.T) {
			simtest.Run(t, testcluster.Config{}, func(t *testing.T, w *simtest.World) {
				w.CreateTopic("orders", 1)
				nameServer, s := w.NameServers()[0], w.Sidecar(simtest.Options{NoRedis: true, NoAutoCreate: true})
				if !c.listServed {
					nameServer.Intercept(wire.RequestTopicList, testcluster.Always(testcluster.Reply(wire.ReplySystemError, "disable")))
				}
				for i := range 2000 {
					wantRefusal(t, s.Send(fmt.Sprint("early", i), producerpool.Message{}), producerpool.CodeTopicNotFound)
				}
				before := nameServer.Requests(testcluster.AnyCode)
				concurrently(3000, func(i int) {
					if got := s.Send(fmt.Sprint("late", i), producerpool.Message{}); got.Err.Code != c.want {
						t.Errorf("got %v, want %s", got.Err, c.want)
					}
				})
				if queries := nameServer.Requests(testcluster.AnyCode) - before; queries != 1 {
					t.Fatalf("3000 names cost %d queries, want 1", queries)
				}
				if w.Pass(time.Millisecond); !c.listServed {
					w.Pass(100 * time.Millisecond)
				}
				s.Store("orders", "")
				w.CreateTopic("just-made", 1)
				s.Store("just-made", "")
			})
		})
	}
}
