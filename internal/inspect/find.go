package inspect

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"mqgateway/internal/backend/rocketmq"
)

// Find prints the messages that have key as their id, or else as a look-up key, oldest first.
// It fails if it finds none. If it finds some, it tells Notify of the brokers that it could not ask.
func Find(ctx context.Context, topic Topic, key string, byID bool) error {
	holders, err := topic.holders(ctx, spreadPatience)
	if err != nil {
		return err
	}
	matches, faults := make([][]rocketmq.StoredMessage, len(holders)), make([]error, len(holders))
	var asking sync.WaitGroup
	for i, h := range holders {
		asking.Go(func() { matches[i], faults[i] = topic.ask(ctx, h, key, byID) })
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
		return fmt.Errorf("no message in %q has %s, at the brokers that the NameServers list for it (%s); "+
			"a delayed one is found only once it is due", topic.Name, wanted, namesOf(holders))
	case fault != nil:
		defer topic.Notify(fmt.Sprintf("there may be more: %v", fault))
	}

	slices.SortStableFunc(found, func(a, b rocketmq.StoredMessage) int { return a.StoredAt.Compare(b.StoredAt) })
	output := printer{Topic: topic}
	for _, m := range found {
		if err := output.print(m, partitionOf(holders, m)); err != nil {
			return err
		}
	}
	return nil
}

func (t Topic) ask(ctx context.Context, h rocketmq.Holder, key string, byID bool) ([]rocketmq.StoredMessage, error) {
	if h.Unreadable != nil {
		return nil, h.Unreadable
	}
	ctx, cancel := within(ctx, requestTimeout)
	defer cancel()
	found, err := t.Client.Query(ctx, h.Broker, t.Name, key, byID, time.Time{})
	// Ids are upper-case hexadecimal, which logs and databases often lower.
	if upper := strings.ToUpper(key); byID && len(found) == 0 && err == nil && upper != key {
		return t.Client.Query(ctx, h.Broker, t.Name, upper, byID, time.Time{})
	}
	return found, err
}

func partitionOf(holders []rocketmq.Holder, m rocketmq.StoredMessage) int {
	for _, h := range holders {
		if partition, ok := h.Partitions[m.Queue]; ok && h.Broker.Name == m.Broker {
			return partition
		}
	}
	return rocketmq.NoPartition
}

func namesOf(holders []rocketmq.Holder) string {
	names := make([]string, len(holders))
	for i, h := range holders {
		names[i] = h.Broker.Name
	}
	return strings.Join(names, ", ")
}
