package rocketmq

import (
	"encoding/json"
	"reflect"
	"testing"

	"mqgateway/internal/testkit/heaptest"

	"mqgateway/internal/backend/rocketmq/wire"
	"mqgateway/routecache"
)

// FuzzRoute reads its input as a NameServer's route, and as its list of brokers.
func FuzzRoute(f *testing.F) {
	const brokers = `{"brokerDatas":[{"brokerAddrs":{"0":"a:1","1":"a:2"},"brokerName":"a","cluster":"c"},` +
		`{"brokerAddrs":{"0":"b:1"},"brokerName":"b","enableActingMaster":true}],`
	const route = brokers + `"queueDatas":[{"brokerName":"a","perm":6,"readQueueNums":4,"writeQueueNums":4},{"brokerName":"b","perm":4,"writeQueueNums":2}]`
	for _, seed := range []string{
		route + `}`, string(wire.UnquoteIntegerKeys([]byte(route + `}`))),
		route + `,"orderTopicConf":"b:2; a:3;"}`, route + `,"orderTopicConf":"a:2000000000"}`,
		route + `,"topicQueueMappingByBroker":{"a":{"currIdMap":{"0":0,"1":1},"epoch":2,"totalQueues":3},"b":{"currIdMap":{"1":0},"epoch":2,"totalQueues":3}}}`,
		brokers + `"queueDatas":[{"brokerName":"a","perm":6,"writeQueueNums":2000000000}]}`,
		`{"brokerAddrTable":{"7":{"brokerAddrs":{"-1" :"\"0\":"}}},"clusterAddrTable":{"c":["7"]}}`,
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		if json.Valid(body) {
			checkBothDialects(t, body, wire.ParseRoute, func(r *wire.Route) bool { return r.Queues != nil || r.Brokers != nil })
			checkBothDialects(t, body, wire.ParseClusterInfo, func(*wire.ClusterInfo) bool { return true })
		}
		var route routecache.Route
		var err error
		// The room is for two lists of maxQueues.
		if n := heaptest.Allocated(func() { route, err = unitedRoute(body) }); n > 32<<20+512*len(body) || len(route.Queues) > maxQueues {
			t.Fatalf("%d bytes allocated %d, for %d queues", len(body), n, len(route.Queues))
		}
		if err != nil {
			return
		}
		seen := map[routecache.Queue]bool{}
		for _, queue := range route.Queues {
			if seen[queue] || queue.ID < 0 || queue.ID >= maxQueues {
				t.Fatalf("the queue %+v is out of range, or is listed twice", queue)
			}
			seen[queue] = true
		}
		if again, err := unitedRoute(body, body); err != nil || !reflect.DeepEqual(again, route) {
			t.Fatalf("two NameServers that agree give %+v, %v; one gives %+v", again, err, route)
		}
	})
}

func checkBothDialects[T any](t *testing.T, standard []byte, parse func([]byte) (*T, error), complete func(*T) bool) {
	t.Helper()
	want := new(T)
	valid := json.Unmarshal(standard, want) == nil && complete(want)
	for _, body := range [][]byte{standard, wire.UnquoteIntegerKeys(standard)} {
		if got, err := parse(body); valid != (err == nil) || valid && !reflect.DeepEqual(got, want) {
			t.Fatalf("%q is read as %+v, %v; encoding/json reads %+v, %t", body, got, err, want, valid)
		}
	}
}

func unitedRoute(first []byte, others ...[]byte) (routecache.Route, error) {
	var routes decodedRoutes
	merged, err := parseListing(first, &routes)
	if err != nil {
		return routecache.Route{}, err
	}
	for _, body := range others {
		other, err := parseListing(body, &routes)
		if err != nil {
			return routecache.Route{}, err
		}
		merged.merge(other)
	}
	return merged.route(false, routecache.Route{})
}
