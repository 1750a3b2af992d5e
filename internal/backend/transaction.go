package backend

import (
	"context"
	"errors"
	"time"

	"mqgateway/producerpool"
	"mqgateway/routecache"
)

// A Transactor can store half messages, which no consumer sees until they are committed. Send stores
// one for a Message with a Transaction. The broker keeps no decision: each Commit stores another copy.
type Transactor interface {
	Finder
	// TransactionalID returns the id of a transaction's message.
	TransactionalID(topic, transaction string) string
	// Commit makes one attempt. Its outcome is that of the copy which consumers see.
	Commit(ctx context.Context, broker routecache.Broker, half Half) producerpool.Verdict
	// Rollback ends the broker's checks of this half message. It takes no copy back, and a Commit may still follow.
	Rollback(ctx context.Context, broker routecache.Broker, half Half) error
	// Listen passes on the brokers' checks until ctx ends. onCheck must not block, and may be called until Close.
	Listen(ctx context.Context, onCheck func(Check))
}

// CodeHalfMissing is the cause of a Commit whose broker does not have the half message.
const CodeHalfMissing producerpool.Code = "half_missing"

// A Half names one half message at its broker.
type Half struct {
	Topic, ID string
	// Handle is that of the Result or the Check. It stays valid across processes and releases.
	Handle string
}

// A Check is a broker's question about a half message. It does not prove that the message is undecided.
type Check struct {
	Half
	Broker, Transaction string
	// Count is how often the broker has asked, from 1.
	Count int
	// SentAt is by the sender's clock.
	SentAt  time.Time
	Payload []byte
}

// A Recaller can withdraw a delayed message.
type Recaller interface {
	// Recall takes the Handle of a Result. Nil proves only that a broker has the request. An error is a *producerpool.Error.
	Recall(ctx context.Context, topic string, route routecache.Route, handle string) error
}

// RecallBy returns a Recall that finds the route by itself.
func RecallBy(recaller Recaller, routes *routecache.Cache) func(ctx context.Context, topic, handle string) error {
	return func(ctx context.Context, topic, handle string) error {
		snapshot, err := RouteOf(ctx, routes, topic)
		if err != nil {
			return err
		}
		return recaller.Recall(ctx, topic, snapshot.Route, handle)
	}
}

// RouteOf is for a request about a message that has been sent. It creates no topic, but knows one that a send has just created.
func RouteOf(ctx context.Context, routes *routecache.Cache, topic string) (*routecache.Snapshot, error) {
	if snapshot := routes.Current(topic); snapshot != nil && len(snapshot.Route.Brokers) > 0 {
		return snapshot, nil
	}
	return routes.Find(ctx, topic)
}

// ErrNoLookup is wrapped by an error of Find that no repeat will fix: the broker does not allow look-ups, or has no index.
var ErrNoLookup = errors.New("the broker does not look messages up")
