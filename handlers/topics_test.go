package handlers_test

import (
	"bytes"
	"context"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/alicebob/miniredis/v2"

	"mqgateway"
	"mqgateway/api"
	"mqgateway/handlers"
	"mqgateway/internal/testkit/gatewaytest"
	"mqgateway/internal/testkit/loopback"
	"mqgateway/internal/testkit/testcluster"
	"mqgateway/producerpool"
)

func TestTopicIsDescribed(t *testing.T) {
	g := start(t, gatewaytest.Options{})
	topic := g.Get(orders).Topic()
	limits := api.Limits{
		MaxPending: 1000, MaxPendingAcrossPartitions: 50_000, MaxPendingBytes: 64 << 20,
		MaxMessageBytes: 4 << 20, SendTimeoutSeconds: 10, WhenFull: "reject",
	}
	if len(topic.Partitions) != 8 || topic.Partitions[5] != (api.Partition{Partition: 5, Broker: "broker-b", Queue: 1, Writable: true}) ||
		topic.Limits != limits || topic.Route.Source != "nameserver" || topic.Layout <= 0 ||
		topic.KeyPartition != nil || topic.Shared != nil || !topic.PausedUntil.IsZero() {
		t.Errorf("got %+v", topic)
	}
	for _, key := range []string{"h", "order-7", "%E8%AE%A2+x"} {
		told, sent := g.Get(orders+"?key="+key).Topic(), g.Post(messages+"?key="+key, "x").Result()
		if *told.KeyPartition != *sent.Partition {
			t.Errorf("%s was said to go to %d, and went to %d", key, *told.KeyPartition, *sent.Partition)
		}
	}
	wantFault(t, g.Get(orders+"?kye=a"), api.CodeInvalidRequest, "kye", `did you mean "key"?`)
	wantFault(t, g.Get(orders+"?key="), api.CodeInvalidRequest, "key", "empty")
}

func TestRefreshFetchesTheRouteAndSaysWhetherItReachedTheFleet(t *testing.T) {
	for _, redis := range []*miniredis.Miniredis{nil, miniredis.RunT(t)} {
		g := start(t, gatewaytest.Options{Redis: redis})
		g.Get(orders).Topic()
		g.Cluster.Broker("broker-b").Stop()
		topic := g.Post(orders+"/refresh", "").Topic()
		if !topic.Partitions[0].Writable || topic.Partitions[7].Writable || *topic.Shared != (redis != nil) {
			t.Errorf("got %+v, shared %t", topic, *topic.Shared)
		}
		g.Post("/v1/topics/missing/refresh", "").Problem(api.CodeTopicNotFound)
		wantFault(t, g.Post(orders+"/refresh?force=1", ""), api.CodeInvalidRequest, "force", "no parameters")
	}
}

func TestPauseStopsTheFleetUntilResumed(t *testing.T) {
	redis := loopback.Redis(t)
	g := start(t, gatewaytest.Options{Redis: redis})
	for query, length := range map[string]time.Duration{"": 10 * time.Minute, "?for=2h": 2 * time.Hour, "?for=1d": 24 * time.Hour} {
		topic := g.Post(orders+"/pause"+query, "").Topic()
		if (time.Until(topic.PausedUntil)-length).Abs() > time.Minute || !*topic.Shared {
			t.Errorf("pause%s gave %+v", query, topic)
		}
	}
	peer := gatewaytest.Start(t, gatewaytest.Options{Cluster: g.Cluster, Redis: redis})
	g.Post(messages, "x").Problem(api.CodeTopicPaused)
	peer.Post(messages, "x").Problem(api.CodeTopicPaused)
	wantNothingSent(t, g)

	if topic := g.Post(orders+"/resume", "").Topic(); !topic.PausedUntil.IsZero() || !*topic.Shared {
		t.Errorf("resume gave %+v", topic)
	}
	find(t, g, g.Post(messages, "x"))

	redis.Close()
	if topic := g.Post(orders+"/pause", "").Topic(); topic.PausedUntil.IsZero() || *topic.Shared {
		t.Errorf("with Redis gone, pause gave %+v, shared %t", topic, *topic.Shared)
	}
}

func TestPauseAlwaysExpires(t *testing.T) {
	g := start(t, gatewaytest.Options{})
	for value, hint := range map[string]string{"25h": "at most 24h", "0s": "at least 1s", "-1m": "at least 1s", "forever": "unit", "10": "unit"} {
		wantFault(t, g.Post(orders+"/pause?for="+value, ""), api.CodeInvalidRequest, "for", hint)
	}
	wantFault(t, g.Post(orders+"/pause?duration=1m", ""), api.CodeInvalidRequest, "duration", `did you mean "for"?`)
	find(t, g, g.Post(messages, "x"))
}

func TestOnlyAnAdminPausesAndResumes(t *testing.T) {
	g := start(t, gatewaytest.Options{Handlers: func(c *handlers.Config) { c.Identify = nil }})
	g.Post(orders+"/pause", "").Problem(api.CodeForbidden)
	g.Post(orders+"/resume", "").Problem(api.CodeForbidden)
	g.Post(orders+"/refresh", "").Topic()
	find(t, g, g.Post(messages, "x"))
}

func TestProbes(t *testing.T) {
	g := start(t, gatewaytest.Options{})
	for _, reply := range []*gatewaytest.Reply{g.Get("/healthz"), g.Get("/readyz"), g.Do(g.Request(http.MethodHead, "/healthz", nil))} {
		if reply.Status != http.StatusOK {
			t.Errorf("got %d %s", reply.Status, reply.Body)
		}
	}
	if !bytes.Equal(g.Get("/openapi.yaml").Body, mqgateway.OpenAPI()) {
		t.Error("/openapi.yaml is not the description")
	}

	nameServer := g.Cluster.NameServers()[0]
	nameServer.Stop()
	if problem := g.Get("/readyz").Problem(api.CodeNameServerUnreachable); !strings.Contains(problem.Detail, nameServer.Address()) {
		t.Errorf("the detail is %q", problem.Detail)
	}
	if status := g.Get("/healthz").Status; status != http.StatusOK {
		t.Errorf("without a NameServer /healthz is %d", status)
	}

	stopping := start(t, gatewaytest.Options{Handlers: func(c *handlers.Config) {
		c.Ready = func(context.Context) error {
			return &producerpool.Error{Code: producerpool.CodeShuttingDown, Detail: "stopping"}
		}
	}})
	stopping.Get("/readyz").Problem(api.CodeShuttingDown)
}

func TestTopicListHasCountsAndTheLastError(t *testing.T) {
	g := start(t, gatewaytest.Options{})
	if list := decode[api.TopicList](t, g.Get("/v1/topics"), http.StatusOK); len(list.Topics) != 0 {
		t.Errorf("an idle gateway lists %+v", list)
	}
	g.Cluster.CreateTopic("audit", 1)
	g.Get("/v1/topics/audit").Topic()
	g.Get("/v1/topics/missing").Problem(api.CodeTopicNotFound)
	find(t, g, g.Post(messages, "x"))
	onEverySend(g, testcluster.StoreThenHangUp())
	g.Post(messages, "x").Problem(api.CodeOutcomeUnknown)

	list := decode[api.TopicList](t, g.Get("/v1/topics"), http.StatusOK).Topics
	if len(list) != 2 || list[0] != (api.TopicSummary{Topic: "audit", Partitions: 2}) {
		t.Fatalf("the list is %+v", list)
	}
	if got := list[1]; got.Partitions != 8 || got.Stored != 1 || got.Unknown != 1 || got.LastError.Code != api.CodeOutcomeUnknown {
		t.Errorf("orders is %+v", got)
	}
}
