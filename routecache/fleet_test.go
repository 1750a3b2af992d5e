package routecache_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"mqgateway/internal/backend/rocketmq/wire"
	"mqgateway/internal/testkit/simtest"
	"mqgateway/internal/testkit/testcluster"
	"mqgateway/producerpool"
	"mqgateway/routecache"
)

func fleet(t *testing.T, w *simtest.World, n int, options simtest.Options) []*simtest.Sidecar {
	t.Helper()
	var sidecars []*simtest.Sidecar
	for range n {
		s := w.Sidecar(options)
		s.Store("orders", "")
		sidecars = append(sidecars, s)
	}
	return sidecars
}

func TestFleetMakesOneQueryPerNameServerAndInterval(t *testing.T) {
	simtest.Run(t, testcluster.Config{NameServers: 2}, func(t *testing.T, w *simtest.World) {
		w.CreateTopic("orders", 2)
		sidecars := fleet(t, w, 10, simtest.Options{Refresh: 2 * time.Second})
		w.Pass(13 * time.Second)
		if got := routeQueries(w); got != 2*7 {
			t.Fatalf("%d queries, want one for each of 2 NameServers at the start and in each of 6 intervals", got)
		}
		for _, s := range sidecars {
			if age := time.Since(get(t, s, "orders").FetchedAt); age > 4*time.Second {
				t.Errorf("a route is %v old", age)
			}
			if s.Logged("route changed") {
				t.Error("a refresh without a change was logged as one")
			}
		}
	})
}

func TestRefreshReachesTheFleetBeforeTheCutover(t *testing.T) {
	simtest.Run(t, testcluster.Config{}, func(t *testing.T, w *simtest.World) {
		w.CreateTopic("orders", 1)
		sidecars := fleet(t, w, 3, simtest.Options{})
		before := wantLayout(t, sidecars[0], "a0 b0")
		w.CreateTopic("orders", 2)
		next := refresh(t, sidecars[0], "orders").Next
		w.Pass(10 * time.Millisecond)
		for _, s := range sidecars {
			wantRoute(t, s, "a0 a1 b0 b1")
			wantLayout(t, s, "a0 b0")
			if !s.Logged("route changed", "topic=orders") {
				t.Error("the change was not logged")
			}
		}
		w.Pass(3 * time.Second)
		for _, s := range sidecars {
			if version := wantLayout(t, s, "a0 a1 b0 b1"); version != next.Version || version <= before {
				t.Fatalf("the version is %d, after %d; want %d", version, before, next.Version)
			}
		}
		if got := routeQueries(w); got > 3 {
			t.Fatalf("%d queries", got)
		}
	})
}

func TestChangeDuringACutoverFollowsIt(t *testing.T) {
	simtest.Run(t, testcluster.Config{}, func(t *testing.T, w *simtest.World) {
		w.CreateTopic("orders", 1)
		s := fleet(t, w, 2, simtest.Options{})
		w.Broker("broker-a").CreateTopic("orders", 2)
		refresh(t, s[0], "orders")
		w.Broker("broker-b").CreateTopic("orders", 2)
		refresh(t, s[1], "orders")
		w.Pass(3100 * time.Millisecond)
		wantLayout(t, s[1], "a0 a1 b0")
		w.Pass(4 * time.Second)
		wantLayout(t, s[0], "a0 a1 b0 b1")
	})
}

func TestSlowLookupDoesNotOverwriteANewerRoute(t *testing.T) {
	simtest.Run(t, testcluster.Config{Brokers: 1}, func(t *testing.T, w *simtest.World) {
		w.CreateTopic("orders", 1)
		s := fleet(t, w, 2, simtest.Options{})
		w.Pass(time.Second)
		w.NameServers()[0].Intercept(wire.RequestRoute, testcluster.Times(1, testcluster.Pass().ReplyAfter(time.Second)))
		concurrently(2, func(i int) {
			if i == 1 {
				time.Sleep(300 * time.Millisecond)
				w.CreateTopic("orders", 3)
			}
			refresh(t, s[i], "orders")
		})
		w.Pass(0)
		for _, sidecar := range append(s, w.Sidecar(simtest.Options{})) {
			wantRoute(t, sidecar, "a0 a1 a2")
		}
	})
}

func TestSilentRedisCostsOneShortWait(t *testing.T) {
	simtest.Run(t, testcluster.Config{}, func(t *testing.T, w *simtest.World) {
		w.CreateTopic("orders", 2)
		w.CreateTopic("other", 2)
		w.Redis.Freeze()
		s, began := w.Sidecar(simtest.Options{}), time.Now()
		concurrently(100, func(int) { s.Store("orders", "") })
		s.Store("other", "")
		if took, queries := time.Since(began), routeQueries(w); took > 550*time.Millisecond || queries != 2 {
			t.Fatalf("two topics took %v and %d queries", took, queries)
		}
		w.Redis.Thaw()
		w.Pass(3 * time.Second)
		if !w.Redis.Exists(ordersKey) || !get(t, s, "orders").Shared {
			t.Fatal("the route was not shared once Redis was back")
		}
	})
}

func TestNewSidecarStartsFromRedisAlone(t *testing.T) {
	simtest.Run(t, testcluster.Config{NameServers: 2}, func(t *testing.T, w *simtest.World) {
		w.CreateTopic("orders", 2)
		running := w.Sidecar(simtest.Options{})
		if running.Routes.HasRoutes(t.Context()) {
			t.Fatal("an empty fleet claims to have routes")
		}
		running.Store("orders", "")
		for _, n := range w.NameServers() {
			n.Stop()
		}
		w.Pass(5 * time.Minute)
		running.Store("orders", "key")
		fresh := w.Sidecar(simtest.Options{})
		if !fresh.Routes.HasRoutes(t.Context()) {
			t.Fatal("the fleet's route in Redis was not seen")
		}
		fresh.Store("orders", "key")
		wantRefusal(t, fresh.Send("unseen", producerpool.Message{}), producerpool.CodeNameServerUnreachable, w.NameServerAddresses()...)
	})
}

func TestFlushMovesNoKey(t *testing.T) {
	simtest.Run(t, testcluster.Config{}, func(t *testing.T, w *simtest.World) {
		w.CreateTopic("orders", 2)
		s := fleet(t, w, 2, simtest.Options{})[0]
		w.Broker("broker-b").Stop()
		refresh(t, s, "orders")
		version := wantLayout(t, s, "a0 a1 b0 b1")
		w.Redis.FlushAll()
		w.Pass(2 * time.Second)
		fresh := w.Sidecar(simtest.Options{})
		wantRoute(t, fresh, "a0 a1")
		if got := wantLayout(t, fresh, "a0 a1 b0 b1"); got != version {
			t.Fatalf("the version went from %d to %d", version, got)
		}
	})
}

func TestCorruptDataInRedisIsLoggedAndReplaced(t *testing.T) {
	entry := func(text string) func(*simtest.Redis) {
		return func(r *simtest.Redis) {
			r.HSet(ordersKey, "entry", text, "fetched_at", fmt.Sprint(time.Now().UnixMilli()))
		}
	}
	const route = `"brokers":[{"name":"x","address":"127.0.0.1:1"}],`
	for name, c := range map[string]struct {
		spoil func(*simtest.Redis)
		cause string
	}{
		"a string":    {func(r *simtest.Redis) { _ = r.Set(ordersKey, "x") }, "a string where a hash belongs"},
		"a list":      {func(r *simtest.Redis) { _, _ = r.Push(ordersKey, "x") }, "a list where a hash belongs"},
		"not JSON":    {entry("{\xff"), "invalid character"},
		"other JSON":  {entry(`{"a":1}`), "no fetch time"},
		"oversized":   {entry(strings.Repeat(" ", 5<<20)), "oversized"},
		"many queues": {entry(`{"fetched_at":1,` + route + `"layout":{"version":1,"queues":[{"broker":"x","count":2000000000}]}}`), "out of range"},
		"future":      {entry(`{"fetched_at":9000000000000,` + route + `"layout":{"version":1}}`), "far ahead"},
		"bad address": {entry(`{"fetched_at":1,"brokers":[{"name":"x","address":"127.0.0.1 #note:1"}],"layout":{"version":1}}`), "not host:port"},
		"the stream":  {func(r *simtest.Redis) { _ = r.Set("gateway:v1:{test}:changes", "x") }, "a string where a stream belongs"},
	} {
		t.Run(name, func(t *testing.T) {
			simtest.Run(t, testcluster.Config{}, func(t *testing.T, w *simtest.World) {
				w.CreateTopic("orders", 1)
				c.spoil(w.Redis)
				s := w.Sidecar(simtest.Options{})
				s.Store("orders", "key")
				w.Pass(3 * time.Second)
				if !s.Logged("corrupt", c.cause) {
					t.Errorf("no warning gives the cause %q", c.cause)
				}
				repaired := get(t, w.Sidecar(simtest.Options{}), "orders")
				if repaired.Origin != routecache.FromRedis || summarize(repaired.Layout.Queues) != "a0 b0" {
					t.Fatalf("the next sidecar has %+v", repaired)
				}
			})
		})
	}
}

func TestWithoutRedisGrowthWaitsButShrinkingDoesNot(t *testing.T) {
	simtest.Run(t, testcluster.Config{Brokers: 1}, func(t *testing.T, w *simtest.World) {
		w.CreateTopic("orders", 2)
		s := fleet(t, w, 1, simtest.Options{})[0]
		w.Redis.Freeze()
		w.CreateTopic("orders", 3)
		refresh(t, s, "orders")
		w.Pass(50 * time.Second)
		wantLayout(t, s, "a0 a1")
		w.Pass(15 * time.Second)
		wantLayout(t, s, "a0 a1 a2")
		w.CreateTopic("orders", 1)
		refresh(t, s, "orders")
		wantLayout(t, s, "a0")
		w.Pass(2 * time.Second)
		if clean, unclean := s.Cutovers(); clean != 0 || unclean != 2 {
			t.Fatalf("%d clean and %d unclean cut-overs", clean, unclean)
		}
	})
}

func TestPrivateLayoutIsReplacedByTheFleetsAndVersionsOnlyGrow(t *testing.T) {
	simtest.Run(t, testcluster.Config{}, func(t *testing.T, w *simtest.World) {
		w.CreateTopic("orders", 2)
		member := fleet(t, w, 1, simtest.Options{})[0]
		w.Broker("broker-b").Stop()
		refresh(t, member, "orders")
		w.Redis.Freeze()
		w.Pass(time.Second)
		loner := w.Sidecar(simtest.Options{})
		private := wantLayout(t, loner, "a0 a1")
		w.Redis.Thaw()
		w.Pass(10 * time.Second)
		if a, b := wantLayout(t, member, "a0 a1 b0 b1"), wantLayout(t, loner, "a0 a1 b0 b1"); a != b || b <= private {
			t.Fatalf("the versions are %d and %d, after a private %d", a, b, private)
		}
	})
}

func TestPauseReachesTheFleetAndExpires(t *testing.T) {
	simtest.Run(t, testcluster.Config{}, func(t *testing.T, w *simtest.World) {
		w.CreateTopic("orders", 1)
		s := fleet(t, w, 2, simtest.Options{})
		change := func(wantShared bool, do func(context.Context) (*routecache.Snapshot, error)) {
			t.Helper()
			if snapshot, err := do(t.Context()); err != nil || snapshot.Shared != wantShared {
				t.Fatalf("got %+v, %v", snapshot, err)
			}
			w.Pass(10 * time.Millisecond)
		}
		pause := func(ctx context.Context) (*routecache.Snapshot, error) {
			return s[0].Routes.Pause(ctx, "orders", time.Minute)
		}
		paused := func(sidecar *simtest.Sidecar) {
			t.Helper()
			wantRefusal(t, sidecar.Send("orders", producerpool.Message{}), producerpool.CodeTopicPaused)
		}

		change(true, pause)
		paused(s[1])
		paused(w.Sidecar(simtest.Options{}))
		change(true, func(ctx context.Context) (*routecache.Snapshot, error) { return s[1].Routes.Resume(ctx, "orders") })
		s[0].Store("orders", "")

		w.Redis.Freeze()
		change(false, pause)
		paused(s[0])
		w.Redis.Thaw()
		w.Pass(4 * time.Second)
		paused(s[1])
		w.Pass(time.Minute)
		s[1].Store("orders", "")
	})
}

func TestLayoutFromAClockHoursAheadIsNotShared(t *testing.T) {
	simtest.Run(t, testcluster.Config{}, func(t *testing.T, w *simtest.World) {
		w.CreateTopic("orders", 1)
		w.Redis.SetTime(time.Now().Add(-2 * time.Hour))
		w.Redis.Freeze()
		s := w.Sidecar(simtest.Options{})
		s.Store("orders", "key")
		w.Redis.Thaw()
		w.Pass(2 * time.Minute)
		if get(t, s, "orders").Shared || w.Redis.HGet(ordersKey, "entry") != "" || !s.Logged("set the clock") {
			t.Errorf("Redis holds %q", w.Redis.HGet(ordersKey, "entry"))
		}
	})
}

func TestSidecarThatBeganWithoutRedisSpreadsNoWrongTime(t *testing.T) {
	for _, skew := range []time.Duration{10 * time.Minute, -10 * time.Minute} {
		simtest.Run(t, testcluster.Config{}, func(t *testing.T, w *simtest.World) {
			pass := func(d time.Duration) {
				for range d / (100 * time.Millisecond) {
					w.Redis.SetTime(time.Now().Add(-skew))
					w.Pass(100 * time.Millisecond)
				}
			}
			w.CreateTopic("orders", 1)
			w.Redis.Freeze()
			s := w.Sidecar(simtest.Options{})
			wantLayout(t, s, "a0 b0")
			if _, err := s.Routes.Pause(t.Context(), "orders", time.Minute); err != nil {
				t.Fatal(err)
			}
			w.Redis.Thaw()
			pass(5 * time.Second)

			other := w.Sidecar(simtest.Options{})
			if left := time.Until(get(t, other, "orders").PausedUntil); left < 50*time.Second || left > time.Minute {
				t.Errorf("with a clock %v ahead, %v of the pause are left", skew, left)
			}
			w.CreateTopic("orders", 2)
			pass(40 * time.Second)
			wantRoute(t, s, "a0 a1 b0 b1")
			wantRoute(t, other, "a0 a1 b0 b1")
		})
	}
}
