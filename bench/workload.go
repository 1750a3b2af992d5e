package main

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
)

// A workload is one kind of traffic.
type workload struct {
	name, title string
	// route follows /v1/topics/{topic}/. A {key} in it cycles through 1,000 values. A {unique}, there or in the body, differs in each request.
	route string
	body  []byte
	// messages is how many one request carries.
	messages    int64
	connections int
	// topics is how many the requests cycle through, if more than one.
	topics int

	// A variant runs only on gateways. It is compared with the first workload, or with itself on the baseline.
	variant bool
	// sampled is the share of requests that are traced.
	sampled float64
	// distant puts a delay between the gateway and the broker.
	distant bool
	// spooled gives the gateway a spool. With backlog, a lap times the delivery of a full one, beside the workload batch.
	spooled, backlog bool
	// transactional makes each connection prepare and commit in turn. Only the commits count as replies.
	transactional bool
	noRedis       bool
	// blocksUnderWay is set for one stream with reply=each, whose body is written again and again.
	blocksUnderWay int
}

func payload(size int) []byte { return bytes.Repeat([]byte("0123456789abcdef"), size/16+1)[:size] }

func workloads() []workload {
	object := `{"text":"` + string(payload(1024)) + `"}`
	single := workload{name: "single", title: "one 1 KiB message a request", route: "messages", body: payload(1024), messages: 1, connections: 64}
	compared := func(name, title string, change func(*workload)) workload {
		w := single
		w.name, w.title = name, title
		change(&w)
		return w
	}
	variant := func(name string, change func(*workload)) workload {
		w := compared(name, "a variant of single", change)
		w.variant = true
		return w
	}
	batch := compared("batch", "100 messages of 1 KiB a request", func(w *workload) {
		w.route, w.messages, w.connections = "batch", 100, 8
		w.body = []byte(`{"messages":[` + strings.Repeat(object+",", 99) + object + `]}`)
	})
	each := func(name, title string, lines, blocks int) workload {
		return compared(name, title, func(w *workload) {
			w.route, w.connections, w.blocksUnderWay = "stream?reply=each", 1, blocks
			w.messages, w.body = int64(lines), []byte(strings.Repeat(object+"\n", lines))
		})
	}
	return []workload{
		single,
		compared("keyed", "one 1 KiB message a request, 1,000 keys", func(w *workload) { w.route += "?key={key}" }),
		batch,
		compared("alone", single.title, func(w *workload) { w.connections = 1 }),
		each("each", "1 KiB lines on one stream with reply=each, beside single", 50, 40),
		each("each-alone", "one 1 KiB line at a time on a stream with reply=each, beside alone", 1, 1),

		variant("stream", func(w *workload) {
			w.route, w.messages, w.connections, w.body = "stream", 1000, 8, []byte(strings.Repeat(object+"\n", 1000))
		}),
		compared("transactions", "a prepare of 1 KiB and a commit, neither server with Redis; the times are those of one request", func(w *workload) {
			w.transactional, w.noRedis, w.route = true, true, w.route+"?transaction={unique}"
		}),
		compared("transactions-redis", "a prepare of 1 KiB and a commit, while the gateway shares each step through Redis", func(w *workload) {
			w.transactional, w.route = true, w.route+"?transaction={unique}"
		}),
		variant("queued", func(w *workload) { w.route += "?ack=queued" }),
		variant("spooled", func(w *workload) { w.spooled, w.route = true, w.route+"?ack=spooled" }),
		variant("backlog", func(w *workload) {
			*w = batch
			w.name, w.title, w.route = "backlog", "delivering a spool of 1 KiB messages, beside batch", "batch?ack=spooled"
			w.spooled, w.backlog = true, true
		}),
		variant("idempotent", func(w *workload) { w.route += "?idempotency_key={unique}" }),
		variant("idempotent-batch", func(w *workload) {
			objects := make([]string, batch.messages)
			for i := range objects {
				objects[i] = fmt.Sprintf(`{"idempotency_key":"{unique}-%d",%s`, i, object[1:])
			}
			w.route, w.messages, w.connections = batch.route, batch.messages, batch.connections
			w.body = []byte(`{"messages":[` + strings.Join(objects, ",") + `]}`)
		}),
		variant("traced-1%", func(w *workload) { w.sampled = 0.01 }),
		variant("traced-100%", func(w *workload) { w.sampled = 1 }),
		variant("100B", func(w *workload) { w.body = payload(100) }),
		variant("64KiB", func(w *workload) { w.body = payload(64 << 10) }),
		variant("1000-connections", func(w *workload) { w.connections = 1000 }),
		variant("1000-topics", func(w *workload) { w.topics = 1000 }),
		variant("distant", func(w *workload) { w.distant = true }),
		variant("distant-keyed", func(w *workload) { w.distant, w.route = true, w.route+"?key={key}" }),
		variant("distant-1000-connections", func(w *workload) { w.distant, w.connections = true, 1000 }),
	}
}

// topicNames names the topics as load.lua does.
func (w workload) topicNames() []string {
	if w.topics == 0 {
		return []string{topic}
	}
	names := make([]string, w.topics)
	for i := range names {
		names[i] = fmt.Sprintf("%s-%d", topic, i+1)
	}
	return names
}

func (w workload) path() string {
	if w.topics == 0 {
		return "/v1/topics/" + topic + "/" + w.route
	}
	return "/v1/topics/" + topic + "-{topic}/" + w.route
}

func workloadNames(variants bool) string {
	var names []string
	for _, w := range workloads() {
		if w.variant == variants {
			names = append(names, w.name)
		}
	}
	return strings.Join(names, ",")
}

func chooseWorkloads(names string) ([]workload, error) {
	all := workloads()
	names = strings.ReplaceAll(names, "variants", workloadNames(true))
	var chosen []workload
	for name := range strings.SplitSeq(names, ",") {
		i := slices.IndexFunc(all, func(w workload) bool { return strings.EqualFold(w.name, strings.TrimSpace(name)) })
		if i < 0 {
			return nil, fmt.Errorf("there is no workload %q; choose from %s and the variants %s", name, workloadNames(false), workloadNames(true))
		}
		chosen = append(chosen, all[i])
	}
	return chosen, nil
}
