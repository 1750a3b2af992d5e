package rocketmq

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"mqgateway/internal/backend/rocketmq/wire"
	"mqgateway/producerpool"
	"mqgateway/routecache"
)

// lookupTimeout bounds all the steps of one look-up together.
const lookupTimeout = 4 * time.Second

// Lookup returns the topic's route. NameServers forget everything when they restart. So before a
// broker or a topic is dropped, the brokers of the previous route are asked too.
func (c *Client) Lookup(ctx context.Context, q routecache.Query) (routecache.Route, error) {
	if err := c.validateInNamespace(q.Topic); err != nil {
		return routecache.Route{}, fmt.Errorf("%w: %w", routecache.ErrNotFound, err)
	}
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	if len(q.Previous.Brokers)+len(q.Away) == 0 {
		if err := c.allowNewName(ctx, q); err != nil {
			return routecache.Route{}, err
		}
	}

	c.compareNameServers()
	ask := question{wire.RequestRoute, c.prefix + q.Topic, slowServerWait}
	got := c.askAll(ctx, ask)
	listed, err := got.merged()
	if listed == nil && err == nil && c.reconnectNamed() {
		got = c.askAll(ctx, ask)
		listed, err = got.merged()
	}
	switch {
	case err != nil:
		return routecache.Route{}, err
	case listed == nil:
		return c.lookupUnlisted(ctx, q, got)
	case listed.isBrokersOwn(c.prefix + q.Topic):
		return routecache.Route{}, fmt.Errorf("%w: %w", routecache.ErrNotFound, systemTopicError(q.Topic))
	}
	if got.fromProxy() && len(q.Previous.Brokers)+len(q.Away) > 0 {
		if err := c.dropUnforwarded(ctx, got.answered(), listed, q.Previous); err != nil {
			return routecache.Route{}, err
		}
	}
	c.confirmMasters(ctx, listed)
	if err := c.dropMalformed(listed); err != nil {
		return routecache.Route{}, err
	}

	var missing []routecache.Broker
	for _, b := range q.Previous.Brokers {
		if _, ok := listed.groups[b.Name]; !ok && hasQueues(q.Previous, b.Name) {
			missing = append(missing, b)
		}
	}
	found, err := c.probeAll(ctx, q.Topic, missing, q.Create)
	if err != nil {
		return routecache.Route{}, err
	}
	return listed.route(false, found.keep(q.Previous))
}

// lookupUnlisted decides about a topic that none of the answering NameServers knows.
func (c *Client) lookupUnlisted(ctx context.Context, q routecache.Query, got answers) (routecache.Route, error) {
	servers, proxy := got.answered(), got.fromProxy()
	brokers, err := c.brokersToAsk(ctx, q, servers)
	if err != nil {
		return routecache.Route{}, err
	}
	found, err := c.probeAll(ctx, q.Topic, brokers, false)
	if err != nil {
		return routecache.Route{}, err
	}
	if slices.ContainsFunc(found, func(f probeResult) bool { return f.state == hasTopic }) {
		if q.Create && slices.ContainsFunc(found, func(f probeResult) bool { return f.state == lacksTopic && f.broker.Template }) {
			found, err = c.probeAll(ctx, q.Topic, brokers, true)
		}
		return found.keep(q.Previous), err
	}

	existed := slices.ContainsFunc(brokers, func(b routecache.Broker) bool { return !b.Template })
	why := "create it"
	if proxy {
		why = "create it, which a Proxy does not do (mqadmin updateTopic, with -a +message.type=NORMAL or another type)"
	} else if q.Create && !existed {
		route, err := c.lookupTemplate(ctx, q.Previous, servers)
		if err != nil || len(route.Queues) > 0 {
			return route, err
		}
		why = "no broker makes topics on demand (autoCreateTopicEnable), so create it"
	}
	for _, f := range found {
		if f.state != lacksTopic {
			return routecache.Route{}, fmt.Errorf("no NameServer lists topic %q, and %s cannot say whether it is gone: %w", q.Topic, c.describe(f.broker), f.cause)
		}
	}

	clusterInfo := c.ask(ctx, servers, question{code: wire.RequestClusterInfo})
	if proxy || slices.ContainsFunc(clusterInfo, func(a answer) bool { return len(a.brokers) > 0 }) {
		return routecache.Route{}, notFound(q.Topic, why)
	}
	var addresses []string
	for _, server := range clusterInfo.answered() {
		addresses = append(addresses, server.address)
	}
	if len(addresses) == 0 {
		return routecache.Route{}, clusterInfo.failure()
	}
	return routecache.Route{}, fmt.Errorf("NameServer %s knows no broker at all: it has just started, or no broker has it in namesrvAddr", strings.Join(addresses, ", "))
}

// brokersToAsk returns the brokers that can say whether an unlisted topic exists. If the previous route
// had lost every master, it returns the new masters, and fails unless every group has one.
func (c *Client) brokersToAsk(ctx context.Context, q routecache.Query, servers []*nameServer) (brokers []routecache.Broker, err error) {
	if len(q.Previous.Brokers) > 0 || len(q.Away) == 0 {
		return q.Previous.Brokers, nil
	}
	clusterInfo := c.ask(ctx, servers, question{code: wire.RequestClusterInfo})
	for _, name := range q.Away {
		master := clusterInfo.masterOf(name)
		if clusterInfo.fromProxy() {
			master = c.masterBehindProxy(ctx, servers, name)
		}
		if master == "" {
			return nil, fmt.Errorf("no NameServer lists topic %q, and %.200q has no master to say whether it is gone", q.Topic, name)
		}
		brokers = append(brokers, routecache.Broker{Name: name, Address: escapeAddress(master)})
	}
	return brokers, nil
}

// lookupTemplate returns the route that the topic would have once it is created. It is empty if no
// broker would create it. All brokers of previous must be Template ones, and are kept.
func (c *Client) lookupTemplate(ctx context.Context, previous routecache.Route, servers []*nameServer) (routecache.Route, error) {
	got := c.ask(ctx, servers, question{wire.RequestRoute, wire.TemplateTopic, slowServerWait})
	listed, err := got.merged()
	if err != nil || listed == nil || got.fromProxy() {
		return routecache.Route{}, err
	}
	if err := c.dropMalformed(listed); err != nil {
		return routecache.Route{}, err
	}
	var unlisted probeResults
	for _, b := range previous.Brokers {
		if _, ok := listed.groups[b.Name]; !ok {
			unlisted = append(unlisted, probeResult{broker: b})
		}
	}
	made := listed.asTemplate()
	if len(made.groups) == 0 && len(unlisted) == 0 {
		return routecache.Route{}, fmt.Errorf("the topic does not exist yet, and no broker that would make it from %s has a writable master", wire.TemplateTopic)
	}
	return made.route(true, unlisted.keep(previous))
}

// confirmMasters tells a master with a read-only topic from a slave that is acting as master.
// A route shows both alike, but the list of brokers has their true ids.
func (c *Client) confirmMasters(ctx context.Context, l *listing) {
	clusterInfo := sync.OnceValue(func() answers {
		return c.askAll(ctx, question{code: wire.RequestClusterInfo, grace: slowServerWait})
	})
	for name, g := range l.groups {
		if g.master == "" && g.unsure != "" && clusterInfo().masterOf(name) == g.unsure {
			g.master = g.unsure
			l.groups[name] = g
		}
	}
}

// dropMalformed treats a master with an unusable address as down. It fails if no master is left.
func (c *Client) dropMalformed(l *listing) error {
	var fault *producerpool.Error
	usable := false
	for _, name := range slices.Sorted(maps.Keys(l.groups)) {
		g := l.groups[name]
		if _, err := dialable(c.dialAddress(routecache.Broker{Address: g.master})); err == nil {
			usable, g.master = true, escapeAddress(g.master)
		} else if g.master != "" {
			fault = &producerpool.Error{Code: producerpool.CodeBrokerUnreachable, Detail: fmt.Sprintf("broker %.200q advertises %.300q: %v; "+
				"fix its brokerIP1, where a comment or a space after the value counts as part of it, or map it with --broker-address", name, g.master, err)}
			c.addressWarnings.Do(func() { c.config.Logger.Warn("a broker is passed over", "error", fault) })
			g.master = ""
		}
		l.groups[name] = g
	}
	if fault == nil || usable {
		return nil
	}
	return fault
}

func notFound(topic, hint string) error {
	return fmt.Errorf("%w: the NameServers do not know %q; check the spelling, or %s", routecache.ErrNotFound, topic, hint)
}

func hasQueues(route routecache.Route, broker string) bool {
	return slices.ContainsFunc(route.Queues, func(q routecache.Queue) bool { return q.Broker == broker })
}

func isTemplate(b routecache.Broker) bool { return b.Template }
