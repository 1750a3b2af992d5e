package msgcheck_test

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"mqgateway/api"
	"mqgateway/internal/backend"
	"mqgateway/internal/backend/rocketmq/wire"
	"mqgateway/internal/msgcheck"
	"mqgateway/internal/testkit/gatewaytest"
	"mqgateway/internal/testkit/simtest"
	"mqgateway/internal/testkit/testcluster"
	"mqgateway/producerpool"
)

const orders = "/v1/topics/orders"

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func setType(cluster *testcluster.Cluster, topic, topicType string) {
	for _, broker := range cluster.Brokers() {
		broker.SetTopic(topic, testcluster.TopicConfig{ReadQueues: 1, WriteQueues: 1, Perm: 6, Type: topicType})
	}
}

func start(t *testing.T, strict bool, topicType string) *gatewaytest.Gateway {
	g := gatewaytest.Start(t, gatewaytest.Options{Checks: func(c *msgcheck.Config) { c.Strict = func(string, bool) bool { return strict } }})
	setType(g.Cluster, "orders", topicType)
	return g
}

func TestStrictRefusesWhatOtherwisePasses(t *testing.T) {
	const structured, whole = "application/cloudevents+json; charset=utf-8", `"specversion":"1.0","id":"1","source":"/shop"`
	binary := []string{"ce-specversion", "1.0", "ce-id", "1", "ce-source", "/shop"}
	for _, c := range []struct {
		topicType, query, body string
		headers                []string
		field                  string // "" if the message is fine
	}{
		{"", "tag=new||urgent", "x", nil, "tag"},
		{"", "tag=+paid", "x", nil, "tag"},
		{"", "tag=paid%0D", "x", nil, "tag"},
		{"", "tag=*", "x", nil, "tag"},
		{"", "tag=a|b+c&key=k&delay=1s", "x", nil, ""},
		{"", "", "x", binary, "ce-type"},
		{"", "", "x", append([]string{"ce-type", "paid", "Content-Type", "text/plain"}, binary...), ""},
		{"", "", `{` + whole + `}`, []string{"Content-Type", structured}, "body"},
		{"", "", `{` + whole + `,"type":""}`, []string{"Content-Type", structured}, "body"},
		{"", "key=k", `{` + whole + `,"type":7,"data":{"type":"x"}}`, []string{"Content-Type", structured}, "body"},
		{"", "key=k", `{"id":`, []string{"Content-Type", structured}, "body"},
		{"", "", `{` + whole + `,"type":"paid"}`, []string{"Content-Type", structured}, ""},
		{"", "", "x", []string{"Content-Type", "application/cloudevents+avro"}, ""},
		{"FIFO", "", "x", nil, "key"},
		{"FIFO", "key=k&delay=1s", "x", nil, "delay"},
		{"FIFO", "key=k", "x", nil, ""},
		{"FIFO", "partition=0", "x", nil, ""},
		{"DELAY", "key=k", "x", nil, "delay"},
		{"DELAY", "delay_level=1", "x", nil, ""},
		{"DELAY", "deliver_at=2001-01-01T00:00:00Z", "x", nil, ""},
		{"TRANSACTION", "", "x", nil, "transaction"},
		{"MIXED", "", "x", nil, ""},
	} {
		t.Run(fmt.Sprint(c), func(t *testing.T) {
			post := func(g *gatewaytest.Gateway) *gatewaytest.Reply {
				return g.Post(orders+"/messages?"+c.query, c.body, c.headers...)
			}
			post(start(t, false, c.topicType)).Result()
			strict := start(t, true, c.topicType)
			if reply := post(strict); c.field == "" {
				reply.Result()
			} else if problem := reply.Problem(api.CodeInvalidRequest); problem.Errors[0].Field != c.field || len(strict.Cluster.Messages("orders")) > 0 {
				t.Errorf("got %s", reply.Body)
			}
		})
	}
}

func TestEachMessageOfABatchOrStreamIsJudgedByItself(t *testing.T) {
	const keyed, keyless, farLevel = `{"text":"a","key":"k"}`, `{"text":"b"}`, `{"text":"c","key":"k","delay_level":19}`
	for route, body := range map[string]string{
		"/batch":  `{"messages":[` + keyed + "," + keyless + "," + farLevel + `]}`,
		"/stream": keyed + "\n" + keyless + "\n" + farLevel,
	} {
		g := start(t, true, "FIFO")
		if reply := g.Post(orders+route+"?on_invalid=skip", body); reply.Status != http.StatusOK || len(g.Cluster.Messages("orders")) != 1 {
			t.Errorf("%s gave %d %s", route, reply.Status, reply.Body)
		}
		for _, bad := range []string{"tag=a||b", "delay_level=19", "delay=4d"} {
			g.Post(orders+route+"?on_invalid=skip&ack=queued&"+bad, body).Problem(api.CodeInvalidRequest)
		}

		// A message that cannot be checked is not invalid, and so is not skipped.
		g = start(t, true, "FIFO")
		for _, broker := range g.Cluster.Brokers() {
			broker.Crash()
		}
		g.Post(orders+route+"?on_invalid=skip", body).Problem(api.CodeBrokerUnreachable)
	}
}

// A rig is a Checker in fake time, whose warnings can be read.
type rig struct {
	*simtest.World
	sidecar *simtest.Sidecar
	checker *msgcheck.Checker
	log     strings.Builder
}

func run(t *testing.T, config testcluster.Config, strict bool, test func(*testing.T, *rig)) {
	simtest.Run(t, config, func(t *testing.T, w *simtest.World) {
		r := &rig{World: w, sidecar: w.Sidecar(simtest.Options{NoRedis: true})}
		r.checker = msgcheck.New(msgcheck.Config{
			Client: r.sidecar.Client, Routes: r.sidecar.Routes, Strict: func(string, bool) bool { return strict },
			Refresh: 30 * time.Second, MaxTopics: 10, Logger: slog.New(slog.NewTextHandler(&r.log, nil)),
		})
		defer r.checker.Close()
		test(t, r)
	})
}

func (r *rig) check(topic string, m producerpool.Message) error {
	m.Payload = []byte("x")
	return r.checker.Check(context.Background(), topic, &m, time.Now().Add(10*time.Second))
}

func TestOneWarningForEachTopicAndKind(t *testing.T) {
	run(t, testcluster.Config{}, false, func(t *testing.T, r *rig) {
		setType(r.Cluster, "orders", "FIFO")
		setType(r.Cluster, "refunds", "FIFO")
		send := func(topic string, m producerpool.Message) {
			if err := r.check(topic, m); err != nil {
				t.Fatal(err)
			}
			r.sidecar.Store(topic, "")
			r.Pass(20 * time.Second)
		}
		send("refunds", producerpool.Message{})
		for range 5 {
			send("orders", producerpool.Message{Tag: "a||b", Properties: []producerpool.Property{{Name: "CE_id", Value: "1"}}})
		}
		for text, want := range map[string]int{"topic=orders": 3, "topic=refunds": 1, "type FIFO": 2, "lacks specversion, source, type": 1} {
			if got := strings.Count(r.log.String(), text); got != want {
				t.Errorf("%q is logged %d times, want %d:\n%s", text, got, want, &r.log)
			}
		}

		for i := range 1000 {
			_ = r.check(fmt.Sprint("missing-", i), producerpool.Message{Tag: "*"})
		}
		send("orders", producerpool.Message{Tag: "a||b"})
		if log := r.log.String(); strings.Count(log, "\n") > 110 || strings.Count(log, "topic=orders") != 3 {
			t.Errorf("names of missing topics flood the log, or make a topic in use warn again: %d lines", strings.Count(log, "\n"))
		}
	})
}

func TestStrictFollowsATypeAndSurvivesAnOutage(t *testing.T) {
	run(t, testcluster.Config{}, true, func(t *testing.T, r *rig) {
		passes := func() bool {
			r.Pass(31 * time.Second)
			_ = r.check("orders", producerpool.Message{}) // This one is judged by the old type.
			r.Pass(10 * time.Second)
			return r.check("orders", producerpool.Message{}) == nil
		}
		setType(r.Cluster, "orders", "FIFO")
		r.Broker("broker-a").Freeze()
		if passes() {
			t.Error("broker-b was not asked")
		}
		if setType(r.Cluster, "orders", "NORMAL"); !passes() {
			t.Error("the new type was not read")
		}
		if r.Broker("broker-b").Crash(); !passes() {
			t.Error("the last known type does not serve")
		}
	})
	run(t, testcluster.Config{Brokers: 1}, true, func(t *testing.T, r *rig) {
		setType(r.Cluster, "orders", "FIFO")
		r.sidecar.Store("orders", "k")
		r.NameServers()[0].Intercept(wire.RequestRoute, testcluster.Always(testcluster.ReplyBody(
			`{"queueDatas":[],"brokerDatas":[{"brokerName":"broker-a","brokerAddrs":{1:"slave:1"}}]}`)))
		r.Pass(time.Minute)
		if err := r.check("orders", producerpool.Message{}); err == nil || !strings.Contains(err.Error(), "has a master") {
			t.Errorf("a topic without a master gave %v", err)
		}
	})
}

func TestStrictPassesWhereNoTypeCanBeRead(t *testing.T) {
	run(t, testcluster.Config{Version: wire.Version497}, true, func(t *testing.T, r *rig) {
		r.CreateTopic("orders", 1)
		if err := r.check("orders", producerpool.Message{}); err != nil || r.log.Len() > 0 {
			t.Errorf("4.9 gave %v, and the log %s", err, &r.log)
		}
	})
	run(t, testcluster.Config{Brokers: 1}, true, func(t *testing.T, r *rig) {
		setType(r.Cluster, "orders", "FIFO")
		r.Brokers()[0].Intercept(wire.RequestTopicConfig, testcluster.Always(testcluster.Reply(wire.ReplyNoPermission, "")))
		if err := r.check("orders", producerpool.Message{}); err != nil || !strings.Contains(r.log.String(), "the right Get on the topic") {
			t.Errorf("a denial gave %v, and the log %s", err, &r.log)
		}
	})
}

func TestAFrozenBrokerDelaysAtMostOneCheckOfALongDelay(t *testing.T) {
	run(t, testcluster.Config{Settings: map[string]string{wire.SettingMaxTimer: "1728000"}}, false, func(t *testing.T, r *rig) {
		r.CreateTopic("orders", 1)
		var waited time.Duration
		for i := range 10 {
			began := time.Now()
			if err := r.check("orders", producerpool.Message{Delay: 168 * time.Hour}); err != nil {
				t.Fatal(err)
			}
			if waited += time.Since(began); i == 0 {
				r.Broker("broker-a").Freeze()
			}
			r.Pass(11 * time.Second)
		}
		if waited > 2*time.Second {
			t.Errorf("the checks waited %v", waited)
		}
	})
}

func TestTheDeadlineAndCloseEndTheWaitForABroker(t *testing.T) {
	for name, m := range map[string]producerpool.Message{"type": {}, "delay": {Delay: 168 * time.Hour}} {
		run(t, testcluster.Config{Brokers: 1}, true, func(t *testing.T, r *rig) {
			r.CreateTopic("orders", 1)
			r.Brokers()[0].Freeze()
			m.Payload = []byte("x")
			deadline := time.Now().Add(time.Second)
			if err := r.checker.Check(context.Background(), "orders", &m, deadline); err == nil || !time.Now().Equal(deadline) {
				t.Errorf("the check of the %s gave %v, %v after its deadline", name, err, time.Since(deadline))
			}
			closed := time.Now().Add(time.Second)
			time.AfterFunc(time.Second, r.checker.Close)
			if err := producerpool.RouteError(r.check("orders", m)); err == nil || err.Code != producerpool.CodeShuttingDown || !time.Now().Equal(closed) {
				t.Errorf("the check of the %s gave %v, %v after Close", name, err, time.Since(closed))
			}
		})
	}
}

func TestOnlyCloudEventsAreCheckedForABrokerWithoutRules(t *testing.T) {
	g := gatewaytest.Start(t, gatewaytest.Options{Checks: func(c *msgcheck.Config) {
		c.Client, c.Strict = struct{ backend.Client }{c.Client}, func(string, bool) bool { return true }
	}})
	setType(g.Cluster, "orders", "FIFO")
	g.Post(orders+"/messages?tag=*", "x").Result()
	g.Post(orders+"/messages", "x", "ce-id", "1").Problem(api.CodeInvalidRequest)
}
