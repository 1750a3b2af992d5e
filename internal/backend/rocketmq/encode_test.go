package rocketmq_test

import (
	"regexp"
	"sort"
	"strings"
	"testing"
	"time"

	"mqgateway/internal/backend/rocketmq"
	"mqgateway/internal/backend/rocketmq/wire"
	"mqgateway/internal/testkit/simtest"
	"mqgateway/internal/testkit/testcluster"
	"mqgateway/producerpool"
)

func withProperty(m producerpool.Message, name, value string) producerpool.Message {
	m.Properties = []producerpool.Property{{Name: name, Value: value}}
	return m
}

// The cap holds for what is on the wire, with all that is added after Encode.
func TestPropertiesOnTheWireNeverPass32000Bytes(t *testing.T) {
	for name, c := range map[string]struct {
		namespace string
		message   producerpool.Message
		copies    int
	}{
		"plain":               {"", producerpool.Message{}, 1},
		"keyed batch":         {"", producerpool.Message{Key: "k", Tag: "t", LookupKeys: []string{"a", "b", "c"}}, 2},
		"numbered, namespace": {strings.Repeat("n", 100), producerpool.Message{HasPartition: true}, 2},
		"keyed timer":         {"", producerpool.Message{Key: "k", Delay: time.Hour}, 1},
	} {
		t.Run(name, func(t *testing.T) {
			simtest.Run(t, testcluster.Config{}, func(t *testing.T, w *simtest.World) {
				w.CreateTopic(strings.TrimPrefix(c.namespace+"%"+testTopic, "%"), 1)
				client := wireClient(t, w, rocketmq.Config{Namespace: c.namespace})
				sized := func(n int) producerpool.Message { return withProperty(c.message, "big", strings.Repeat("v", n+1)) }
				over := sort.Search(70_000, func(n int) bool {
					_, err := prepare(client, sized(n))
					return err != nil
				})
				_, err := prepare(client, sized(over))
				if f := failureOf(err); f.Code != producerpool.CodeInvalidRequest || f.Field != "properties.big" || !strings.Contains(f.Detail, "32000") {
					t.Errorf("one byte too many gave %+v", f)
				}

				seen := make(chan []wire.Entry, 1)
				w.Broker("broker-a").Intercept(wire.RequestSend, func(r *testcluster.Request) testcluster.Action {
					seen <- r.Entries()
					return testcluster.Pass()
				})
				largest := []producerpool.Message{sized(over - 1), sized(over - 1)}[:c.copies]
				if v := attempt(t, w, client, largest...); v.Outcome != producerpool.Stored {
					t.Fatalf("the largest message gave %+v", v)
				}
				entries := <-seen
				if size := len(entries[c.copies-1].Properties); size > 32_000 || size < 31_980 {
					t.Errorf("the largest message has %d bytes of properties", size)
				}
			})
		})
	}
}

func TestReservedPropertiesAreRefusedWithAHint(t *testing.T) {
	hints := map[string]string{
		"TAGS": "field tag", "KEYS": "field lookup_keys", "__SHARDINGKEY": "field key", "UNIQ_KEY": "idempotency_key",
		"DELAY": "field delay_level", "TIMER_DELAY_LEVEL": "field delay_level", "TIMER_DELAY_SEC": "field delay",
		"TIMER_DELAY_MS": "field delay", "TIMER_DELIVER_MS": "field deliver_at", "TRACE_CONTEXT": "traceparent",
	}
	for name := range strings.FieldsSeq(`TRACE_ON MSG_REGION WAIT RETRY_TOPIC REAL_TOPIC REAL_QID TRAN_MSG PGROUP MIN_OFFSET
		MAX_OFFSET BUYER_ID ORIGIN_MESSAGE_ID TRANSFER_FLAG CORRECTION_FLAG MQ2_FLAG RECONSUME_TIME MAX_RECONSUME_TIMES
		CONSUME_START_TIME INSTANCE_ID CORRELATION_ID REPLY_TO_CLIENT TTL ARRIVE_TIME PUSH_REPLY_TIME CLUSTER MSG_TYPE
		INNER_MULTI_QUEUE_OFFSET POP_CK POP_CK_OFFSET 1ST_POP_TIME TRAN_PREPARED_QUEUE_OFFSET DUP_INFO EXTEND_UNIQ_INFO
		TIMER_ENQUEUE_MS TIMER_DEQUEUE_MS TIMER_ROLL_TIMES TIMER_OUT_MS TIMER_DEL_UNIQKEY __BORNHOST BORN_TIMESTAMP
		DLQ_ORIGIN_TOPIC DLQ_ORIGIN_MESSAGE_ID __CRC32# INNER_NUM INNER_BASE INNER_MULTI_DISPATCH CHECK_IMMUNITY_TIME_IN_SECONDS
		__transactionId__ TRANSACTION_CHECK_TIMES PROPERTY_FORWARD_QUEUE_ID REDIRECT __RMQ.TRANSIENT.x GATEWAY_LAYOUT`) {
		hints[name] = "another name"
	}
	withTopic(t, func(t *testing.T, w *simtest.World, client *rocketmq.Client) {
		for name, hint := range hints {
			_, err := prepare(client, withProperty(producerpool.Message{}, name, "1"))
			if f := failureOf(err); f.Code != producerpool.CodeInvalidRequest || f.Field != "properties."+name || !strings.HasSuffix(f.Detail, hint) {
				t.Errorf("%s gave %+v", name, f)
			}
		}
		attempt(t, w, client, withProperty(producerpool.Message{}, "tags", "mine"))
		if stored := w.Messages(testTopic); len(stored) != 1 || stored[0].Properties["tags"] != "mine" {
			t.Errorf("a name that differs by case gave %+v", stored)
		}
	})
}

func TestSeparatorsCannotSmuggleAProperty(t *testing.T) {
	withTopic(t, func(t *testing.T, _ *simtest.World, client *rocketmq.Client) {
		for _, text := range []string{"a\x02DELAY", "a\x013", "a\xFF"} {
			for field, m := range map[string]producerpool.Message{
				"key":          {Key: text},
				"tag":          {Tag: text},
				"lookup_keys":  {LookupKeys: []string{"fine", text}},
				"properties":   withProperty(producerpool.Message{}, text, "v"),
				"properties.p": withProperty(producerpool.Message{}, "p", text),
			} {
				if _, err := prepare(client, m); failureOf(err).Field != field {
					t.Errorf("%q in %s gave %v", text, field, err)
				}
			}
		}
	})
}

func TestTopicNamesAreRocketMQsLessItsOwn(t *testing.T) {
	withTopic(t, func(t *testing.T, w *simtest.World, _ *rocketmq.Client) {
		client, settings := wireClient(t, w, rocketmq.Config{Namespace: "shop"}), producerpool.DefaultTopicConfig()
		causes := map[string]string{
			"a-Z_0%|": "", strings.Repeat("t", 122): "", strings.Repeat("t", 123): "room for 122", strings.Repeat("t", 128): "1 to 127",
			"": "1 to 127", "a.b": "'.'", "订单": "'订'", "shop%orders": `use the name "orders"`,
		}
		for name := range strings.FieldsSeq(`TBW102 SCHEDULE_TOPIC_XXXX RMQ_SYS_TRANS_HALF_TOPIC RMQ_SYS_TRANS_OP_HALF_TOPIC
			TRANS_CHECK_MAX_TIME_TOPIC SELF_TEST_TOPIC OFFSET_MOVED_EVENT BenchmarkTest RMQ_SYS_TRACE_TOPIC CHECKPOINT_TOPIC
			rmq_sys_wheel_timer %RETRY%g %DLQ%g %LMQ%q`) {
			causes[name] = "own topics"
		}
		for topic, cause := range causes {
			_, err := client.Encode(topic, &producerpool.Message{Payload: []byte("x")}, &settings)
			if f := failureOf(err); (f.Field == "topic") != (cause != "") || !strings.Contains(f.Detail, cause) {
				t.Errorf("%q gave %v, want %q", topic, err, cause)
			}
		}
	})
}

func TestIDsRepeatOnlyForAnIdempotencyKey(t *testing.T) {
	withTopic(t, func(t *testing.T, w *simtest.World, one *rocketmq.Client) {
		other := wireClient(t, w, rocketmq.Config{})
		id := func(client *rocketmq.Client, key string) string {
			m, err := prepare(client, producerpool.Message{IdempotencyKey: key})
			if err != nil {
				t.Fatal(err)
			}
			return m.ID()
		}
		if id(one, "a") != id(other, "a") || id(one, "a") == id(one, "b") {
			t.Error("the id is not a function of the key")
		}
		first := id(other, "")
		if !regexp.MustCompile(`^[0-9A-F]{32}$`).MatchString(first) {
			t.Errorf("the id is %q", first)
		}
		// The clock stands still, and the counter of two bytes wraps round.
		seen := map[string]bool{first: true}
		for range 70_000 {
			seen[id(one, "")] = true
		}
		if len(seen) != 70_001 {
			t.Errorf("70,001 messages have %d ids", len(seen))
		}
	})
}
