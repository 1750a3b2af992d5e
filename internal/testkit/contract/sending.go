package contract

import (
	"fmt"
	"net/url"
	"strings"
	"sync"
	"time"

	"mqgateway/api"
)

func singles(s *session) {
	g := s.gateway()
	const binary = "\x00\xff\r\n"
	full := g.post("/messages?key="+url.QueryEscape("größe 7")+"&tag=paid&lookup_keys=a&lookup_keys=b&prop.colour=red", binary, "stored")
	placed := g.post("/messages?partition=3", "placed", "stored")
	queued := g.post("/messages?ack=queued&partition=3", "queued", "queued")
	last := g.post("/messages?partition=3", "last", "stored")
	g.post("/messages?partition=4", "beyond", "invalid_request")
	g.post("/messages?prop.TAGS=x", "reserved", "invalid_request")

	stored := s.stored(4)
	s.expectAt(stored, full.Result, binary)
	s.expectAt(stored, placed.Result, "placed")
	s.expectAt(stored, last.Result, "last")
	m := stored[full.ID]
	if got := fmt.Sprintln(m.Key, m.Properties["TAGS"], m.Properties["KEYS"], m.Properties["colour"]); got != "größe 7 paid a b red\n" {
		s.Errorf("consumers get %+v", m)
	}
	if stored[queued.ID].Partition != stored[placed.ID].Partition || !strings.Contains(placed.text, `"partition":3,`) {
		s.Errorf("partition=3 gave %s, and consumers get %+v", placed.text, stored)
	}
}

// objects makes messages whose payloads count from first. A third has no key.
func objects(first, count int) (all []string) {
	for i := first; i < first+count; i++ {
		if i%3 == 0 {
			all = append(all, fmt.Sprintf(`{"text":"%d"}`, i))
		} else {
			all = append(all, fmt.Sprintf(`{"text":"%d","key":"k%d"}`, i, i%7))
		}
	}
	return all
}

func batchOf(messages []string) string { return `{"messages":[` + strings.Join(messages, ",") + `]}` }

// expectOrder requires that each key's payloads rise, within one partition for each layout.
func (s *session) expectOrder() {
	s.Helper()
	last := map[string]Message{}
	for _, m := range s.Read(s.T, s.topic) {
		key := m.Key + " in layout " + m.Properties["GATEWAY_LAYOUT"]
		if before, seen := last[key]; seen && m.Key != "" && (before.Partition != m.Partition || number(before) >= number(m)) {
			s.Fatalf("%s has %+v and then %+v", key, before, m)
		}
		last[key] = m
	}
}

func number(m Message) (n int) {
	_, _ = fmt.Sscan(m.Body, &n) // Anything else is out of order as 0.
	return n
}

func batches(s *session) {
	g := s.gateway()
	results := g.post("/batch", batchOf(objects(0, 300)), "").Results
	g.post("/batch", batchOf(append(objects(300, 5), `{"text":"x","partition":-1}`)), "invalid_request")
	stored := s.stored(300)
	for i, result := range results {
		s.expectAt(stored, result, fmt.Sprint(i))
	}
	if s.expectOrder(); len(results) != 300 {
		s.Errorf("there are %d results", len(results))
	}
}

func streams(s *session) {
	if r := s.gateway().post("/stream", strings.Join(objects(0, 3000), "\n"), ""); r.Stored != 3000 {
		s.Errorf("got %s", r.text)
	}
	s.stored(3000)
	s.expectOrder()
}

func keys(s *session) {
	fleet := []gateway{s.gateway(), s.gateway()}
	var callers sync.WaitGroup
	for key := range 12 {
		callers.Go(func() {
			for i := range 10 {
				fleet[i%2].post(fmt.Sprint("/messages?key=order-", key), fmt.Sprint(i), "stored")
			}
		})
	}
	callers.Wait()
	partitions := map[string]bool{}
	for _, m := range s.stored(120) {
		partitions[m.Partition] = true
	}
	if s.expectOrder(); len(partitions) != 4 {
		s.Errorf("12 keys use the partitions %v", partitions)
	}
}

func delays(s *session) {
	g, began := s.gateway(), time.Now()
	delayed := g.post("/messages?delay=1s", "delayed", "scheduled")
	overdue := g.post("/messages?deliver_at=2001-01-01T00:00:00Z", "overdue", "stored")
	if due := delayed.DeliverAt; due.Before(began.Add(time.Second).Truncate(time.Millisecond)) || due.After(time.Now().Add(2*time.Second)) {
		s.Errorf("at %v, a delay of 1s gave %s", began, delayed.text)
	}
	s.await("the delayed message", func() bool { return len(s.Read(s.T, s.topic)) >= 2 })
	if stored := s.stored(2); stored[delayed.ID].Body != "delayed" || stored[overdue.ID].Body != "overdue" {
		s.Errorf("consumers get %+v", stored)
	}
}

func compression(s *session) {
	payload, results := strings.Repeat("compressible ", 2000), []api.Result(nil)
	object := fmt.Sprintf(`{"text":%q,"key":"k"}`, payload)
	for _, codec := range []string{"zlib", "lz4", "zstd"} {
		g := s.gateway("--compression", codec)
		results = append(results, g.post("/messages", payload, "stored").Result)
		results = append(results, g.post("/batch", batchOf([]string{object, object, object}), "").Results...)
	}
	stored := s.stored(12)
	for _, result := range results {
		s.expectAt(stored, result, payload)
	}
}
