package rocketmq

import (
	"context"
	"errors"
	"slices"
	"time"

	"mqgateway/internal/backend"
	"mqgateway/producerpool"
	"mqgateway/routecache"
)

// askAny calls ask for one broker of the route after another, until it succeeds.
func (c *Client) askAny(ctx context.Context, route routecache.Route, ask func(context.Context, routecache.Broker) error) error {
	const timeout = 2 * time.Second
	// A frozen broker stays connected, so the one that answered last goes first.
	brokers := slices.SortedStableFunc(slices.Values(route.Brokers), func(a, b routecache.Broker) int {
		return c.lastAnswer(b).Compare(c.lastAnswer(a))
	})
	last := errors.New("no broker of the topic has a master")
	for _, broker := range brokers {
		ctx, cancel := backend.WithTimeout(ctx, timeout)
		last = ask(ctx, broker)
		if cancel(); last == nil {
			return nil
		}
	}
	return &producerpool.Error{Code: producerpool.CodeBrokerUnreachable, Detail: "the message cannot be checked against the broker's settings: " + last.Error()}
}

// lastAnswer is when the broker last told its settings. A connection alone counts as long ago, and none as never.
func (c *Client) lastAnswer(broker routecache.Broker) time.Time {
	server := c.BrokerState(broker)
	l, found := c.brokerConns.byAddress.Load(server.Address)
	if server.State != backend.Connected || !found {
		return time.Time{}
	}
	if known := l.(*sharedConn).cacheOf(broker.Name).known.Load(); known != nil {
		return known.askedAt
	}
	return time.Unix(0, 0)
}
