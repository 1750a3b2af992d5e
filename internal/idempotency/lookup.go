package idempotency

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"mqgateway/internal/backend"
	"mqgateway/internal/wait"
	"mqgateway/routecache"
)

const (
	// deliveryLag is added for a delayed message, which a broker moves to its topic a little late.
	deliveryLag = 5 * time.Second
	askEvery    = 500 * time.Millisecond
	// maxQueries bounds the goroutines of one look-up, on a topic with many partitions.
	maxQueries = 2000
)

// lookUp asks the brokers about the items whose earlier attempt may have been stored. An item that is found
// gets a receipt. One that cannot be ruled out gets unsure. One with neither was not stored.
func (c *call) lookUp(ctx context.Context, items []*item) {
	var open []*item
	for _, it := range items {
		if held := it.claim; it.maybeStored() && !held.busy && held.record.Stored == nil && held.record.Sum == it.sum {
			open, it.unsure = append(open, it), errNoFinder
		}
	}
	if len(open) == 0 || c.config.Finder == nil {
		return
	}
	// Even if a broker does not answer, time must be left for the messages that are sent anyway.
	left := time.Until(c.lease.deadline)
	limit := time.Now().Add(left * 9 / 10)
	if len(open) < len(c.waiting) || c.resendUnknown {
		limit = time.Now().Add(left / 2)
	}
	ctx, cancel := c.waitContext(ctx, limit)
	defer cancel()
	for {
		open = c.ask(ctx, open, limit)
		if len(open) == 0 || time.Until(limit) <= askEvery || wait.For(ctx, askEvery) != nil {
			return
		}
	}
}

// ask asks each broker once for each id, and returns the items that are worth asking about again.
func (c *call) ask(ctx context.Context, items []*item, limit time.Time) (open []*item) {
	began := time.Now()
	inFlight := c.config.Pool.InFlightIDs(c.lease.topic)
	slices.Sort(inFlight)
	snapshot, err := c.config.Routes.Get(ctx, c.lease.topic)
	if err == nil {
		err = c.query(ctx, snapshot, items)
	}
	var indexLag time.Duration
	if err == nil {
		indexLag, err = c.config.Finder.IndexLag(ctx, c.lease.topic, snapshot.Route)
	}
	for _, it := range items {
		r := &it.claim.record
		if it.unsure = nil; r.Stored != nil {
			continue
		}
		if it.unsure = err; err == nil {
			it.unsure = missingBroker(snapshot, r.Brokers)
		}
		if _, isInFlight := slices.BinarySearch(inFlight, it.claim.id); isInFlight {
			it.unsure, open = cmp.Or(it.unsure, errors.New("a broker has yet to answer that attempt")), append(open, it)
		}
		if it.unsure != nil {
			r.absentSince = 0
			continue
		}
		if now := time.Now().UnixMilli(); r.absentSince <= 0 || r.absentSince > now {
			r.absentSince = now
		}
		sureAt := time.UnixMilli(r.absentSince).Add(backend.SettleTime + indexLag)
		if r.Delay > 0 {
			r.Delay = max(r.Delay, c.delayOf(it.message)) // The brokers may have reported their delay levels only now.
			sureAt = sureAt.Add(time.Duration(r.Delay)*time.Millisecond + deliveryLag)
		}
		if began.Before(sureAt) {
			it.unsure = tooEarly(r, sureAt)
			if r.Delay == 0 || sureAt.Before(limit) {
				open = append(open, it)
			}
		}
	}
	return open
}

func tooEarly(r *record, sureAt time.Time) error {
	cause := "the brokers do not have it, but may still be indexing it"
	if r.Delay > 0 {
		cause = "brokers show a delayed message only once it is due"
	}
	return fmt.Errorf("%s, which is not ruled out until %s", cause, sureAt.Add(time.Second-1).UTC().Format(time.RFC3339))
}

// query gives a receipt to each item that a broker has. An error means that one could not be asked.
func (c *call) query(ctx context.Context, snapshot *routecache.Snapshot, items []*item) error {
	ctx, allFound := context.WithCancel(ctx)
	defer allFound()
	var mu sync.Mutex
	missing := len(items)
	found := func(it *item, m *backend.StoredMessage) {
		mu.Lock()
		defer mu.Unlock()
		if r := &it.claim.record; r.Stored == nil {
			partition := slices.Index(snapshot.LayoutAt(time.Now()).Queues, routecache.Queue{Broker: m.Broker, ID: m.Queue})
			r.Stored, r.Brokers = &receipt{Partition: partition, Broker: m.Broker, Queue: m.Queue, Offset: m.Offset, Position: m.Position}, nil
			if m.Owner != "" {
				r.Stored.Broker, r.Stored.Queue = m.Owner, -1
			}
			if missing--; missing == 0 {
				allFound()
			}
		}
	}
	var brokers errgroup.Group
	brokers.SetLimit(max(1, maxQueries/min(len(items), c.config.Finder.ParallelFinds())))
	for _, broker := range snapshot.Route.Brokers {
		brokers.Go(func() error { return c.queryBroker(ctx, broker, items, found) })
	}
	return brokers.Wait()
}

func (c *call) queryBroker(ctx context.Context, broker routecache.Broker, items []*item, found func(*item, *backend.StoredMessage)) error {
	queries, ctx := errgroup.WithContext(ctx)
	queries.SetLimit(c.config.Finder.ParallelFinds())
	for _, it := range items {
		queries.Go(func() error {
			if err := ctx.Err(); err != nil {
				return err
			}
			sentAt := time.UnixMilli(it.claim.record.Since)
			since := sentAt.Add(-backend.ClockSlack(c.lease.window))
			matches, err := c.config.Finder.Find(ctx, broker, backend.Query{Topic: backend.Topic{Name: c.lease.topic}, Key: it.claim.id, ByID: true, Since: since, SentAt: sentAt})
			for i := range matches {
				if m := &matches[i]; !m.StoredAt.Before(since) && (m.Undecodable != nil || bytes.Equal(m.Body, it.message.Payload)) {
					found(it, m)
				}
			}
			return err
		})
	}
	if err := queries.Wait(); err != nil {
		return fmt.Errorf("looking for it at %s: %w", broker.Name, err)
	}
	return nil
}

// missingBroker names a broker that may have the message, and has no master to ask.
func missingBroker(snapshot *routecache.Snapshot, reached []string) error {
	if len(snapshot.Route.Brokers) == 0 {
		return errors.New("the topic has no broker to ask")
	}
	for _, name := range union(reached, brokersOf(snapshot)) {
		if _, live := snapshot.Route.Broker(name); !live {
			return fmt.Errorf("%s may have it, and has no master to ask", name)
		}
	}
	return nil
}

// brokersOf names the brokers that have or had a partition, including those that are down.
func brokersOf(snapshot *routecache.Snapshot) (names []string) {
	if snapshot == nil {
		return nil
	}
	for _, queues := range [][]routecache.Queue{snapshot.Route.Queues, snapshot.LayoutAt(time.Now()).Queues} {
		for _, queue := range queues {
			if !slices.Contains(names, queue.Broker) {
				names = append(names, queue.Broker)
			}
		}
	}
	return names
}
