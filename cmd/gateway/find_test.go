package main

import (
	"reflect"
	"strings"
	"testing"

	"mqgateway/internal/backend/rocketmq/wire"
	"mqgateway/internal/testkit/testcluster"
)

func TestFindMatchesExactlyOnEveryBroker(t *testing.T) {
	t.Parallel()
	gateway, cluster := serve(t)
	at := gateway.store("orders", "partition=6&lookup_keys=order-7&lookup_keys=user-9", "first")
	gateway.store("orders", "partition=1&lookup_keys=order-7", "second")
	gateway.store("orders", "partition=6&lookup_keys="+at.ID, "names the first")
	find := func(args ...string) *process {
		return startReading(t, against(cluster, append([]string{"find", "orders", "--json"}, args...)...))
	}

	for _, id := range []string{at.ID, " " + strings.ToLower(at.ID) + "\r"} {
		if m := find("--id", id).messages(exitOK); len(m) != 1 || !reflect.DeepEqual(m[0].place, at) {
			t.Errorf("--id %q printed %+v, want %+v", id, m, at)
		}
	}
	expectTexts(t, find("--lookup-key", "order-7").messages(exitOK), "first", "second")
	expectTexts(t, find("--lookup-key", at.ID).messages(exitOK), "names the first")
	for _, flag := range []string{"--lookup-key=order", "--id=order-7"} {
		none := find(flag)
		expectTexts(t, none.messages(exitFailure))
		expect(t, none.stderr.String(), `no message in "orders" has`)
	}

	cluster.Broker("broker-b").Intercept(wire.RequestQueryMessage, testcluster.Always(testcluster.Reply(wire.ReplySystemBusy, "busy")))
	unsure, partial := find("--id", at.ID), find("--lookup-key=order-7")
	expectTexts(t, unsure.messages(exitFailure))
	expect(t, unsure.stderr.String(), "cannot tell whether", "broker-b")
	expectTexts(t, partial.messages(exitOK), "second")
	expect(t, partial.stderr.String(), "there may be more", "broker-b")
}

func TestFindSaysWhenABrokerCutTheListShort(t *testing.T) {
	t.Parallel()
	gateway, cluster := serve(t)
	for range 65 {
		gateway.store("orders", "partition=0&lookup_keys=common", "x")
	}
	expectExit(t, exitOK, against(cluster, "find", "orders", "--lookup-key=common"), "offset=64", "there may be more", "at most 64")
}
