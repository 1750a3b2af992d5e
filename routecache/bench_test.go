package routecache_test

import (
	"context"
	"fmt"
	"testing"

	"mqgateway/internal/backend/rocketmq"
	"mqgateway/internal/testkit/testcluster"
	"mqgateway/routecache"
)

func warmCache(tb testing.TB, topics int) (*routecache.Cache, []string) {
	tb.Helper()
	cluster := testcluster.ForTest(tb, testcluster.Config{Brokers: 1})
	client, err := rocketmq.New(rocketmq.Config{NameServers: cluster.NameServerAddresses(), ProducerGroup: "bench"})
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(client.Close)
	cache, err := routecache.New(routecache.Config{Source: client})
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(cache.Close)
	names := make([]string, topics)
	for i := range names {
		names[i] = fmt.Sprintf("topic-%05d", i)
		cluster.CreateTopic(names[i], 1)
	}
	for _, name := range names {
		if _, err := cache.Get(tb.Context(), name); err != nil {
			tb.Fatal(err)
		}
	}
	return cache, names
}

func TestWarmLookupAllocatesNothing(t *testing.T) {
	cache, names := warmCache(t, 3)
	if allocations := testing.AllocsPerRun(100, func() { _, _ = cache.Get(context.Background(), names[1]) }); allocations != 0 {
		t.Fatalf("%v allocations", allocations)
	}
}

// BenchmarkWarmLookup reads eight topics among few and among many. With -cpu 1,2, a lock
// that the readers shared would keep the time from halving.
func BenchmarkWarmLookup(b *testing.B) {
	for _, topics := range []int{10, 10_000} {
		cache, names := warmCache(b, topics)
		b.Run(fmt.Sprint(topics, "_topics"), func(b *testing.B) {
			b.ReportAllocs()
			b.RunParallel(func(pb *testing.PB) {
				for i := 0; pb.Next(); i++ {
					if _, err := cache.Get(context.Background(), names[i%8]); err != nil {
						b.Error(err)
					}
				}
			})
		})
	}
}
