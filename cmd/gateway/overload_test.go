package main

import (
	"fmt"
	"net"
	"net/http"
	"strings"
	"testing"
)

func TestARefusalClosesItsConnectionOnlyWhenManyAreOpen(t *testing.T) {
	gateway, cluster := serve(t, "--max-pending=1", "--drain-timeout=1ms")
	expect(t, gateway.publish("orders", "partition=0"), "200 OK")
	cluster.Broker("broker-a").Freeze()
	expect(t, gateway.publish("orders", "partition=0&ack=queued&timeout=5m"), "202")
	refusal := func() string {
		reply, err := gateway.client.Post("http://"+gateway.listen+"/v1/topics/orders/messages?partition=0", "", strings.NewReader("x"))
		must(t, err)
		defer reply.Body.Close()
		return fmt.Sprint(reply.StatusCode, " closes: ", reply.Close)
	}
	kept, closed := fmt.Sprint(http.StatusTooManyRequests, " closes: false"), fmt.Sprint(http.StatusTooManyRequests, " closes: true")
	expect(t, refusal(), kept)

	var others []net.Conn
	for range 1024 {
		idle, err := net.Dial("tcp", gateway.listen)
		must(t, err)
		others = append(others, idle)
	}
	await(t, closed, refusal)
	for _, idle := range others {
		idle.Close()
	}
	await(t, kept, refusal)
}
