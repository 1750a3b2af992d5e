package inspect

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"mqgateway/internal/backend/rocketmq"
	"mqgateway/internal/backend/rocketmq/wire"
	"mqgateway/internal/config"
	"mqgateway/routecache"
)

// brokerPatience outlasts a dial, so that a dial's own cause is what gets reported.
const brokerPatience = 7 * time.Second

func withBrokerPatience(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(ctx, brokerPatience, fmt.Errorf("no reply within %v", brokerPatience))
}

type cluster struct {
	client   *rocketmq.Client
	settings *config.Config
	topic    string
	// proxy is set once a NameServer has turned out to be a Proxy.
	proxy bool
}

func (c *cluster) check(ctx context.Context, r *report) {
	masters := c.checkNameServers(ctx, r)
	if len(masters) == 0 && !c.proxy {
		r.add(skipped("brokers, credentials and topic", "no NameServer gave a broker"))
		return
	}
	route, topicFindings := c.checkTopic(ctx)
	if c.proxy && len(route.Brokers) > 0 {
		masters = route.Brokers
	} else if len(masters) == 0 {
		r.add(skipped("brokers and credentials", "a Proxy names brokers only for a topic that exists"))
	}
	for _, findings := range each(masters, func(b routecache.Broker) []finding { return c.checkBroker(ctx, b, route) }) {
		r.add(findings...)
	}
	for _, advertised := range slices.Sorted(maps.Keys(c.settings.BrokerAddresses)) {
		if !slices.ContainsFunc(masters, func(b routecache.Broker) bool { return b.Address == advertised }) {
			r.add(warned("settings", "--broker-address maps %s, which no master advertises", advertised))
		}
	}
	r.add(topicFindings...)
}

// checkNameServers returns every master that any of them lists.
func (c *cluster) checkNameServers(ctx context.Context, r *report) []routecache.Broker {
	type listing struct {
		address string
		masters []routecache.Broker
		proxy   bool
		err     error
	}
	listings := each(c.settings.NameServers, func(address string) listing {
		masters, proxy, err := c.client.Masters(ctx, address)
		return listing{address, masters, proxy, err}
	})
	var all []routecache.Broker
	for _, l := range listings {
		all = append(all, l.masters...)
	}
	slices.SortFunc(all, func(a, b routecache.Broker) int {
		return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(b.Address, a.Address))
	})
	// A group counts as without a master only if no NameServer knows one.
	all = slices.CompactFunc(all, func(a, b routecache.Broker) bool {
		return a.Name == b.Name && (a.Address == b.Address || a.Address == "" || b.Address == "")
	})

	const register = "Add it to the brokers' namesrvAddr; if it has just started, they register within 30 s"
	for _, l := range listings {
		var missing []string
		for _, b := range all {
			if b.Address != "" && !slices.Contains(l.masters, b) {
				missing = append(missing, fmt.Sprintf("%.100q at %.100q", b.Name, b.Address))
			}
		}
		stranger := slices.IndexFunc(listings, func(other listing) bool {
			return len(other.masters) > 0 && !slices.ContainsFunc(other.masters, func(b routecache.Broker) bool { return slices.Contains(l.masters, b) })
		})
		switch subject := "nameserver " + l.address; {
		case l.err != nil:
			r.add(failed(subject, "%v", l.err))
		case l.proxy:
			c.proxy = true
			r.add(passed(subject, "is a Proxy"))
		case len(l.masters) == 0:
			r.add(failed(subject, "it knows no broker. %s", register))
		case stranger >= 0:
			r.add(failed(subject, "it has no broker in common with %s: %s", listings[stranger].address, rocketmq.TwoClusters))
		case len(missing) > 0:
			r.add(failed(subject, "it lacks %s that another NameServer lists, such as %s. %s", count(len(missing), "broker"), missing[0], register))
		default:
			r.add(passed(subject, "lists %s", count(len(l.masters), "broker")))
		}
	}
	return all
}

// checkBroker asks about the right to publish only where the topic's route would take a send.
func (c *cluster) checkBroker(ctx context.Context, broker routecache.Broker, route routecache.Route) []finding {
	subject, credentials := fmt.Sprintf("broker %.100s", broker.Name), fmt.Sprintf("credentials at %.100s", broker.Name)
	if broker.Address == "" {
		return []finding{failed(subject, "it has no master, so it takes no messages. Start the broker that has brokerId=0")}
	}
	queue := rocketmq.Queue{Broker: broker}
	if i := slices.IndexFunc(route.Queues, func(q routecache.Queue) bool { return q.Broker == broker.Name }); i >= 0 {
		queue.Topic, queue.ID = c.topic, route.Queues[i].ID
	}
	ctx, cancel := withBrokerPatience(ctx)
	defer cancel()
	checkup := c.client.CheckBroker(ctx, queue)
	reached := passed(subject, "answers at %s", checkup.Address)
	if checkup.Address != broker.Address {
		reached.text += ", advertised as " + broker.Address
	}
	accepted := "the access key"
	if !c.settings.BrokerCredentials.IsSet() {
		accepted = "a client without keys"
	}
	if checkup.Unreachable != nil && c.proxy {
		checkup.Unreachable = fmt.Errorf("%w. A Proxy is silent if it cannot reach the broker, or runs in local mode; only cluster mode works", checkup.Unreachable)
	}
	switch {
	case checkup.Unreachable != nil:
		return []finding{failed(subject, "%v", checkup.Unreachable), skipped(credentials, "the broker did not answer")}
	case checkup.Unwilling != nil:
		return []finding{failed(subject, "%v", checkup.Unwilling), skipped(credentials, "the broker takes no sends")}
	case checkup.Denied != nil:
		return []finding{reached, failed(credentials, "%v", checkup.Denied)}
	}
	findings := []finding{reached, passed(credentials, "%s is accepted", accepted)}
	if queue.Topic != "" {
		findings[1] = passed(credentials, "%s may publish to %s", accepted, queue.Topic)
	}
	if checkup.StoreUntried {
		findings = append(findings, skipped(fmt.Sprintf("disk of %.100s", broker.Name), "trying it needs a topic that the broker has; name one"))
	}
	return append(findings, c.checkSettings(ctx, broker)...)
}

// checkSettings finds nothing to say of a broker whose settings are as the gateway expects.
func (c *cluster) checkSettings(ctx context.Context, broker routecache.Broker) (findings []finding) {
	subject := fmt.Sprintf("settings of %.100s", broker.Name)
	warnings, err := c.client.CheckSettings(ctx, broker)
	if err != nil {
		return []finding{skipped(subject, err.Error())}
	}
	for _, warning := range warnings {
		findings = append(findings, warned(subject, "%s", warning))
	}
	return findings
}

func (c *cluster) checkTopic(ctx context.Context) (routecache.Route, []finding) {
	if c.topic == "" {
		return routecache.Route{}, []finding{skipped("topic", "name one to check its route, its queues and the right to publish to it")}
	}
	subject := "topic " + c.topic
	// A look-up without a previous route asks only the NameServers, so it makes nothing.
	route, err := c.client.Lookup(ctx, routecache.Query{Topic: c.topic, Create: c.settings.Topic(c.topic).Route.AutoCreate})
	switch {
	case err != nil:
		return route, []finding{failed(subject, "%v", err)}
	case len(route.Queues) == 0:
		return route, []finding{failed(subject, "it has no writable queue. Give it perm 6 and write queues on a running master (mqadmin updateTopic)")}
	case slices.ContainsFunc(route.Brokers, func(b routecache.Broker) bool { return b.Template }):
		return route, []finding{warned(subject, "it does not exist; the first send would create it, with %s", count(len(route.Queues), "partition"))}
	}
	findings := []finding{
		passed(subject, "%s on %s", count(len(route.Queues), "partition"), count(len(route.Brokers), "broker")),
		c.checkQueues(ctx, route),
	}
	if c.proxy && c.settings.Topic(c.topic).Producer.KeyProperty == wire.PropertyShardingKey {
		ctx, cancel := withBrokerPatience(ctx)
		defer cancel()
		if err := c.client.CheckKeys(ctx, route.Brokers[0], c.topic); err != nil {
			findings = append(findings, warned(subject, "%v", err))
		}
	}
	return route, findings
}

// checkQueues looks for queues where a broker would acknowledge messages that no consumer gets.
func (c *cluster) checkQueues(ctx context.Context, route routecache.Route) finding {
	subject := "queues of " + c.topic
	holders, err := c.client.Holders(ctx, c.topic)
	for _, h := range holders {
		if slices.ContainsFunc(route.Queues, func(q routecache.Queue) bool { return q.Broker == h.Broker.Name }) {
			err = errors.Join(err, h.Unreadable, h.Hidden)
		}
	}
	if err != nil {
		return failed(subject, "%s", strings.ReplaceAll(err.Error(), "\n", ". "))
	}
	return passed(subject, "consumers can read every write queue")
}
