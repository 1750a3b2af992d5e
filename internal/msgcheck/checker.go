// Package msgcheck finds messages that a broker would store, but that consumers cannot use as meant: a tag
// that no filter matches, an incomplete CloudEvent, a message that does not fit its topic's type.
// It logs one warning for each topic and kind, or refuses the message if the topic is strict.
package msgcheck

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"mqgateway/internal/backend"
	"mqgateway/producerpool"
	"mqgateway/routecache"
)

// Config holds a Checker's settings. All are required.
type Config struct {
	// If Client is not a backend.Checker, only CloudEvents are checked.
	Client backend.Client
	Routes *routecache.Cache
	// Strict is told whether the message comes from a spool, which may have accepted it under other settings.
	Strict func(topic string, spooled bool) bool
	// Refresh is how long a topic's type is used before it is read again.
	Refresh time.Duration
	// MaxTopics bounds the topics that are remembered. Beyond it, warnings may repeat.
	MaxTopics int
	Logger    *slog.Logger
}

// A Checker is safe for concurrent use.
type Checker struct {
	config     Config
	rules      backend.Checker // or nil
	topics     sync.Map        // of *topic
	topicCount atomic.Int64
	warnings   *rate.Limiter

	// wanted queues the topics whose types are to be read in the background.
	wanted  chan request
	ctx     context.Context // ends with Close
	stop    context.CancelFunc
	running sync.WaitGroup
}

// A kind is a bit for one kind of warning.
type kind uint32

const (
	badTag kind = 1 << iota
	badEvent
	wrongType
	hiddenType
)

type topic struct {
	name   string
	warned atomic.Uint32 // of kinds
	// unchecked are the shapes of the messages that passed before the type was known.
	unchecked atomic.Uint32
	known     atomic.Pointer[knownType]
	queued    atomic.Bool
	// reading lets one goroutine read the type at a time.
	reading chan struct{}
}

// New starts a Checker.
func New(config Config) *Checker {
	const warningsPerSecond, burst, backlog = 10, 100, 1024
	c := &Checker{config: config, warnings: rate.NewLimiter(warningsPerSecond, burst), wanted: make(chan request, backlog)}
	c.rules, _ = config.Client.(backend.Checker)
	c.ctx, c.stop = context.WithCancel(context.Background())
	c.running.Go(c.readWantedTypes)
	return c
}

// Close ends the waits of Check, and waits for the Checker's goroutine. It may be called more than once.
func (c *Checker) Close() {
	c.stop()
	c.running.Wait()
}

// Check is handlers.Config.CheckMessage. It waits for brokers only for a delay that a stock broker
// would refuse, and for the first message to a strict topic.
func (c *Checker) Check(ctx context.Context, name string, m *producerpool.Message, deadline time.Time) error {
	t := c.topic(name)
	if c.rules == nil {
		return c.checkEvent(t, m)
	}
	if c.rules.HasUnusualDelay(m) {
		err := c.withRoute(ctx, name, deadline, func(ctx context.Context, route routecache.Route) error {
			return c.rules.CheckDelay(ctx, name, route, m)
		})
		if err != nil {
			return err
		}
	}
	if err := c.judge(t, m.FromSpool != nil, badTag, c.rules.TagFault(m.Tag)); err != nil || m.Payload == nil {
		return err
	}
	if err := c.checkEvent(t, m); err != nil {
		return err
	}
	return c.checkType(ctx, t, m, deadline)
}

func (c *Checker) checkEvent(t *topic, m *producerpool.Message) error {
	if m.Payload == nil || len(m.Properties) == 0 || t.hasWarned(badEvent) && !c.config.Strict(t.name, m.FromSpool != nil) {
		return nil
	}
	return c.judge(t, m.FromSpool != nil, badEvent, eventFault(m))
}

// withRoute does nothing for a topic that does not exist. The publish that follows reports that.
func (c *Checker) withRoute(ctx context.Context, name string, deadline time.Time, use func(context.Context, routecache.Route) error) error {
	ctx, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	defer context.AfterFunc(c.ctx, cancel)()
	snapshot, err := c.config.Routes.Get(ctx, name)
	if err == nil {
		err = use(ctx, snapshot.Route)
	}
	switch {
	case err == nil, errors.Is(err, routecache.ErrNotFound):
		return nil
	case c.ctx.Err() != nil:
		return producerpool.RouteError(routecache.ErrClosed)
	default:
		return producerpool.RouteError(err)
	}
}

const unusable = "consumers cannot use a message as it is meant; --strict refuses such messages"

// judge returns the fault if the topic is strict, and else logs it. The fault may be nil.
func (c *Checker) judge(t *topic, spooled bool, k kind, fault *producerpool.Error) error {
	switch {
	case fault == nil:
		return nil
	case c.config.Strict(t.name, spooled):
		return &producerpool.Error{Code: fault.Code, Field: fault.Field, Detail: fault.Detail + " (refused because of --strict)"}
	}
	c.warn(t, k, unusable, fault)
	return nil
}

func (c *Checker) warn(t *topic, k kind, message string, cause error) {
	if !t.hasWarned(k) && c.warnings.Allow() && kind(t.warned.Or(uint32(k)))&k == 0 {
		c.config.Logger.Warn(message, "topic", t.name, "cause", cause.Error())
	}
}

func (t *topic) hasWarned(k kind) bool { return kind(t.warned.Load())&k != 0 }

func (c *Checker) topic(name string) *topic {
	if known, ok := c.topics.Load(name); ok {
		return known.(*topic)
	}
	if c.topicCount.Add(1) > int64(c.config.MaxTopics) {
		c.forgetUnused()
	}
	name = strings.Clone(name) // It may be a slice of a large request.
	known, _ := c.topics.LoadOrStore(name, &topic{name: name, reading: make(chan struct{}, 1)})
	return known.(*topic)
}

// forgetUnused drops the topics that have no route. The route cache bounds the others.
func (c *Checker) forgetUnused() {
	c.topicCount.Store(0)
	for name := range c.topics.Range {
		if c.config.Routes.Peek(name.(string)) == nil {
			c.topics.Delete(name)
		}
	}
}
