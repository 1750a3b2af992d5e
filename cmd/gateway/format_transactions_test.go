package main

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/alicebob/miniredis/v2"

	"mqgateway/internal/backend/rocketmq/wire"
	"mqgateway/internal/testkit/testcluster"
)

// answeringChecks starts an application that always gives that decision, and returns its flag.
func answeringChecks(t *testing.T, decision string) string {
	application := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, `{"decision":%q}`, decision)
	}))
	t.Cleanup(application.Close)
	return "--transaction-check-url=" + application.URL
}

func (p *process) prepare(id string) string {
	return p.publish("orders", "partition=0&transaction="+id)
}

func (p *process) end(id, decision string) string {
	return p.call(http.MethodPost, p.listen+"/v1/topics/orders/transactions/"+id+"/"+decision, "")
}

func shopFlags(t *testing.T, redis *miniredis.Miniredis, decision string) []string {
	return []string{"--redis=redis://" + redis.Addr(), "--cluster-id=east", "--when-down=reject", "--transaction-group=shop", answeringChecks(t, decision)}
}

// recordTransactions leaves a transaction in every state, and its sidecar stopped.
func recordTransactions(t *testing.T) (recording, *testcluster.Cluster) {
	redis := miniredis.RunT(t)
	gateway, cluster := serve(t, shopFlags(t, redis, "unknown")...)
	cluster.CreateTopic("orders", 1)
	for _, id := range []string{"open", "forgotten", "committed", "rolled-back", "committing"} {
		expect(t, gateway.prepare(id), `"state":"prepared"`)
	}
	expect(t, gateway.end("committed", "commit"), "200 OK")
	expect(t, gateway.end("rolled-back", "rollback"), "200 OK")
	cluster.Broker("broker-a").Intercept(wire.RequestSend, testcluster.Times(1, testcluster.HangUp()))
	expect(t, gateway.prepare("preparing"), "outcome_unknown")

	inFlight := make(chan recording, 1)
	cluster.Broker("broker-a").Intercept(wire.RequestEndTransaction, func(*testcluster.Request) testcluster.Action {
		inFlight <- recordingOf(t, redis)
		return testcluster.Pass()
	})
	expect(t, gateway.end("committing", "commit"), "200 OK")
	cluster.Broker("broker-a").Intercept(wire.RequestEndTransaction, nil)
	gateway.signal()
	gateway.wait()

	r := <-inFlight
	r.Hashes, r.Streams = nil, nil
	maps.DeleteFunc(r.Strings, func(key, _ string) bool { return !strings.Contains(key, ":txn:") })
	return r, cluster
}

// recordingsAge is enough for every lease to end, and for every open transaction to be due.
const recordingsAge = 2 * time.Minute

// transactionsOfFormat1 moves the recorded times, so that they are recordingsAge old.
func transactionsOfFormat1(t *testing.T) (r recording) {
	text := readText(t, "testdata/format-v1/transactions.json")
	must(t, json.Unmarshal([]byte(text), &r))
	shift := time.Now().Add(-recordingsAge).UnixMilli() - r.AtMillis
	must(t, json.Unmarshal([]byte(regexp.MustCompile(`\b\d{13}\b`).ReplaceAllStringFunc(text, func(millis string) string {
		at, err := strconv.ParseInt(millis, 10, 64)
		must(t, err)
		return fmt.Sprint(at + shift)
	})), &r))
	return r
}

func TestTransactionRecordsOfFormat1StillOpenAndAreStillWritten(t *testing.T) {
	t.Parallel()
	released := transactionsOfFormat1(t)
	written, cluster := recordTransactions(t)
	written.expectShapeOf(t, released)

	redis := released.restore(t)
	offsets := regexp.MustCompile(`"handle":"\d+ \d+ `) // They depend on the size of the messages before.
	for key, text := range released.Strings {
		must(t, redis.Set(key, offsets.ReplaceAllString(text, offsets.FindString(written.Strings[key]))))
		redis.SetTTL(key, 72*time.Hour-recordingsAge)
	}
	gateway := start(t, "serve", append(shopFlags(t, redis, "commit"), "--nameserver", cluster.NameServerAddresses()[0])...)
	state := func(id string) string { return gateway.get(gateway.listen + "/v1/topics/orders/transactions/" + id) }
	expect(t, gateway.end("open", "commit"), `"state":"committed"`)
	expect(t, gateway.end("committed", "commit"), `"state":"committed"`, `"id":"5F3E7400D93A4081F9DE00000001AE4B"`)
	expect(t, gateway.end("rolled-back", "commit"), "transaction_decided", `"outcome":"not_stored"`)
	expect(t, gateway.end("committing", "commit"), `"state":"committed"`)
	expect(t, state("preparing"), `"state":"unknown"`)
	expect(t, gateway.publish("orders", "key=other&transaction=preparing"), "idempotency_mismatch")
	expect(t, gateway.prepare("preparing"), `"state":"prepared"`)
	await(t, `"state":"committed"`, func() string { return state("forgotten") })
	if stored := cluster.Messages("orders"); len(stored) != 4 {
		t.Errorf("want one copy each of committed, committing, open and forgotten; got %+v", stored)
	}
	if log := gateway.stderr.String(); strings.Contains(log, "corrupt") {
		t.Errorf("a record was taken for a corrupt one:\n%s", log)
	}
}
