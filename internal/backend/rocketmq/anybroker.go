package rocketmq

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"mqgateway/producerpool"
	"mqgateway/routecache"
)

// askAny calls ask for one broker of the route after another, until it succeeds.
func (c *Client) askAny(ctx context.Context, route routecache.Route, ask func(context.Context, routecache.Broker) error) error {
	const patience = 2 * time.Second
	// A frozen broker stays connected, so the one that answered last goes first.
	brokers := slices.SortedStableFunc(slices.Values(route.Brokers), func(a, b routecache.Broker) int {
		return c.lastHeard(b).Compare(c.lastHeard(a))
	})
	last := errors.New("no broker of the topic has a master")
	for _, broker := range brokers {
		ctx, cancel := context.WithTimeoutCause(ctx, patience, fmt.Errorf("no reply within %v", patience))
		last = ask(ctx, broker)
		if cancel(); last == nil {
			return nil
		}
	}
	return &producerpool.Error{Code: producerpool.CodeBrokerUnreachable, Detail: "the message cannot be checked against the broker's settings: " + last.Error()}
}

// lastHeard is when the broker last told its settings. A connection alone counts as long ago, and none as never.
func (c *Client) lastHeard(broker routecache.Broker) time.Time {
	address, contact := c.BrokerContact(broker)
	l, found := c.brokerLinks.byAddress.Load(address)
	if contact != Connected || !found {
		return time.Time{}
	}
	if known := l.(*link).cacheOf(broker.Name).known.Load(); known != nil {
		return known.askedAt
	}
	return time.Unix(0, 0)
}
