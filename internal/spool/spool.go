// Package spool keeps messages on disk until a broker has them. It is a stage of the pipeline, and
// knows no particular broker.
//
// Each topic has a log of checksummed records in segment files, and a cursor that says which are
// delivered. One goroutine appends and syncs what has arrived, while another delivers in order.
// Both run only while the topic has work.
package spool

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"mqgateway/internal/wait"
	"mqgateway/producerpool"
	"mqgateway/routecache"
)

const (
	// These bound the open files, and the threads that wait for the disk.
	parallelWrites, parallelReads = 16, 8
	// troubleLasts is how long a failed write counts as a sign that space is short.
	troubleLasts = 2 * time.Second
)

// A Stage is the next step on a message's way to the broker.
type Stage interface {
	Publish(ctx context.Context, request *producerpool.Request) ([]producerpool.Result, error)
}

// Config holds a Spool's settings. All are required.
type Config struct {
	// No other process may change Dir; see Path.Lock.
	Dir       Dir
	Owner     Owner
	MaxBytes  int64
	MaxTopics int

	// Next gets the spool's deliveries, and the requests that are not spooled.
	Next Stage
	// Pool gives the topics' settings, and prepares messages.
	Pool   *producerpool.Pool
	Routes *routecache.Cache
	// Check is made again at delivery, because it may have lacked a server at acceptance.
	Check func(ctx context.Context, topic string, m *producerpool.Message, deadline time.Time) error
	// OnUnknown gets the messages whose write had no clear outcome, and OnDead the dead letters. They must not block.
	OnUnknown, OnDead func(producerpool.Report)
	Logger            *slog.Logger
}

// A Spool is a Stage that writes requests with Spool set to disk. It is safe for concurrent use.
type Spool struct {
	config Config
	store  store

	// accepting ends when Drain begins, and running when it ends.
	accepting, running         context.Context
	stopAccepting, stopRunning context.CancelFunc
	workers                    sync.WaitGroup

	writeSlots, readSlots, turns chan struct{}
	memory                       memory

	// delivering counts the queues that have a delivery running.
	delivering atomic.Int64
	damaged    atomic.Int64
	logLines   *rate.Limiter

	// mu also guards the fields of each queue. No I/O happens under it.
	mu     sync.Mutex
	queues map[string]*queue
	// troubleAt is when a write last failed.
	troubleAt time.Time
}

// A queue is a topic's log with the state of its two goroutines.
type queue struct {
	*topicLog
	// appended wakes the delivery.
	appended chan struct{}

	// waiting are the writes that no append has taken yet.
	waiting             []*write
	writing, delivering bool
	shown               shown
	// advanced is closed when shown.next grows. It is nil while nobody waits for that.
	advanced chan struct{}
}

// Open recovers the directory, and starts to deliver what it holds. It reads only the end of each topic.
func Open(config Config) (*Spool, error) {
	const linesPerSecond, burst = 10, 100
	s := &Spool{
		config: config, queues: map[string]*queue{}, logLines: rate.NewLimiter(linesPerSecond, burst),
		writeSlots: make(chan struct{}, parallelWrites), readSlots: make(chan struct{}, parallelReads),
		turns: make(chan struct{}, parallelRounds), memory: newMemory(config.Pool.Stats().MaxPendingBytes / 4),
	}
	s.store = store{dir: config.Dir, maxBytes: config.MaxBytes, onDamage: s.reportDamage}
	logs, err := s.recover()
	if err != nil {
		return nil, err
	}
	s.accepting, s.stopAccepting = context.WithCancel(context.Background())
	s.running, s.stopRunning = context.WithCancel(context.Background())

	s.mu.Lock()
	defer s.mu.Unlock()
	var backlog uint64
	for _, l := range logs {
		backlog += l.left()
		s.startDelivery(s.addQueue(l))
	}
	if backlog > 0 {
		config.Logger.Info("the spool has messages from an earlier run, and will deliver them", "messages", backlog, "spool_dir", config.Dir.String())
	}
	return s, nil
}

func (s *Spool) recover() ([]*topicLog, error) {
	files, err := s.store.list()
	if err != nil {
		return nil, err
	}
	named, err := claim(s.config.Dir, s.config.Owner)
	if err != nil {
		return nil, err
	}
	if !named && len(files) > 0 {
		s.reportDamage("", 1, fmt.Sprintf("%s is missing or damaged, so the messages are taken to be for %v", ownerName, s.config.Owner))
	}
	s.store.used.Add(int64(len(s.config.Owner.encode())))
	return s.store.load(files)
}

// addQueue needs mu.
func (s *Spool) addQueue(l *topicLog) *queue {
	q := &queue{topicLog: l, appended: make(chan struct{}, 1)}
	q.shown = shown{next: l.state.next, ahead: l.state.ahead(), deadLetters: l.deadLetters(), movedAt: time.Now()}
	s.queues[l.topic] = q
	s.store.topics.Store(int64(len(s.queues)))
	return q
}

// Publish writes a request with Spool set to disk, and passes any other on. Keyed messages that are
// not spooled first wait for what their topic has spooled.
func (s *Spool) Publish(ctx context.Context, request *producerpool.Request) ([]producerpool.Result, error) {
	switch {
	case len(request.Messages) == 0:
		return nil, nil
	case s.accepting.Err() != nil:
		return nil, shuttingDown()
	case request.Spool:
		return s.accept(ctx, request)
	}
	if err := s.awaitBacklog(request); err != nil {
		return nil, err
	}
	return s.config.Next.Publish(ctx, request)
}

// Drain refuses all further requests, and delivers until the spool is empty, delivery is stuck, or ctx ends.
// Sends that are then under way end with the Pool, so close that next.
func (s *Spool) Drain(ctx context.Context) {
	const poll = 5 * time.Millisecond
	s.mu.Lock()
	s.stopAccepting() // Under mu, so that no goroutine starts afterwards.
	s.mu.Unlock()
	for s.delivering.Load() > 0 && ctx.Err() == nil {
		_ = wait.For(ctx, poll)
	}
	s.stopRunning()
}

// Close waits for the spool's goroutines, and logs what stays on disk.
func (s *Spool) Close() {
	ended, end := context.WithCancel(context.Background())
	end()
	s.Drain(ended)
	s.workers.Wait()
	if messages, topics := s.Stats().Backlog(); messages > 0 {
		s.config.Logger.Warn("messages stay in the spool; a gateway on this directory delivers them, and so does `gateway spool drain`",
			"messages", messages, "topics", topics, "spool_dir", s.config.Dir.String())
	}
}

// HasRoom reports whether a small message would probably be accepted.
func (s *Spool) HasRoom() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return time.Since(s.troubleAt) > troubleLasts && s.store.maxBytes-s.store.used.Load() > 2*cursorBytes
}

// useDisk runs a delivery's I/O.
func (s *Spool) useDisk(work func()) {
	s.readSlots <- struct{}{}
	defer func() { <-s.readSlots }()
	work()
}

func (s *Spool) reportDamage(topic string, count uint64, what string) {
	s.damaged.Add(int64(count))
	s.log(slog.LevelError, "the spool is damaged: "+what, "topic", topic, "count", count)
}

// log drops lines beyond a rate. The metrics count all that they report.
func (s *Spool) log(level slog.Level, message string, args ...any) {
	if s.logLines.Allow() {
		s.config.Logger.Log(context.Background(), level, message, args...)
	}
}
