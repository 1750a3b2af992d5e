package e2e

import (
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"mqgateway/e2e/harness"
	"mqgateway/internal/backend/rocketmq/wire"
)

func recall(t *testing.T, gateway *harness.Gateway, topic, handle string) (result harness.Result) {
	t.Helper()
	var err error
	result.Reply, err = gateway.API.Do(t.Context(), http.MethodPost, "/v1/topics/"+topic+"/recall?handle="+handle, nil, nil)
	check(t, err)
	check(t, result.Decode(&result))
	return result
}

func (c checkingCluster) testRecall(t *testing.T, topic string) {
	gateway := startGateway(t, c)
	schedule := func(payload, delay string) string {
		result, err := gateway.Publish(t.Context(), topic, url.Values{"delay": {delay}}, []byte(payload))
		if check(t, err); result.State != "scheduled" || (result.Recall != "") != (c.Version == harness.RocketMQ5) {
			t.Fatalf("got %s", result.Reply)
		}
		return result.Recall
	}
	if c.Version == harness.RocketMQ4 {
		schedule("later", "1h")
		handle := wire.RecallHandle{Topic: topic, Broker: "broker-a", Until: 1, ID: strings.Repeat("7F", 16)}
		if got := recall(t, gateway, topic, handle.String()); got.Code != "unsupported_by_broker" {
			t.Errorf("got %s", got.Reply)
		}
		return
	}

	withdrawn, kept := schedule("withdrawn", "3s"), schedule("kept", "6s")
	for range 2 {
		if got := recall(t, gateway, topic, withdrawn); got.Status != http.StatusAccepted || got.State != "recall_requested" {
			t.Errorf("the recall got %s", got.Reply)
		}
	}
	check(t, harness.Await(t.Context(), func() error {
		if n, err := c.Count(t.Context(), topic); err != nil || n == 0 {
			return fmt.Errorf("nothing is delivered: %w", err)
		}
		return nil
	}))
	wantConsumed(t, c.Cluster, topic, "kept")
	check(t, harness.Await(t.Context(), func() error {
		if got := recall(t, gateway, topic, kept); got.Status != http.StatusConflict || got.Code != "too_late" || got.Outcome != "unknown" {
			return fmt.Errorf("a late recall got %s", got.Reply)
		}
		return nil
	}))
}

func (c checkingCluster) testTrace(t *testing.T, topic string) {
	gateway := startGateway(t, c, "--message-trace", "--producer-group=checkout")
	reply, err := gateway.API.Do(t.Context(), http.MethodPost, "/v1/topics/"+topic+"/batch", nil,
		[]byte(`{"messages":[{"text":"a"},{"text":"b","tag":"größe","lookup_keys":["x","y"]},{"text":"c"}]}`))
	check(t, err)
	var batch struct{ Results []harness.Result }
	check(t, reply.Decode(&batch))
	check(t, harness.Await(t.Context(), func() error {
		if n, err := c.Count(t.Context(), wire.TraceTopic); err != nil || n == 0 {
			return fmt.Errorf("nothing is traced: %w", err)
		}
		return nil
	}))
	output, err := c.Admin(t.Context(), "queryMsgTraceById", "-i", batch.Results[1].ID)
	if check(t, err); strings.Count(output, "Pub") != 1 || !strings.Contains(output, "checkout") || !strings.Contains(output, "success") {
		t.Errorf("mqadmin printed:\n%s", output)
	}
	t.Log(output)
}
