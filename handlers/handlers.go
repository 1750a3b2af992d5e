// Package handlers is the gateway's HTTP interface: requests in, producerpool messages out,
// and their results back. openapi.yaml describes it.
package handlers

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-chi/chi/v5"
	"go.opentelemetry.io/otel/trace"

	"mqgateway/api"
	"mqgateway/internal/publish"
	"mqgateway/producerpool"
	"mqgateway/routecache"
)

// Config holds the handlers' settings. Pool and Routes are required.
type Config struct {
	Pool   *producerpool.Pool
	Routes *routecache.Cache
	// Publisher stands between the handlers and the Pool, and must suppress the repeats of an
	// idempotency key. Without one, such keys are refused.
	Publisher Publisher
	// Spool describes a topic's part of the spool. With it, Publisher must take requests with Spool set.
	// Without it, ack=spooled is refused.
	Spool func(topic string) api.Spool
	// Transactions, if set, needs a Publisher that takes messages with a Transaction. Without it, they are refused.
	Transactions *Transactions
	// Recall withdraws a delayed message by the Handle of its Result. With nil, the broker cannot.
	Recall func(ctx context.Context, topic, handle string) error
	// Ack gives a topic's default for the option ack. With nil that is "stored".
	Ack func(topic string) api.Ack
	// Defaults gives a topic's present Defaults, or nil if it has none.
	Defaults func(topic string) *Defaults
	// Ready answers /readyz; nil is always ready. A *producerpool.Error keeps its code,
	// and any other error is reported as nameserver_unreachable.
	Ready func(context.Context) error
	// Drained is closed once the Pool has been. It ends the streams that are waiting for input.
	Drained <-chan struct{}
	// Connections counts the server's open connections, so that connections can be closed under overload. It may be nil.
	Connections func() int
	// Go starts a goroutine that may outlast its request, and that the server's owner waits for at shutdown.
	// With it, a cancelled HTTP/2 stream frees its slot at once; with nil, when its messages have their results.
	Go func(func())
	// OpenAPI is served as /openapi.yaml, unless it is empty.
	OpenAPI []byte
	// ValidateTopic applies the broker's rules for names, before anything is looked up.
	ValidateTopic func(topic string) error
	// CheckMessage may refuse a message that has been prepared, and may wait for brokers until the deadline.
	// A message without a payload stands for the defaults of a batch or stream. An error is a *producerpool.Error.
	CheckMessage func(ctx context.Context, topic string, m *producerpool.Message, deadline time.Time) error
	// Identify returns the caller, or nil to refuse the request. It is asked for each request,
	// and again while a stream lasts. By default every request gets the zero Caller.
	Identify func(Credentials) *Caller
	// MessagingSystem names the kind of broker in spans. The default is "rocketmq".
	MessagingSystem string
	// TracerProvider records a span for each send. With nil there are no spans,
	// and the caller's trace context is passed on as it came.
	TracerProvider trace.TracerProvider
	// OnProblem is called for each publishing request that fails, and for each message that is skipped. It must not block.
	OnProblem func(Report)
	// OnMessages counts a Caller's messages by what it was told: "stored", "queued", "spooled", "prepared",
	// "diverted", "not_stored" or "unknown". It must not block.
	OnMessages func(caller, outcome string, count int)
	// Logger gets failures, at a bounded rate, and never a payload. By default nothing is logged.
	Logger *slog.Logger
}

// A Report describes one problem with publishing.
type Report struct {
	// Topic is the caller's own text, or "" if that is no valid name.
	Topic string
	// Problem must be neither changed nor kept.
	Problem *api.Problem
	// Refused counts the messages that it kept from the Pool, and that no other Report counts.
	// The Pool's OnSettled reports those that were admitted.
	Refused int
}

// Validate reports the first setting that cannot work.
func (c Config) Validate() error {
	switch {
	case c.Pool == nil:
		return errors.New("handlers: a Pool is required")
	case c.Routes == nil:
		return errors.New("handlers: Routes is required")
	case c.Transactions != nil && (c.Publisher == nil || c.Transactions.Commit == nil || c.Transactions.Rollback == nil || c.Transactions.State == nil):
		return errors.New("handlers: Transactions needs all of its functions, and a Publisher")
	}
	return nil
}

func (c Config) withDefaults() Config {
	if c.Ready == nil {
		c.Ready = func(context.Context) error { return nil }
	}
	if c.Connections == nil {
		c.Connections = func() int { return 0 }
	}
	if c.ValidateTopic == nil {
		c.ValidateTopic = func(string) error { return nil }
	}
	if c.CheckMessage == nil {
		c.CheckMessage = func(context.Context, string, *producerpool.Message, time.Time) error { return nil }
	}
	if c.Identify == nil {
		anybody := &Caller{}
		c.Identify = func(Credentials) *Caller { return anybody }
	}
	if c.OnProblem == nil {
		c.OnProblem = func(Report) {}
	}
	if c.OnMessages == nil {
		c.OnMessages = func(string, string, int) {}
	}
	if c.Defaults == nil {
		c.Defaults = func(string) *Defaults { return nil }
	}
	if c.Logger == nil {
		c.Logger = slog.New(slog.DiscardHandler)
	}
	return c
}

// A Publisher does what Pool.Publish does. The messages that it is given have been prepared.
type Publisher interface {
	Publish(context.Context, *producerpool.Request) ([]producerpool.Result, error)
}

type server struct {
	Config
	router      *chi.Mux
	pipeline    *publish.Pipeline
	tracer      trace.Tracer // nil without a TracerProvider
	validator   *api.Validator
	crossOrigin *http.CrossOriginProtection
	failures    *failureLog
	// jsonType is the header value that all successful replies share.
	jsonType     []string
	exchanges    sync.Pool // of *exchange
	batchBuffers sync.Pool // of *batchBuffer

	maxPendingBytes int64
	// overBudget counts memory that could be neither reserved nor refused: large replies, and the bodies of cancelled streams.
	overBudget atomic.Int64
}

// New returns the handler of every route. It sets its own deadlines for reading bodies, so the
// http.Server needs neither ReadTimeout nor WriteTimeout.
func New(config Config) (http.Handler, error) {
	if err := config.Validate(); err != nil {
		return nil, err
	}
	config = config.withDefaults()
	s := &server{
		Config:          config,
		router:          chi.NewRouter(),
		validator:       api.NewValidator(),
		crossOrigin:     http.NewCrossOriginProtection(),
		failures:        newFailureLog(config.Logger),
		jsonType:        []string{"application/json"},
		maxPendingBytes: config.Pool.Stats().MaxPendingBytes,
	}
	s.pipeline = publish.New(publish.Config{
		Pool: config.Pool, Next: config.Publisher, Check: config.CheckMessage, Validator: s.validator, Drained: config.Drained,
		FetchRoute: func(ctx context.Context, topic string) *producerpool.Error {
			_, err := config.Routes.Get(ctx, topic)
			return producerpool.RouteError(err)
		},
	})
	if config.TracerProvider != nil {
		s.tracer = config.TracerProvider.Tracer("mqgateway/handlers")
	}
	s.addRoutes(s.router)
	return s, nil
}
