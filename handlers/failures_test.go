package handlers_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/go-chi/chi/v5"

	"mqgateway/api"
	"mqgateway/handlers"
	"mqgateway/internal/backend/rocketmq/wire"
	"mqgateway/internal/testkit/gatewaytest"
	"mqgateway/internal/testkit/testcluster"
	"mqgateway/producerpool"
	"mqgateway/routecache"
)

func TestNameServerFailureIsNamedAndNeverAMissingTopic(t *testing.T) {
	answer := func(action testcluster.Action) func(*testcluster.NameServer) {
		return func(n *testcluster.NameServer) { n.Intercept(testcluster.AnyCode, testcluster.Always(action)) }
	}
	for name, c := range map[string]struct {
		fault func(*testcluster.NameServer)
		cause string
	}{
		"closed port": {func(n *testcluster.NameServer) { n.Stop() }, "refused"},
		"silent":      {answer(testcluster.Silence()), "no reply"},
		"undecodable": {answer(testcluster.ReplyBody("<html>")), "route"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			g := start(t, gatewaytest.Options{})
			nameServer := g.Cluster.NameServers()[0]
			c.fault(nameServer)
			problem := g.Post(messages, "x").Problem(api.CodeNameServerUnreachable)
			if !strings.Contains(problem.Detail, nameServer.Address()) || !strings.Contains(problem.Detail, c.cause) {
				t.Errorf("the detail is %q", problem.Detail)
			}
			wantNothingSent(t, g)
		})
	}
}

func TestMasterIsFoundHoweverTheRouteIsSpelt(t *testing.T) {
	for _, addresses := range []string{`{0:%[1]q,1:%[2]q}`, `{1:%[2]q,0:%[1]q}`, `{"0":%[1]q,"1":%[2]q}`, `{"1":%[2]q,"0":%[1]q}`} {
		g := start(t, gatewaytest.Options{})
		master, slave := g.Cluster.Brokers()[0], g.Cluster.Brokers()[1]
		route := `{"brokerDatas":[{"cluster":"DefaultCluster","brokerName":"broker-a","brokerAddrs":` +
			fmt.Sprintf(addresses, master.Address(), slave.Address()) +
			`}],"queueDatas":[{"brokerName":"broker-a","perm":6,"readQueueNums":4,"writeQueueNums":4}]}`
		g.Cluster.NameServers()[0].Intercept(wire.RequestRoute, testcluster.Always(testcluster.ReplyBody(route)))
		find(t, g, g.Post(messages, "x"))
		if n := slave.Requests(testcluster.AnyCode); n > 0 {
			t.Errorf("%s: the slave got %d requests", addresses, n)
		}
	}
}

func TestTruncatedRouteIsNeverCached(t *testing.T) {
	g := start(t, gatewaytest.Options{})
	nameServer := g.Cluster.NameServers()[0]
	nameServer.Intercept(wire.RequestRoute, testcluster.Always(testcluster.ReplyBody(`{"brokerDatas":[{"brokerName":"broker-a","brokerAddrs":{0:"127.0`)))
	g.Post(messages, "x").Problem(api.CodeNameServerUnreachable)
	if cached := g.Routes.Peek("orders"); cached != nil {
		t.Errorf("the cache holds %+v", cached)
	}
	nameServer.Intercept(wire.RequestRoute, nil)
	if topic := g.Post(orders+"/refresh", "").Topic(); len(topic.Partitions) != 8 {
		t.Errorf("got %+v", topic)
	}
	find(t, g, g.Post(messages, "x"))
}

func TestStoredButUnconfirmedIsASuccess(t *testing.T) {
	for code, want := range map[int]string{10: "flush", 11: "replica", 12: "replica"} {
		g := start(t, gatewaytest.Options{})
		onEverySend(g, testcluster.StoreThenReply(code, ""))
		reply := g.Post(messages, "x")
		find(t, g, reply)
		if copies := len(g.Cluster.Messages("orders")); reply.Result().Unconfirmed != want || copies != 1 {
			t.Errorf("code %d gave %s and %d copies", code, reply.Body, copies)
		}
	}
}

func TestLostReplyIsUnknownAndCarriesTheID(t *testing.T) {
	for query, action := range map[string]testcluster.Action{"timeout=2s": testcluster.StoreThenSilence(), "": testcluster.StoreThenHangUp()} {
		g := start(t, gatewaytest.Options{})
		find(t, g, g.Post(messages+"?key=a", "warm"))
		onEverySend(g, action)
		problem := g.Post(messages+"?key=a&"+query, "x").Problem(api.CodeOutcomeUnknown)
		if stored := g.Cluster.Messages("orders"); problem.Outcome != api.OutcomeUnknown || len(stored) != 2 || stored[1].ID() != problem.ID {
			t.Errorf("got %+v, and the cluster holds %+v", problem, stored)
		}
	}
}

func TestBrokerRefusalIsNotStored(t *testing.T) {
	for code, action := range map[api.Code]testcluster.Action{
		api.CodeBrokerRejected: testcluster.Reply(13, "the message is illegal"),
		api.CodeBrokerBusy:     testcluster.Reply(2, "[TIMEOUT_CLEAN_QUEUE]broker busy"),
	} {
		g := start(t, gatewaytest.Options{})
		find(t, g, g.Post(messages+"?key=a", "warm"))
		onEverySend(g, action)
		problem := postToBusy(g, messages+"?key=a", "x").Problem(code)
		if problem.Outcome != api.OutcomeNotStored || problem.ID == "" || len(g.Cluster.Messages("orders")) != 1 {
			t.Errorf("got %+v", problem)
		}
	}
}

func TestMissingTopicIsMadeOrNamed(t *testing.T) {
	g := start(t, gatewaytest.Options{})
	g.Get("/v1/topics/fresh").Problem(api.CodeTopicNotFound)
	find(t, g, g.Post("/v1/topics/fresh/messages", "x"))

	strict := gatewaytest.Start(t, gatewaytest.Options{Cluster: g.Cluster, Routes: func(c *routecache.Config) { c.Topic = nil }})
	if problem := strict.Post("/v1/topics/ordrs/messages", "x").Problem(api.CodeTopicNotFound); !strings.Contains(problem.Detail, "ordrs") {
		t.Errorf("the detail is %q", problem.Detail)
	}
}

func TestRefusalsAreCountedOnce(t *testing.T) {
	var refused journal
	g := start(t, gatewaytest.Options{
		Topic: func(c *producerpool.TopicConfig) { c.MaxPending = 1 },
		Handlers: func(c *handlers.Config) {
			c.OnProblem = func(r handlers.Report) {
				if r.Refused > 0 {
					fmt.Fprintf(&refused, "%s %s %d\n", r.Topic, r.Problem.Code, r.Refused)
				}
			}
		},
	})
	find(t, g, g.Post(messages, "x"))
	g.Post(messages+"?tga=a", "x").Problem(api.CodeInvalidRequest)
	g.Post("/v1/topics/a.b/messages", "x").Problem(api.CodeInvalidRequest)
	g.Get("/v1/topics/missing").Problem(api.CodeTopicNotFound) // no message
	onEverySend(g, testcluster.Reply(13, "illegal"))
	g.Post(messages, "x").Problem(api.CodeBrokerRejected) // admitted, so the pool's to count

	onEverySend(g, testcluster.Silence())
	g.Post(messages+"?partition=2&ack=queued", "x").Result()
	g.Post(messages+"?partition=2", "x").Problem(api.CodePartitionFull)
	if pending := g.Get(orders).Topic().Partitions[2].Pending; pending != 1 {
		t.Errorf("partition 2 shows %d pending", pending)
	}
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	_ = g.Pool.Close(ended)
	g.Post(messages, "x").Problem(api.CodeShuttingDown)

	if want := "orders invalid_request 1\n invalid_request 1\norders partition_full 1\norders shutting_down 1\n"; refused.String() != want {
		t.Errorf("OnProblem got\n%swant\n%s", &refused, want)
	}
}

func TestUnknownRoutesAndMethodsAreProblems(t *testing.T) {
	g := start(t, gatewaytest.Options{})
	for _, path := range []string{"/", "/v1/topics/orders/message", messages + "/", "/topics/orders/messages"} {
		if problem := g.Post(path, "x").Problem(api.CodeNotFound); !strings.Contains(problem.Detail, "/v1/topics/{topic}/messages") {
			t.Errorf("the detail is %q", problem.Detail)
		}
	}
	for _, c := range [][3]string{{http.MethodGet, messages, "POST"}, {"BREW", messages, "POST"}, {http.MethodPost, orders, "GET, HEAD"}} {
		reply := g.Do(g.Request(c[0], c[1], nil))
		if reply.Problem(api.CodeMethodNotAllowed); reply.Header.Get("Allow") != c[2] {
			t.Errorf("%s %s allows %q", c[0], c[1], reply.Header.Get("Allow"))
		}
	}
	wantFault(t, g.Post("/v1/topics//messages", "x"), api.CodeInvalidRequest, "topic", "empty")
	wantNothingSent(t, g)
}

func TestWebPageCannotPublish(t *testing.T) {
	g := start(t, gatewaytest.Options{})
	g.Post(messages, "x", "Sec-Fetch-Site", "cross-site").Problem(api.CodeForbidden)
	g.Post(messages, "x", "Origin", "https://example.com").Problem(api.CodeForbidden)
	wantNothingSent(t, g)
	find(t, g, g.Post(messages, "x", "Sec-Fetch-Site", "same-origin"))
}

func TestAWaitForTheRouteIsNotBlamedOnTheUpload(t *testing.T) {
	t.Parallel()
	g := start(t, gatewaytest.Options{})
	g.Cluster.NameServers()[0].Freeze()
	body := batchOf(`{"text":"` + strings.Repeat("x", 100_000) + `"}`)
	g.Post(batch+"?partition=0&timeout=300ms", body).Problem(api.CodeNameServerUnreachable)
	g.Post(batch+"?partition=0&timeout=300ms", batchOf(many(100, `{"text":"#"}`)...)).Problem(api.CodeNameServerUnreachable)
	g.Post(batch+"?partition=0&timeout=300ms", batchOf(`{"txt":"x"}`)).Problem(api.CodeInvalidRequest)
}

func TestASingleMessageTakesOnInvalid(t *testing.T) {
	t.Parallel()
	g := start(t, gatewaytest.Options{})
	g.Post(messages+"?on_invalid=stop", "x").Result()
	wantFault(t, g.Post(messages+"?on_invalid=skip&partition=8", "x"), api.CodeInvalidRequest, "partition", "0 to 7")
}

func TestTheHandlerKeepsItsPathsInsideAnotherChiRouter(t *testing.T) {
	g := start(t, gatewaytest.Options{})
	outer, reply := chi.NewRouter(), httptest.NewRecorder()
	outer.Mount("/v1", g.Handler)
	if outer.ServeHTTP(reply, httptest.NewRequest(http.MethodPost, messages, strings.NewReader("x"))); reply.Code != http.StatusOK {
		t.Errorf("got %d %s", reply.Code, reply.Body)
	}
}
