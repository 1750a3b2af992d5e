package main

import (
	"fmt"
	"log/slog"
	"net/http"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"mqgateway/internal/config"
	"mqgateway/producerpool"
	"mqgateway/routecache"
)

func TestASettingsFileOfFormat1StillOpens(t *testing.T) {
	s := settingsFrom(t, "GATEWAY_CONFIG=testdata/format-v1/settings.yaml")
	general, payments := s.Topic("orders"), s.Topic("payments")
	for _, c := range [][2]any{
		{s.Listen.Address, "0.0.0.0:8080"}, {s.OpsListen.Address, ":8081"}, {s.AllowAnonymous, false},
		{s.TokensFile, "/etc/gateway/tokens.yaml"}, {s.AdminTokenFile, "/etc/gateway/admin-token"},
		{s.TLSCertFile, "/etc/gateway/cert.pem"}, {s.TLSKeyFile, "/etc/gateway/key.pem"},
		{[2]string(s.NameServers), [2]string{"rocketmq-1:9876", "rocketmq-2:9876"}}, {s.BrokerAddresses["10.0.0.5:10911"], "127.0.0.1:20911"},
		{s.ProducerGroup, "shop-gateway"}, {s.NamespaceMode, "header"}, {s.Fleet(), "east/shop"},
		{s.AccessKey.File, "/etc/gateway/access-key"}, {s.SecretKey.File, "/etc/gateway/secret-key"},
		{s.BrokerTLS.Enabled, true}, {s.BrokerTLS.CAFile, "/etc/gateway/ca.pem"}, {s.BrokerTLS.Insecure, false},
		{s.Redis != nil, true}, {s.RedisPasswordFile, "/etc/gateway/redis-password"}, {s.RouteRefresh, 15 * time.Second},
		{s.MaxPendingBytes, int64(128 << 20)}, {s.MaxTopics, 500}, {s.ShutdownDelay, 3 * time.Second}, {s.DrainTimeout, 25 * time.Second},
		{s.LogLevel, slog.LevelWarn}, {s.LogFormat, "json"},
		{general.Route, routecache.TopicConfig{KeyHold: time.Minute}}, {general.IdempotencyWindow, time.Hour},
		{general.Producer, producerpool.TopicConfig{
			Routing: producerpool.RoutingLeastPending, KeyHash: "rocketmq-go", KeyProperty: "orderKey", SendTimeout: 5 * time.Second,
			Linger: 2 * time.Millisecond, OnUnknown: producerpool.OnUnknownResend, Compression: producerpool.CompressionLZ4,
			MaxPending: 200, MaxPendingAcrossPartitions: 3000, MaxMessageBytes: 1e6, WhenFull: producerpool.WhenFullWait, WhenDown: "wait",
		}},
		{payments.Route, routecache.TopicConfig{AutoCreate: true, KeyHold: routecache.HoldForever}}, {payments.IdempotencyWindow, 24 * time.Hour},
		{payments.Producer, producerpool.TopicConfig{
			Routing: producerpool.RoutingSingle, KeyHash: "rocketmq-java-long", SendTimeout: 30 * time.Second, OnUnknown: "fail", Compression: "none",
			MaxPending: 10, MaxPendingAcrossPartitions: 20, MaxMessageBytes: 64 << 10, WhenFull: "reject", WhenDown: "wait",
		}},
		{s.Topic("logs-web").Producer.Compression, producerpool.CompressionZstd}, {s.Topic("logs-web").Producer.MaxPending, 200},
	} {
		if c[0] != c[1] {
			t.Errorf("got %+v, want %+v", c[0], c[1])
		}
	}
}

func TestTheSettingsOfRelease02StillOpen(t *testing.T) {
	s := settingsFrom(t, "GATEWAY_CONFIG=testdata/format-v1/settings-0.2-rocketmq.yaml")
	p := settingsFrom(t, "GATEWAY_CONFIG=testdata/format-v1/settings-0.2-pulsar.yaml")
	general, alerts := s.Topic("orders"), s.Topic("alerts")
	for _, c := range [][2]any{
		{s.DelayLevels, "[1s 5s 1m0s]"}, {s.MessageTrace, true},
		{p.BrokerTLS.CertFile, "/etc/gateway/client.pem"}, {p.BrokerTLS.KeyFile, "/etc/gateway/client-key.pem"},
		{s.SpoolDir, "/var/lib/gateway"}, {s.SpoolMaxBytes, 2 << 30},
		{s.TransactionCheckURL, "http://127.0.0.1:8000/check"}, {s.TransactionGroup, "checkout"}, {s.TransactionWindow, time.Hour},
		{general.Strict, true}, {general.Producer.WhenDown, "reject"}, {general.Ack, "spooled"},
		{general.Requests, config.Requests{InvalidTopic: "invalid", KeyFrom: "header:X-Key"}},
		{alerts.Strict, false}, {alerts.Producer.WhenDown, "wait"}, {alerts.Ack, "stored"},
		{alerts.Requests, config.Requests{
			Format: "array", ArrayAt: "/alerts", TagFrom: "/severity", LookupKeysFrom: "/hosts", IdempotencyKeyFrom: "/id", OnMissing: "omit",
			KeepHeaders: "X-Signature,X-Time", SchemaFile: "testdata/format-v1/schema.json", OnInvalid: "divert", InvalidTopic: "invalid-alerts",
		}},
		{p.Pulsar.Addresses, "[pulsar-1:6651 pulsar-2:6651]"}, {p.Pulsar.TLS, true}, {p.PulsarTokenFile, "/etc/gateway/token"}, {p.PulsarListener, "outside"},
		{p.PulsarAdminURL, "https://pulsar:8443"}, {p.Fleet(), "east/pulsar/shop%2Fproduction"}, {p.Topic("orders.eu").Producer.KeyHash, "pulsar-murmur3"},
	} {
		if got, want := fmt.Sprintf("%+v", c[0]), fmt.Sprintf("%+v", c[1]); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestEverySettingIsInARecordedFile(t *testing.T) {
	paths, err := filepath.Glob("testdata/format-v1/settings*.yaml")
	must(t, err)
	var recorded strings.Builder
	for _, path := range paths {
		recorded.WriteString(readText(t, path))
	}
	names := regexp.MustCompile("(?m)^\\| `--([a-z-]+)[^|]*GATEWAY_").FindAllStringSubmatch(readText(t, "../../docs/settings.md"), -1)
	if len(names) < 50 {
		t.Fatalf("the manual lists only %d settings", len(names))
	}
	for _, name := range names {
		if !regexp.MustCompile(`(?m)^ *` + name[1] + `:`).MatchString(recorded.String()) {
			t.Errorf("no file has %s", name[1])
		}
	}
}

func TestATokensFileOfFormat1StillOpens(t *testing.T) {
	t.Parallel()
	gateway, _ := serve(t, "--tokens-file=testdata/format-v1/tokens.yaml")
	for _, c := range [][3]string{
		{"checkout-token", "audit", "403"},
		{"checkout-token", "payments-eu", "200"},
		{"checkout-token", "orders", "429"},
		{"007", "audit", "200"},
		{"rotated-token", "orders", "200"},
		{"7", "orders", "401"},
	} {
		expect(t, gateway.call(http.MethodPost, "any:"+c[0]+"@"+gateway.listen+"/v1/topics/"+c[1]+"/messages", "x"), "HTTP/1.1 "+c[2])
	}
}
