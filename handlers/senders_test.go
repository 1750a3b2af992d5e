package handlers_test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"mqgateway/api"
	"mqgateway/handlers"
	"mqgateway/internal/backend/rocketmq/wire"
	"mqgateway/internal/testkit/gatewaytest"
	"mqgateway/internal/testkit/testcluster"
	"mqgateway/internal/transaction"
	"mqgateway/producerpool"
)

// withDefaults gives every topic settings such as "key_from=/id". The value of schema_file is the schema itself.
func withDefaults(t *testing.T, options gatewaytest.Options, settings ...string) *gatewaytest.Gateway {
	t.Helper()
	defaults := new(handlers.Defaults)
	for _, setting := range settings {
		name, value, _ := strings.Cut(setting, "=")
		if name == "schema_file" {
			path := filepath.Join(t.TempDir(), "schema.json")
			if err := os.WriteFile(path, []byte(value), 0o600); err != nil {
				t.Fatal(err)
			}
			value = path
		}
		if err := defaults.Set(name, value); err != nil {
			t.Fatal(err)
		}
	}
	change := options.Handlers
	options.Handlers = func(c *handlers.Config) {
		if c.Defaults = func(string) *handlers.Defaults { return defaults }; change != nil {
			change(c)
		}
	}
	g := start(t, options)
	g.Cluster.CreateTopic("invalid", 1)
	return g
}

// wantStored compares each message's payload and these properties, in any order of the messages.
func wantStored(t *testing.T, g *gatewaytest.Gateway, topic, properties string, want ...string) {
	t.Helper()
	var got []string
	for _, m := range g.Cluster.Messages(topic) {
		text := string(m.Body)
		for name := range strings.FieldsSeq(properties) {
			text += "|" + m.Properties[name]
		}
		got = append(got, text)
	}
	if slices.Sort(got); !slices.Equal(got, slices.Sorted(slices.Values(want))) {
		t.Errorf("%s holds %.300q, want %.300q", topic, got, want)
	}
}

const keyAndTag = "__SHARDINGKEY TAGS"

func TestOnMissingOmit(t *testing.T) {
	g := start(t, gatewaytest.Options{})
	const query = "?key_from=/host&tag_from=header:X-Kind&on_missing=omit"
	lines := []string{`{"host":"a"}`, `{}`, `{"host":null}`, `{"host":""}`, `plain text`}
	if got := decode[api.StreamReply](t, g.Post(stream+query+"&format=lines", strings.Join(lines, "\n")), http.StatusOK); got.Stored != 5 {
		t.Errorf("got %+v", got)
	}
	wantFault(t, g.Post(messages+query, `{"host":{}}`), api.CodeInvalidRequest, "key_from", "is an object")
	wantFault(t, g.Post(messages+query, `{"host":1,"host":2}`), api.CodeInvalidRequest, "key_from", "twice")
	wantFault(t, g.Post(messages+"?key_from=/host", `{}`), api.CodeInvalidRequest, "key_from", "on_missing=omit")
	wantStored(t, g, "orders", keyAndTag, lines[0]+"|a|", lines[1]+"||", lines[2]+"||", lines[3]+"||", lines[4]+"||")
}

func TestLookupKeysFrom(t *testing.T) {
	g := start(t, gatewaytest.Options{})
	for _, c := range [][3]string{{"/a", `{"a":["x",7,null]}`, "x 7"}, {"/a", `{"a":"x"}`, "x"}, {"header:X-Id", "x", "h"}} {
		if got := find(t, g, g.Post(messages+"?lookup_keys_from="+c[0], c[1], "X-Id", "h")).Properties["KEYS"]; got != c[2] {
			t.Errorf("%v gave %q", c, got)
		}
	}
	wantFault(t, g.Post(messages+"?lookup_keys_from=/a", `{"a":[]}`), api.CodeInvalidRequest, "lookup_keys_from", "nothing there")
	wantFault(t, g.Post(messages+"?lookup_keys_from=/a", `{"a":[["x"]]}`), api.CodeInvalidRequest, "lookup_keys_from", "is an array")
	wantFault(t, g.Post(messages+"?lookup_keys_from=/a&lookup_keys=b", `{}`), api.CodeInvalidRequest, "lookup_keys_from", "already says")
}

func TestKeepHeaders(t *testing.T) {
	g := start(t, gatewaytest.Options{})
	const query = "?keep_headers=X-Sig,+x-many,X-Absent"
	headers := []string{"X-SIG", "a=b", "X-Many", "1", "X-Many", "2", "X-Other", "c"}
	g.Post(messages+query, "single", headers...).Result()
	g.Post(batch+query, `{"messages":[{"text":"own","properties":{"x-sig":"mine"}}]}`, headers...)
	g.Post(stream+query+"&format=lines", "line", headers...)
	wantStored(t, g, "orders", "x-sig x-many x-absent x-other", "single|a=b|1, 2||", "own|mine|1, 2||", "line|a=b|1, 2||")
	for names, hint := range map[string]string{"a,AUTHORIZATION": "authorization", "Cookie": "cookie", ",": "from 1 to", "a:b": "not the name"} {
		wantFault(t, g.Post(messages+"?keep_headers="+names, "x"), api.CodeInvalidRequest, "keep_headers", hint)
	}
	wantFault(t, g.Post(messages+query, "x", "X-Sig", "\xff"), api.CodeInvalidRequest, "x-sig", "UTF-8")
}

func TestArrayAt(t *testing.T) {
	g := start(t, gatewaytest.Options{})
	const target = stream + "?format=array&tag_from=/t&on_missing=omit&array_at=/a~1b/1/list"
	long := strings.Repeat("x", 100<<10)
	document := "\uFEFF" + `{"list":[0],"note":"` + long + `","a/b":[{"list":[0]},{"list":[{"t":"]"}, "b" ],"after":{"c":"}]\"` + long + `"}}],"z":[[]]}` + "\r\n"
	if got := decode[api.StreamReply](t, g.Post(target, document), http.StatusOK); got.Stored != 2 {
		t.Errorf("got %+v", got)
	}
	for body, hint := range map[string]string{
		`{"a/b":[]}`: "has no array", `{"a/b":[0,{"list":{}}]}`: "has no array", `[1]`: "has no array", `{"a/b":[0,{"list":[]}`: "ends before",
		`{"a/b":[0,{"list":[]}]} 1`: "goes on after", `{"a" 1}`: "not valid JSON", `{"a":`: "not valid JSON", `{"a":"` + long + long + long + `"}`: "KiB before the array",
	} {
		wantFault(t, g.Post(target, body), api.CodeInvalidRequest, "body", hint)
	}
	wantFault(t, g.Post(stream+"?array_at=/a", "{}"), api.CodeInvalidRequest, "array_at", "format=array")
	wantFault(t, g.Post(messages+"?array_at=/a", "{}"), api.CodeInvalidRequest, "array_at", "/stream")
	wantStored(t, g, "orders", "TAGS", `{"t":"]"}|]`, `"b"|`)
	await(t, "all memory to be freed", func() bool { return g.Pool.Stats().PendingBytes == 0 })
}

func TestASettingGivesWayToTheRequestAndToTheMessage(t *testing.T) {
	g := withDefaults(t, gatewaytest.Options{}, "format=lines", "array_at=/a", "key_from=/k", "tag_from=header:X-Tag", "idempotency_key_from=header:X-Id")
	headers := []string{"X-Tag", "h", "X-Id", "1"}
	first := g.Post(messages, `{"k":1}`, headers...).Result()
	if again := g.Post(messages, `{"k":1}`, headers...).Result(); !again.Replayed || again.ID != first.ID {
		t.Errorf("got %+v", again)
	}
	g.Post(messages+"?key=q&tag=q", "2", "Idempotency-Key", "2").Result()
	g.Post(messages+"?key_from=/j", `{"j":3}`, "X-Tag", "h", "X-Id", "3").Result()
	g.Post(messages, `{"partitionkey":"e"}`, "X-Tag", "h", "X-Id", "4", "Content-Type", "application/cloudevents+json").Result()
	g.Post(batch, `{"messages":[{"text":"5","key":"m","tag":"m"}]}`)
	g.Post(stream, `{"k":6}`+"\n"+`{"k":7}`, headers...)
	g.Post(stream+"?format=array", `{"a":[{"k":8}]}`, headers...)
	g.Post(stream+"?format=array&array_at=", `[{"k":0}]`, headers...)
	wantFault(t, g.Post(messages, `{"k":9}`, "X-Id", "9"), api.CodeInvalidRequest, "tag_from", "no such header")
	wantStored(t, g, "orders", keyAndTag, `{"k":1}|1|h`, "2|q|q", `{"j":3}|3|h`, `{"partitionkey":"e"}|e|h`, "5|m|m", `{"k":6}|6|h`, `{"k":7}|7|h`, `{"k":8}|8|h`, `{"k":0}|0|h`)
}

const needsID = `schema_file={"required":["id"]}`

func TestAPayloadMustFitTheSchema(t *testing.T) {
	g := withDefaults(t, gatewaytest.Options{Pool: func(c *producerpool.Config) { c.MaxPendingBytes = 8 << 20 }}, needsID)
	wantFault(t, g.Post(messages, `{}`), api.CodeInvalidRequest, "body", `at "/id"`)
	wantFault(t, g.Post(batch, `{"messages":[{"json":{"id":1}},{"text":"a"}]}`), api.CodeInvalidRequest, "messages[1].text", "not valid JSON")
	wantFault(t, g.Post(stream+"?format=array", `[{}]`), api.CodeInvalidRequest, "payload", `at "/id"`)
	wantFault(t, g.Post(messages, "["+strings.Repeat("0,", 50_000)+"0]"), api.CodeTooLarge, "body", "--max-pending-bytes")
	wantNothingSent(t, g)
	find(t, g, g.Post(messages, `{"id":1}`))
}

func TestInvalidMessagesAreDivertedAsTheyCame(t *testing.T) {
	var mu sync.Mutex
	counts := map[string]int{}
	g := withDefaults(t, gatewaytest.Options{Handlers: func(c *handlers.Config) {
		c.OnMessages = func(_, outcome string, count int) {
			mu.Lock()
			defer mu.Unlock()
			counts[outcome] += count
		}
	}}, needsID, "on_invalid=divert", "invalid_topic=invalid", "keep_headers=X-Sig")
	const good, escaped, unknown = `{"json":{"id":1}}`, `{"text":"a\n\u00e4"}`, "{\"base64\":\"YQ==\",\"\\u0001\":1}"
	if result := g.Post(messages, "single", "X-Sig", "s").Result(); result.State != api.StateDiverted || result.Topic != "invalid" || result.ID != g.Cluster.Messages("invalid")[0].ID() {
		t.Errorf("got %+v", result)
	}
	if got := decode[api.BatchReply](t, g.Post(batch, `{"messages":[`+escaped+`, `+good+`]}`), http.StatusOK); states(got.Results) != "diverted:invalid_request stored" {
		t.Errorf("got %s", states(got.Results))
	}
	answers, end := answersOf(t, g.Post(each, good+"\n"+unknown+"\r\nnot JSON\n"+good))
	if states(answers) != "1:stored 2:diverted:invalid_request 3:diverted:invalid_request 4:stored" || end.Diverted != 2 || end.Stored != 2 || len(end.Failures) > 0 {
		t.Errorf("got %s and %+v", states(answers), end)
	}
	decode[api.StreamReply](t, g.Post(stream+"?format=array&ack=queued", `[{"a":tru}]`), http.StatusAccepted)
	wantFault(t, g.Post(messages+"?tag=%01", "x"), api.CodeInvalidRequest, "tag", "")
	wantFault(t, g.Post(messages+"?on_invalid=stop", "{}"), api.CodeInvalidRequest, "body", "schema")
	wantFault(t, g.Post("/v1/topics/invalid/messages", "{}"), api.CodeInvalidRequest, "body", "schema")

	await(t, "all memory to be freed", func() bool { return g.Pool.Stats().PendingBytes == 0 })
	wantStored(t, g, "invalid", "GATEWAY_TOPIC x-sig", "single|orders|s", escaped+"|orders|", unknown+"|orders|", "not JSON|orders|", `{"a":tru}|orders|`)
	wantPayloads(t, g, `{"id":1}`, `{"id":1}`, `{"id":1}`)
	for _, m := range g.Cluster.Messages("invalid") {
		if cause := m.Properties["GATEWAY_ERROR"]; string(m.Body) == unknown && !strings.HasPrefix(cause, `line 2: \x01: is not known`) || cause == "" {
			t.Errorf("%s has the cause %q", m.Body, cause)
		}
	}
	mu.Lock()
	defer mu.Unlock()
	if got := fmt.Sprint(counts); got != "map[diverted:5 not_stored:3 stored:3]" {
		t.Errorf("the caller's counts are %s", got)
	}
}

func TestAMessageThatCannotBeDivertedFails(t *testing.T) {
	g := withDefaults(t, gatewaytest.Options{Topic: func(c *producerpool.TopicConfig) { c.MaxMessageBytes = 100 }}, "on_invalid=divert", "invalid_topic=invalid", "key_from=/k")
	refuse(g, "bad", testcluster.Reply(wire.ReplyNoPermission, "denied"))
	if p := g.Post(messages, "bad").Problem(api.CodeBrokerDenied); !strings.Contains(p.Detail, "key_from") || !strings.Contains(p.Detail, "Diverting it failed") {
		t.Errorf("got %+v", p)
	}
	p := g.Post(stream+"?format=lines", "{\"k\":1}\nbad\n{\"k\":2}\n").Problem(api.CodeBrokerDenied)
	if states(p.Stream.Failures) != "2:failed:broker_denied" || p.Stream.NextLine != 3 || p.Stream.Diverted != 0 || p.Outcome != api.OutcomePartial {
		t.Errorf("got %+v", p.Stream)
	}
	long := strings.Repeat("x", 200)
	if p = g.Post(stream+"?format=lines", "\n"+long+"\n{\"k\":3}\n").Problem(api.CodeTooLarge); p.Stream.NextLine != 2 || p.Errors[0].Line != 2 {
		t.Errorf("got %+v", p)
	}
	if p = g.Post(batch, `{"messages":[{"text":"`+long+`"},{"json":{"k":4}}]}`).Problem(api.CodeTooLarge); states(p.Batch.Results) != "failed:too_large stored" || p.Outcome != api.OutcomePartial {
		t.Errorf("got %s", states(p.Batch.Results))
	}
	wantStored(t, g, "orders", "", `{"k":1}`, `{"k":4}`)
	wantStored(t, g, "invalid", "")
	wantFault(t, start(t, gatewaytest.Options{}).Post(messages+"?on_invalid=divert", "x"), api.CodeInvalidRequest, "on_invalid", "--invalid-topic")
}

func TestATransactionIsNeverDiverted(t *testing.T) {
	g := withDefaults(t, gatewaytest.Options{Transactions: func(*transaction.Config) {}}, needsID, "on_invalid=divert", "invalid_topic=invalid", "idempotency_key_from=/id")
	wantFault(t, g.Post(messages+"?transaction=a", "{}"), api.CodeInvalidRequest, "body", "schema")
	wantFault(t, g.Post(messages+"?transaction=a&on_invalid=divert", "{}"), api.CodeInvalidRequest, "on_invalid", "transaction")
	if result := g.Post(messages+"?transaction=a", `{"id":1}`).Result(); result.State != api.StatePrepared {
		t.Errorf("got %+v", result)
	}
}

func TestABatchOfCloudEvents(t *testing.T) {
	g := start(t, gatewaytest.Options{})
	const kind, first, second = "Application/CloudEvents-Batch+JSON; charset=utf-8", `{"id":"1", "partitionkey":"k"}`, `{"id":"2"}`
	if got := decode[api.BatchReply](t, g.Post(batch, "["+first+",\n"+second+"]", "Content-Type", kind), http.StatusOK); states(got.Results) != "stored stored" {
		t.Errorf("got %s", states(got.Results))
	}
	decode[api.BatchReply](t, g.Post(batch, "[]", "Content-Type", kind), http.StatusOK)
	decode[api.BatchReply](t, g.Post(batch, `{"messages":[{"text":"plain"}]}`, "Content-Type", kind), http.StatusOK)
	wantFault(t, g.Post(batch, "["+first+",7]", "Content-Type", kind), api.CodeInvalidRequest, "messages[1]", "is a number")
	wantFault(t, g.Post(batch, "["+first+",", "Content-Type", kind), api.CodeInvalidRequest, "body", "ends before")
	for _, body := range []string{first, "7", "[", "x"} {
		wantFault(t, g.Post(batch, body, "Content-Type", kind), api.CodeInvalidRequest, "body", "an array of CloudEvents")
	}
	wantStored(t, g, "orders", "__SHARDINGKEY CE_contenttype", first+"|k|application/cloudevents+json", second+"||application/cloudevents+json", "plain||")
}

func TestTextInOtherCharsets(t *testing.T) {
	bodies := map[string]string{
		batch: `{"messages":[{"text":"%s"}]}`, stream: `{"text":"%s"}` + "\r\n", stream + "?format=lines": "%s\r\n",
	}
	for _, order := range []unicode.Endianness{unicode.LittleEndian, unicode.BigEndian} {
		g := start(t, gatewaytest.Options{})
		for target, body := range bodies {
			saved, _ := unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(fmt.Sprintf(body, "größe\u010a😀"))
			g.Post(target, saved)
			g.Post(target, saved, "Content-Type", "text/plain; charset=UTF-16")
		}
		wantPayloads(t, g, slices.Repeat([]string{"größe\u010a😀"}, 6)...)
	}

	g := start(t, gatewaytest.Options{})
	for _, target := range []string{batch, stream} {
		for _, charset := range []string{"ISO-8859-1", `"windows-1252"`, "GBK"} {
			g.Post(target, fmt.Sprintf(bodies[target], `\u00e4`), "Content-Type", "text/plain; charset="+charset)
		}
		for charset, text := range map[string]string{"ISO-8859-1": "\xc3\xa4", "UTF-16": "a", "UTF-7": "a"} {
			wantFault(t, g.Post(target, fmt.Sprintf(bodies[target], text), "Content-Type", "text/plain; charset="+charset), api.CodeUnsupportedMediaType, "Content-Type", "UTF-8")
		}
	}
	wantPayloads(t, g, slices.Repeat([]string{"ä"}, 6)...)
}
