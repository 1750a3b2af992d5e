package handlers_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"mqgateway/api"
	"mqgateway/internal/backend/rocketmq/wire"
	"mqgateway/internal/testkit/gatewaytest"
	"mqgateway/internal/testkit/testcluster"
	"mqgateway/producerpool"
)

func batchOf(messages ...string) string { return `{"messages":[` + strings.Join(messages, ",") + `]}` }

func many(n int, format string) (messages []string) {
	for i := range n {
		messages = append(messages, strings.ReplaceAll(format, "#", fmt.Sprint(i)))
	}
	return messages
}

// storedBatch returns the stored messages in request order, each from where its result says.
func storedBatch(t *testing.T, g *gatewaytest.Gateway, reply *gatewaytest.Reply) (found []testcluster.Stored) {
	t.Helper()
	byID := map[string]testcluster.Stored{}
	for _, m := range g.Cluster.Messages("orders") {
		byID[m.ID()] = m
	}
	for _, r := range decode[api.BatchReply](t, reply, http.StatusOK).Results {
		m := byID[r.ID]
		if r.State != api.StateStored || r.Topic != "orders" || m.Broker != r.Broker || m.Queue != *r.Queue || m.Offset != *r.Offset {
			t.Fatalf("the result %+v does not name %+v", r, m)
		}
		found = append(found, m)
	}
	return found
}

func states(results []api.Result) string {
	var words []string
	for _, r := range results {
		word := string(r.State)
		if r.Error != nil {
			word += ":" + string(r.Error.Code)
		}
		if r.Line > 0 {
			word = fmt.Sprint(r.Line, ":", word)
		}
		words = append(words, word)
	}
	return strings.Join(words, " ")
}

func TestPayloadsAreNeverAltered(t *testing.T) {
	g := start(t, gatewaytest.Options{})
	for message, want := range map[string]string{
		`{"text":"test"}`:                        "test",
		`{"text":"null"}`:                        "null",
		`{"text":" a\r\n\u0000é\ud83d\ude00\/"}`: " a\r\n\x00é😀/",
		`{"base64":"+/8="}`:                      "\xfb\xff",
		`{"base64":"+/8"}`:                       "\xfb\xff",
		`{"base64":"-_8="}`:                      "\xfb\xff",
		`{"base64":"+\/8=\n"}`:                   "\xfb\xff",
		`{"base64":"/wAB\r\n/wAB"}`:              "\xff\x00\x01\xff\x00\x01",
		`{"json": { "b":1.50, "b":"\ud800",
 "a":12345678901234567890 } }`: "{ \"b\":1.50, \"b\":\"\\ud800\",\n \"a\":12345678901234567890 }",
		`{"json":"a\n"}`:                       `"a\n"`,
		`{"json":false,"text":null}`:           "false",
		`{"te\u0078t":"named with an escape"}`: "named with an escape",
	} {
		if got := storedBatch(t, g, g.Post(batch, batchOf(`{"text":"be\tfore"}`, message, `{"base64":"YQ"}`))); string(got[1].Body) != want ||
			string(got[0].Body) != "be\tfore" || string(got[2].Body) != "a" {
			t.Errorf("%s gave %q between %q and %q, want %q", message, got[1].Body, got[0].Body, got[2].Body, want)
		}
	}
}

func TestBatchAsCallersReallyWriteIt(t *testing.T) {
	g := start(t, gatewaytest.Options{})
	const clean = `{"text":"x","key":"1.50","tag":"true","lookup_keys":["7"],"properties":{"n":"12345678901234567890"}}`
	want := storedBatch(t, g, g.Post(batch, batchOf(clean)))[0]
	delete(want.Properties, "UNIQ_KEY")
	for _, c := range []struct{ query, body, contentType string }{
		{"", "\uFEFF\r\n" + strings.ReplaceAll(batchOf(clean), ",", ",\r\n\r\n") + "\r\n", "application/x-www-form-urlencoded"},
		{"?ack=STORED&on_invalid=Skip", batchOf(clean), `text/plain;Charset="UTF-8"`},
		{"", batchOf(`{"text":"x","key":1.50,"tag":true,"lookup_keys":[7,null],"properties":{"n":12345678901234567890,"gone":null}}`), "application/json"},
		{"", batchOf(`{"text":"x","json":null,"key":"1.50","partition":null,"delay":null,"tag":"true","lookup_keys":7,"properties":{"n":"12345678901234567890"}}`), ""},
		{"?key=1.50&tag=true&lookup_keys[0]=7&prop.n=12345678901234567890", batchOf(`{"text":"x","properties":[ ],"key":null}`), ""},
		{"?partition=0&tag=other&lookup_keys=other&prop.n=other", batchOf(clean), ""},
	} {
		got := storedBatch(t, g, g.Post(batch+c.query, c.body, "Content-Type", c.contentType))[0]
		if delete(got.Properties, "UNIQ_KEY"); fmt.Sprint(got.Broker, got.Queue, string(got.Body), got.Properties) != fmt.Sprint(want.Broker, want.Queue, string(want.Body), want.Properties) {
			t.Errorf("%+v gave %+v, want %+v", c, got, want)
		}
	}
	if results := decode[api.BatchReply](t, g.Post(batch, batchOf()), http.StatusOK).Results; len(results) != 0 {
		t.Errorf("an empty batch gave %+v", results)
	}
}

func TestOneInvalidMessageRefusesTheBatch(t *testing.T) {
	g := start(t, gatewaytest.Options{})
	for _, c := range []struct{ message, field, hint string }{
		{`{}`, "", "one of text, json and base64"},
		{`{"text":null}`, "", "one of text, json and base64"},
		{`"hello"`, "", "format=array"},
		{`{"text":""}`, ".text", "empty"},
		{`{"base64":""}`, ".base64", "empty"},
		{`{"base64":"not base64!"}`, ".base64", "alphabet"},
		{`{"base64":"+_8="}`, ".base64", "alphabet"},
		{`{"text":"a","json":1}`, ".json", "together with text"},
		{`{"text":"a","text":"b"}`, ".text", "twice"},
		{`{"text":{"a":1}}`, ".text", "field json"},
		{`{"text":"\ud800"}`, ".text", "surrogate"},
		{"{\"json\":\"\xff\"}", ".json", "UTF-8"},
		{`{"body":"a"}`, ".body", `did you mean "text"?`},
		{`{"text":"a","Tag":"b"}`, ".Tag", `did you mean "tag"?`},
		{`{"text":"a","props":{}}`, ".props", `did you mean "properties"?`},
		{`{"text":"a","key":""}`, ".key", "leave it out"},
		{`{"text":"a","key":["k"]}`, ".key", "an array"},
		{`{"text":"a","key":"k","key":"k"}`, ".key", "twice"},
		{`{"text":"a","key":"k","partition":1}`, ".partition", "one of the two"},
		{`{"text":"a","partition":8}`, ".partition", "0 to 7"},
		{`{"text":"a","partition":1.5}`, ".partition", "whole number"},
		{`{"text":"a","delay":"106752d"}`, ".delay", "longer than 292 years"},
		{`{"text":"a","delay":90}`, ".delay", "90s"},
		{`{"text":"a","delay":"1s","delay_level":2}`, ".delay_level", "only one"},
		{`{"text":"a","lookup_keys":["a b"]}`, ".lookup_keys", "space"},
		{`{"text":"a","lookup_keys":[` + strings.Repeat("1,", 9000) + `1]}`, ".lookup_keys", "more than 8000"},
		{`{"text":"a","properties":["a"]}`, ".properties", "object"},
		{`{"text":"a","properties":{"a":{}}}`, ".properties.a", "an object"},
		{`{"text":"a","properties":{"a":1,"a":2}}`, ".properties.a", "twice"},
		{`{"text":"a","properties":{"TAGS":"b"}}`, ".properties.TAGS", "field tag"},
		{`{"text":"a","properties":{"a":"` + strings.Repeat("x", 32000) + `"}}`, ".properties.a", "32000"},
	} {
		wantFault(t, g.Post(batch, batchOf(`{"text":"good"}`, c.message)), api.CodeInvalidRequest, "messages[1]"+c.field, c.hint)
	}
	wantNothingSent(t, g)
}

func TestBadBatchNamesTheFix(t *testing.T) {
	g := start(t, gatewaytest.Options{Topic: func(c *producerpool.TopicConfig) { c.MaxMessageBytes = 100 }})
	good := batchOf(`{"text":"a"}`)
	for _, c := range []struct{ query, body, field, hint string }{
		{"", `[{"text":"a"}]`, "body", `{"messages":`},
		{"", `{"text":"a"}`, "body", "messages"},
		{"", `{"Messages":[]}`, "body", `did you mean "messages"?`},
		{"", `{}`, "messages", "missing"},
		{"", `{"messages":{}}`, "messages", "an object"},
		{"", `{"messages":[],"messages":[]}`, "messages", "twice"},
		{"?on_invalid=skip", good[:len(good)-1], "body", "ends before"},
		{"", batchOf(`{"text":"a",}`), "body", "not valid JSON"},
		{"", good + "\n" + good, "body", "/stream"},
		{"", batchOf(`{"json":` + strings.Repeat("[", 100_000)), "body", "depth"},
		{"", pack(t, "gzip", good), "body", "Content-Encoding: gzip"},
		{"?idempotency_key=7", good, "idempotency_key", "idempotency_key_from"},
		{"?idempotency_key_from=header:X-Id", good, "idempotency_key_from", "into the payloads"},
		{"?format=lines", good, "format", "/stream"},
		{"?on_invalid=ignore", good, "on_invalid", "stop or skip"},
		{"?on_invalid=skip&prop.TAGS=a", good, "prop.TAGS", "field tag"},
		{"?on_invalid=skip&partition=8", good, "partition", "0 to 7"},
	} {
		wantFault(t, g.Post(batch+c.query, c.body), api.CodeInvalidRequest, c.field, c.hint)
	}
	wantFault(t, g.Post(batch, good, "Idempotency-Key", "7"), api.CodeInvalidRequest, "Idempotency-Key", "idempotency_key_from")
	wantFault(t, g.Post(batch, good, "ce-id", "7"), api.CodeInvalidRequest, "ce-specversion", "/messages")
	wantFault(t, g.Post(batch, batchOf("{\"text\":\"\xc4\xe3\"}"), "Content-Type", "application/json; charset=GBK"), api.CodeUnsupportedMediaType, "Content-Type", "UTF-8")
	wantFault(t, g.Post(batch, batchOf(many(1001, `{"text":"#"}`)...)), api.CodeTooLarge, "messages", "/stream")
	wantFault(t, g.Post(batch, good+strings.Repeat(" ", api.MaxBatchBytes)), api.CodeTooLarge, "body", "/stream")
	wantFault(t, g.Post(batch, batchOf(`{"text":"`+strings.Repeat("x", 101)+`"}`)), api.CodeTooLarge, "messages[0].text", "--max-message-bytes")
	wantNothingSent(t, g)
}

func TestBatchOfAThousandKeepsItsOrderPastSmallLimits(t *testing.T) {
	g := start(t, gatewaytest.Options{Topic: func(c *producerpool.TopicConfig) { c.MaxPending = 64 }})
	for i, m := range storedBatch(t, g, g.Post(batch+"?key=k", batchOf(many(1000, `{"text":"#","tag":"t#","properties":{"n":#}}`)...))) {
		if n := fmt.Sprint(i); m.Offset != int64(i) || string(m.Body) != n || m.Properties["TAGS"] != "t"+n || m.Properties["n"] != n {
			t.Fatalf("message %d is %+v", i, m)
		}
	}
}

func TestKeylessBatchesSpread(t *testing.T) {
	for _, message := range []string{`{"text":"#"}`, `{"text":"#","key":null}`} {
		g := start(t, gatewaytest.Options{})
		used := map[string]bool{}
		for range 10 {
			for _, m := range storedBatch(t, g, g.Post(batch, batchOf(many(10, message)...))) {
				used[fmt.Sprint(m.Broker, m.Queue)] = true
			}
		}
		if len(used) != 8 {
			t.Errorf("%s went to %v", message, used)
		}
	}
}

func TestMessagesOfOneBatchArriveAsIfAlone(t *testing.T) {
	g := start(t, gatewaytest.Options{})
	const parent = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"
	reply := g.Post(batch+"?partition=2", batchOf(`{"text":"a","key":"a","tag":"ta"}`, `{"text":"later","delay":"1d"}`,
		`{"text":"i","key":"i","properties":{"traceparent":"own"}}`), "traceparent", parent, "tracestate", "a=1")
	results := decode[api.BatchReply](t, reply, http.StatusOK).Results
	if states(results) != "stored scheduled stored" || *results[0].Partition != 1 || *results[1].Partition != 2 || *results[2].Partition != 1 {
		t.Fatalf("got %s", reply.Body)
	}
	wantPayloads(t, g, "a", "i")
	for i, want := range []string{"a ta " + parent + " a=1", "i  own "} {
		p := g.Cluster.Messages("orders")[i].Properties
		if got := strings.Join([]string{p["__SHARDINGKEY"], p["TAGS"], p["traceparent"], p["tracestate"]}, " "); got != want {
			t.Errorf("message %d has %q, want %q", i, got, want)
		}
	}
}

func TestFailedBatchHasEveryResultUnderTheWorstStatus(t *testing.T) {
	illegal, busy := testcluster.Reply(wire.ReplyMessageIllegal, "illegal"), testcluster.Reply(wire.ReplySystemBusy, "[OVERLOAD]")
	abc := []string{`{"text":"A","key":"k"}`, `{"text":"B","key":"k"}`, `{"text":"C","key":"k"}`}
	for _, c := range []struct {
		refused  string
		action   testcluster.Action
		messages []string
		code     api.Code
		outcome  api.Outcome
		want     string
	}{
		{"1", illegal, many(3, `{"text":"#"}`), api.CodeBrokerRejected, api.OutcomePartial, "stored failed:broker_rejected stored"},
		{"A", illegal, abc, api.CodeBrokerRejected, api.OutcomeNotStored, "failed:broker_rejected failed:predecessor_failed failed:predecessor_failed"},
		{"A", busy, abc, api.CodeBrokerBusy, api.OutcomeNotStored, "failed:broker_busy failed:predecessor_failed failed:predecessor_failed"},
		{"lost", testcluster.StoreThenHangUp(), []string{`{"text":"a","partition":0}`, `{}`, `{"text":"lost","partition":7}`},
			api.CodeOutcomeUnknown, api.OutcomeUnknown, "stored skipped:invalid_request unknown:outcome_unknown"},
	} {
		g := start(t, gatewaytest.Options{})
		refuse(g, c.refused, c.action)
		post := g.Post
		if c.code == api.CodeBrokerBusy {
			find(t, g, g.Post(messages+"?key=k", "warm"))
			post = func(target, body string, _ ...string) *gatewaytest.Reply { return postToBusy(g, target, body) }
		}
		problem := post(batch+"?on_invalid=skip&reply=none", batchOf(c.messages...)).Problem(c.code)
		if problem.Outcome != c.outcome || states(problem.Batch.Results) != c.want {
			t.Errorf("got %s with %s, want %s with %s", problem.Outcome, states(problem.Batch.Results), c.outcome, c.want)
		}
	}
}

func TestBatchRefusedOnceKeepsItsOrder(t *testing.T) {
	g := start(t, gatewaytest.Options{})
	for _, broker := range g.Cluster.Brokers() {
		broker.Intercept(wire.RequestSend, testcluster.Times(1, testcluster.Reply(wire.ReplySystemBusy, "[OVERLOAD]")))
	}
	storedBatch(t, g, g.Post(batch+"?key=k", batchOf(`{"text":"A"}`, `{"text":"B"}`, `{"text":"C"}`)))
	wantPayloads(t, g, "A", "B", "C")
}

func TestSkipQueuedAndNoReply(t *testing.T) {
	g := start(t, gatewaytest.Options{})
	// The route is still cold, so only asking for it can tell that the partition is wrong.
	reply := g.Post(batch+"?on_invalid=skip", batchOf(`{"text":"a","partition":9}`, `{"text":"b"}`, `7`))
	results := decode[api.BatchReply](t, reply, http.StatusOK).Results
	if states(results) != "skipped:invalid_request stored skipped:invalid_request" || results[0].Error.Errors[0].Field != "messages[0].partition" {
		t.Errorf("got %s", reply.Body)
	}
	if got := states(decode[api.BatchReply](t, g.Post(batch+"?ack=queued", batchOf(many(2, `{"text":"#"}`)...)), http.StatusAccepted).Results); got != "queued queued" {
		t.Errorf("got %s", got)
	}
	for target, body := range map[string]string{messages: "x", batch: batchOf(`{"text":"x"}`), stream: `{"text":"x"}`} {
		if reply := g.Post(target+"?reply=None", body); reply.Status != http.StatusOK || len(reply.Body) > 0 {
			t.Errorf("%s gave %d %s", target, reply.Status, reply.Body)
		}
	}
}

func TestFullGatewayRefusesTheWholeBatch(t *testing.T) {
	g := start(t, gatewaytest.Options{Topic: func(c *producerpool.TopicConfig) { c.MaxPending = 1 }})
	onEverySend(g, testcluster.Silence())
	g.Post(messages+"?partition=0&ack=queued", "stuck").Result()
	if problem := g.Post(batch, batchOf(many(2, `{"text":"x","partition":#}`)...)).Problem(api.CodePartitionFull); problem.Batch != nil {
		t.Errorf("got %+v", problem.Batch.Results)
	}
}

func TestDefaultsCannotMultiplyPastTheMemoryLimit(t *testing.T) {
	g := start(t, gatewaytest.Options{Pool: func(c *producerpool.Config) { c.MaxPendingBytes = 4 << 20 }})
	g.Post(batch+"?prop.big="+strings.Repeat("x", 30_000), batchOf(many(1000, `{"text":"#"}`)...)).Problem(api.CodeTooLarge)
	wantNothingSent(t, g)
}
