package handlers_test

import (
	"encoding/json"
	"net/http"
	"strings"
	"testing"
	"time"

	"mqgateway/api"
	"mqgateway/handlers"
	"mqgateway/internal/backend/rocketmq/wire"
	"mqgateway/internal/msgcheck"
	"mqgateway/internal/spool"
	"mqgateway/internal/testkit/faultydisk"
	"mqgateway/internal/testkit/gatewaytest"
	"mqgateway/internal/testkit/testcluster"
)

// startSpooling returns a gateway with a spool, and the messages that its brokers store.
func startSpooling(t *testing.T, options gatewaytest.Options) (*gatewaytest.Gateway, <-chan testcluster.Stored) {
	t.Helper()
	stored := make(chan testcluster.Stored, 100)
	options.Cluster = testcluster.ForTest(t, testcluster.Config{NoAutoCreate: true, OnStore: func(m testcluster.Stored) { stored <- m }})
	options.Cluster.CreateTopic("orders", 2)
	if options.Spool == nil {
		options.Spool = func(*spool.Config) {}
	}
	return gatewaytest.Start(t, options), stored
}

func nextStored(t *testing.T, stored <-chan testcluster.Stored) testcluster.Stored {
	t.Helper()
	select {
	case m := <-stored:
		return m
	case <-time.After(15 * time.Second):
		t.Fatal("no message was stored")
		return testcluster.Stored{}
	}
}

func TestEveryRouteSpoolsThroughAnOutage(t *testing.T) {
	t.Parallel()
	g, stored := startSpooling(t, gatewaytest.Options{})
	for _, b := range g.Cluster.Brokers() {
		b.Crash()
	}
	single := g.Post(messages+"?ack=Spooled&key=k&when_down=reject", "1")
	if got := single.Result(); single.Status != http.StatusAccepted || got != (api.Result{State: api.StateSpooled, ID: got.ID, Topic: "orders"}) {
		t.Errorf("got %d %s", single.Status, single.Body)
	}
	var results api.BatchReply
	listed := g.Post(batch+"?ack=spooled&key=k&on_invalid=skip", batchOf(`{"text":"2"}`, `{}`, `{"text":"3"}`))
	if json.Unmarshal(listed.Body, &results) != nil || listed.Status != http.StatusAccepted || results.Results[2].State != api.StateSpooled {
		t.Errorf("got %d %s", listed.Status, listed.Body)
	}
	streamed := g.Post("/v1/topics/orders/stream?ack=spooled&key=k&format=lines", "4\n5\n")
	if streamed.Status != http.StatusAccepted || string(streamed.Body) != `{"stored":0,"spooled":2,"skipped":0,"failures":[]}`+"\n" {
		t.Errorf("got %d %s", streamed.Status, streamed.Body)
	}
	if got := g.Get("/v1/topics/orders").Topic().Spool; got.Messages != 5 || got.Bytes == 0 {
		t.Errorf("the topic's spool is %+v", got)
	}
	g.Post(messages+"?key=k&timeout=20ms", "x").Problem(api.CodeBehindSpool)
	g.Post(messages+"?ack=queued&when_down=reject&key=k", "x").Problem(api.CodeBehindSpool)
	g.Post(messages+"?when_down=reject", "x").Problem(api.CodeBrokerUnreachable)

	for _, b := range g.Cluster.Brokers() {
		if err := b.Start(); err != nil {
			t.Fatal(err)
		}
	}
	g.Post(messages+"?key=k", "6").Result()
	for i, id := range []string{single.Result().ID, results.Results[0].ID, results.Results[2].ID, "", "", ""} {
		if m := nextStored(t, stored); m.Body[0] != byte('1'+i) || id != "" && m.ID() != id {
			t.Errorf("message %d is %q with the id %s, want the id %q", i+1, m.Body, m.ID(), id)
		}
	}
	if pending := g.Pool.Stats().PendingBytes; pending != 0 {
		t.Errorf("%d bytes stay reserved", pending)
	}
}

func TestSpoolingRefusesWhatIsKnownToBeWrong(t *testing.T) {
	t.Parallel()
	g, _ := startSpooling(t, gatewaytest.Options{Spool: func(c *spool.Config) { c.MaxBytes = 8 << 10 }})
	g.Get("/v1/topics/odrers").Problem(api.CodeTopicNotFound)
	g.Post(messages, "x").Result()
	g.Post("/v1/topics/odrers/messages?ack=spooled", "x").Problem(api.CodeTopicNotFound)
	g.Post(messages+"?ack=spooled&partition=4", "x").Problem(api.CodeInvalidRequest)
	g.Post(messages+"?ack=spooled&prop.TAGS=a", "x").Problem(api.CodeInvalidRequest)
	g.Post(messages+"?ack=spooled", strings.Repeat("x", 8<<10)).Problem(api.CodeTooLarge)
	for _, query := range []string{"?when_down=never", "?on_unknown=retry", "?ack=spool"} {
		g.Post(messages+query, "x").Problem(api.CodeInvalidRequest)
	}

	g.Post("/v1/topics/orders/pause", "").Topic()
	g.Post(messages+"?ack=spooled", strings.Repeat("x", 4<<10)).Result()
	full := g.Post(messages+"?ack=spooled", "x")
	if problem := full.Problem(api.CodeSpoolFull); problem.Outcome != api.OutcomeNotStored || full.Header.Get("Retry-After") == "" {
		t.Errorf("got %s", full.Body)
	}
}

func TestSpoolingNeedsASpool(t *testing.T) {
	t.Parallel()
	g := gatewaytest.Start(t, gatewaytest.Options{})
	for _, route := range []string{"messages", "batch", "stream"} {
		if got := g.Post("/v1/topics/orders/"+route+"?ack=spooled", "").Problem(api.CodeInvalidRequest); !strings.Contains(got.Detail, "--spool-dir") {
			t.Errorf("%s: %s", route, got.Detail)
		}
	}
}

func TestAFailedWriteIsNeverAccepted(t *testing.T) {
	t.Parallel()
	disk := faultydisk.New(1)
	g, _ := startSpooling(t, gatewaytest.Options{
		Spool:    func(c *spool.Config) { c.Dir = disk },
		Handlers: func(c *handlers.Config) { c.Ack = func(string) api.Ack { return api.AckSpooled } },
	})
	g.Post(messages, "x").Result()
	for op, code := range map[string]api.Code{"write": api.CodeSpoolUnavailable, "sync": api.CodeOutcomeUnknown} {
		disk.Intercept(func(s faultydisk.Step) faultydisk.Fault {
			if s.Op == op {
				return faultydisk.Fail
			}
			return faultydisk.None
		})
		g.Post(messages, "x").Problem(code)
		g.Post(batch, batchOf(`{"text":"x"}`)).Problem(code)
		g.Post("/v1/topics/orders/stream", `{"text":"x"}`).Problem(code)
		if got := g.Post(messages+"?ack=stored", "x").Result(); got.State != api.StateStored {
			t.Errorf("a request's own ack gives %+v", got)
		}
	}
}

func TestChecksThatNeedAServerMoveToDelivery(t *testing.T) {
	t.Parallel()
	g, stored := startSpooling(t, gatewaytest.Options{Checks: func(c *msgcheck.Config) { c.Strict = func(string, bool) bool { return true } }})
	g.Cluster.NameServers()[0].Freeze()
	for _, query := range []string{"delay=30d", "partition=0&tag=fine"} {
		g.Post(messages+"?ack=spooled&"+query, "x").Result()
	}
	g.Post(messages+"?ack=spooled&tag=a||b", "x").Problem(api.CodeInvalidRequest)
	g.Cluster.NameServers()[0].Thaw()
	nextStored(t, stored)
	g.Post(messages+"?partition=0", "x").Result()
	if got := g.Get("/v1/topics/orders").Topic().Spool; got.DeadLetters != 1 || got.Messages != 0 {
		t.Errorf("the topic's spool is %+v", got)
	}
}

func TestAnUnknownSendWhoseBrokerIsGoneCanBeResent(t *testing.T) {
	t.Parallel()
	g, stored := startSpooling(t, gatewaytest.Options{})
	a, b := g.Cluster.Broker("broker-a"), g.Cluster.Broker("broker-b")
	a.Intercept(wire.RequestSend, testcluster.Always(testcluster.HangUp()))
	first := g.Post(messages+"?idempotency_key=once&partition=0", "x").Problem(api.CodeOutcomeUnknown)
	a.Stop()
	again := g.Post(messages+"?idempotency_key=once&timeout=300ms", "x").Problem(api.CodeOutcomeUnknown)
	if !strings.Contains(again.Detail, "on_unknown=resend") {
		t.Errorf("the reply does not name the way out: %s", again.Detail)
	}
	g.Post(messages+"?idempotency_key=once&on_unknown=resend&timeout=2s", "x").Result()
	if m := nextStored(t, stored); m.ID() != first.ID || m.Broker != b.Name() {
		t.Errorf("got %+v, want the id %s", m, first.ID)
	}
}
