package handlers_test

import (
	"net/http"
	"strings"
	"testing"

	sdktrace "go.opentelemetry.io/otel/sdk/trace"

	"mqgateway/handlers"
	"mqgateway/internal/testkit/gatewaytest"
)

const (
	callersTrace = "0af7651916cd43dd8448eb211c80319c"
	callersIDs   = callersTrace + "-b7ad6b7169203331"
	validParent  = "00-" + callersIDs + "-01"
)

func invalidParents() []string {
	return []string{
		"", "garbage", "caf\xe9", validParent[:54], validParent + "0", validParent + "-", validParent + "-more", validParent + "," + validParent,
		"ff-" + callersIDs + "-01", "0A-" + callersIDs + "-01", "+0-" + callersIDs + "-01", "01-" + callersIDs + "-01.more",
		"00-" + callersIDs + "-0A", "00-" + callersIDs + "-0g", strings.ReplaceAll(validParent, "-", "_"),
		"00-" + strings.ToUpper(callersTrace) + "-b7ad6b7169203331-01", "00-" + callersTrace + "-B7AD6B7169203331-01",
		"00-" + strings.Repeat("0", 32) + "-b7ad6b7169203331-01", "00-" + callersTrace + "-0000000000000000-01",
	}
}

// validParents has unknown flags and later versions too.
func validParents() []string {
	return []string{validParent, "00-" + callersIDs + "-03", "00-" + callersIDs + "-fd", "01-" + callersIDs + "-01", "cc-" + callersIDs + "-01-more"}
}

func startTraced(t *testing.T) *gatewaytest.Gateway {
	t.Helper()
	return start(t, gatewaytest.Options{Handlers: func(c *handlers.Config) { c.TracerProvider = sdktrace.NewTracerProvider() }})
}

// onEveryRoute sends a message on each route, and returns the stored properties by route.
func onEveryRoute(t *testing.T, g *gatewaytest.Gateway, query string, headers ...string) map[string]map[string]string {
	t.Helper()
	stored := map[string]map[string]string{}
	for route, body := range map[string]string{messages: "x", batch: batchOf(`{"text":"x"}`), stream: `{"text":"x"}`} {
		if reply := g.Post(route+"?partition=0"+query, body, headers...); reply.Status != http.StatusOK {
			t.Fatalf("%s with %q: got %d %s", route, headers, reply.Status, reply.Body)
		}
		all := g.Cluster.Messages("orders")
		stored[route] = all[len(all)-1].Properties
	}
	return stored
}

func TestInvalidTraceparentIsDroppedWithItsTracestate(t *testing.T) {
	plain, traced := start(t, gatewaytest.Options{}), startTraced(t)
	cases := [][]string{{"tracestate", "a=1"}, {"traceparent", validParent, "traceparent", "00-" + callersIDs + "-00", "tracestate", "a=1"}}
	for _, parent := range invalidParents() {
		cases = append(cases, []string{"traceparent", parent, "tracestate", "a=1"})
	}
	for _, headers := range cases {
		for route, got := range onEveryRoute(t, plain, "", headers...) {
			if got["traceparent"] != "" || got["tracestate"] != "" {
				t.Errorf("%s with %q stored %q", route, headers, got)
			}
		}
		for route, got := range onEveryRoute(t, traced, "", headers...) {
			if parent := got["traceparent"]; len(parent) != len(validParent) || strings.Contains(parent, callersTrace) || got["tracestate"] != "" {
				t.Errorf("%s with %q stored %q, want a new trace", route, headers, got)
			}
		}
	}
}

func TestValidTraceparentIsPassedOnOrContinued(t *testing.T) {
	plain, traced := start(t, gatewaytest.Options{}), startTraced(t)
	for _, parent := range validParents() {
		for _, state := range []string{"a=1", "not a list"} {
			for route, got := range onEveryRoute(t, plain, "", "traceparent", parent, "tracestate", state) {
				if got["traceparent"] != parent || got["tracestate"] != state {
					t.Errorf("%s with %s stored %q", route, parent, got)
				}
			}
			for route, got := range onEveryRoute(t, traced, "", "traceparent", parent, "tracestate", state) {
				if ours := got["traceparent"]; !strings.HasPrefix(ours, "00-"+callersTrace) || strings.Contains(ours, callersIDs) || got["tracestate"] != state {
					t.Errorf("%s with %s stored %q, want a new span in that trace", route, parent, got)
				}
			}
		}
	}
}

func TestTracePropertiesAreTheCallersData(t *testing.T) {
	for _, g := range []*gatewaytest.Gateway{start(t, gatewaytest.Options{}), startTraced(t)} {
		for _, headers := range [][]string{nil, {"traceparent", "mine"}, {"traceparent", "garbage", "tracestate", "a=1"}} {
			for route, got := range onEveryRoute(t, g, "&prop.traceparent=mine&prop.tracestate=too", headers...) {
				if got["traceparent"] != "mine" || got["tracestate"] != "too" {
					t.Errorf("%s with %q stored %q", route, headers, got)
				}
			}
		}
	}
}

func TestATracePropertyWinsOverItsHeaderOnEveryRoute(t *testing.T) {
	for _, g := range []*gatewaytest.Gateway{start(t, gatewaytest.Options{}), startTraced(t)} {
		for query, want := range map[string][2]string{
			"&prop.traceparent=mine":                       {"mine", ""},
			"&prop.traceparent=mine&prop.tracestate=b%3D2": {"mine", "b=2"},
			"&prop.traceparent=" + validParent:             {validParent, "a=1"},
		} {
			for route, got := range onEveryRoute(t, g, query, "traceparent", validParent, "tracestate", "a=1") {
				if [2]string{got["traceparent"], got["tracestate"]} != want {
					t.Errorf("%s with %s stored %q, want %q", route, query, got, want)
				}
			}
		}
		for route, got := range onEveryRoute(t, g, "&prop.tracestate=b%3D2", "traceparent", validParent, "tracestate", "a=1") {
			if !strings.Contains(got["traceparent"], callersTrace) || got["tracestate"] != "b=2" {
				t.Errorf("%s with its own tracestate stored %q", route, got)
			}
		}
	}
}

func TestCloudEventKeepsOnlyAValidTraceContext(t *testing.T) {
	g := start(t, gatewaytest.Options{})
	stored := func(headers ...string) string {
		headers = append(headers, "ce-tracestate", "a=1", "ce-specversion", "1.0", "ce-id", "7", "ce-source", "/s", "ce-type", "t")
		got := find(t, g, g.Post(messages, "x", headers...)).Properties
		return got["CE_id"] + "|" + got["CE_traceparent"] + "|" + got["CE_tracestate"]
	}
	for _, parent := range validParents() {
		if got := stored("ce-traceparent", `"`+parent+`"`); got != "7|"+parent+"|a=1" {
			t.Errorf("%s stored %s", parent, got)
		}
	}
	for _, parent := range invalidParents() {
		if got := stored("ce-traceparent", parent); got != "7||" {
			t.Errorf("%q stored %s", parent, got)
		}
	}
	if got := stored(); got != "7||" {
		t.Errorf("ce-tracestate alone stored %s", got)
	}

	const structured = `{"specversion":"1.0","id":"7","source":"/s","type":"t","traceparent":"garbage"}`
	g = start(t, gatewaytest.Options{})
	find(t, g, g.Post(messages, structured, "Content-Type", "application/cloudevents+json"))
	wantPayloads(t, g, structured)
}
