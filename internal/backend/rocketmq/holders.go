package rocketmq

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"mqgateway/internal/backend"
	"mqgateway/internal/backend/rocketmq/wire"
	"mqgateway/internal/wait"
	"mqgateway/routecache"
)

// Holders waits because a gateway takes about a second to create a topic on every broker, but
// numbers its partitions over all of them from the first message on.
func (c *Client) Holders(ctx context.Context, topic string, maxWait time.Duration) ([]backend.Holder, error) {
	const askEvery = 200 * time.Millisecond
	for giveUp := time.Now().Add(maxWait); ; _ = wait.For(ctx, askEvery) {
		holders, err := c.listHolders(ctx, topic)
		if err != nil || !time.Now().Before(giveUp) || !c.maySpread(ctx, holders) {
			return holders, err
		}
	}
}

func (c *Client) listHolders(ctx context.Context, topic string) (holders []backend.Holder, err error) {
	listed, err := c.ask(ctx, c.nameServers, question{code: wire.RequestRoute, topic: c.prefix + topic, grace: slowServerWait}).merged()
	if err != nil {
		return nil, err
	}
	if listed == nil {
		return nil, notFound(c.prefix+topic, "publish to it first")
	}
	c.confirmMasters(ctx, listed)
	written, err := listed.route(false, routecache.Route{})
	if err != nil {
		return nil, err
	}
	partitions := make(map[routecache.Queue]int)
	for partition, q := range written.Queues {
		partitions[q] = partition
	}

	total := 0
	for _, name := range slices.Sorted(maps.Keys(listed.groups)) {
		h, shape := backend.Holder{Broker: routecache.Broker{Name: name, Address: listed.groups[name].master}}, listed.widest(name)
		if total += min(shape.ReadQueues, maxQueues+1); total > maxQueues {
			return nil, errTooManyQueues
		}
		switch {
		case h.Broker.Address == "":
			h.Unreadable = fmt.Errorf("broker %.200q has no master at present", name)
		case shape.Perm&wire.PermRead == 0:
			h.Unreadable = fmt.Errorf("%s does not allow the topic to be read; see the topic's perm", c.describe(h.Broker))
		case shape.WriteQueues > shape.ReadQueues:
			h.Hidden = fmt.Errorf("%s takes messages on %d queues but lets only %d be read; raise the topic's readQueueNums",
				c.describe(h.Broker), shape.WriteQueues, shape.ReadQueues)
		}
		h.Partitions = make(map[int]int)
		for _, id := range listed.readQueueIDs(name, shape.ReadQueues) {
			h.Partitions[id] = backend.NoPartition
			if partition, ok := partitions[routecache.Queue{Broker: name, ID: id}]; ok {
				h.Partitions[id] = partition
			}
		}
		holders = append(holders, h)
	}
	return holders, nil
}

// maySpread reports whether a broker that makes topics on demand is not among a topic's holders.
// It is false if that cannot be found out.
func (c *Client) maySpread(ctx context.Context, holders []backend.Holder) bool {
	template, err := c.lookupTemplate(ctx, routecache.Route{}, c.nameServers)
	return err == nil && slices.ContainsFunc(template.Brokers, func(b routecache.Broker) bool {
		return !slices.ContainsFunc(holders, func(h backend.Holder) bool { return h.Broker.Name == b.Name })
	})
}

// readQueueIDs gives a static topic's logical ids, which the brokers translate.
func (l *listing) readQueueIDs(broker string, count int) (ids []int) {
	for id, o := range l.owners {
		if o.group == broker {
			ids = append(ids, id)
		}
	}
	for id := 0; l.owners == nil && id < count; id++ {
		ids = append(ids, id)
	}
	return ids
}

// widest takes the highest counts and permissions that any NameServer gave, so that a reader misses nothing.
func (l *listing) widest(broker string) (shape wire.QueueData) {
	for _, q := range l.queues {
		if q.Broker == broker {
			shape.Perm |= q.Perm
			shape.ReadQueues, shape.WriteQueues = max(shape.ReadQueues, q.ReadQueues), max(shape.WriteQueues, q.WriteQueues)
		}
	}
	return shape
}
