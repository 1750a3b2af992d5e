package rocketmq_test

import (
	"strings"
	"testing"
	"time"

	"mqgateway/internal/backend/rocketmq"
	"mqgateway/internal/backend/rocketmq/wire"
	"mqgateway/internal/testkit/simtest"
	"mqgateway/internal/testkit/testcluster"
	"mqgateway/producerpool"
)

func tracing() simtest.Options {
	return simtest.Options{NoRedis: true, Client: func(c *rocketmq.Config) { c.MessageTrace = true }}
}

func TestEachStoredMessageGetsOneSendRecord(t *testing.T) {
	simtest.Run(t, testcluster.Config{Settings: map[string]string{wire.SettingTraceTopic: "true"}}, func(t *testing.T, w *simtest.World) {
		w.CreateTopic("orders", 2)
		s := w.Sidecar(tracing())
		messages := make([]producerpool.Message, 1200)
		for i := range messages {
			messages[i] = producerpool.Message{Payload: []byte("hello"), Tag: "paid", LookupKeys: []string{"a", "b"}}
		}
		untraced := map[string]bool{}
		for _, result := range s.Publish(&producerpool.Request{Topic: "orders", Messages: messages}) {
			untraced[result.ID] = true
		}
		s.Stop() // It writes what is still waiting.

		for _, m := range w.Messages(wire.TraceTopic) {
			for record := range strings.SplitSeq(strings.TrimSuffix(string(m.Body), "\x02"), "\x02") {
				f := strings.Split(record, "\x01")
				if len(f) != 14 || !untraced[f[5]] || !strings.Contains(m.Properties[wire.PropertyKeys], f[5]) || len(f[12]) != 32 ||
					strings.Join([]string{f[0], f[2], f[3], f[4], f[6], f[7], f[9], f[11], f[13]}, ",") != "Pub,DefaultRegion,gateway,orders,paid,a b,5,0,true" {
					t.Fatalf("a record is %q", f)
				}
				delete(untraced, f[5])
			}
		}
		if len(untraced) > 0 {
			t.Errorf("%d messages have no record", len(untraced))
		}
	})
}

func TestTracingDelaysNoSendAndSaysWhatItDrops(t *testing.T) {
	for advice, settings := range map[string]map[string]string{"traceTopicEnable": nil, "no reply": {wire.SettingTraceTopic: "true"}} {
		simtest.Run(t, testcluster.Config{Brokers: 1, Settings: settings}, func(t *testing.T, w *simtest.World) {
			w.CreateTopic("orders", 1)
			w.Brokers()[0].Intercept(wire.RequestSend, func(r *testcluster.Request) testcluster.Action {
				if r.Topic() == wire.TraceTopic {
					return testcluster.Silence()
				}
				return testcluster.Pass()
			})
			s := w.Sidecar(tracing())
			for range 20 {
				began := time.Now()
				if s.Store("orders", ""); time.Since(began) > 0 {
					t.Errorf("a send took %v", time.Since(began))
				}
				w.Pass(300 * time.Millisecond)
			}
			if !s.Logged("WARN", "--message-trace", advice) || strings.Count(s.Log(), "--message-trace") != 1 {
				t.Errorf("want one warning with %q", advice)
			}
		})
	}
}
