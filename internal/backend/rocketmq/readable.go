package rocketmq

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"mqgateway/internal/backend/rocketmq/wire"
	"mqgateway/routecache"
)

// NoPartition marks a queue that producers do not write to.
const NoPartition = -1

// A Holder is a broker group that has a topic.
type Holder struct {
	Broker routecache.Broker
	// Partitions has an entry for each queue id that can be read: its partition, or NoPartition.
	Partitions map[int]int
	// Unreadable says why the group cannot be read, and Hidden why some of its queues cannot.
	Unreadable, Hidden error
}

// ValidateReadableTopic is ValidateTopic for a reader, which may look at RocketMQ's own topics too.
func ValidateReadableTopic(topic string) error {
	if fault := nameFault(topic, maxTopicBytes); fault != "" {
		return fmt.Errorf("the topic name %.140q %s", topic, fault)
	}
	return nil
}

// IsReservedProperty reports whether RocketMQ or the gateway sets the property, and callers cannot.
func IsReservedProperty(name string) bool { return reservedAdvice(name) != "" }

// Holders returns the groups that the NameServers list for a topic, sorted by name. It never
// creates the topic: the error for one that is not listed wraps routecache.ErrNotFound.
func (c *Client) Holders(ctx context.Context, topic string) ([]Holder, error) {
	got, routes := c.readRoutes(ctx, topic)
	listed, err := got.united()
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

	var holders []Holder
	total := 0
	for _, name := range slices.Sorted(maps.Keys(listed.groups)) {
		h, shape := Holder{Broker: routecache.Broker{Name: name, Address: listed.groups[name].master}}, widest(routes, name)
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
			h.Partitions[id] = NoPartition
			if partition, ok := partitions[routecache.Queue{Broker: name, ID: id}]; ok {
				h.Partitions[id] = partition
			}
		}
		holders = append(holders, h)
	}
	return holders, nil
}

// MaySpread reports whether a broker that makes topics on demand is not among a topic's holders.
// It is false if that cannot be found out.
func (c *Client) MaySpread(ctx context.Context, holders []Holder) bool {
	template, err := c.lookupTemplate(ctx, routecache.Route{}, c.nameServers)
	return err == nil && slices.ContainsFunc(template.Brokers, func(b routecache.Broker) bool {
		return !slices.ContainsFunc(holders, func(h Holder) bool { return h.Broker.Name == b.Name })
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

// widest settles a disagreement between NameServers so that a reader misses nothing.
func widest(routes []*wire.Route, broker string) (shape wire.QueueData) {
	for _, route := range routes {
		for _, q := range route.Queues {
			if q.Broker == broker {
				shape.Perm |= q.Perm
				shape.ReadQueues, shape.WriteQueues = max(shape.ReadQueues, q.ReadQueues), max(shape.WriteQueues, q.WriteQueues)
			}
		}
	}
	return shape
}

// readRoutes asks every NameServer, and gives the whole routes, since a listing holds only what producers need.
func (c *Client) readRoutes(ctx context.Context, topic string) (got answers, routes []*wire.Route) {
	got = c.ask(ctx, c.nameServers, question{code: wire.RequestRoute, topic: c.prefix + topic, grace: stragglerWait})
	for _, a := range got {
		if a.listing != nil {
			routes = append(routes, a.route)
		}
	}
	return got, routes
}
