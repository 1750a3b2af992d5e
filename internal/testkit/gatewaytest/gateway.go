// Package gatewaytest runs a whole gateway for a test: the handlers behind HTTP on loopback, the
// pool, the route cache and the wire client, on an embedded cluster. It checks every reply
// against openapi.yaml.
package gatewaytest

import (
	"context"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/redis/go-redis/v9"

	"mqgateway"
	"mqgateway/api"
	"mqgateway/handlers"
	"mqgateway/internal/backend"
	"mqgateway/internal/backend/rocketmq"
	"mqgateway/internal/idempotency"
	"mqgateway/internal/msgcheck"
	"mqgateway/internal/spool"
	"mqgateway/internal/testkit/testcluster"
	"mqgateway/internal/transaction"
	"mqgateway/producerpool"
	"mqgateway/routecache"
)

// Options describe a gateway. The zero value has the product's defaults and no Redis,
// and takes every caller for an admin.
type Options struct {
	// Cluster is by default a new one. Gateways that share a Cluster and a Redis form a fleet.
	Cluster *testcluster.Cluster
	Redis   *miniredis.Miniredis

	// Each of these may change a part's settings before the part starts.
	Topic       func(*producerpool.TopicConfig)
	RocketMQ    func(*rocketmq.Config)
	Routes      func(*routecache.Config)
	Pool        func(*producerpool.Config)
	Idempotency func(*idempotency.Config)
	Checks      func(*msgcheck.Config)
	Handlers    func(*handlers.Config)
	// Spool, if set, puts a spool in front. Its Dir is a temporary one by default.
	Spool func(*spool.Config)
	// Transactions, if set, puts a coordinator in front. It must set Ask.
	Transactions func(*transaction.Config)
}

// A Gateway is one running sidecar.
type Gateway struct {
	// Address is the host and port of the HTTP listener.
	Address string
	Handler http.Handler
	Cluster *testcluster.Cluster
	Routes  *routecache.Cache
	Pool    *producerpool.Pool

	t      testing.TB
	client *http.Client
}

// Start returns a gateway that stops with the test.
func Start(t testing.TB, options Options) *Gateway {
	t.Helper()
	g := &Gateway{t: t, Cluster: options.Cluster}
	if g.Cluster == nil {
		g.Cluster = testcluster.ForTest(t, testcluster.Config{})
	}
	var spoolDir spool.Path
	if options.Spool != nil {
		spoolDir = spool.Path(t.TempDir()) // First, so that it is removed last.
	}
	client := start(t, rocketmq.New, options.RocketMQ, rocketmq.Config{
		NameServers:      g.Cluster.NameServerAddresses(),
		ProducerGroup:    "gateway",
		TransactionGroup: "shop",
	})
	t.Cleanup(func() { client.Close() })

	routes := g.startRoutes(client, options)

	settings := producerpool.DefaultTopicConfig()
	if options.Topic != nil {
		options.Topic(&settings)
	}
	g.Pool = start(t, producerpool.New, options.Pool, producerpool.Config{
		Routes:  g.Routes,
		Backend: client,
		Topic:   func(string) *producerpool.TopicConfig { return &settings },
	})
	logger := slog.New(slog.DiscardHandler)
	publisher := idempotency.New(changed(options.Idempotency, idempotency.Config{
		Next: g.Pool, Pool: g.Pool, Routes: g.Routes, Finder: client, Redis: routes.Redis, Fleet: routes.Fleet,
		Window: func(string) time.Duration { return 10 * time.Minute }, OnFailed: func(producerpool.Report) {}, Logger: logger,
	}))
	var spooler *spool.Spool
	t.Cleanup(func() {
		// A test may leave sends stuck on purpose, so an unfinished drain is no failure.
		ctx, cancel := context.WithTimeout(context.Background(), 50*time.Millisecond)
		defer cancel()
		if spooler != nil {
			spooler.Drain(ctx)
			defer spooler.Close()
		}
		_ = g.Pool.Close(ctx)
		publisher.Close()
	})

	checker := msgcheck.New(changed(options.Checks, msgcheck.Config{
		Client: client, Routes: g.Routes, Strict: func(string, bool) bool { return false }, Refresh: 30 * time.Second, MaxTopics: 100, Logger: logger,
	}))
	t.Cleanup(checker.Close)

	admin := &handlers.Caller{Admin: true}
	config := handlers.Config{
		Pool:          g.Pool,
		Publisher:     publisher,
		Routes:        g.Routes,
		Ready:         client.Ping,
		OpenAPI:       mqgateway.OpenAPI(),
		ValidateTopic: rocketmq.ValidateTopic,
		Recall:        backend.RecallBy(client, g.Routes),
		CheckMessage:  checker.Check,
		Identify:      func(handlers.Credentials) *handlers.Caller { return admin },
	}
	if options.Spool != nil {
		spooler = start(t, spool.Open, options.Spool, spool.Config{
			Dir: spoolDir, MaxBytes: 1 << 30, MaxTopics: 100, Next: publisher, Pool: g.Pool, Routes: g.Routes, Check: checker.Check,
			OnUnknown: func(producerpool.Report) {}, OnDead: func(producerpool.Report) {}, Logger: logger,
		})
		config.Publisher, config.Spool = spooler, spooler.Describe
	}
	if options.Transactions != nil {
		coordinator := transaction.New(changed(options.Transactions, transaction.Config{
			Next: config.Publisher, Broker: client, Pool: g.Pool, Routes: g.Routes, Redis: routes.Redis, Fleet: routes.Fleet, Group: "shop", Window: time.Hour,
			OnState: func(string, api.State, string) {}, OnAnswer: func(transaction.Decision) {}, Logger: logger,
		}))
		t.Cleanup(coordinator.Close)
		config.Publisher = coordinator
		config.Transactions = &handlers.Transactions{Commit: coordinator.Commit, Rollback: coordinator.Rollback, State: coordinator.State}
	}
	g.Handler = start(t, handlers.New, options.Handlers, config)
	server := httptest.NewServer(g.Handler)
	t.Cleanup(server.Close)
	g.Address, g.client = server.Listener.Addr().String(), server.Client()
	return g
}

func (g *Gateway) startRoutes(source routecache.Source, options Options) routecache.Config {
	g.t.Helper()
	config := routecache.Config{
		Source: source,
		Topic: func(string) routecache.TopicConfig {
			return routecache.TopicConfig{AutoCreate: true, KeyHold: 5 * time.Minute}
		},
	}
	if options.Redis != nil {
		config.Fleet = "test"
		config.Redis = redis.NewClient(&redis.Options{
			Addr:                  options.Redis.Addr(),
			ContextTimeoutEnabled: true,
			MaxRetries:            -1,
			DialerRetries:         1,
		})
	}
	g.Routes = start(g.t, routecache.New, options.Routes, config)
	g.t.Cleanup(func() {
		if config.Redis != nil {
			config.Redis.Close() // first, which ends the cache's blocking read
		}
		g.Routes.Close()
	})
	return config
}

func start[Config, Part any](t testing.TB, construct func(Config) (Part, error), change func(*Config), config Config) Part {
	t.Helper()
	part, err := construct(changed(change, config))
	if err != nil {
		t.Fatal(err)
	}
	return part
}

func changed[Config any](change func(*Config), config Config) Config {
	if change != nil {
		change(&config)
	}
	return config
}
