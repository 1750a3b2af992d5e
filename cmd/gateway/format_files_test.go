package main

import (
	"log/slog"
	"net/http"
	"testing"
	"time"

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
