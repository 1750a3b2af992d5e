package main

import (
	"context"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/alicebob/miniredis/v2"
	"github.com/alicebob/miniredis/v2/server"
)

func TestCommandLine(t *testing.T) {
	t.Parallel()
	expectExit(t, exitOK, []string{"version"}, "gateway "+version+" commit ", "go1.")
	expectExit(t, exitOK, []string{"--help"}, "serve", "dev", "probe", "version")
	expectExit(t, exitOK, []string{"serve", "--help"}, "\nLimits\n", "--max-pending-bytes SIZE", "64MiB")
	expectExit(t, exitUsage, nil, "serve", "--help")
	expectExit(t, exitUsage, onFreePorts("serve"), "no NameServer is set", "gateway dev")
	expectExit(t, exitUsage, onFreePorts("dev", "--lingr=1s"), "--lingr", "--linger")
	expectExit(t, exitUsage, onFreePorts("dev", "--linger=5", "--routing=\x1b[2J"), `linger is "5"`, `routing is "\x1b[2J"`)
	expectExit(t, exitFailure, onFreePorts("dev", "--redis=redis://127.0.0.1:1", "--redis-password-file=absent"),
		"redis-password-file", "absent")
	if printed := expectExit(t, exitUsage, onFreePorts("dev", "redis://:hunter2@cache")); strings.Contains(printed, "hunter2") {
		t.Errorf("the password is printed: %s", printed)
	}
}

func TestDevDoesWhatTheReadmeSays(t *testing.T) {
	t.Parallel()
	dev := start(t, "dev")
	target := dev.stdout.await(t, `curl -d hello 'http://(.*)'`)[1]
	reply := dev.call(http.MethodPost, target, "hello\x1b[2J")
	expect(t, reply, "200 OK")
	dev.stdout.await(t, `stored orders broker-. queue=\d offset=0 hello\\x1b\[2J\n`)

	readme, err := os.ReadFile("../../README.md")
	if err != nil {
		t.Fatal(err)
	}
	id := regexp.MustCompile(`"id":"\w+"`)
	_, body, _ := strings.Cut(reply, "\n")
	expect(t, id.ReplaceAllString(string(readme), ""),
		strings.Replace(target, dev.listen, "127.0.0.1:7080", 1), id.ReplaceAllString(strings.TrimSpace(body), ""))

	expect(t, dev.call(http.MethodPost, dev.listen+"/v1/topics/orders/pause?for=1m", ""), "200 OK")
	expect(t, dev.publish("orders", ""), "topic_paused")
}

func TestQuietDevPrintsNoMessages(t *testing.T) {
	t.Parallel()
	dev := start(t, "dev", "--quiet")
	expect(t, dev.publish("orders", ""), "200 OK")
	dev.signal()
	if status := dev.wait(); status != exitOK || strings.Contains(dev.stdout.String(), "stored orders") {
		t.Errorf("exit %d after:\n%s", status, &dev.stdout)
	}
}

func TestEachListenerServesItsOwnRoutes(t *testing.T) {
	t.Parallel()
	gateway, _ := serve(t)
	for _, address := range []string{gateway.listen, gateway.ops} {
		expect(t, gateway.get(address+"/healthz"), "200 OK")
		expect(t, gateway.get(address+"/readyz"), "200 OK")
		expect(t, gateway.get(address+"/openapi.yaml"), "200 OK", "openapi: 3.1")
	}
	expect(t, gateway.get(gateway.listen+"/metrics"), "404")
	expect(t, gateway.call(http.MethodPost, gateway.ops+"/v1/topics/orders/messages", "x"), "404")
	expect(t, gateway.call(http.MethodPost, gateway.listen+"/v1/topics/orders/pause?for=1m", ""), "403")
	expectExit(t, exitOK, []string{"probe", "--ready", "--ops-listen", gateway.ops}, "ok")
	expectExit(t, exitFailure, onFreePorts("dev", "--ops-listen", gateway.ops), gateway.ops, "--ops-listen")
}

func TestH2COnAUnixSocketLeftByACrash(t *testing.T) {
	t.Parallel()
	directory, err := os.MkdirTemp("", "gateway") // t.TempDir can be too long for a socket.
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { os.RemoveAll(directory) })
	socket := filepath.Join(directory, "socket")
	abandoned, err := net.ListenUnix("unix", &net.UnixAddr{Name: socket})
	if err != nil {
		t.Fatal(err)
	}
	abandoned.SetUnlinkOnClose(false)
	abandoned.Close()

	gateway, _ := serve(t, "--listen=unix:"+socket, "--ops-listen=off")
	var protocols http.Protocols
	protocols.SetUnencryptedHTTP2(true)
	gateway.listen = "localhost"
	gateway.client.Transport = &http.Transport{
		Protocols:   &protocols,
		DialContext: func(context.Context, string, string) (net.Conn, error) { return net.Dial("unix", socket) },
	}
	expect(t, gateway.publish("orders", ""), "HTTP/2.0 200 OK")

	// Neither a live socket nor an ordinary file is taken over.
	file := filepath.Join(directory, "file")
	if err := os.WriteFile(file, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	for _, path := range []string{socket, file} {
		expectExit(t, exitFailure, onFreePorts("dev", "--listen=unix:"+path), "cannot listen at unix:"+path)
	}
	expectExit(t, exitOK, []string{"probe", "--listen=unix:" + socket}, "ok")

	gateway.client.CloseIdleConnections()
	gateway.signal()
	gateway.wait()
	expectExit(t, exitFailure, []string{"probe", "--listen=unix:" + socket}, "no gateway answers")
}

func TestSettingsReachTheSendPath(t *testing.T) {
	t.Parallel()
	file := filepath.Join(t.TempDir(), "gateway.yaml")
	settings := "topics:\n  tiny-*: {max-message-bytes: 4B}\n  fixed: {auto-create: no}\n"
	if err := os.WriteFile(file, []byte(settings), 0o600); err != nil {
		t.Fatal(err)
	}
	gateway, cluster := serve(t, "--config", file, "--namespace=shop", "--key-property=routedBy")
	expect(t, gateway.publish("tiny-1", ""), "413", "too_large")
	expect(t, gateway.publish("fixed", ""), "404", "topic_not_found")
	expect(t, gateway.publish("fresh", "key=k"), "200 OK")
	if stored := cluster.Messages("shop%fresh"); len(stored) != 1 || stored[0].Properties["routedBy"] != "k" {
		t.Errorf("stored %+v", stored)
	}
}

func TestReadinessDoesNotWaitForRedisWhileANameServerAnswers(t *testing.T) {
	t.Parallel()
	redis := miniredis.RunT(t)
	var asked atomic.Bool
	redis.Server().SetPreHook(func(_ *server.Peer, command string, args ...string) bool {
		if command == "XREVRANGE" && args[len(args)-1] == "32" { // the request for the shared routes
			asked.Store(true)
		}
		return false
	})
	gateway, cluster := serve(t, "--redis=redis://"+redis.Addr())
	gateway.awaitMetric("gateway_redis_up 1")
	if expect(t, gateway.get(gateway.ops+"/readyz"), "200 OK"); asked.Load() {
		t.Error("Redis was asked")
	}
	cluster.NameServers()[0].Stop()
	if expect(t, gateway.get(gateway.ops+"/readyz"), "503"); !asked.Load() {
		t.Error("Redis was not asked instead of the NameServer")
	}
}

func TestANewSidecarStartsFromRedisAlone(t *testing.T) {
	t.Parallel()
	redis := "--redis=redis://" + miniredis.RunT(t).Addr()
	first, cluster := serve(t, redis)
	expect(t, first.publish("orders", ""), "200 OK")
	first.awaitMetric("gateway_redis_up 1")
	cluster.NameServers()[0].Stop()

	nameServer := "--nameserver=" + cluster.NameServerAddresses()[0]
	second := start(t, "serve", redis, nameServer)
	expect(t, second.get(second.ops+"/readyz"), "200 OK")
	expect(t, second.publish("orders", ""), "200 OK")
	second.awaitMetric(`gateway_route_lookups_total{source="redis"} 1`)

	otherNamespace := start(t, "serve", redis, nameServer, "--namespace=other")
	expect(t, otherNamespace.get(otherNamespace.ops+"/readyz"), "503")
}
