package main

import (
	"bufio"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/alicebob/miniredis/v2"

	"mqgateway/internal/testkit/testcluster"
)

func TestStartsBeforeItsNameServerAndWithoutRedis(t *testing.T) {
	t.Parallel()
	cluster := testcluster.ForTest(t, testcluster.Config{})
	nameServer := cluster.NameServers()[0]
	nameServer.Stop()
	redis := miniredis.RunT(t)
	redis.SetError("LOADING Redis is loading the dataset in memory")

	gateway := start(t, "serve", "--nameserver", nameServer.Address(), "--redis=redis://"+redis.Addr())
	gateway.stderr.await(t, "no NameServer answers yet")
	expectExit(t, exitOK, []string{"probe", "--listen", gateway.listen}, "ok")
	expectExit(t, exitFailure, []string{"probe", "--listen", gateway.listen, "--ready"}, "503", nameServer.Address())
	expect(t, gateway.publish("orders", "timeout=200ms"), "503", "nameserver_unreachable", nameServer.Address())
	gateway.awaitMetric("gateway_redis_up 0")

	if err := nameServer.Start(); err != nil {
		t.Fatal(err)
	}
	await(t, "200 OK", func() string { return gateway.get(gateway.ops + "/readyz") })
	await(t, "200 OK", func() string { return gateway.publish("orders", "") })
}

func TestDrainsBehindAFrozenBroker(t *testing.T) {
	t.Parallel()
	gateway, cluster := serve(t)
	expect(t, gateway.publish("orders", "partition=0"), "200 OK")
	cluster.Broker("broker-a").Freeze()
	for range 100 {
		expect(t, gateway.publish("orders", "partition=0&ack=queued"), "202")
	}
	gateway.awaitMetric(`gateway_pending_messages{topic="orders"} 100`)

	gateway.signal()
	await(t, "(?s)503.*shutting_down", func() string { return gateway.publish("orders", "partition=7") })
	expect(t, gateway.get(gateway.ops+"/readyz"), "503", "shutting_down")
	expect(t, gateway.get(gateway.ops+"/healthz"), "200 OK")
	cluster.Broker("broker-a").Thaw()
	if status := gateway.wait(); status != exitOK {
		t.Errorf("exit %d:\n%s", status, &gateway.stderr)
	}
	drained := 0
	for _, message := range cluster.Messages("orders") {
		if message.Broker == "broker-a" {
			drained++
		}
	}
	if drained != 101 {
		t.Errorf("%d messages are stored, want 101", drained)
	}
}

func TestExitStatusCountsOnlyWhatFailsAfterTheSignal(t *testing.T) {
	t.Parallel()
	gateway, cluster := serve(t, "--drain-timeout=50ms")
	expect(t, gateway.publish("orders", "partition=0"), "200 OK")
	cluster.Broker("broker-a").Freeze()
	expect(t, gateway.publish("orders", "partition=0&timeout=2s"), "504")
	for range 3 {
		expect(t, gateway.publish("orders", "partition=0&ack=queued"), "202")
	}
	gateway.signal()
	if status := gateway.wait(); status != exitFailure {
		t.Errorf("exit %d", status)
	}
	expect(t, gateway.stderr.String(), "gateway: 3 of the admitted messages failed or stayed unknown")
}

func TestOneSignalTurnsUnreadyAndASecondEndsIt(t *testing.T) {
	t.Parallel()
	gateway := startProgram(t, []string{"dev", "--shutdown-delay=1h"}, nil)
	gateway.signal()
	gateway.stderr.await(t, "shutting down")
	expect(t, gateway.get(gateway.listen+"/readyz"), "503", "shutting_down")
	expect(t, gateway.publish("orders", ""), "200 OK")

	gateway.signal()
	if status := gateway.wait(); status != exitFailure {
		t.Errorf("exit %d", status)
	}
	expect(t, gateway.stderr.String(), "second signal")
}

func TestTheDrainFollowsTheShutdownDelay(t *testing.T) {
	t.Parallel()
	gateway, cluster := serve(t, "--shutdown-delay=50ms")
	expect(t, gateway.publish("orders", "ack=queued"), "202")
	gateway.signal()
	if status, stored := gateway.wait(), len(cluster.Messages("orders")); status != exitOK || stored != 1 {
		t.Errorf("exit %d with %d messages stored", status, stored)
	}
	expect(t, gateway.stderr.String(), `"msg":"drained"`)
}

func TestSIGHUPDrainsAlthoughTheLogIsClosed(t *testing.T) {
	t.Parallel()
	program := exec.CommandContext(t.Context(), os.Args[0], onFreePorts("dev")...)
	program.Env = append(os.Environ(), asProgram+"=1")
	log, err := program.StderrPipe()
	must(t, err)
	must(t, program.Start())
	for lines := bufio.NewScanner(log); lines.Scan(); {
		if strings.Contains(lines.Text(), "listening") {
			break
		}
	}
	must(t, log.Close())
	hangUp := syscall.SIGHUP
	if signal.Ignored(hangUp) { // The tests run under nohup, and so does the gateway.
		hangUp = syscall.SIGTERM
	}
	must(t, program.Process.Signal(hangUp))
	must(t, program.Wait())
}

func TestAWaitForAnotherSidecarsKeyIsAnsweredAtShutdown(t *testing.T) {
	t.Parallel()
	redis := miniredis.RunT(t)
	first, cluster := serve(t, "--redis=redis://"+redis.Addr(), "--drain-timeout=1ms")
	second := start(t, "serve", "--redis=redis://"+redis.Addr(), "--nameserver", cluster.NameServerAddresses()[0])
	expect(t, first.publish("orders", "partition=0"), "200 OK")
	first.awaitMetric("gateway_redis_up 1")
	second.awaitMetric("gateway_redis_up 1")
	cluster.Broker("broker-a").Freeze()
	expect(t, first.publish("orders", "partition=0&idempotency_key=k&ack=queued&timeout=5m"), "202")

	reply := make(chan string)
	go func() { reply <- second.publish("orders", "partition=0&idempotency_key=k&timeout=5m") }()
	second.awaitMetric(`gateway_route_lookups_total{source="redis"} 1`)
	second.signal()
	expect(t, <-reply, "idempotency_in_progress")
}

func TestTokensAreStillReloadedAfterTheSignal(t *testing.T) {
	t.Parallel()
	tokens := saveFile(t, filepath.Join(t.TempDir(), "tokens.yaml"), "- {name: shop, token: hunter2, topics: [orders]}")
	gateway := startProgram(t, []string{"dev", "--shutdown-delay=1h", "--tokens-file", tokens}, nil)
	gateway.signal()
	gateway.stderr.await(t, "shutting down")
	saveFile(t, tokens, "not a list")
	gateway.stderr.await(t, "keeping the last good one")
}
