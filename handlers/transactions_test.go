package handlers_test

import (
	"context"
	"net/http"
	"strings"
	"testing"

	"mqgateway/api"
	"mqgateway/handlers"
	"mqgateway/internal/backend/rocketmq/wire"
	"mqgateway/internal/spool"
	"mqgateway/internal/testkit/gatewaytest"
	"mqgateway/internal/testkit/testcluster"
	"mqgateway/internal/transaction"
)

func neverDecides(c *transaction.Config) {
	c.Ask = func(context.Context, transaction.Question) (transaction.Decision, error) {
		return transaction.Unknown, nil
	}
}

func TestATransactionsRepliesAndMessage(t *testing.T) {
	g := gatewaytest.Start(t, gatewaytest.Options{
		Transactions: neverDecides, Spool: func(*spool.Config) {},
		Handlers: func(c *handlers.Config) { c.Ack = func(string) api.Ack { return api.AckSpooled } },
	})
	const prepare = "/v1/topics/orders/messages?transaction=shop:7.a&key=k&tag=paid&prop.GATEWAY_TRANSACTION=mine"
	prepared := g.Post(prepare, "hello")
	id := prepared.Result().ID
	for _, step := range []struct {
		reply *gatewaytest.Reply
		state string
	}{
		{prepared, "prepared"},
		{g.Get("/v1/topics/orders/transactions/shop%3A7.a"), "prepared"},
		{g.Post("/v1/topics/orders/transactions/shop:7.a%0D%0A/commit", "{}"), "committed"},
		{g.Post(prepare+"&ack=stored", "hello"), "committed"},
	} {
		want := `{"state":"` + step.state + `","id":"` + id + `","topic":"orders","transaction":"shop:7.a"}` + "\n"
		if step.reply.Status != http.StatusOK || string(step.reply.Body) != want {
			t.Errorf("got %d %s, want %s", step.reply.Status, step.reply.Body, want)
		}
	}
	stored := g.Cluster.Messages("orders")
	if len(stored) != 1 || stored[0].ID() != id || stored[0].Properties["GATEWAY_TRANSACTION"] != "shop:7.a" || stored[0].Properties["TAGS"] != "paid" {
		t.Errorf("the brokers have %+v", stored)
	}
	if other := g.Post("/v1/topics/orders/messages?idempotency_key=shop:7.a&ack=stored", "hello").Result().ID; other == id {
		t.Error("an idempotency key has the transaction's id")
	}
	g.Post(strings.Replace(prepare, "key=k", "key=other", 1), "hello").Problem(api.CodeIdempotencyMismatch)

	for target, code := range map[string]api.Code{
		"orders/transactions/shop:7.a/rollback":   api.CodeTransactionDecided,
		"other/transactions/shop:7.a/commit":      api.CodeTransactionNotFound,
		"orders/transactions/shop:7.a/commit?x=1": api.CodeInvalidRequest,
		"orders/transactions/a%2Fb/commit":        api.CodeInvalidRequest,
	} {
		if problem := g.Post("/v1/topics/"+target, "").Problem(code); problem.Outcome != api.OutcomeUnknown || problem.Retryable {
			t.Errorf("%s: %+v", target, problem)
		}
	}
}

func TestWhatATransactionCannotHaveIsRefusedByName(t *testing.T) {
	g := gatewaytest.Start(t, gatewaytest.Options{Transactions: neverDecides, Spool: func(*spool.Config) {}})
	refused := func(reply *gatewaytest.Reply, field, detail string) {
		t.Helper()
		if problem := reply.Problem(api.CodeInvalidRequest); problem.Errors[0].Field != field || !strings.Contains(problem.Detail, detail) {
			t.Errorf("got %s, want an error in %s with %q", reply.Body, field, detail)
		}
	}
	for _, option := range []string{
		"delay=1s", "delay=0s", "deliver_at=2001-01-01T00:00:00Z", "delay_level=1", "idempotency_key=k", "idempotency_key_from=/id", "ack=queued", "ack=spooled",
		"reply=none",
	} {
		field, _, _ := strings.Cut(option, "=")
		refused(g.Post("/v1/topics/orders/messages?transaction=a&"+option, `{"id":1}`), field, "leave it out")
	}
	refused(g.Post("/v1/topics/orders/messages?transaction=a", "x", "Idempotency-Key", "k"), "Idempotency-Key", "leave it out")
	for id, detail := range map[string]string{"": "1 to 128", ".": "URL", "..": "URL", "a+b": "' '", "%FF": "1 to 128", "é": "'é'", strings.Repeat("a", 129): "129", "a&transaction=b": "twice"} {
		refused(g.Post("/v1/topics/orders/messages?transaction="+id, "x"), "transaction", detail)
	}
	for _, route := range []string{"batch", "stream"} {
		refused(g.Post("/v1/topics/orders/"+route+"?transaction=a", `{"messages":[{"text":"x"}]}`), "transaction", "/messages")
	}

	plain := gatewaytest.Start(t, gatewaytest.Options{Cluster: g.Cluster})
	refused(plain.Post("/v1/topics/orders/messages?transaction=a", "x"), "transaction", "--transaction-check-url")
	refused(plain.Post("/v1/topics/orders/transactions/a/commit", ""), "transaction", "--transaction-check-url")
	for _, b := range g.Cluster.Brokers() {
		if sends := b.Requests(wire.RequestSend); sends > 0 {
			t.Errorf("%s got %d sends", b.Name(), sends)
		}
	}
}

func TestOnlyACallerOfTheTopicMayEndItsTransactionsOrRecall(t *testing.T) {
	g := gatewaytest.Start(t, gatewaytest.Options{Transactions: neverDecides, Handlers: func(c *handlers.Config) {
		c.Identify = func(handlers.Credentials) *handlers.Caller {
			return &handlers.Caller{MayUse: func(topic string) bool { return topic == "other" }}
		}
	}})
	for _, reply := range []*gatewaytest.Reply{
		g.Get("/v1/topics/orders/transactions/a"), g.Post("/v1/topics/orders/transactions/a/commit", ""),
		g.Post("/v1/topics/orders/transactions/a/rollback", ""), g.Post("/v1/topics/orders/recall?handle=a", ""),
	} {
		if problem := reply.Problem(api.CodeForbidden); problem.Outcome != api.OutcomeUnknown {
			t.Errorf("the refusal promises %s", problem.Outcome)
		}
	}
}

func TestAWrongMethodPromisesNothingAboutATransaction(t *testing.T) {
	g := gatewaytest.Start(t, gatewaytest.Options{Transactions: neverDecides})
	for _, path := range []string{"transactions/a/commit", "recall"} {
		if problem := g.Get("/v1/topics/orders/" + path).Problem(api.CodeMethodNotAllowed); problem.Outcome != api.OutcomeUnknown || strings.Contains(problem.Detail, "/messages") {
			t.Errorf("got %+v", problem)
		}
	}
}

func TestBrokersThatTakeNoTransactions(t *testing.T) {
	cluster := testcluster.ForTest(t, testcluster.Config{Settings: map[string]string{wire.SettingRejectTransactions: "true"}})
	g := gatewaytest.Start(t, gatewaytest.Options{Cluster: cluster, Transactions: neverDecides})
	problem := g.Post("/v1/topics/orders/messages?transaction=a", "x").Problem(api.CodeUnsupportedByBroker)
	if !strings.Contains(problem.Detail, "rejectTransactionMessage") || problem.Outcome != api.OutcomeNotStored {
		t.Errorf("got %+v", problem)
	}
}

func TestRecall(t *testing.T) {
	g := gatewaytest.Start(t, gatewaytest.Options{Cluster: testcluster.ForTest(t, testcluster.Config{Settings: map[string]string{wire.SettingRecall: "true"}})})
	const send = "/v1/topics/orders/messages?delay=1h&idempotency_key=k"
	handle := g.Post(send, "x").Result().Recall
	if replayed := g.Post(send, "x").Result().Recall; handle == "" || replayed != handle {
		t.Fatalf("the handle is %q, and its replay %q", handle, replayed)
	}
	if level := g.Post("/v1/topics/orders/messages?delay_level=18", "x").Result(); level.Recall != "" {
		t.Errorf("a delay level gave %+v", level)
	}
	for _, typed := range []string{handle, handle + "%0A"} {
		if reply := g.Post("/v1/topics/orders/recall?handle="+typed, ""); reply.Status != http.StatusAccepted || string(reply.Body) != `{"state":"recall_requested"}`+"\n" {
			t.Errorf("got %d %s", reply.Status, reply.Body)
		}
	}

	g.Post("/v1/topics/other/messages", "x").Result()
	targets := []string{"other/recall?handle=" + handle, "orders/recall"}
	for cut := range len(handle) {
		targets = append(targets, "orders/recall?handle="+handle[:cut])
	}
	for _, target := range targets {
		if problem := g.Post("/v1/topics/"+target, "").Problem(api.CodeInvalidRequest); problem.Errors[0].Field != "handle" {
			t.Errorf("%s: %+v", target, problem)
		}
	}
	past := wire.RecallHandle{Topic: "orders", Broker: "broker-a", Until: 1700000000001, ID: strings.Repeat("7F", 16)}
	if problem := g.Post("/v1/topics/orders/recall?handle="+past.String(), "").Problem(api.CodeTooLate); problem.Outcome != api.OutcomeUnknown || problem.Retryable {
		t.Errorf("got %+v", problem)
	}

	for version, advice := range map[int]string{wire.Version533: "recallMessageEnable", wire.Version497: "5.3.2"} {
		stock := gatewaytest.Start(t, gatewaytest.Options{Cluster: testcluster.ForTest(t, testcluster.Config{Version: version})})
		stock.Cluster.CreateTopic("orders", 1)
		if problem := stock.Post("/v1/topics/orders/recall?handle="+handle, "").Problem(api.CodeUnsupportedByBroker); !strings.Contains(problem.Detail, advice) {
			t.Errorf("got %+v", problem)
		}
	}
}
