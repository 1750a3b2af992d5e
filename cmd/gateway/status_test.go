package main

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"mqgateway/internal/testkit/testcluster"
)

func TestStatusShowsABacklogAndItsServers(t *testing.T) {
	t.Parallel()
	gateway, cluster := serve(t)
	expect(t, gateway.publish("orders", "partition=1"), "200 OK")
	cluster.Broker("broker-a").Freeze()
	for range 3 {
		expect(t, gateway.publish("orders", "partition=1&ack=queued"), "202")
	}
	expect(t, gateway.get(gateway.ops+"/status.json"),
		`{"number":1,"broker":"broker-a","queue":1,"writable":true,"pending":3}`, `"source":"nameserver"`,
		fmt.Sprintf(`{"name":"broker-a","address":%q,"state":"connected"}`, cluster.Broker("broker-a").Address()),
		fmt.Sprintf(`"address":%q,"state":"answering"`, cluster.NameServerAddresses()[0]))
	cluster.Broker("broker-a").Thaw()
}

func TestStatusSaysWhyTheGatewayIsNotReady(t *testing.T) {
	t.Parallel()
	cluster := testcluster.ForTest(t, testcluster.Config{})
	address := cluster.NameServerAddresses()[0]
	cluster.NameServers()[0].Stop()
	gateway := start(t, "serve", "--nameserver", address)
	status := func() string { return gateway.get(gateway.ops + "/status.json") }
	await(t, `"state":"not answering"`, status)
	expect(t, status(), `"unready":"NameServer `+address, `"topics":[]`)
}

func TestStatusIsBoundedAndShowsProblemsFirst(t *testing.T) {
	t.Parallel()
	gateway, cluster := serve(t)
	cluster.CreateTopic("wide", 512)
	expect(t, gateway.publish("wide", ""), "200 OK")
	for i := range 60 {
		cluster.CreateTopic(fmt.Sprint("busy-", i), 1)
		expect(t, gateway.publish(fmt.Sprint("busy-", i), ""), "200 OK")
	}
	expect(t, gateway.publish("wide", "partition=9999"), "400")

	all := gateway.get(gateway.ops + "/status.json")
	expect(t, all, `"topics":[{"name":"wide"`, `"topicCount":61`, `"partitionCount":1024`)
	if topics, partitions := strings.Count(all, `"route"`), strings.Count(all, `"queue"`); topics != 50 || partitions != 64+49*2 {
		t.Errorf("the status has %d topics and %d partitions", topics, partitions)
	}
	if partitions := strings.Count(gateway.get(gateway.ops+"/status.json?topic=+WID"), `"queue"`); partitions != 1024 {
		t.Errorf("a topic alone shows %d partitions", partitions)
	}
}

func TestASkippedMessageKeepsItsErrorOnTheStatusPage(t *testing.T) {
	t.Parallel()
	gateway, _ := serve(t)
	expect(t, gateway.call(http.MethodPost, gateway.listen+"/v1/topics/orders/batch?on_invalid=skip", `{"messages":[{"text":"a"},{"txet":"b"}]}`), "200 OK")
	expect(t, gateway.get(gateway.ops+"/status.json"), "messages[1].txet")
}
