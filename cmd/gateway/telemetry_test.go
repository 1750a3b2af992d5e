package main

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
)

func TestMetricsCountEveryOutcome(t *testing.T) {
	t.Parallel()
	gateway, cluster := serve(t, "--auto-create=false")
	expect(t, gateway.publish("orders", "partition=0"), "200 OK")
	expect(t, gateway.publish("orders", "partition=99"), "400")
	for i := range 20 {
		expect(t, gateway.publish(fmt.Sprint("missing-", i), ""), "404")
	}
	cluster.Broker("broker-a").Freeze()
	expect(t, gateway.publish("orders", "partition=0&ack=queued&timeout=2s"), "202")
	gateway.awaitMetric(`gateway_messages_total{code="outcome_unknown",outcome="unknown",topic="orders"} 1`)

	const send = `messaging_operation_name="send",messaging_operation_type="send",messaging_system="rocketmq"`
	metrics := gateway.get(gateway.ops + "/metrics")
	expect(t, metrics,
		`gateway_messages_total{code="",outcome="stored",topic="orders"} 1`+"\n",
		`gateway_messages_total{code="invalid_request",outcome="not_stored",topic="orders"} 1`+"\n",
		`gateway_messages_total{code="topic_not_found",outcome="not_stored",topic="(other)"} 20`+"\n",
		`gateway_queued_lost_total{topic="orders"} 1`+"\n",
		`messaging_client_operation_duration_seconds_count{error_type="",messaging_destination_name="orders",`+send+"} 1\n",
		`_bucket{error_type="outcome_unknown",messaging_destination_name="",`+send+`,le="0.25"} 0`+"\n",
		`_count{error_type="outcome_unknown",messaging_destination_name="",`+send+"} 1\n",
		`gateway_pending_messages{topic="orders"} 0`+"\n",
		"\ngateway_pending_bytes ", `gateway_oldest_pending_seconds{topic="orders"} `, `gateway_route_age_seconds{topic="orders"} `,
		`gateway_route_lookups_total{source="nameserver"} `, `gateway_cutovers_total{clean="false",topic="orders"} 0`)
	for _, unwanted := range []string{"missing", "gateway_redis_up"} {
		if strings.Contains(metrics, unwanted) {
			t.Errorf("%s is in:\n%s", unwanted, metrics)
		}
	}
}

func TestACutoverIsCounted(t *testing.T) {
	t.Parallel()
	gateway, cluster := serve(t)
	expect(t, gateway.publish("orders", "key=k"), "200 OK")
	cluster.CreateTopic("orders", 8)
	expect(t, gateway.call(http.MethodPost, gateway.listen+"/v1/topics/orders/refresh", ""), "200 OK")
	expect(t, gateway.publish("orders", "key=k"), "200 OK")
	gateway.awaitMetric(`gateway_cutovers_total{clean="true",topic="orders"} 1`)
}
