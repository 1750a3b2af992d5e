package rocketmq

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"mqgateway/internal/backend"
	"mqgateway/internal/backend/rocketmq/wire"
	"mqgateway/routecache"
)

// brokerCheckTimeout is longer than dialTimeout, so that a failed dial reports its own cause.
const brokerCheckTimeout = 7 * time.Second

// A doctor is one run of Diagnose.
type doctor struct {
	*Client
	topic  backend.Topic
	report func(...backend.Finding)
	// proxy is set if one of the NameServers is really a Proxy.
	proxy bool
}

// Diagnose checks the NameServers, each master that they list, and the topic.
func (c *Client) Diagnose(ctx context.Context, topic backend.Topic, report func(...backend.Finding)) {
	d := &doctor{Client: c, topic: topic, report: report}
	masters := d.checkNameServers(ctx)
	if len(masters) == 0 && !d.proxy {
		report(backend.Skipped.For("brokers, credentials and topic", "no NameServer gave a broker"))
		return
	}
	route, topicFindings := d.checkTopic(ctx)
	if d.proxy && len(route.Brokers) > 0 {
		masters = route.Brokers
	} else if len(masters) == 0 {
		report(backend.Skipped.For("brokers and credentials", "a Proxy names brokers only for a topic that exists"))
	}
	report(slices.Concat(inParallel(masters, func(b routecache.Broker) []backend.Finding { return d.checkBroker(ctx, b, route) })...)...)
	for _, advertised := range slices.Sorted(maps.Keys(c.config.BrokerAddresses)) {
		if !slices.ContainsFunc(masters, func(b routecache.Broker) bool { return escapeAddress(b.Address) == advertised }) {
			report(backend.Warning.For("settings", "--broker-address maps %s, which no master advertises", advertised))
		}
	}
	report(topicFindings...)
}

// A masterList is the broker groups that one NameServer lists. A group without a master has no Address.
type masterList struct {
	address string
	masters []routecache.Broker
	proxy   bool
	err     error
}

// checkNameServers returns every master that any of them lists.
func (d *doctor) checkNameServers(ctx context.Context) (all []routecache.Broker) {
	lists := inParallel(d.config.NameServers, func(address string) masterList { return d.listMasters(ctx, address) })
	for _, l := range lists {
		all, d.proxy = append(all, l.masters...), d.proxy || l.proxy
	}
	slices.SortFunc(all, func(a, b routecache.Broker) int {
		return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(b.Address, a.Address))
	})
	// A group has no master only if no NameServer knows one.
	all = slices.CompactFunc(all, func(a, b routecache.Broker) bool {
		return a.Name == b.Name && (a.Address == b.Address || a.Address == "" || b.Address == "")
	})

	const register = "Add it to the brokers' namesrvAddr; if it has just started, they register within 30 s"
	for _, l := range lists {
		listed := func(b routecache.Broker) bool { return slices.Contains(l.masters, b) }
		missing := slices.DeleteFunc(slices.Clone(all), func(b routecache.Broker) bool { return b.Address == "" || listed(b) })
		unrelated := slices.IndexFunc(lists, func(other masterList) bool {
			return len(other.masters) > 0 && !slices.ContainsFunc(other.masters, listed)
		})
		switch subject := "nameserver " + l.address; {
		case l.err != nil:
			d.report(backend.Failed.For(subject, "%v", l.err))
		case l.proxy:
			d.report(backend.Passed.For(subject, "is a Proxy"))
		case len(l.masters) == 0:
			d.report(backend.Failed.For(subject, "it knows no broker. %s", register))
		case unrelated >= 0:
			d.report(backend.Failed.For(subject, "it has no broker in common with %s: %s", lists[unrelated].address, twoClusters))
		case len(missing) > 0:
			d.report(backend.Failed.For(subject, "it lacks %s that another NameServer lists, such as %.100q at %.100q. %s",
				count(len(missing), "broker"), missing[0].Name, missing[0].Address, register))
		default:
			d.report(backend.Passed.For(subject, "lists %s", count(len(l.masters), "broker")))
		}
	}
	return all
}

// listMasters asks one NameServer. A Proxy shows only the groups that create topics on demand.
func (d *doctor) listMasters(ctx context.Context, address string) masterList {
	server := &nameServer{address: address}
	a := d.askOne(server, question{code: wire.RequestClusterInfo})
	l := masterList{address: address, proxy: a.proxy && a.err == nil && a.brokers == nil, err: a.err}
	if _, explained := errors.AsType[*hintedError](a.err); a.err != nil && !explained {
		l.err = fmt.Errorf("%w. Check that it runs, and that --nameserver has the host and port of a NameServer of RocketMQ 4.9 or later", a.err)
	}
	for name, group := range a.brokers {
		l.masters = append(l.masters, routecache.Broker{Name: name, Address: group.Addresses[wire.MasterID]})
	}
	if !l.proxy {
		return l
	}
	// The error is ignored, because the template topic may be missing, or closed to the gateway's user.
	if listed, _ := d.ask(ctx, []*nameServer{server}, question{code: wire.RequestRoute, topic: wire.TemplateTopic}).merged(); listed != nil {
		for name, group := range listed.groups {
			l.masters = append(l.masters, routecache.Broker{Name: name, Address: group.master})
		}
	}
	return l
}

func (d *doctor) checkTopic(ctx context.Context) (routecache.Route, []backend.Finding) {
	if d.topic.Name == "" {
		return routecache.Route{}, []backend.Finding{backend.Skipped.For("topic", "name one to check its route, its queues and the right to publish to it")}
	}
	subject := "topic " + d.topic.Name
	// A look-up without a previous route asks only the NameServers, so it creates nothing.
	route, err := d.Lookup(ctx, routecache.Query{Topic: d.topic.Name, Create: d.topic.AutoCreate})
	switch {
	case err != nil:
		return route, []backend.Finding{backend.Failed.For(subject, "%v", err)}
	case len(route.Queues) == 0:
		return route, []backend.Finding{backend.Failed.For(subject, "it has no writable queue. Give it perm 6 and write queues on a running master (mqadmin updateTopic)")}
	case slices.ContainsFunc(route.Brokers, isTemplate):
		return route, []backend.Finding{backend.Warning.For(subject, "it does not exist; the first send would create it, with %s", count(len(route.Queues), "partition"))}
	}
	findings := []backend.Finding{
		backend.Passed.For(subject, "%s on %s", count(len(route.Queues), "partition"), count(len(route.Brokers), "broker")),
		d.checkQueues(ctx, route),
	}
	if d.proxy && d.topic.KeyProperty == wire.PropertyShardingKey {
		if err := d.checkKeys(ctx, route.Brokers[0]); err != nil {
			findings = append(findings, backend.Warning.For(subject, "%v", err))
		}
	}
	return route, findings
}

// checkQueues looks for queues where a broker would acknowledge messages that no consumer gets.
func (d *doctor) checkQueues(ctx context.Context, route routecache.Route) backend.Finding {
	subject := "queues of " + d.topic.Name
	holders, err := d.listHolders(ctx, d.topic.Name)
	for _, h := range holders {
		if hasQueues(route, h.Broker.Name) {
			err = errors.Join(err, h.Unreadable, h.Hidden)
		}
	}
	if err != nil {
		return backend.Failed.For(subject, "%s", strings.ReplaceAll(err.Error(), "\n", ". "))
	}
	return backend.Passed.For(subject, "consumers can read every write queue")
}

// checkKeys fails if a Proxy would refuse a message with a key in __SHARDINGKEY.
func (d *doctor) checkKeys(ctx context.Context, broker routecache.Broker) error {
	ctx, cancel := backend.WithTimeout(ctx, brokerCheckTimeout)
	defer cancel()
	reply, err := d.sendNowhere(ctx, broker, d.topic.Name, string(wire.AppendProperty(nil, wire.PropertyShardingKey, "key")))
	if topicType, messageType, refused := refusedType(reply); refused && topicType != wire.TypeDelay {
		return fmt.Errorf("its type is %s, so the Proxy refuses messages with a key. %s", topicType, typeAdvice(topicType, messageType))
	}
	return err
}

func count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
