package producerpool

import (
	"sync"
	"sync/atomic"
	"time"
)

const (
	// tickEvery is how often a topic with messages pending checks its route, and its requests in flight.
	tickEvery = 50 * time.Millisecond
	// stallAfter is how long a request goes unanswered before keyless messages avoid its broker.
	stallAfter = 500 * time.Millisecond
)

// A topic is the partitions of one name. One mutex guards them all, because the topic's limit,
// the routing of keyless messages and a cut-over each span partitions. No I/O happens under it.
type topic struct {
	pool  *Pool
	name  string
	share *share
	// checked has the settings for those who do not hold the mutex.
	checked atomic.Pointer[checkedSettings]

	mu       sync.Mutex
	settings *TopicConfig
	// removed is set once the pool has removed the topic. Nothing is admitted or started after that.
	removed bool
	// drained is set by Close, and closed when the last call has its results.
	drained chan struct{}

	placement

	calls byDeadline
	// waiters are the calls with unadmitted items, oldest first.
	waiters  []*call
	pending  int
	sequence uint64
	// finished are calls whose results are complete. unlock reports them and the cutovers.
	finished *call
	cutovers []Cutover

	producers int
	// spareGoroutine is set while a goroutine is ending an attempt. The next partition to start is handedOver to it.
	spareGoroutine bool
	handedOver     *partition

	timer  *time.Timer
	wakeAt time.Time
	counts TopicStats
}

func newTopic(pool *Pool, share *share) *topic {
	t := &topic{pool: pool, name: share.topic, share: share}
	t.brokers = map[string]*broker{}
	t.readSettings()
	return t
}

type checkedSettings struct {
	*TopicConfig
	// fault is set if they cannot work.
	fault *Error
}

// readSettings leaves it to the next tick to use any room that higher limits have made.
func (t *topic) readSettings() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if settings := t.pool.config.Topic(t.name); settings != t.settings {
		t.settings = settings
		t.checked.Store(&checkedSettings{settings, checkSettings(settings)})
	}
}

// unlock releases the mutex, and then wakes the callers whose results are complete.
func (t *topic) unlock() {
	c, cutovers := t.finished, t.cutovers
	t.finished, t.cutovers = nil, nil
	t.mu.Unlock()
	for _, cutover := range cutovers {
		t.pool.reportCutover(cutover)
	}
	if c == nil {
		return
	}
	now := time.Now()
	for c != nil {
		next := c.nextFinished
		c.nextFinished = nil
		if results := c.finalResults(); len(results) > 0 {
			t.pool.config.OnSettled(Report{Topic: t.name, Results: results, Lost: c.lost, Elapsed: now.Sub(c.began)})
		}
		if c.settled != nil {
			c.settled(c.results)
		}
		if !c.queued {
			c.answer = c.results
			c.answered.Done()
		}
		c = next
	}
}

// wake schedules a tick for the given time, unless an earlier one is due. One timer serves all of the topic's waits.
func (t *topic) wake(at time.Time) {
	if t.removed || !t.wakeAt.IsZero() && !at.Before(t.wakeAt) {
		return
	}
	t.wakeAt = at
	if t.timer == nil {
		t.timer = time.AfterFunc(time.Until(at), t.tick)
	} else {
		t.timer.Reset(time.Until(at))
	}
}

func (t *topic) tick() {
	t.mu.Lock()
	if t.removed {
		t.mu.Unlock()
		return
	}
	t.pool.running.Add(1)
	defer t.pool.running.Done()
	defer t.unlock()

	t.wakeAt = time.Time{}
	now := time.Now()
	t.expire(now)
	t.follow(t.pool.config.Routes.Current(t.name), now)
	for _, p := range t.partitions {
		if p.state != idle && !p.stalled && now.Sub(p.since) >= stallAfter {
			p.stalled, p.broker.silent = true, true
			t.leaveWindow(p)
		}
		if p.stalled || p.pending > 0 && !p.broker.live {
			t.pool.config.Routes.Hint(t.name)
		}
	}
	t.rejectPending()
	t.advance(now)
	if len(t.calls) > 0 {
		t.wake(t.calls[0].deadline)
	}
	if len(t.calls) > 0 || t.producers > 0 {
		t.wake(now.Add(tickEvery))
		return
	}
	// No budget covers an idle topic, so it must not keep the buffers that a burst made large.
	t.calls, t.waiters = nil, nil
	for _, p := range t.partitions {
		p.attempt = nil
	}
}

// advance moves, admits and sends the messages that a timer, or a new route or layout, has unblocked.
func (t *topic) advance(now time.Time) {
	t.moveKeyless(now)
	t.admitWaiters(now)
	for _, w := range t.windows {
		t.fillWindow(w, now)
	}
	for _, p := range t.partitions {
		t.dispatch(p, now)
	}
}

func (t *topic) sweep() {
	snapshot := t.pool.config.Routes.Peek(t.name)
	t.mu.Lock()
	defer t.unlock()
	if snapshot == nil && len(t.calls) == 0 && t.producers == 0 {
		t.remove()
		return
	}
	t.follow(snapshot, time.Now())
}

func (t *topic) remove() {
	t.removed = true
	if t.timer != nil {
		t.timer.Stop()
	}
	if t.pool.topics.CompareAndDelete(t.name, t) {
		t.pool.memory.leave(t.share)
	}
}

// beginDrain refuses the messages that wait for room. It returns a channel that is closed when the
// admitted ones have their results, or nil if there are none.
func (t *topic) beginDrain() <-chan struct{} {
	t.mu.Lock()
	defer t.unlock()
	cause := shuttingDown()
	for _, c := range t.waiters {
		for _, it := range c.unadmitted {
			t.fail(it, cause)
		}
		c.unadmitted = nil
		c.answerQueued()
	}
	t.waiters = nil
	t.flush(time.Now())
	if len(t.calls) > 0 && t.drained == nil {
		t.drained = make(chan struct{})
	}
	return t.drained
}

// failPending ends every pending message as NotStored or Unknown, and returns how many there were.
func (t *topic) failPending() int {
	t.mu.Lock()
	defer t.unlock()
	abandoned := t.pending
	for len(t.calls) > 0 {
		t.end(t.calls[0], shuttingDown())
	}
	t.remove()
	return abandoned
}
