// Package simtest runs sidecars, an embedded cluster and Redis on an in-memory network in fake time.
// Everything speaks its real wire protocol, yet minutes pass in milliseconds.
package simtest

import (
	"bytes"
	"context"
	"log/slog"
	"net"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"mqgateway/api"
	"mqgateway/internal/backend/rocketmq"
	"mqgateway/internal/idempotency"
	"mqgateway/internal/redisconn"
	"mqgateway/internal/spool"
	"mqgateway/internal/testkit/memnet"
	"mqgateway/internal/testkit/testcluster"
	"mqgateway/internal/transaction"
	"mqgateway/producerpool"
	"mqgateway/routecache"
)

// Fleet is the name under which every sidecar of a World shares Redis.
const Fleet = "test"

// Group is the producer group of every sidecar's transactions.
const Group = "shop"

// A World is one cluster and one Redis.
type World struct {
	*testcluster.Cluster
	Redis   *Redis
	Network *memnet.Network
	t       *testing.T
}

// Run calls test in a synctest bubble, and stops everything afterwards.
func Run(t *testing.T, config testcluster.Config, test func(*testing.T, *World)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		network := memnet.New()
		config.Network = network
		test(t, &World{Cluster: testcluster.ForTest(t, config), Redis: startRedis(t, network), Network: network, t: t})
	})
}

// Pass lets fake time pass, and everything settle.
func (*World) Pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

// Options are a sidecar's settings. The zero value is the default one, with Redis.
type Options struct {
	NoRedis      bool
	NoAutoCreate bool
	Refresh      time.Duration
	// KeyHold is 5 min if nil.
	KeyHold         *time.Duration
	MaxTopics       int
	MaxPendingBytes int64
	Topic           func(*producerpool.TopicConfig)
	Client          func(*rocketmq.Config)
	Idempotency     func(*idempotency.Config)
	// Spool, if set, puts a spool in front. It must set the Dir.
	Spool func(*spool.Config)
	// Transactions, if set, puts a coordinator in front. It must set Ask.
	Transactions func(*transaction.Config)
	// RedisDial replaces the way to Redis, so that one sidecar can be cut off.
	RedisDial func(ctx context.Context, network, address string) (net.Conn, error)
}

// A Sidecar is a gateway without its HTTP side.
type Sidecar struct {
	Routes       *routecache.Cache
	Pool         *producerpool.Pool
	Publisher    *idempotency.Publisher
	Spool        *spool.Spool
	Transactions *transaction.Coordinator
	Client       *rocketmq.Client
	Redis        *redisconn.Conn

	t     *testing.T
	first spool.Stage
	stop  func()

	mu             sync.Mutex
	log            bytes.Buffer
	clean, unclean int
	lost           int
}

// Sidecar starts one, which stops with the test.
func (w *World) Sidecar(o Options) *Sidecar {
	w.t.Helper()
	s := &Sidecar{t: w.t}
	logger := slog.New(slog.NewTextHandler(logWriter{s}, nil))

	clientConfig := rocketmq.Config{NameServers: w.NameServerAddresses(), ProducerGroup: "gateway", TransactionGroup: Group, Dial: w.Network.Dial, Logger: logger}
	if o.Client != nil {
		o.Client(&clientConfig)
	}
	s.Client = must(rocketmq.New(clientConfig))(w.t)

	routeSettings := routecache.TopicConfig{AutoCreate: !o.NoAutoCreate, KeyHold: 5 * time.Minute}
	if o.KeyHold != nil {
		routeSettings.KeyHold = *o.KeyHold
	}
	routes := routecache.Config{
		Source: s.Client, Fleet: Fleet, Refresh: o.Refresh, MaxTopics: o.MaxTopics, Logger: logger,
		Topic: func(string) routecache.TopicConfig { return routeSettings },
	}
	if !o.NoRedis {
		config := redisconn.Config{Target: must(redisconn.ParseURL("redis://" + w.Redis.Address))(w.t), Fleet: Fleet, Dial: o.RedisDial, Logger: logger}
		if config.Dial == nil {
			config.Dial = w.Network.Dial
		}
		s.Redis = must(redisconn.Open(config))(w.t)
		routes.Redis = s.Redis.Client()
	}
	s.Routes = must(routecache.New(routes))(w.t)

	settings := producerpool.DefaultTopicConfig()
	if o.Topic != nil {
		o.Topic(&settings)
	}
	s.Pool = must(producerpool.New(producerpool.Config{
		Routes: s.Routes, Backend: s.Client, MaxPendingBytes: o.MaxPendingBytes, Logger: logger,
		Topic:     func(string) *producerpool.TopicConfig { return &settings },
		OnSettled: s.settled, OnCutover: s.cutOver,
	}))(w.t)

	keys := idempotency.Config{
		Next: s.Pool, Pool: s.Pool, Routes: s.Routes, Finder: s.Client, Redis: routes.Redis, Fleet: Fleet,
		Window: func(string) time.Duration { return 10 * time.Minute }, OnFailed: func(producerpool.Report) {}, Logger: logger,
	}
	if o.Idempotency != nil {
		o.Idempotency(&keys)
	}
	s.Publisher = idempotency.New(keys)
	s.first = s.Publisher
	if o.Spool != nil {
		s.openSpool(o.Spool, logger)
	}
	if o.Transactions != nil {
		config := transaction.Config{
			Next: s.first, Broker: s.Client, Pool: s.Pool, Routes: s.Routes, Redis: routes.Redis, Fleet: Fleet, Group: clientConfig.TransactionGroup, Window: 30 * time.Minute,
			OnState: func(string, api.State, string) {}, OnAnswer: func(transaction.Decision) {}, Logger: logger,
		}
		o.Transactions(&config)
		s.Transactions = transaction.New(config)
		s.first = s.Transactions
	}

	s.stop = sync.OnceFunc(func() {
		ended, cancel := context.WithCancel(context.Background())
		cancel()
		if s.Spool != nil {
			s.Spool.Drain(ended)
		}
		_ = s.Pool.Close(ended) // A test may end with messages pending.
		if s.Spool != nil {
			s.Spool.Close()
		}
		if s.Transactions != nil {
			s.Transactions.Close()
		}
		s.Publisher.Close()
		if s.Redis != nil {
			_ = s.Redis.Close() // So may one with Redis down.
		}
		s.Routes.Close()
		s.Client.Close()
	})
	w.t.Cleanup(func() {
		s.stop()
		if w.t.Failed() {
			w.t.Logf("a sidecar's log:\n%s", s.Log())
		}
	})
	return s
}

func (s *Sidecar) openSpool(change func(*spool.Config), logger *slog.Logger) {
	config := spool.Config{
		Owner: spool.Owner{Broker: s.Client.Name()}, MaxBytes: 1 << 30, MaxTopics: 100, Next: s.Publisher, Pool: s.Pool, Routes: s.Routes,
		Check:     func(context.Context, string, *producerpool.Message, time.Time) error { return nil },
		OnUnknown: func(producerpool.Report) {}, OnDead: func(producerpool.Report) {}, Logger: logger,
	}
	change(&config)
	s.Spool = must(spool.Open(config))(s.t)
	s.first = s.Spool
}

// Stop ends the sidecar without a drain.
func (s *Sidecar) Stop() { s.stop() }

// Publish returns a result for each message. A refused request gives each the refusal.
func (s *Sidecar) Publish(request *producerpool.Request) []producerpool.Result {
	results, err := s.first.Publish(context.Background(), request)
	if err != nil {
		results = make([]producerpool.Result, len(request.Messages))
		for i := range results {
			results[i] = producerpool.Result{
				Outcome: producerpool.NotStored, ID: request.Messages[i].ID(), Err: producerpool.RouteError(err),
			}
		}
	}
	return results
}

// Send publishes one message, with a payload of its own if it has none.
func (s *Sidecar) Send(topic string, m producerpool.Message) producerpool.Result {
	if m.Payload == nil {
		m.Payload = []byte("payload")
	}
	return s.Publish(&producerpool.Request{Topic: topic, Messages: []producerpool.Message{m}})[0]
}

// Store is Send for a message that must be stored. An empty key means none.
func (s *Sidecar) Store(topic, key string) producerpool.Result {
	s.t.Helper()
	result := s.Send(topic, producerpool.Message{Key: key})
	if result.Outcome != producerpool.Stored {
		s.t.Fatalf("a message with the key %q to %s is %v: %s: %v", key, topic, result.Outcome, result.Err.Code, result.Err)
	}
	return result
}

// Log returns what the sidecar has logged. Like Cutovers and Lost, it first lets everything
// settle, because a reply can overtake what another goroutine reports.
func (s *Sidecar) Log() string {
	synctest.Wait()
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.log.String()
}

// Logged reports whether one line of the log holds all of the fragments.
func (s *Sidecar) Logged(fragments ...string) bool {
lines:
	for line := range strings.Lines(s.Log()) {
		for _, fragment := range fragments {
			if !strings.Contains(line, fragment) {
				continue lines
			}
		}
		return true
	}
	return false
}

// Cutovers counts the changes of layout that the sidecar has reported.
func (s *Sidecar) Cutovers() (clean, unclean int) {
	synctest.Wait()
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.clean, s.unclean
}

// Lost counts the queued messages that the sidecar has reported as lost.
func (s *Sidecar) Lost() int {
	synctest.Wait()
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.lost
}

func (s *Sidecar) settled(report producerpool.Report) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.lost += report.Lost
}

func (s *Sidecar) cutOver(c producerpool.Cutover) {
	s.Pool.Stats() // This would hang under the topic's mutex.
	s.mu.Lock()
	defer s.mu.Unlock()
	if c.Clean {
		s.clean++
	} else {
		s.unclean++
	}
}

type logWriter struct{ sidecar *Sidecar }

func (w logWriter) Write(line []byte) (int, error) {
	w.sidecar.mu.Lock()
	defer w.sidecar.mu.Unlock()
	return w.sidecar.log.Write(line)
}

func must[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}
