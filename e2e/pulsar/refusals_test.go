package pulsar

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
)

const notStored = `"outcome":"not_stored"`

func TestAFullBacklog(t *testing.T) {
	t.Parallel()
	c := sharedCluster(t)
	for _, policy := range []string{"producer_request_hold", "producer_exception"} {
		t.Run(policy, func(t *testing.T) {
			t.Parallel()
			topic, gateway := c.createTopic(t, 0), c.gateway(t)
			c.admin(t, http.MethodPut, topic+"/subscription/slow", "")
			c.admin(t, http.MethodPost, topic+"/backlogQuota", `{"limitSize":1000,"limitTime":-1,"policy":"`+policy+`"}`)
			sendUntil(t, gateway, topic, "timeout=1s", strings.Repeat("x", 600), "broker_busy", "backlog quota", notStored)
			c.admin(t, http.MethodPost, topic+"/subscription/slow/skip_all", "")
			sendUntil(t, gateway, topic, "timeout=1s", "x", "stored")
		})
	}
}

func TestATerminatedTopic(t *testing.T) {
	t.Parallel()
	c := sharedCluster(t)
	topic, gateway := c.createTopic(t, 0), c.gateway(t)
	send(t, gateway, topic, "", "before", "stored")
	c.admin(t, http.MethodPost, topic+"/terminate", "")
	sendUntil(t, gateway, topic, "timeout=2s", "refused", "broker_rejected", "terminated", notStored)
	command(t, 1, []string{"doctor", topic, "--pulsar", c.URL()}, "terminated")
	c.wantBodies(t, topic, "before")

	c.admin(t, http.MethodDelete, topic+"?force=true", "")
	check(t, c.CreateTopic(t.Context(), topic, 2))
	sendUntil(t, gateway, topic, "timeout=2s&key=k", "after", "stored")
	c.wantBodies(t, topic, "after")
}

func TestAnEnforcedSchema(t *testing.T) {
	t.Parallel()
	c := sharedCluster(t)
	topic, gateway := c.createTopic(t, 0), c.gateway(t)
	_, err := c.Admin(t.Context(), http.MethodPost, "schemas/public/default/"+topic+"/schema", `{"type":"STRING","schema":"","properties":{}}`)
	check(t, err)
	c.setPolicy(t, topic, "schemaValidationEnforced", "true", "true")
	send(t, gateway, topic, "", "refused", "broker_rejected", "schemaValidationEnforced", notStored)
	c.setPolicy(t, topic, "schemaValidationEnforced", "false", "false")
	sendUntil(t, gateway, topic, "", "taken", "stored")
	c.wantBodies(t, topic, "taken")
}

func TestSizeLimits(t *testing.T) {
	t.Parallel()
	const limit = 5 << 20
	c := sharedCluster(t)
	topic, gateway := c.createTopic(t, 0), c.gateway(t, "--max-message-bytes=6MiB")
	refusal := send(t, gateway, topic, "", strings.Repeat("x", limit), "too_large", "maxMessageSize", notStored)
	var taken int
	_, err := fmt.Sscanf(refusal.Detail, "it takes %d bytes", &taken)
	check(t, err)
	largest := strings.Repeat("x", limit-(taken-limit))
	send(t, gateway, topic, "", largest+"x", "too_large")
	send(t, gateway, topic, "", largest, "stored")
	c.wantBodies(t, topic, largest)

	topic = c.createTopic(t, 0)
	c.setPolicy(t, topic, "maxMessageSize", "1000", "1000")
	send(t, gateway, topic, "", strings.Repeat("x", 1000), "too_large", notStored)
	half := map[string]string{"text": strings.Repeat("y", 500), "key": "k"}
	postBatch(t, gateway, topic, []map[string]string{half, half, half})
	c.admin(t, http.MethodDelete, topic+"/maxMessageSize", "")
	sendUntil(t, gateway, topic, "", strings.Repeat("z", 1000), "stored")
	c.wantBodies(t, topic, half["text"], half["text"], half["text"], strings.Repeat("z", 1000))
}

func TestADelayLimit(t *testing.T) {
	t.Parallel()
	c := sharedCluster(t)
	topic, gateway := c.createTopic(t, 0), c.gateway(t)
	c.setPolicy(t, topic, "delayedDelivery", `{"active":true,"tickTime":1000,"maxDeliveryDelayInMillis":60000}`, "60000")
	send(t, gateway, topic, "delay=1h", "x", "invalid_request", `"field":"delay"`, notStored)
	send(t, gateway, topic, "delay=10s", "x", "scheduled")
}

func TestOnlyAutoCreateMakesATopic(t *testing.T) {
	t.Parallel()
	c := sharedCluster(t)
	admin := func(method, path, body string) string {
		reply, err := c.Admin(t.Context(), method, path, body)
		check(t, err)
		return reply
	}
	send(t, c.gateway(t), "absent", "", "x", "topic_not_found")

	for name, policy := range map[string]string{"plain": `"non-partitioned"`, "parts": `"partitioned","defaultNumPartitions":3`} {
		namespace := "public/" + name
		admin(http.MethodPut, "namespaces/"+namespace, "")
		admin(http.MethodPost, "namespaces/"+namespace+"/autoTopicCreation", `{"allowAutoTopicCreation":true,"topicType":`+policy+`}`)
		redis, err := lab.StartRedis(t.Context())
		check(t, err)
		t.Cleanup(redis.Kill)
		flags := []string{"--namespace", namespace, "--redis", redis.URL(), "--route-refresh=1h"}
		creating, careful := c.gateway(t, flags...), c.gateway(t, append(flags, "--auto-create=false")...)
		send(t, careful, "unwanted", "", "x", "topic_not_found")
		send(t, creating, "orders", "", "x", "stored")

		deletion := map[string]string{"plain": "orders", "parts": "orders/partitions"}[name]
		admin(http.MethodDelete, "persistent/"+namespace+"/"+deletion+"?force=true", "")
		send(t, careful, "orders", "", "x", "topic_not_found", notStored) // Its route comes from Redis.
		if topics := admin(http.MethodGet, "persistent/"+namespace, ""); strings.Contains(topics, "orders") || strings.Contains(topics, "unwanted") {
			t.Errorf("%s has the topics %s", namespace, topics)
		}
		sendUntil(t, creating, "orders", "", "x", "stored")
	}
}

func TestDoctor(t *testing.T) {
	t.Parallel()
	c := sharedCluster(t)
	topic := c.createTopic(t, 2)
	blind := []string{"doctor", topic, "--pulsar", c.URL()}
	seeing := append([]string{"doctor", "--pulsar-admin-url", c.Brokers[0].Web.URL("")}, blind[1:]...)
	command(t, 0, blind, "with 2 partitions", "skip  retention", "skip  deduplication")
	command(t, 0, seeing, "ok    retention: messages are kept for ever", "deduplication: off")
	command(t, 0, []string{"doctor", "--pulsar", c.URL(), seeing[1], seeing[2]}, "ok    retention", "deduplication: off")
	c.dropRetention(t, topic)
	c.deduplicate(t, topic)
	command(t, 0, seeing, "warn  retention: the topic has no subscription and no retention", "deduplication: on")
	c.admin(t, http.MethodPut, topic+"/subscription/billing", "")
	command(t, 0, seeing, "ok    retention: there is none, but")
	command(t, 1, []string{"doctor", "--pulsar", c.Brokers[0].Web.Address}, "binary port")
	command(t, 1, []string{"doctor", "--pulsar", "pulsar+ssl://" + c.Brokers[0].Address}, "TLS port")
	c.wantBodies(t, topic)
}
