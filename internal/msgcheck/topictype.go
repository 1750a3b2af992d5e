package msgcheck

import (
	"context"
	"errors"
	"time"

	"mqgateway/internal/backend/rocketmq"
	"mqgateway/internal/wait"
	"mqgateway/producerpool"
	"mqgateway/routecache"
)

// routeWait is the time that a topic's first message gets to fetch the route.
const routeWait = time.Second

// A knownType is a topic's message.type. It is "" if there is none, or if the brokers hide it.
type knownType struct {
	name   string
	readAt time.Time
}

type request struct {
	topic *topic
	at    time.Time
}

func (c *Checker) checkType(ctx context.Context, t *topic, shape rocketmq.Shape, deadline time.Time) error {
	known := t.known.Load()
	if known == nil && c.config.Strict(t.name) {
		err := c.withRoute(ctx, t.name, deadline, func(ctx context.Context, route routecache.Route) error { return c.readType(ctx, t, route) })
		if known = t.known.Load(); known == nil {
			return err
		}
	}
	if known == nil {
		t.shapes.Or(1 << shape)
	}
	if !c.fresh(known) && t.queued.CompareAndSwap(false, true) {
		select {
		case c.wanted <- request{t, time.Now()}:
		default:
			t.queued.Store(false) // A later message asks again.
		}
	}
	if known == nil {
		return nil
	}
	return c.judge(t, wrongType, rocketmq.TypeFault(known.name, shape))
}

func (c *Checker) fresh(known *knownType) bool {
	return known != nil && time.Since(known.readAt) < c.config.Refresh
}

// readType leaves the last known type in place if no broker answers.
func (c *Checker) readType(ctx context.Context, t *topic, route routecache.Route) error {
	select {
	case t.reading <- struct{}{}:
		defer func() { <-t.reading }()
	case <-ctx.Done():
		return &producerpool.Error{Code: producerpool.CodeDeadlineExceeded, Detail: "no broker had told the topic's type, which --strict needs, by the deadline; retry"}
	}
	if c.fresh(t.known.Load()) {
		return nil
	}
	name, err := c.config.Client.TopicType(ctx, t.name, route)
	if hidden := errors.Is(err, rocketmq.ErrTypeHidden); hidden && c.config.Strict(t.name) {
		c.warn(t, hiddenType, "--strict cannot hold messages to the topic's type", err)
	} else if err != nil && !hidden {
		return err
	}
	t.known.Store(&knownType{name, time.Now()})
	return nil
}

// readWantedTypes reads one type at a time, so that no send waits for a warning.
func (c *Checker) readWantedTypes(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case r := <-c.wanted:
			c.serve(ctx, r)
		}
	}
}

func (c *Checker) serve(ctx context.Context, r request) {
	t := r.topic
	defer t.queued.Store(false)
	// Waiting also lets the message that asked go first, and spaces the attempts while brokers are down.
	if wait.For(ctx, time.Until(r.at.Add(routeWait))) != nil {
		return
	}
	snapshot := c.config.Routes.Peek(t.name)
	if snapshot == nil {
		return
	}
	if err := c.readType(ctx, t, snapshot.Route); err != nil {
		c.config.Logger.Debug("cannot read a topic's type", "topic", t.name, "error", err)
		return
	}
	name, shapes := t.known.Load().name, t.shapes.Swap(0)
	for shape := rocketmq.Plain; shape <= rocketmq.Delayed; shape++ {
		if shapes&(1<<shape) != 0 {
			_ = c.judge(t, wrongType, rocketmq.TypeFault(name, shape)) // Only a strict topic gives an error, and it lets nothing pass unchecked.
		}
	}
}
