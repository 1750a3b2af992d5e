package rocketmq

import (
	"context"
	"errors"
	"math"
	"slices"
	"strings"
	"time"

	"mqgateway/internal/backend/rocketmq/wire"
	"mqgateway/routecache"
)

const probeTimeout = 1500 * time.Millisecond

// A probeResult is a broker's answer about a topic that the NameServers do not list for it.
type probeResult struct {
	broker routecache.Broker
	state  topicState
	// cause says why the state is neither hasTopic nor lacksTopic.
	cause error
	// asked tells whether the broker was asked to make the topic.
	asked bool
}

type probeResults []probeResult

type topicState uint8

const (
	// undecided is a broker that is up, but is too busy to answer or refuses to.
	undecided topicState = iota
	hasTopic
	lacksTopic
	away
)

// probeAll asks the brokers at once. With create, Template brokers make the topic meanwhile.
func (c *Client) probeAll(ctx context.Context, topic string, brokers []routecache.Broker, create bool) (probeResults, error) {
	if len(brokers) == 0 {
		return nil, nil
	}
	probeCtx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	found := inParallel(brokers, func(broker routecache.Broker) probeResult {
		f := probeResult{broker: broker, asked: create && broker.Template}
		f.state, f.cause = c.probe(probeCtx, topic, broker, f.asked)
		return f
	})
	c.keepRegistered(ctx, found)
	// Probes that were cancelled prove nothing.
	return found, errors.Join(context.Cause(ctx), context.Cause(c.ctx))
}

// keepRegistered treats a silent broker as slow, not down, while a NameServer lists its master. If the
// NameServers have missed its topic and the broker were dropped, nothing would bring it back into the route.
func (c *Client) keepRegistered(ctx context.Context, found probeResults) {
	if !slices.ContainsFunc(found, func(f probeResult) bool { return f.state == away && !f.broker.Template }) {
		return
	}
	clusterInfo := c.ask(ctx, c.nameServers, question{code: wire.RequestClusterInfo, grace: slowServerWait})
	for i, f := range found {
		if f.state == away && escapeAddress(clusterInfo.masterOf(f.broker.Name)) == f.broker.Address {
			found[i].state = undecided
		}
	}
}

// sendNowhere sends to a queue that cannot exist, which stores nothing and needs only the right to
// publish. A broker looks for the topic, or makes it, before it looks at the queue id.
func (c *Client) sendNowhere(ctx context.Context, broker routecache.Broker, topic, properties string) (response, error) {
	fields := c.appendSendFields(nil, broker, c.prefix+topic, math.MaxInt32, 0)
	if properties != "" {
		fields = append(fields, wire.Field{Name: wire.SendProperties, Value: properties})
	}
	// 5.x cannot handle an empty body.
	return c.callBroker(ctx, broker, wire.RequestSend, fields, []byte{0})
}

func (c *Client) probe(ctx context.Context, topic string, broker routecache.Broker, create bool) (topicState, error) {
	broker.Template = create
	reply, err := c.sendNowhere(ctx, broker, topic, skipTypeCheck)
	_, _, stoppedAtProxy := refusedType(reply)
	switch {
	case err != nil:
		return away, err
	case reply.Code == wire.ReplyTopicNotExist:
		return lacksTopic, nil
	case strings.Contains(reply.Remark, badQueueRemark), reply.Code == wire.ReplyNotLeaderForQueue:
		return hasTopic, nil
	case reply.Code == wire.ReplyGoAway, stoppedAtProxy:
		return away, errors.New(answered(reply))
	default:
		return undecided, errors.New(answered(reply))
	}
}

// keep returns the part of the previous route that is still valid after the probes, in its old order.
func (found probeResults) keep(previous routecache.Route) routecache.Route {
	var kept routecache.Route
	withQueues := make(map[string]bool)
	for _, f := range found {
		switch {
		case f.state == lacksTopic && (f.asked || !f.broker.Template):
			// It is up, so its keys need not wait for it.
			f.broker.Template = false
		case f.state == away && !f.broker.Template:
			continue
		default:
			// A NameServer can miss a new topic until the broker's next change, so the broker's answer wins.
			f.broker.Template = f.broker.Template && f.state != hasTopic
			withQueues[f.broker.Name] = true
		}
		kept.Brokers = append(kept.Brokers, f.broker)
	}
	for _, q := range previous.Queues {
		if withQueues[q.Broker] {
			kept.Queues = append(kept.Queues, q)
		}
	}
	return kept
}
