package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"

	"mqgateway/e2e/harness"
)

// A batchResult is one message's part of the reply to a batch.
type batchResult struct {
	harness.Result
	Error struct{ Code, Outcome, Detail string }
}

// postBatch posts messages with these fields. Each gets a payload that starts with the name.
func postBatch(t *testing.T, gateway *harness.Gateway, topic, name string, messages ...map[string]any) ([]batchResult, error) {
	t.Helper()
	list := make([]map[string]any, len(messages))
	for i, fields := range messages {
		list[i] = map[string]any{"text": fmt.Sprint(name, "-", i)}
		for field, value := range fields {
			list[i][field] = value
		}
	}
	body, err := json.Marshal(map[string]any{"messages": list})
	if err != nil {
		return nil, err
	}
	reply, err := gateway.API.Do(t.Context(), http.MethodPost, "/v1/topics/"+topic+"/batch?timeout=1m", nil, body)
	if err != nil {
		return nil, err
	}
	var batch struct{ Results []batchResult }
	if err := reply.Decode(&batch); err != nil || len(batch.Results) != len(messages) {
		return nil, fmt.Errorf("a batch of %d got %s", len(messages), reply)
	}
	return batch.Results, nil
}

// wantRejectedAnyhow requires one refusal for a message that is sent alone, in a batch, or with 15 others at once.
func wantRejectedAnyhow(t *testing.T, gateway *harness.Gateway, topic, key, advice string) {
	t.Helper()
	fields, query := map[string]any{}, ""
	if key != "" {
		fields["key"], query = key, "key="+key
	}
	expect := func(code, outcome, detail string) {
		if code != "broker_rejected" || outcome != "not_stored" || !strings.Contains(detail, advice) {
			t.Errorf("got %s, %s: %s; want a rejection with %q", code, outcome, detail, advice)
		}
	}
	for _, count := range []int{1, 16} {
		var callers sync.WaitGroup
		for range count {
			callers.Go(func() {
				r, err := gateway.Publish(t.Context(), topic, parseQuery(t, query), []byte("refused"))
				if expect(r.Code, r.Outcome, r.Detail); err != nil {
					t.Error(err)
				}
			})
		}
		callers.Wait()
	}
	results, err := postBatch(t, gateway, topic, "refused", fields, fields)
	check(t, err)
	for i, r := range results {
		// A message behind a failed one with its key is never sent.
		if i == 0 || key == "" || r.Error.Code != "predecessor_failed" {
			expect(r.Error.Code, r.Error.Outcome, r.Error.Detail)
		}
	}
}

func wantBatchStored(t *testing.T, gateway *harness.Gateway, topic string, messages ...map[string]any) {
	t.Helper()
	results, err := postBatch(t, gateway, topic, "stored", messages...)
	check(t, err)
	for _, r := range results {
		if r.State != "stored" {
			t.Fatalf("got %+v", r.Error)
		}
	}
}

func TestCompactedTopicRefusesAMessageWithoutKeysHoweverItArrives(t *testing.T) {
	for _, version := range []harness.Version{harness.RocketMQ5, harness.RocketMQ55} {
		t.Run(string(version), func(t *testing.T) {
			cluster := sharedCluster(t, version)
			gateway, topic := startGateway(t, cluster), createTopicWith(t, cluster, 1, "+cleanup.policy=COMPACTION")
			wantBatchStored(t, gateway, topic, map[string]any{"key": "k", "lookup_keys": "a"}, map[string]any{"key": "k", "lookup_keys": "b"})
			wantRejectedAnyhow(t, gateway, topic, "k", "--key-property KEYS")
			wantRefusal(t, gateway, topic, "key=k&lookup_keys=%09", "broker_rejected")

			var keyed []map[string]any
			for i := range 20 {
				keyed = append(keyed, map[string]any{"key": fmt.Sprint("key-", i)})
			}
			wantBatchStored(t, startGateway(t, cluster, "--key-property", "KEYS"), topic, keyed...)
			check(t, harness.Await(t.Context(), func() error {
				messages, err := cluster.Read(t.Context(), topic)
				if err == nil && len(messages) != 22 {
					return fmt.Errorf("a consumer gets %d messages, want 22", len(messages))
				}
				return err
			}))
		})
	}
}

func TestStrictRefusesWhatConsumersCannotUse(t *testing.T) {
	cluster := latestCluster(t)
	lenient, strict := startGateway(t, cluster), startGateway(t, cluster, "--strict")
	for topicType, c := range map[string]struct{ fits, misfits, cause string }{
		"NORMAL":      {"key=k", "tag=new||urgent", "no filter can match"},
		"FIFO":        {"key=k", "", "without a key has no order"},
		"DELAY":       {"delay=1h", "key=k", "has no delay"},
		"TRANSACTION": {"", "key=k", "send it with transaction=ID"},
	} {
		topic := createTopicWith(t, cluster, 1, "+message.type="+topicType)
		if r := wantRefusal(t, strict, topic, c.misfits+"&ack=queued", "invalid_request"); !strings.Contains(r.Detail, c.cause) {
			t.Errorf("%s: got %s", topicType, r)
		}
		if c.fits != "" {
			if r, err := strict.Publish(t.Context(), topic, parseQuery(t, c.fits), []byte("fits")); err != nil || r.Status != http.StatusOK {
				t.Errorf("%s: %s gave %s (%v)", topicType, c.fits, r, err)
			}
		}
		store(t, lenient, topic, c.misfits)
		check(t, lenient.AwaitLog(t.Context(), c.cause))
	}
}

func TestPropertiesThatTheNewestBrokerObeysAreReserved(t *testing.T) {
	cluster := sharedCluster(t, harness.RocketMQ55)
	gateway, topic := startGateway(t, cluster), createTopic(t, cluster, 4)
	for _, name := range []string{"_SYS_MSG_PRIORITY_", "__LITE_TOPIC"} {
		if r := wantRefusal(t, gateway, topic, "partition=0&prop."+name+"=3", "invalid_request"); r.Status != http.StatusBadRequest || !strings.Contains(r.Detail, "reserved") {
			t.Errorf("got %s", r)
		}
	}
	wantCount(t, cluster, topic, 0)
}
