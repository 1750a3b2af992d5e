package routecache

import (
	"maps"
	"reflect"
	"testing"

	"mqgateway/internal/testkit/heaptest"
)

// FuzzEntry reads its input as a topic's entry in Redis.
func FuzzEntry(f *testing.F) {
	const now = 1_000_000
	const run = `[{"broker":"a","first":0,"count":2},{"broker":"a","first":2,"count":1},{"broker":"b","first":0,"count":2}]`
	f.Add(`{"fetched_at":900,"brokers":[{"name":"c","address":"c:1","template":true},{"name":"a","address":"a:1"}],"queues":` + run +
		`,"away":{"b":800},"layout":{"version":5,"queues":` + run + `},"next":{"version":9,"queues":` + run + `},"paused_until":2000,"pause_set_at":700}`)
	f.Add(`{"fetched_at":900,"gone":true,"layout":{"version":6}}`)
	f.Add(`{"fetched_at":900,"layout":{"version":6,"queues":[{"broker":"a","count":2000000000}]}}`)
	f.Add(`{"fetched_at":9223372036854775807,"layout":{"version":6}}`)
	f.Fuzz(func(t *testing.T, text string) {
		var e entry
		var err error
		// The room is for three lists of maxQueues.
		if n := heaptest.Allocated(func() { e, err = decodeEntry(text, now) }); n > 48<<20+512*len(text) {
			t.Fatalf("%d bytes allocated %d", len(text), n)
		}
		if err != nil {
			return
		}
		written, err := encodeEntry(e)
		if err != nil {
			t.Fatal(err)
		}
		again, err := decodeEntry(written, now)
		if maps.Equal(again.away, e.away) {
			again.away = e.away // An empty map comes back as nil.
		}
		if err != nil || !reflect.DeepEqual(again, e) {
			t.Fatalf("%+v came back as %+v, %v", e, again, err)
		}

		// A later look-up must replace any entry.
		later := now + maxClockLead.Milliseconds() + 1
		route := Route{Brokers: []Broker{{Name: "new", Address: "new:1"}}, Queues: []Queue{{Broker: "new"}}}
		news := entry{pauseSetAt: later}.withRoute(route, later).planned(planning{now: later})
		if merged := merge(news, e); !merged.sameEffect(news) {
			t.Fatalf("%+v outlasts a later look-up: %+v", e, merged)
		}
	})
}
