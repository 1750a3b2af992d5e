package handlers_test

import (
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"

	"mqgateway/api"
	"mqgateway/handlers"
	"mqgateway/internal/testkit/gatewaytest"
)

func TestFieldsFromThePayloadAndFromHeaders(t *testing.T) {
	g := start(t, gatewaytest.Options{})
	const payload = "\uFEFF" + `{"order": {"id": 1.50, "a/b~": ["x", "caf\u00e9"]}, "paid": true}` + "\r\n"
	for query, want := range map[string]string{
		"key_from=/order/id&tag_from=/paid":                       "1.50 true",
		"key_from=/order/a~1b~0/1&tag_from=Header:x-github-event": "café push",
		"key_from=header:host":                                    g.Address + " ",
		"key_from=header:X-GitHub-Event":                          "push ",
	} {
		m := find(t, g, g.Post(messages+"?"+query, payload, "X-GitHub-Event", "push"))
		if got := m.Properties["__SHARDINGKEY"] + " " + m.Properties["TAGS"]; got != want || string(m.Body) != payload {
			t.Errorf("%s gave %q and %q, want %q", query, got, m.Body, want)
		}
	}

	var keys []string
	body := batchOf(`{"json":{"id":7}}`, `{"text":"{\"id\":\"8\"}"}`, `{"text":"not JSON","key":"own"}`, `{"json":{"id":9},"partition":0}`)
	for _, m := range storedBatch(t, g, g.Post(batch+"?key_from=/id", body)) {
		keys = append(keys, m.Properties["__SHARDINGKEY"])
	}
	if got := strings.Join(keys, ","); got != "7,8,own," {
		t.Errorf("the keys are %s", got)
	}
}

func TestSourceWithNothingThere(t *testing.T) {
	g := start(t, gatewaytest.Options{})
	for _, c := range []struct{ query, payload, hint string }{
		{"key_from=/id", `{"other":1}`, "nothing there"},
		{"key_from=/id", `{"id":null}`, "nothing there"},
		{"key_from=/id", `{"id":""}`, "nothing there"},
		{"key_from=/id/0", `{"id":"text"}`, "nothing there"},
		{"key_from=/id", `{"id":{}}`, "an object"},
		{"key_from=/id", `{"id":1,"id":2}`, "twice"},
		{"key_from=/id", `{"id":1,`, "ends before"},
		{"key_from=/id", `id=1`, "not valid JSON"},
		{"key_from=order.id", `{}`, "/order/id"},
		{"key_from=", `{}`, "/order/id"},
		{"key_from=header:X-Missing", `{}`, "missing"},
		{"key_from=header:authorization", `{}`, "token"},
		{"key_from=/id&key=a", `{"id":1}`, "one of the two"},
		{"key_from=/id&partition=1", `{"id":1}`, "one of the two"},
	} {
		wantFault(t, g.Post(messages+"?"+c.query, c.payload), api.CodeInvalidRequest, "key_from", c.hint)
	}
	wantNothingSent(t, g)
}

func TestEverySpellingOfAnIdempotencyKeyIsTheSameKey(t *testing.T) {
	g := start(t, gatewaytest.Options{})
	const payload = `{"id":7}`
	first := g.Post(messages, payload, "Idempotency-Key", "7").Result()
	results := []api.Result{
		g.Post(messages, payload, "Idempotency-Key", `"7"`).Result(),
		g.Post(messages+"?idempotency_key=7", payload, "Idempotency-Key", "7").Result(),
		g.Post(messages+"?idempotency_key_from=/id", payload).Result(),
		g.Post(messages+"?idempotency_key_from=header:X-Delivery", payload, "X-Delivery", "7").Result(),
		g.Post(messages+"?idempotency_key_from=header:Idempotency-Key", payload, "Idempotency-Key", `"7"`).Result(),
		decode[api.BatchReply](t, g.Post(batch, batchOf(`{"json":`+payload+`,"idempotency_key":7}`)), http.StatusOK).Results[0],
	}
	for i, r := range results {
		if !r.Replayed || r.ID != first.ID || *r.Offset != *first.Offset || *r.Partition != *first.Partition || first.Replayed {
			t.Errorf("repeat %d gave %+v, after %+v", i, r, first)
		}
	}
	got := decode[api.StreamReply](t, g.Post(stream+"?format=array&idempotency_key_from=/id", `[{"id":7},{"id":8},{"id":8}]`), http.StatusOK)
	if got.Stored != 3 || got.Replayed != 2 {
		t.Errorf("the stream gave %+v", got)
	}
	g.Post(messages, "another", "Idempotency-Key", "7").Problem(api.CodeIdempotencyMismatch)
	wantFault(t, g.Post(messages+"?idempotency_key=8", "x", "Idempotency-Key", "9"), api.CodeInvalidRequest, "Idempotency-Key", "one of the two")
	wantPayloads(t, g, payload, `{"id":8}`)
}

func TestIdempotencyKeyIsRefusedWhereNothingWouldHonourIt(t *testing.T) {
	g := start(t, gatewaytest.Options{Handlers: func(c *handlers.Config) { c.Publisher = nil }})
	wantFault(t, g.Post(messages, "x", "Idempotency-Key", "7"), api.CodeInvalidRequest, "idempotency_key", "stored again")
}

func TestCloudEvents(t *testing.T) {
	g := start(t, gatewaytest.Options{})
	const event, structured = `{"specversion":"1.0","id":"1","partitionkey":"order-7","data":{"partitionkey":"inner"}}`, "application/cloudevents+json; charset=utf-8"
	binary := []string{"ce-specversion", "1.0", "CE-ID", `"a \"1\""`, "ce-subject", "caf%C3%A9+50%25", "ce-note", "100%", "ce-partitionkey", "order-7"}
	attributes := "CE_id=a \"1\" CE_note=100% CE_partitionkey=order-7 CE_specversion=1.0 CE_subject=café+50%"
	for _, c := range []struct {
		query, body string
		headers     []string
		want        string
	}{
		{"", "data", append(binary[:10:10], "Content-Type", "text/plain"), "CE_contenttype=text/plain " + attributes + " __SHARDINGKEY=order-7"},
		{"?key=own", "data", binary, attributes + " __SHARDINGKEY=own"},
		{"", event, []string{"Content-Type", structured}, "CE_contenttype=" + structured + " __SHARDINGKEY=order-7"},
		{"?partition=1", event, []string{"Content-Type", structured}, "CE_contenttype=" + structured},
		{"", `{"id":"1"}`, []string{"Content-Type", structured}, "CE_contenttype=" + structured},
		{"", event, []string{"Content-Type", "application/json"}, ""},
	} {
		m := find(t, g, g.Post(messages+c.query, c.body, c.headers...))
		var got []string
		for _, name := range slices.Sorted(maps.Keys(m.Properties)) {
			if strings.HasPrefix(name, "CE_") || name == "__SHARDINGKEY" {
				got = append(got, name+"="+m.Properties[name])
			}
		}
		if strings.Join(got, " ") != c.want || string(m.Body) != c.body {
			t.Errorf("%+v gave %q and %q", c, got, m.Body)
		}
	}
	wantFault(t, g.Post(messages, "x", "ce-subject", "%01"), api.CodeInvalidRequest, "ce-subject", "0x01")
	wantFault(t, g.Post(messages, "x", "ce-id", "1", "ce-id", "2"), api.CodeInvalidRequest, "ce-id", "twice")
	wantFault(t, g.Post(messages, "{", "Content-Type", structured), api.CodeInvalidRequest, "body", "partitionkey")
}

func TestStructuredEventWithoutAKeyTakesItsHeaders(t *testing.T) {
	g := start(t, gatewaytest.Options{})
	event := find(t, g, g.Post(messages, `{"id":"1"}`, "Content-Type", "application/cloudevents+json", "ce-partitionkey", "k"))
	if event.Properties["GATEWAY_LAYOUT"] == "" {
		t.Errorf("it has no key: %v", event.Properties)
	}
}

func TestBadTraceHeaderIsRefusedOnceAndSkipsNothing(t *testing.T) {
	g := start(t, gatewaytest.Options{})
	g.Post(stream+"?format=lines&on_invalid=skip&reply=none", "x",
		"traceparent", "00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01", "tracestate", "a=\xe9").Problem(api.CodeInvalidRequest)
}
