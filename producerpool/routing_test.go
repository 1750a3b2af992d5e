package producerpool_test

import (
	"math"
	"testing"
	"time"

	"mqgateway/internal/backend/rocketmq/wire"
	"mqgateway/internal/testkit/simtest"
	"mqgateway/internal/testkit/testcluster"
	"mqgateway/producerpool"
)

func TestKeyHashes(t *testing.T) {
	words := [4]string{"order-1001", "customer-42", "polygenelubricants", "订单😀"}
	others := [4]string{"hello", "order-1", "订单", "😀"}
	for _, c := range []struct {
		hash       producerpool.KeyHash
		partitions int
		keys       [4]string
		want       [4]int
	}{
		{producerpool.HashJava, 8, words, [4]int{7, 3, 0, 6}},
		{producerpool.HashJava, 12, words, [4]int{11, 7, 8, 2}},
		{producerpool.HashGo, 12, words, [4]int{4, 10, 7, 1}},
		{producerpool.HashProxy, 8, words, [4]int{2, 7, 2, 0}},
		{producerpool.HashProxy, 12, words, [4]int{2, 7, 2, 0}},
		{producerpool.HashProxy, 64, words, [4]int{16, 14, 58, 55}},
		{producerpool.HashPulsarJava, 12, others, [4]int{10, 6, 7, 7}},
		{producerpool.HashPulsarGo, 12, others, [4]int{10, 2, 9, 7}},
		{producerpool.HashPulsarMurmur3, 12, others, [4]int{7, 5, 10, 10}},
		// Java XORs a Long's halves, which gives 42, 0, 1 and the smallest int32.
		{producerpool.HashJavaLong, 12, [4]string{"42", "-1", "4294967296", "2147483648"}, [4]int{6, 0, 1, 8}},
	} {
		run(t, c.partitions/2, with(func(s *settings) { s.KeyHash = c.hash }), func(t *testing.T, r *rig) {
			for i, key := range c.keys {
				predicted, err := r.view().KeyPartition(key)
				if got := r.Store("orders", key).Partition; got != c.want[i] || predicted != got || err != nil {
					t.Errorf("%s over %d puts %q in %d and predicts %d (%v), want %d", c.hash, c.partitions, key, got, predicted, err, c.want[i])
				}
			}
		})
	}
}

func TestBadRoutingIsRefusedWithTheValidRange(t *testing.T) {
	run(t, 4, with(func(s *settings) { s.KeyHash = producerpool.HashJavaLong }), func(t *testing.T, r *rig) {
		for advice, m := range map[string]message{
			"partitions 0 to 7":   to(8),
			"-1 is out of range":  to(-1),
			"only one of the two": {Key: "1", HasPartition: true},
			"decimal integer":     {Key: "order-7"},
			"68 years":            {Delay: math.MaxInt64},
			"no broker can be":    {DeliverAt: time.Now().AddDate(500, 0, 0)},
		} {
			wantDetail(t, want(t, r.Publish(request(time.Second, message{}, m)), "invalid_request*2")[0], advice)
		}
		if r.sends() != 0 {
			t.Error("something was sent")
		}
	})
}

func TestKeyProperty(t *testing.T) {
	for _, name := range []string{"__SHARDINGKEY", "KEYS", "SHARDING_KEY", ""} {
		run(t, 1, with(func(s *settings) { s.KeyProperty = name }), func(t *testing.T, r *rig) {
			r.Store("orders", "order-7")
			holder := ""
			for property, value := range r.world.Messages("orders")[0].Properties {
				if value == "order-7" {
					holder += property
				}
			}
			if holder != name {
				t.Errorf("the key is in %q, want %q", holder, name)
			}
		})
	}
}

func (r *rig) partitionsUsed(messages int) map[int]int {
	used := map[int]int{}
	for range messages {
		used[r.Store("orders", "").Partition]++
	}
	return used
}

func TestRoundRobinMovesOnOncePerBatch(t *testing.T) {
	run(t, 4, simtest.Options{}, func(t *testing.T, r *rig) {
		for partition, n := range r.partitionsUsed(24) {
			if n != 3 {
				t.Errorf("partition %d got %d of 24 messages", partition, n)
			}
		}
		r.always(testcluster.Pass().ReplyAfter(10 * time.Millisecond))
		before := r.sends()
		want(t, r.beginEach(time.Second, repeat(200, message{})...)(), "stored*200")
		if sends := r.sends() - before; sends > 8 {
			t.Errorf("200 messages that arrived during one round trip took %d requests", sends)
		}
	})
}

func TestSingleStaysWhileItsPartitionWorks(t *testing.T) {
	run(t, 4, with(func(s *settings) { s.Routing = producerpool.RoutingSingle }), func(t *testing.T, r *rig) {
		first := r.Store("orders", "")
		if used := r.partitionsUsed(20); used[first.Partition] != 20 {
			t.Fatalf("after partition %d it used %v", first.Partition, used)
		}
		r.world.Broker(first.Broker).Intercept(wire.RequestSend, testcluster.Always(busy()))
		if used := r.partitionsUsed(20); len(used) != 1 || used[first.Partition] > 0 {
			t.Fatalf("with %s busy it used %v", first.Broker, used)
		}
	})
}

func TestLeastPendingAvoidsALoadedPartition(t *testing.T) {
	for routing, wantAvoided := range map[producerpool.Routing]bool{producerpool.RoutingLeastPending: true, producerpool.RoutingRoundRobin: false} {
		run(t, 2, with(func(s *settings) { s.Routing, s.Linger = routing, time.Second }), func(t *testing.T, r *rig) {
			// The first partition is chosen at random, and the cursor has moved on to the next.
			loaded := r.Store("orders", "").Partition
			defer r.begin(request(time.Minute, repeat(5, to(loaded))...))()
			avoided := true
			for range 8 {
				got := want(t, r.Publish(request(100*time.Millisecond, message{})), "stored")[0]
				avoided = avoided && got.Partition != loaded
			}
			if avoided != wantAvoided {
				t.Errorf("%s avoided the loaded partition: %v", routing, avoided)
			}
		})
	}
}

func TestKeylessLeaveABusyBrokerAndKeyedBackOffInPlace(t *testing.T) {
	run(t, 2, simtest.Options{}, func(t *testing.T, r *rig) {
		r.a.Intercept(wire.RequestSend, testcluster.Always(busy()))
		for _, got := range want(t, r.beginEach(time.Second, repeat(20, message{})...)(), "stored*20") {
			if got.Broker != "broker-b" {
				t.Fatalf("got %+v", got)
			}
		}

		keyed := r.begin(request(10*time.Second, message{Key: r.keyOf(1)}))
		before := r.a.Requests(wire.RequestSend)
		r.world.Pass(5 * time.Second)
		if attempts := r.a.Requests(wire.RequestSend) - before; attempts < 4 || attempts > 15 {
			t.Errorf("%d attempts in 5 s", attempts)
		}
		r.a.Intercept(wire.RequestSend, nil)
		if got := want(t, keyed(), "stored")[0]; got.Partition != 1 {
			t.Errorf("the key moved to %d", got.Partition)
		}

		r.always(busy())
		r.wantSettled(want(t, r.beginEach(time.Second, message{}, to(0), to(3))(), "broker_busy*3"))
	})
}

func TestKeylessLeaveASilentBroker(t *testing.T) {
	run(t, 2, simtest.Options{}, func(t *testing.T, r *rig) {
		r.a.Freeze()
		stuck := r.begin(request(time.Minute, to(0)))
		r.world.Pass(time.Second)
		if used := r.partitionsUsed(10); used[2]+used[3] != 10 {
			t.Errorf("it used %v", used)
		}
		r.a.Thaw()
		want(t, stuck(), "stored")
		if used := r.partitionsUsed(8); len(used) != 4 {
			t.Errorf("after the thaw it used %v", used)
		}
	})
}

func TestKeylessLeaveAFullPartition(t *testing.T) {
	run(t, 1, with(func(s *settings) { s.MaxPending, s.Routing = 2, producerpool.RoutingSingle }), func(t *testing.T, r *rig) {
		r.always(testcluster.Pass().After(100 * time.Millisecond))
		results := want(t, r.beginEach(time.Second, repeat(5, message{})...)(), "stored*4 partition_full")
		wantDetail(t, results[4], "every writable partition", "--max-pending")
	})
}

func TestConnectionsDoNotGrowWithPartitionsOrCallers(t *testing.T) {
	run(t, 16, simtest.Options{}, func(t *testing.T, r *rig) {
		r.always(testcluster.Pass().After(10 * time.Millisecond))
		var messages []message
		for i := range 200 {
			messages = append(messages, to(i%32))
		}
		want(t, r.beginEach(time.Second, messages...)(), "stored*200")
		if _, accepted := r.a.Connections(); accepted != 1 {
			t.Errorf("broker-a accepted %d connections", accepted)
		}
	})
}
