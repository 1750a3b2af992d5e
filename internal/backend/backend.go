// Package backend says what the gateway needs from the client of a message broker. Each kind of
// broker has a package below this one, and only package app chooses between them.
package backend

import (
	"context"
	"fmt"
	"time"

	"mqgateway/producerpool"
	"mqgateway/routecache"
)

// A Client talks to one cluster, and is safe for concurrent use. It may also be a Finder, a Checker,
// a Transactor and a Recaller.
type Client interface {
	routecache.Source
	producerpool.Backend

	// Name is the kind of broker, such as "RocketMQ".
	Name() string
	// RouteServer is what its users call a server that gives routes, such as "NameServer".
	RouteServer() string
	// ValidateTopic refuses a name that cannot be published to. An error is a *producerpool.Error.
	ValidateTopic(name string) error
	// Ping returns nil if a server that gives routes answers.
	Ping(ctx context.Context) error
	// NameServers and BrokerState report what the client last saw. They cause no traffic.
	NameServers() []Server
	BrokerState(routecache.Broker) Server
	// Diagnose reports whether the gateway could publish. It stores nothing and creates no topic.
	// The topic's name may be empty.
	Diagnose(ctx context.Context, topic Topic, report func(...Finding))

	// Holders returns the brokers that have the topic, sorted by name. It waits up to maxWait for a new topic to
	// reach every broker. It never creates the topic: the error for a missing one wraps routecache.ErrNotFound.
	Holders(ctx context.Context, topic string, maxWait time.Duration) ([]Holder, error)
	// NewCursor does no I/O.
	NewCursor(CursorConfig) Cursor

	// Close ends all requests and connections. It may be called more than once.
	Close()
}

// A Finder can look up stored messages. Without it `gateway find` fails, and an idempotency key
// with an unknown outcome stays unknown.
type Finder interface {
	// Find returns one broker's matches, oldest first. With an error, there may be more than it returns.
	Find(ctx context.Context, broker routecache.Broker, q Query) ([]StoredMessage, error)
	// ParallelFinds is how many calls of Find one request should make at once at each broker.
	ParallelFinds() int
	// IndexLag is how long Find may miss a stored message at these brokers, if that is more than a moment.
	IndexLag(ctx context.Context, topic string, route routecache.Route) (time.Duration, error)
	// LongestDelay is how long Find may miss the message because it is not due. It can grow
	// when the client learns more of the brokers' settings.
	LongestDelay(m *producerpool.Message) time.Duration
}

// SettleTime is how long Find must miss a message before that counts as not stored. A broker that was
// frozen may answer a query before it reads the request that stores the message, and it indexes that later still.
const SettleTime = 2 * time.Second

// ClockSlack is how far before its first attempt a message is looked for, since a broker's clock may be behind.
// A derived id is used again after the window, and the earlier message with that id must not match.
func ClockSlack(window time.Duration) time.Duration { return min(5*time.Minute, window/2) }

// A Checker knows rules that Encode does not apply, because they need a broker's answer or are
// only warnings. Errors are *producerpool.Error.
type Checker interface {
	// HasUnusualDelay reports whether a broker with default settings would refuse the message's delay.
	HasUnusualDelay(m *producerpool.Message) bool
	// CheckDelay asks one of the route's brokers whether it would accept the message's delay.
	CheckDelay(ctx context.Context, topic string, route routecache.Route, m *producerpool.Message) error
	// TagFault says why no consumer's filter can match the tag, or is nil.
	TagFault(tag string) *producerpool.Error
	// TopicType asks one of the route's brokers which messages the topic is meant for.
	TopicType(ctx context.Context, topic string, route routecache.Route) (TopicType, error)
}

// A TopicType says why a topic's consumers cannot use a plain, a keyed, a delayed or a half message.
// A nil field means that they can.
type TopicType struct {
	Plain, Keyed, Delayed, Half *producerpool.Error
	// Hidden says why the broker answered without the type.
	Hidden error
}

// A Topic is a topic's name with the gateway's settings for it.
type Topic struct {
	Name        string
	KeyProperty string
	AutoCreate  bool
}

// WithTimeout limits a request to a server. The context's cause tells the user how long that was.
func WithTimeout(ctx context.Context, timeout time.Duration) (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(ctx, timeout, fmt.Errorf("no reply within %v", timeout))
}
