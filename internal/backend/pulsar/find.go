package pulsar

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"mqgateway/internal/backend"
	"mqgateway/internal/backend/pulsar/wire"
	"mqgateway/producerpool"
	"mqgateway/routecache"
)

const (
	// One search reads at most this much of a partition.
	maxSearchBytes, searchTimeout = 256 << 20, 10 * time.Second
	maxMatches, searchAhead       = 64, 5000
	// clockSlack is how far the clocks of a topic's producers may differ.
	clockSlack = 10 * time.Second
	// A broker seeks as if publish times only rose, but an entry that was held up or resent keeps its first one.
	seekSlack = clockSlack + wire.Silence + settleTime
)

var errTrimmed = errors.New("Pulsar may have deleted the messages of that time; give the topic a retention, or turn deduplication on") //nolint:staticcheck // It is a name.

// searches lets all questions about one partition share a read, since Pulsar has no index.
type searches struct {
	mu sync.Mutex
	// next has an entry while a partition is being read. It is the search that waits for its turn, or nil.
	next map[searchKey]*search
}

// A searchKey keeps a question about the distant past from using up the read of a recent one.
type searchKey struct {
	broker routecache.Broker
	minute int64
}

type search struct {
	questions map[term][]*question
	byKey     bool
	// from is the earliest time that a question is about. open counts those that reading on may add to.
	from time.Time
	open int
	// waiting counts the callers, under the mutex of searches. The last one to leave cancels ctx.
	waiting int
	ctx     context.Context
	cancel  context.CancelFunc

	done chan struct{}
	// These describe what the partition holds. oldestAt is zero if it is empty.
	oldestAt     time.Time
	oldestLedger int64
	err          error
}

type term struct {
	byID bool
	key  string
}

type question struct {
	backend.Query
	matches []backend.StoredMessage
}

// Find reads the partition from the time of the attempt, or else from its oldest message.
func (c *Client) Find(ctx context.Context, broker routecache.Broker, q backend.Query) ([]backend.StoredMessage, error) {
	asked, from := &question{Query: q}, q.Since
	if !q.SentAt.IsZero() {
		from = q.SentAt.Add(-seekSlack)
	}
	key := searchKey{broker, from.Unix() / 60}
	s, err := c.join(key, asked, from)
	if err != nil {
		return nil, err
	}
	defer c.leave(key, s)
	select {
	case <-s.done:
	case <-ctx.Done():
		return nil, fmt.Errorf("still reading %s: %w", broker.Name, context.Cause(ctx))
	}
	switch {
	case q.SentAt.IsZero():
		return asked.matches, s.err
	case len(asked.matches) > 0:
		return asked.matches, nil
	case s.err != nil:
		return nil, s.err
	case !s.oldestAt.IsZero() && s.oldestAt.Before(q.SentAt.Add(-clockSlack)), c.doubts.rulesOutTrimming(q, broker.Name, s.oldestLedger):
		return nil, nil
	default:
		return nil, errTrimmed
	}
}

func (c *Client) join(key searchKey, q *question, from time.Time) (*search, error) {
	c.searches.mu.Lock()
	defer c.searches.mu.Unlock()
	s, running := c.searches.next[key]
	if !running && !c.spawn(func() { c.runSearches(key) }) {
		return nil, errClosed
	}
	if s == nil {
		s = &search{questions: map[term][]*question{}, from: from, done: make(chan struct{})}
		s.ctx, s.cancel = context.WithCancel(c.ctx)
		if c.searches.next == nil {
			c.searches.next = map[searchKey]*search{}
		}
		c.searches.next[key] = s
	}
	if from.Before(s.from) {
		s.from = from
	}
	t := term{q.ByID, q.Key}
	s.questions[t], s.byKey, s.open, s.waiting = append(s.questions[t], q), s.byKey || !q.ByID, s.open+1, s.waiting+1
	return s, nil
}

func (c *Client) leave(key searchKey, s *search) {
	c.searches.mu.Lock()
	defer c.searches.mu.Unlock()
	if s.waiting--; s.waiting > 0 {
		return
	}
	if s.cancel(); c.searches.next[key] == s {
		c.searches.next[key] = nil
	}
}

func (c *Client) runSearches(key searchKey) {
	for {
		c.searches.mu.Lock()
		s := c.searches.next[key]
		if c.searches.next[key] = nil; s == nil {
			delete(c.searches.next, key)
		}
		c.searches.mu.Unlock()
		if s == nil {
			return
		}
		s.err = c.scan(key.broker, s)
		close(s.done)
	}
}

func (c *Client) scan(broker routecache.Broker, s *search) error {
	ctx, cancel := backend.WithTimeout(s.ctx, searchTimeout)
	defer cancel()
	first, err := c.subscribe(ctx, broker, oldest)
	if err != nil {
		return err
	}
	defer first.close()
	_, last, err := first.bounds(ctx)
	if err != nil {
		return err
	} else if last.Entry < 0 {
		s.oldestLedger, err = c.unusedLedger(ctx, broker)
		return err
	}
	if err := first.read(ctx, last, 1, func(e *readEntry) bool {
		s.oldestAt, s.oldestLedger = e.publishedAt(), e.position.Ledger
		return false
	}); err != nil {
		return err
	}

	rest, err := c.subscribe(ctx, broker, oldest)
	if err != nil {
		return err
	}
	defer rest.close()
	if s.oldestAt.Before(s.from) {
		if err := rest.seek(ctx, s.from); err != nil {
			return err
		}
	}
	switch before, _, err := rest.bounds(ctx); {
	case err != nil:
		return err
	case before.Compare(last) >= 0:
		return nil
	}
	read := 0
	err = rest.read(ctx, last, searchAhead, func(e *readEntry) bool {
		read += s.match(e)
		return s.open > 0 && read < maxSearchBytes
	})
	if err == nil && read >= maxSearchBytes {
		return fmt.Errorf("Pulsar has no index, and the search of %s ended after %d MiB", broker.Name, maxSearchBytes>>20) //nolint:staticcheck // It is a name.
	}
	return err
}

// unusedLedger returns the ledger of a partition that holds nothing, or -1 if its last entry has been deleted.
func (c *Client) unusedLedger(ctx context.Context, broker routecache.Broker) (int64, error) {
	end, err := c.end(ctx, broker)
	if end.Entry >= 0 {
		return -1, err
	}
	return end.Ledger, err
}

// match returns the bytes that it has looked through. What cannot be decoded, no gateway has sent.
func (s *search) match(e *readEntry) (size int) {
	messages, undecodable := e.unpack()
	answer := func(m wire.Stored, t term) {
		for _, q := range s.questions[t] {
			if len(q.matches) == maxMatches || e.publishedAt().Before(q.Since) {
				continue
			}
			m.Body = bytes.Clone(m.Body)
			if q.matches = append(q.matches, e.decode(m, undecodable, q.Topic.KeyProperty)); len(q.matches) == 1 && !q.SentAt.IsZero() {
				s.open--
			}
		}
	}
	for _, m := range messages {
		size += len(m.Body)
		for name, value := range m.Properties {
			if string(name) == idProperty {
				answer(m, term{true, string(value)})
			} else if s.byKey && string(name) == lookupKeysProperty {
				for key := range bytes.FieldsSeq(value) {
					answer(m, term{false, string(key)})
				}
			}
		}
	}
	return max(size, e.bytes)
}

// ParallelFinds is a whole batch, so that one read serves it.
func (c *Client) ParallelFinds() int { return 1000 }

// IndexLag is 0, because there is no index.
func (c *Client) IndexLag(context.Context, string, routecache.Route) (time.Duration, error) {
	return 0, nil
}

// LongestDelay is 0, because a reader gets a delayed message at once.
func (c *Client) LongestDelay(*producerpool.Message) time.Duration { return 0 }
