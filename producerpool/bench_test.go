package producerpool_test

import (
	"context"
	"fmt"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"

	"mqgateway/internal/testkit/simtest"
	"mqgateway/producerpool"
	"mqgateway/routecache"
)

func TestIdlePartitionsHoldNoGoroutine(t *testing.T) {
	poolGoroutines := func() int {
		stacks := make([]byte, 8<<20)
		return strings.Count(string(stacks[:runtime.Stack(stacks, true)]), "mqgateway/producerpool.(*topic).produce(")
	}
	run(t, 512, simtest.Options{}, func(t *testing.T, r *rig) {
		var messages []message
		for partition := range 1024 {
			messages = append(messages, to(partition))
		}
		r.b.Freeze()
		results := r.begin(request(r.view().Settings.SendTimeout, messages...))
		if n := poolGoroutines(); n != 512 {
			t.Errorf("%d goroutines serve 512 sending partitions and 512 idle ones", n)
		}
		r.b.Thaw()
		want(t, results(), "stored*1024")
		if r.world.Pass(0); poolGoroutines() != 0 {
			t.Errorf("%d goroutines serve 1024 idle partitions", poolGoroutines())
		}
	})
}

// BenchmarkPublish is the pool's own cost per message: its broker answers at once.
func BenchmarkPublish(b *testing.B) {
	keys := make([]string, 4096)
	for i := range keys {
		keys[i] = fmt.Sprint("key-", i)
	}
	for _, kind := range []string{"keyless", "keyed"} {
		for _, partitions := range []int{8, 128, 1024} {
			b.Run(fmt.Sprint(kind, "/", partitions, "_partitions"), func(b *testing.B) {
				pool, payload := countingPool(b, partitions), make([]byte, 1024)
				b.ReportAllocs()
				b.SetParallelism(16)
				b.ResetTimer()
				b.RunParallel(func(pb *testing.PB) {
					r := &producerpool.Request{Topic: "orders", Messages: make([]message, 1)}
					for i := 0; pb.Next(); i++ {
						if r.Messages[0] = (message{Payload: payload}); kind == "keyed" {
							r.Messages[0].Key = keys[i%len(keys)]
						}
						if results, err := pool.Publish(context.Background(), r); err != nil || results[0].Outcome != producerpool.Stored {
							b.Error(results, err)
						}
					}
				})
			})
		}
	}
}

func countingPool(b *testing.B, partitions int) *producerpool.Pool {
	broker := &counter{offsets: make([]atomic.Int64, partitions)}
	routes, err := routecache.New(routecache.Config{Source: broker})
	if err != nil {
		b.Fatal(err)
	}
	b.Cleanup(routes.Close)
	pool, err := producerpool.New(producerpool.Config{Routes: routes, Backend: broker})
	if err != nil {
		b.Fatal(err)
	}
	b.Cleanup(func() {
		if err := pool.Close(context.Background()); err != nil {
			b.Error(err)
		}
	})
	return pool
}
