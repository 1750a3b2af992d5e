package handlers_test

import (
	"fmt"
	"net/url"
	"strings"
	"testing"
	"time"

	"mqgateway/api"
	"mqgateway/internal/testkit/gatewaytest"
)

func TestQueryAsCallersReallyWriteIt(t *testing.T) {
	g := start(t, gatewaytest.Options{})
	for _, query := range []string{
		"partition=3&lookup_keys=a&lookup_keys=b",
		"partition=3&lookup_keys[0]=a&lookup_keys[1]=b",
		"partition=3&lookup_keys%5B0%5D=a&lookup_keys%5B1%5D=b",
		"partition=3&lookup_keys[]=a&lookup_keys[]=b",
		"&partition=03&&lookup_keys=a&lookup_keys=b&",
		"partition=%EF%BB%BF3%0D%0A&lookup_keys=a&lookup_keys=b&ack=Stored%0D&timeout=+5s%0A",
	} {
		if m := find(t, g, g.Post(messages+"?"+query, "x")); m.Properties["KEYS"] != "a b" || m.Broker != "broker-a" || m.Queue != 3 {
			t.Errorf("%s gave %+v", query, m)
		}
	}

	tomorrow := time.Now().UTC().Truncate(24 * time.Hour).Add(33 * time.Hour)
	for _, rest := range []string{
		"T09:00:00Z", "t09:00:00z", "+09:00:00Z", "T09:00:00.000Z", "T17:00:00%2B08:00", "T17:00:00+08:00", "%2017:00:00+08:00",
		"+17:00:00++08:00", "+04:00:00+-05:00", "T17:00:00+0800", "+17:00:00+08", "T09:00:00Z%0D%0A",
	} {
		result := g.Post(messages+"?deliver_at="+tomorrow.Format(time.DateOnly)+rest, "x").Result()
		if !result.DeliverAt.Equal(tomorrow) {
			t.Errorf("%s is due at %v, want %v", rest, result.DeliverAt, tomorrow)
		}
	}
}

func TestBadQueryNamesTheFieldAndTheFix(t *testing.T) {
	g := start(t, gatewaytest.Options{})
	for _, c := range []struct{ query, field, hint string }{
		{"tga=a", "tga", `did you mean "tag"?`},
		{"tags=a", "tags", `did you mean "tag"?`},
		{"Key=a", "Key", `did you mean "key"?`},
		{"keys=a", "keys", `did you mean "lookup_keys"?`},
		{"lookupKey=a", "lookupKey", `did you mean "lookup_keys"?`},
		{"lookup_keys[x]=a", "lookup_keys[x]", `did you mean "lookup_keys"?`},
		{"delay-level=1", "delay-level", `did you mean "delay_level"?`},
		{"partion=1", "partion", `did you mean "partition"?`},
		{"properties[color]=red", "properties[color]", `did you mean "prop.color"?`},
		{"color=red", "color", "takes key, partition, tag, lookup_keys, delay"},
		{strings.Repeat("n", 5000) + "=1", strings.Repeat("n", 80) + "…", "is not known"},

		{"key=%zz", "key", "%25"},
		{"tag=100%", "tag", "%25"},
		{"k%y=1", "query", "%25"},
		{"=1", "query", "name=value"},
		{"key=a;tag=b", "key", "%3B"},

		{"key=", "key", "leave it out"},
		{"key", "key", "leave it out"},
		{"tag=", "tag", "leave it out"},
		{"ack=", "ack", "leave it out"},
		{"key=a&key=a", "key", "twice"},
		{"partition=0&partition=1", "partition", "twice"},
		{"timeout=1s&timeout=2s", "timeout", "twice"},
		{"prop.a=1&prop.b=1&prop.a=2", "prop.a", "twice"},

		{"key=a&partition=0", "partition", "together with key"},
		{"partition=-1", "partition", "at least 0"},
		{"partition=1.5", "partition", "whole number"},
		{"partition=", "partition", "whole number"},
		{"partition=99999999999999999999", "partition", "out of range"},
		{"delay=90", "delay", "unit"},
		{"delay=7days", "delay", "7d"},
		{"delay=106752d", "delay", "longer than 292 years"},
		{"timeout=1d", "timeout", "at most 5m"},
		{"delay=-1s", "delay", "at least 0s"},
		{"delay_level=0", "delay_level", "at least 1"},
		{"delay_level=19", "delay_level", "from 1 to 18"},
		{"delay=0s&delay_level=1", "delay_level", "only one of"},
		{"delay=1s&deliver_at=2030-01-31T09:00:00Z", "deliver_at", "only one of"},
		{"delay_level=1&deliver_at=2030-01-31T09:00:00Z", "delay_level", "only one of"},
		{"deliver_at=2030-01-31T09:00:00", "deliver_at", "zone"},
		{"deliver_at=1893456000", "deliver_at", "RFC 3339"},
		{"timeout=5", "timeout", "unit"},
		{"timeout=0s", "timeout", "at least 1ms"},
		{"timeout=6m", "timeout", "at most 5m"},
		{"ack=all", "ack", "stored or queued"},

		{"lookup_keys=", "lookup_keys", ""},
		{"lookup_keys=a+b", "lookup_keys", "space"},
		{"prop.a=", "prop.a", "empty"},
		{"prop.a=%01", "prop.a", "0x01"},
		{"tag=a%02b", "tag", "0x02"},
		{"key=%FF", "key", "UTF-8"},

		{"prop.TAGS=a", "prop.TAGS", "tag"},
		{"prop.KEYS=a", "prop.KEYS", "lookup_keys"},
		{"prop.DELAY=3", "prop.DELAY", "delay_level"},
		{"prop.TIMER_DELAY_SEC=3", "prop.TIMER_DELAY_SEC", "delay"},
		{"prop.UNIQ_KEY=a", "prop.UNIQ_KEY", "id"},
	} {
		wantFault(t, g.Post(messages+"?"+c.query, "x"), api.CodeInvalidRequest, c.field, c.hint)
	}
	g.Post(messages+"?prop.=nameless", "x").Problem(api.CodeInvalidRequest)
	wantNothingSent(t, g)
}

func TestFaultsAreListedTogetherWithinABound(t *testing.T) {
	g := start(t, gatewaytest.Options{})
	if problem := g.Post(messages+"?tga=a&delay_level=0&ack=no", "x").Problem(api.CodeInvalidRequest); len(problem.Errors) != 3 {
		t.Errorf("got %+v", problem.Errors)
	}
	if problem := g.Post(messages+"?ack=no"+strings.Repeat("&x=1", 1000), "x").Problem(api.CodeInvalidRequest); len(problem.Errors) != 20 {
		t.Errorf("got %d faults", len(problem.Errors))
	}
}

func TestHeadersThatCannotBeHonouredAreRefused(t *testing.T) {
	g := start(t, gatewaytest.Options{})
	wantFault(t, g.Post(messages, "x", "Content-Encoding", "br"), api.CodeUnsupportedMediaType, "Content-Encoding", "without")
	wantFault(t, g.Post(messages, "x", "Idempotency-Key", `""`), api.CodeInvalidRequest, "Idempotency-Key", "leave it out")
	wantFault(t, g.Post(messages, "x", "Content-Type", "text/\xff"), api.CodeInvalidRequest, "Content-Type", "UTF-8")
	wantFault(t, g.Post(messages, "x", "Content-Type", "c/d", "Ce-Contenttype", "a/b"), api.CodeInvalidRequest, "Content-Type", "twice")
	wantFault(t, g.Post(messages+"?prop.contentType=a/b", "x", "Content-Type", "c/d"), api.CodeInvalidRequest, "prop.contentType", "Content-Type")
	wantNothingSent(t, g)
	find(t, g, g.Post(messages+"?prop.contentType=a/b", "x", "Content-Type", "a/b", "Content-Encoding", "identity"))
}

// One entry over 32,767 bytes in a wire batch would make a real broker lose later messages.
func TestEncodedPropertiesStopAt32000Bytes(t *testing.T) {
	g := start(t, gatewaytest.Options{})
	post := func(size int) *gatewaytest.Reply {
		return g.Post(messages+"?key=k&prop.big="+strings.Repeat("v", size), "x")
	}
	fits, over := 31_000, 32_000
	for over-fits > 1 {
		if middle := (fits + over) / 2; post(middle).Status == 200 {
			fits = middle
		} else {
			over = middle
		}
	}
	size := 0
	for name, value := range find(t, g, post(fits)).Properties {
		if name != "CLUSTER" && name != "MSG_REGION" && name != "TRACE_ON" { // the broker's additions
			size += len(name) + len(value) + 2
		}
	}
	if size > 32_000 || size < 31_900 {
		t.Errorf("the largest message that was taken has %d bytes of properties", size)
	}

	before := len(g.Cluster.Messages("orders"))
	var many strings.Builder
	for i := range 3000 {
		fmt.Fprintf(&many, "&prop.p%04d=vvvv", i)
	}
	third := strings.Repeat("v", 11_000)
	for name, reply := range map[string]*gatewaytest.Reply{
		"one byte more":     post(over),
		"many small":        g.Post(messages+"?"+many.String(), "x"),
		"bytes, not runes":  g.Post(messages+"?prop.big="+url.QueryEscape(strings.Repeat("订", 11_000)), "x"),
		"key, tag and keys": g.Post(messages+"?key="+third+"&tag="+third+"&lookup_keys="+third, "x"),
		"a header":          g.Post(messages, "x", "traceparent", validParent, "tracestate", third+third+third),
	} {
		problem := reply.Problem(api.CodeInvalidRequest)
		if len(problem.Errors) != 1 || !strings.Contains(strings.ReplaceAll(problem.Detail, ",", ""), "32000") {
			t.Errorf("%s: got %s", name, reply.Body)
		}
	}
	if after := len(g.Cluster.Messages("orders")); after != before {
		t.Errorf("%d refused messages were stored", after-before)
	}
}

func TestAnUnknownParameterIsNamedAsItWasWritten(t *testing.T) {
	g := start(t, gatewaytest.Options{})
	for target, body := range oneMessageOnEachRoute() {
		wantFault(t, g.Post(target+"?properties.a=1", body), api.CodeInvalidRequest, "properties.a", `did you mean "prop.a"`)
		wantFault(t, g.Post(target+"?payload=1", body), api.CodeInvalidRequest, "payload", "is not known")
	}
}
