package inspect

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"mqgateway/internal/backend"
)

// Find prints the messages that have key as their id, or else as a look-up key, oldest first.
// It fails if it finds none. If it finds some, it tells Notify of the brokers that it could not ask.
func Find(ctx context.Context, topic Topic, key string, byID bool) error {
	finder, ok := topic.Client.(backend.Finder)
	if !ok {
		return fmt.Errorf("%s cannot look messages up; read the topic with `gateway tail`", topic.Client.Name())
	}
	holders, err := topic.Client.Holders(ctx, topic.Name, newTopicWait)
	if err != nil {
		return err
	}
	matches, faults := make([][]backend.StoredMessage, len(holders)), make([]error, len(holders))
	query, names := backend.Query{Topic: topic.settings(), Key: key, ByID: byID}, make([]string, len(holders))
	var asking sync.WaitGroup
	for i, h := range holders {
		names[i] = h.Broker.Name
		asking.Go(func() { matches[i], faults[i] = findAt(ctx, finder, h, query) })
	}
	asking.Wait()

	found, fault := slices.Concat(matches...), errors.Join(faults...)
	wanted := fmt.Sprintf("the look-up key %q", key)
	if byID {
		wanted = fmt.Sprintf("the id %q", key)
	}
	switch {
	case len(found) == 0 && fault != nil:
		return fmt.Errorf("cannot tell whether %q has a message with %s: %w", topic.Name, wanted, fault)
	case len(found) == 0:
		return fmt.Errorf("no message in %q has %s, in the places that have the topic now (%s); "+
			"RocketMQ shows a delayed one only once it is due", topic.Name, wanted, strings.Join(names, ", "))
	case fault != nil:
		defer topic.Notify(fmt.Sprintf("there may be more: %v", fault))
	}

	slices.SortStableFunc(found, func(a, b backend.StoredMessage) int { return a.StoredAt.Compare(b.StoredAt) })
	output := printer{Topic: topic}
	for _, m := range found {
		if err := output.print(m, partitionOf(holders, m)); err != nil {
			return err
		}
	}
	return nil
}

func findAt(ctx context.Context, finder backend.Finder, h backend.Holder, q backend.Query) ([]backend.StoredMessage, error) {
	if h.Unreadable != nil {
		return nil, h.Unreadable
	}
	ctx, cancel := backend.WithTimeout(ctx, requestTimeout)
	defer cancel()
	found, err := finder.Find(ctx, h.Broker, q)
	// Ids are upper-case hexadecimal, which logs and databases often lower.
	if upper := strings.ToUpper(q.Key); q.ByID && len(found) == 0 && err == nil && upper != q.Key {
		q.Key = upper
		return finder.Find(ctx, h.Broker, q)
	}
	return found, err
}

func partitionOf(holders []backend.Holder, m backend.StoredMessage) int {
	for _, h := range holders {
		if partition, ok := h.Partitions[m.Queue]; ok && h.Broker.Name == m.Broker {
			return partition
		}
	}
	return backend.NoPartition
}
