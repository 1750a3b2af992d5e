package msgcheck

import (
	"context"
	"time"

	"mqgateway/internal/backend"
	"mqgateway/internal/wait"
	"mqgateway/producerpool"
	"mqgateway/routecache"
)

// routeWait is the time that a topic's first message gets to fetch the route.
const routeWait = time.Second

// A shape is what a topic's type cares about in a message. Each is one bit.
type shape uint32

const (
	plain shape = 1 << iota
	keyed
	delayed
	half
)

// shapeOf lets a delay count for more than a key, as RocketMQ's Proxy does.
func shapeOf(m *producerpool.Message) shape {
	switch {
	case m.Transaction != "":
		return half
	case m.Delay > 0 || m.DelayLevel > 0 || !m.DeliverAt.IsZero():
		return delayed
	case m.Keyed():
		return keyed
	default:
		return plain
	}
}

type knownType struct {
	backend.TopicType
	readAt time.Time
}

// fault says why one of the shapes does not fit the type, or is nil.
func (k *knownType) fault(shapes shape) *producerpool.Error {
	for i, fault := range [...]*producerpool.Error{k.Plain, k.Keyed, k.Delayed, k.Half} {
		if fault != nil && shapes&(1<<i) != 0 {
			return fault
		}
	}
	return nil
}

type request struct {
	topic *topic
	at    time.Time
}

func (c *Checker) checkType(ctx context.Context, t *topic, m *producerpool.Message, deadline time.Time) error {
	s, known := shapeOf(m), t.known.Load()
	if known == nil && c.config.Strict(t.name, m.FromSpool != nil) {
		err := c.withRoute(ctx, t.name, deadline, func(ctx context.Context, route routecache.Route) error { return c.readType(ctx, t, route) })
		if known = t.known.Load(); known == nil {
			return err
		}
	}
	if known == nil {
		t.unchecked.Or(uint32(s))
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
	return c.judge(t, m.FromSpool != nil, wrongType, known.fault(s))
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
		return &producerpool.Error{Code: producerpool.CodeDeadlineExceeded, Detail: "--strict needs the topic's type, and no broker had given it by the deadline; retry"}
	}
	if c.fresh(t.known.Load()) {
		return nil
	}
	topicType, err := c.rules.TopicType(ctx, t.name, route)
	if err != nil {
		return err
	}
	if topicType.Hidden != nil && c.config.Strict(t.name, false) {
		c.warn(t, hiddenType, "--strict cannot check messages against the topic's type", topicType.Hidden)
	}
	t.known.Store(&knownType{topicType, time.Now()})
	return nil
}

// readWantedTypes reads types in the background, so that no send waits for a check that can only warn.
func (c *Checker) readWantedTypes() {
	for {
		select {
		case <-c.ctx.Done():
			return
		case r := <-c.wanted:
			c.serve(c.ctx, r)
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
	// These messages have passed, so they get a warning even if the topic has become strict since.
	if fault := t.known.Load().fault(shape(t.unchecked.Swap(0))); fault != nil {
		c.warn(t, wrongType, unusable, fault)
	}
}
