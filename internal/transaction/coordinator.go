// Package transaction publishes a message if and only if the application commits. It is a stage of the
// pipeline, and knows no particular broker.
//
// A broker stores another copy for each commit. So every transaction has one record, shared through
// Redis, and only the holder of that record's lease sends a commit. If an earlier commit may have
// been stored, the holder looks for the message first.
package transaction

import (
	"cmp"
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"
	"golang.org/x/time/rate"

	"mqgateway/api"
	"mqgateway/internal/backend"
	"mqgateway/producerpool"
	"mqgateway/routecache"
)

const defaultMaxRecords = 50_000

// A Stage is the next step on a message's way to the broker.
type Stage interface {
	Publish(ctx context.Context, request *producerpool.Request) ([]producerpool.Result, error)
}

// A Question asks the application what became of a transaction. Checks counts the questions, from 1.
type Question struct {
	Topic       string `json:"topic"`
	Transaction string `json:"transaction"`
	ID          string `json:"id"`
	Checks      int    `json:"checks"`
}

// A Decision is the application's answer.
type Decision string

// The decisions.
const (
	Commit   Decision = "commit"
	Rollback Decision = "rollback"
	Unknown  Decision = "unknown"
)

// Who decided a transaction.
const (
	ByCaller = "caller"
	ByCheck  = "check"
)

// Config holds a Coordinator's settings. Only Redis and MaxRecords are optional.
type Config struct {
	// Next gets the half messages, and all requests that belong to no transaction.
	Next   Stage
	Broker backend.Transactor
	// Pool gives the topics' settings.
	Pool   *producerpool.Pool
	Routes *routecache.Cache
	// Redis shares the records with the rest of the Fleet. It must bound its own waits.
	Redis redis.UniversalClient
	Fleet string
	// Group names the application. Only its own sidecars ask about its transactions.
	Group string
	// Window is how long a decision is remembered.
	Window time.Duration
	// Ask must bound its own wait. An error counts as Unknown.
	Ask func(context.Context, Question) (Decision, error)
	// MaxRecords bounds the records in this process's memory. The default is 50,000.
	MaxRecords int
	// OnState is told when this process has brought a transaction to a state, and OnAnswer of each Ask. They must not block.
	OnState  func(topic string, state api.State, by string)
	OnAnswer func(Decision)
	Logger   *slog.Logger
}

// A Coordinator is a Stage that prepares the messages of transactions, and sees to their end. It is safe for concurrent use.
type Coordinator struct {
	config Config
	store  *store

	// waiting ends with CancelWaits, and running with Close.
	waiting, running         context.Context
	stopWaiting, stopRunning context.CancelFunc
	workers                  sync.WaitGroup

	checks   chan check
	due      *dueQueue
	logLines *rate.Limiter
}

// New starts a Coordinator, which listens for the brokers' checks at once.
func New(config Config) *Coordinator {
	const linesPerSecond, burst = 10, 100
	config.MaxRecords = cmp.Or(config.MaxRecords, defaultMaxRecords)
	c := &Coordinator{config: config, checks: make(chan check, maxWaitingChecks), due: newDueQueue(), logLines: rate.NewLimiter(linesPerSecond, burst)}
	c.store = newStore(config)
	c.running, c.stopRunning = context.WithCancel(context.Background())
	c.waiting, c.stopWaiting = context.WithCancel(c.running)
	c.workers.Go(func() { config.Broker.Listen(c.waiting, c.queueCheck) })
	c.workers.Go(c.sweep)
	consume(c, parallelChecks, c.checks, c.noteCheck)
	consume(c, parallelTurns, c.due.keys, c.takeTurn)
	return c
}

// CancelWaits ends the work in the background, and the callers' waits for a retry. A commit that has been sent still gets its reply.
func (c *Coordinator) CancelWaits() { c.stopWaiting() }

// Close gives Redis the records that it lacks. Call it once, before closing Redis.
func (c *Coordinator) Close() {
	const grace = 2 * time.Second
	c.stopWaiting()
	defer c.stopRunning()
	defer time.AfterFunc(grace, c.stopRunning).Stop()
	c.workers.Wait()
	c.store.shareChanges(c.running)
	if left := c.store.table.irreplaceable(); left > 0 {
		c.config.Logger.Warn("stopping with open transactions that only this process knows; they now depend on the brokers' checks", "transactions", left)
	}
	if left := len(c.store.table.collect(func(e *entry) bool { return e.unshared && e.record.finished() })); left > 0 {
		c.config.Logger.Warn("stopping with decisions that Redis does not have; other sidecars will look their messages up", "transactions", left)
	}
}

// log drops lines beyond a rate.
func (c *Coordinator) log(level slog.Level, k key, message string, args ...any) {
	if c.logLines.Allow() {
		c.config.Logger.Log(context.Background(), level, message, append([]any{"topic", k.topic, "transaction", k.id}, args...)...)
	}
}

func (c *Coordinator) messageID(k key) string { return c.config.Broker.TransactionalID(k.topic, k.id) }

// locate returns the broker's present master.
func (c *Coordinator) locate(ctx context.Context, topic, name string) (routecache.Broker, *producerpool.Error) {
	snapshot, err := backend.RouteOf(ctx, c.config.Routes, topic)
	if err != nil {
		return routecache.Broker{}, producerpool.RouteError(err)
	}
	broker, live := snapshot.Route.Broker(name)
	if !live {
		c.config.Routes.Hint(topic)
		return broker, &producerpool.Error{Code: producerpool.CodePartitionUnavailable, Detail: name + " has no master for the topic"}
	}
	return broker, nil
}
