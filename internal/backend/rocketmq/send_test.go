package rocketmq_test

import (
	"bytes"
	"maps"
	"strings"
	"testing"
	"time"

	"mqgateway/internal/backend/rocketmq"
	"mqgateway/internal/backend/rocketmq/wire"
	"mqgateway/internal/testkit/simtest"
	"mqgateway/internal/testkit/testcluster"
	"mqgateway/producerpool"
	"mqgateway/routecache"
)

// withTopic runs the test against two brokers that have testTopic.
func withTopic(t *testing.T, test func(*testing.T, *simtest.World, *rocketmq.Client)) {
	t.Helper()
	simtest.Run(t, testcluster.Config{}, func(t *testing.T, w *simtest.World) {
		w.CreateTopic(testTopic, 1)
		test(t, w, wireClient(t, w, rocketmq.Config{}))
	})
}

func TestBatchStoresEachMessageAsItWouldBeAlone(t *testing.T) {
	withTopic(t, func(t *testing.T, w *simtest.World, client *rocketmq.Client) {
		messages := []producerpool.Message{
			{IdempotencyKey: "1", Payload: []byte{0xFF, 0, 1}, Key: "k", Tag: "paid", LookupKeys: []string{"a", "b"}},
			{IdempotencyKey: "2", Payload: []byte("two"), Properties: []producerpool.Property{{Name: "名", Value: "v"}}},
		}
		attempt(t, w, client, messages[0])
		attempt(t, w, client, messages[1])
		v := attempt(t, w, client, messages...)
		stored := w.Messages(testTopic)
		if v.Outcome != producerpool.Stored || v.Offset != 2 || len(stored) != 4 || w.Broker("broker-a").Requests(wire.RequestSend) != 3 {
			t.Fatalf("got %+v, and the cluster holds %+v", v, stored)
		}
		for i, alone := range stored[:2] {
			if entry := stored[2+i]; !bytes.Equal(entry.Body, messages[i].Payload) || !maps.Equal(entry.Properties, alone.Properties) {
				t.Errorf("alone it is %+v, and in a batch %+v", alone, entry)
			}
		}
	})
}

func TestDelayedMessageNeverSharesABatch(t *testing.T) {
	withTopic(t, func(t *testing.T, w *simtest.World, client *rocketmq.Client) {
		v := attempt(t, w, client, producerpool.Message{}, producerpool.Message{Delay: time.Minute})
		if v.Outcome != producerpool.NotStored || v.Retry != producerpool.RetrySingly || len(w.Messages(testTopic)) != 0 {
			t.Errorf("got %+v", v)
		}
	})
}

func TestSendWithoutAUsableReplyIsUnknown(t *testing.T) {
	for cause, action := range map[string]testcluster.Action{
		"no reply within 30s":   testcluster.StoreThenSilence(),
		"closed the connection": testcluster.StoreThenHangUp(),
		"speaks HTTP":           testcluster.ReplyRaw("HTTP/1.1 400 Bad Request\r\n"),
		"queueOffset":           testcluster.Reply(wire.ReplySuccess, ""),
	} {
		withTopic(t, func(t *testing.T, w *simtest.World, client *rocketmq.Client) {
			w.Broker("broker-a").Intercept(wire.RequestSend, testcluster.Times(1, action))
			v := attempt(t, w, client, producerpool.Message{})
			if v.Outcome != producerpool.Unknown || v.Retry != producerpool.RetryNever || !strings.Contains(failureOf(v.Err).Detail, cause) {
				t.Errorf("got %+v, want %q", v, cause)
			}
			if v := attempt(t, w, client, producerpool.Message{}); v.Outcome != producerpool.Stored {
				t.Errorf("after %q the next send gave %+v", cause, v)
			}
		})
	}
}

func TestConnectionThatBrokeBeforeTheSendIsNotTheMessagesFault(t *testing.T) {
	withTopic(t, func(t *testing.T, w *simtest.World, client *rocketmq.Client) {
		listener, err := w.Network.Listen("127.0.0.1:0")
		if err != nil {
			t.Fatal(err)
		}
		defer listener.Close()
		broker := routecache.Broker{Name: "broker-a", Address: listener.Addr().String()}
		sender, err := client.Connect(t.Context(), broker)
		if err != nil {
			t.Fatal(err)
		}
		server, err := listener.Accept()
		if err != nil {
			t.Fatal(err)
		}
		defer server.Close()
		// Another protocol's greeting reads as an enormous length.
		if _, err := server.Write([]byte("SSH-2.0\r\n")); err != nil {
			t.Fatal(err)
		}
		w.Pass(0)
		m, err := prepare(client, producerpool.Message{})
		if err != nil {
			t.Fatal(err)
		}
		v := sender.Send(t.Context(), &producerpool.Batch{Topic: testTopic, Broker: broker, Messages: []*producerpool.Message{m}})
		if v.Outcome != producerpool.NotStored || v.Retry != producerpool.RetryLater || failureOf(v.Err).Code != producerpool.CodeBrokerUnreachable {
			t.Errorf("got %+v", v)
		}
	})
}

func TestSendsShareAConnectionUntilTheBrokerSaysGoAway(t *testing.T) {
	withTopic(t, func(t *testing.T, w *simtest.World, client *rocketmq.Client) {
		broker := w.Broker("broker-a")
		attempt(t, w, client, producerpool.Message{})
		broker.Intercept(wire.RequestSend, testcluster.Times(1, testcluster.Reply(wire.ReplyGoAway, "")))
		for range 3 {
			attempt(t, w, client, producerpool.Message{})
		}
		w.Pass(0)
		if open, accepted := broker.Connections(); open != 1 || accepted != 2 || len(w.Messages(testTopic)) != 3 {
			t.Errorf("%d of %d connections are open, and %d messages stored", open, accepted, len(w.Messages(testTopic)))
		}
	})
}

func TestNamespaceReachesEveryServerInEitherMode(t *testing.T) {
	for inHeader, want := range map[bool]struct{ prefix, fields, instance string }{
		false: {"shop%", " ", "shop"},
		true:  {"", "shop true", ""},
	} {
		simtest.Run(t, testcluster.Config{Brokers: 1}, func(t *testing.T, w *simtest.World) {
			topic := want.prefix + testTopic
			w.CreateTopic(topic, 1)
			seen := make(chan *testcluster.Request, 16)
			watch := func(r *testcluster.Request) testcluster.Action {
				seen <- r
				return testcluster.Pass()
			}
			w.NameServers()[0].Intercept(wire.RequestRoute, watch)
			w.Broker("broker-a").Intercept(wire.RequestSend, watch)
			s := w.Sidecar(simtest.Options{NoRedis: true, Client: func(c *rocketmq.Config) { c.Namespace, c.NamespaceInHeader = "shop", inHeader }})
			result := s.Store(testTopic, "")

			for _, code := range []int{wire.RequestRoute, wire.RequestSend} {
				r := <-seen
				if r.Code != code || r.Topic() != topic || r.Fields.Get("ns")+" "+r.Fields.Get("nsd") != want.fields ||
					code == wire.RequestSend && r.Fields.Get(wire.SendGroup) != want.prefix+"gateway" {
					t.Errorf("in the header %t: the request is %+v", inHeader, r.Frame)
				}
			}
			if stored := w.Messages(topic); len(stored) != 1 || stored[0].ID() != result.ID || stored[0].Properties["INSTANCE_ID"] != want.instance {
				t.Errorf("in the header %t: the cluster holds %+v", inHeader, stored)
			}
		})
	}
}
