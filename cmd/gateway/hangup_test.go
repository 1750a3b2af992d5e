package main

import (
	"context"
	"net/http"
	"strings"
	"sync"
	"testing"
)

func TestCancelledHTTP2SendsDoNotHoldUpTheirConnection(t *testing.T) {
	t.Parallel()
	gateway, cluster := serve(t)
	expect(t, gateway.publish("orders", "partition=0"), "200 OK", "broker-a")
	cluster.Broker("broker-a").Freeze()
	protocols := new(http.Protocols)
	protocols.SetUnencryptedHTTP2(true)
	conn, err := (&http.Transport{Protocols: protocols}).NewClientConn(t.Context(), "http", gateway.listen)
	must(t, err)
	defer conn.Close()
	post := func(ctx context.Context, query string) string {
		request, _ := http.NewRequestWithContext(ctx, http.MethodPost, "http://"+gateway.listen+"/v1/topics/orders/messages?"+query, strings.NewReader("x"))
		reply, err := conn.RoundTrip(request)
		if err != nil {
			return err.Error()
		}
		defer reply.Body.Close()
		return reply.Status
	}
	topic := func() string { return gateway.get(gateway.listen + "/v1/topics/orders") }

	ctx, cancel := context.WithCancel(t.Context())
	var callers sync.WaitGroup
	for range 250 {
		callers.Go(func() { expect(t, post(ctx, "partition=0&timeout=5m"), "canceled") })
	}
	await(t, `"pending":250`, topic)
	cancel()
	callers.Wait()

	ctx, cancel = context.WithTimeout(t.Context(), waitTimeout)
	defer cancel()
	expect(t, post(ctx, "partition=7"), "200 OK")
	expect(t, topic(), `"pending":250`)
	cluster.Broker("broker-a").Thaw()
	await(t, `"stored":252`, func() string { return gateway.get(gateway.listen + "/v1/topics") })
}
