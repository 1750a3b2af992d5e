package rocketmq

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"mqgateway/internal/backend/rocketmq/wire"
	"mqgateway/routecache"
)

// maxQueues bounds the memory that a wrong count in a route can take.
const maxQueues = 65_536

var errTooManyQueues = fmt.Errorf("unusable route: its queue counts are negative, or add up to more than %d", maxQueues)

// A listing is a topic's route as one or more NameServers gave it.
type listing struct {
	groups map[string]group
	// queues are as the NameServers gave them. Readers need those that take no writes too.
	queues []wire.QueueData
	// ordered holds the queues that orderTopicConf prescribes, if it is set.
	ordered []routecache.Queue
	// owners holds the group of each logical queue. It is nil unless the topic is static.
	owners map[int]owner
}

// A group is a broker group that a NameServer mentions, with or without a master.
type group struct {
	cluster string
	master  string // its address, or ""
	// unsure is the address of a server that is either a read-only master, or a slave that is acting as master.
	unsure string
	// readQueues and writeQueues are 0 without write permission.
	readQueues, writeQueues int
}

type owner struct {
	group string
	epoch int64
}

func parseListing(body []byte, routes *decodedRoutes) (*listing, error) {
	route, err := routes.decode(body)
	if err != nil {
		return nil, err
	}
	l := &listing{groups: make(map[string]group), queues: slices.Clone(route.Queues)}
	writable := make(map[string]bool)
	total := 0
	for _, q := range route.Queues {
		total += q.WriteQueues
		if q.ReadQueues < 0 || q.WriteQueues < 0 || q.WriteQueues > maxQueues || total > maxQueues {
			return nil, errTooManyQueues
		}
		var g group
		if writable[q.Broker] = q.Perm&wire.PermWrite != 0; writable[q.Broker] {
			g.readQueues, g.writeQueues = q.ReadQueues, q.WriteQueues
		}
		l.groups[q.Broker] = g
	}
	for _, b := range route.Brokers {
		g := l.groups[b.Name]
		g.cluster = b.Cluster
		// A slave that is acting as master is shown as a master without write permission.
		if address := b.Addresses[wire.MasterID]; !b.ActingMaster || writable[b.Name] {
			g.master = address
		} else {
			g.unsure = address
		}
		l.groups[b.Name] = g
	}
	if l.ordered, err = parseOrder(route.OrderConf); err != nil {
		return nil, err
	}
	for name, mapping := range route.Mappings {
		if mapping.TotalQueues > maxQueues {
			return nil, errTooManyQueues
		}
		for id := range mapping.Queues {
			if 0 <= id && id < mapping.TotalQueues {
				l.claim(id, owner{name, mapping.Epoch})
			}
		}
	}
	return l, nil
}

func parseOrder(conf string) ([]routecache.Queue, error) {
	var queues []routecache.Queue
	seen := make(map[string]bool)
	for item := range strings.SplitSeq(conf, ";") {
		if item = strings.TrimSpace(item); item == "" {
			continue
		}
		name, text, _ := strings.Cut(item, ":")
		count, err := strconv.Atoi(text)
		if err != nil || name == "" || seen[name] {
			return nil, fmt.Errorf("unusable route: orderTopicConf has the item %.80q; it must name each broker once, as in broker-a:8;broker-b:8", item)
		}
		if count < 0 || count > maxQueues-len(queues) {
			return nil, errTooManyQueues
		}
		seen[name] = true
		queues = appendQueues(queues, name, count)
	}
	return queues, nil
}

// claim gives a logical queue to the group with the highest epoch.
func (l *listing) claim(id int, claimant owner) {
	if l.owners == nil {
		l.owners = make(map[int]owner)
	}
	if held, ok := l.owners[id]; !ok || cmp.Or(cmp.Compare(claimant.epoch, held.epoch), cmp.Compare(held.group, claimant.group)) > 0 {
		l.owners[id] = claimant
	}
}

// merge adds another NameServer's view. For a master that both list, it keeps the lower
// queue counts.
func (l *listing) merge(other *listing) {
	for name, theirs := range other.groups {
		ours := l.groups[name]
		if ours.master == "" {
			theirs.unsure = cmp.Or(theirs.unsure, ours.unsure)
			ours = theirs
		} else if theirs.master != "" {
			ours.readQueues = min(ours.readQueues, theirs.readQueues)
			ours.writeQueues = min(ours.writeQueues, theirs.writeQueues)
		}
		l.groups[name] = ours
	}
	l.queues = append(l.queues, other.queues...)
	if l.ordered == nil {
		l.ordered = other.ordered
	}
	for id, claimant := range other.owners {
		l.claim(id, claimant)
	}
}

// isBrokersOwn reports whether the topic is one that brokers name after themselves or their cluster.
func (l *listing) isBrokersOwn(topic string) bool {
	for name, g := range l.groups {
		if topic == name || g.cluster != "" && (topic == g.cluster || topic == g.cluster+"_REPLY_TOPIC") {
			return true
		}
	}
	return false
}

// asTemplate turns the template topic's listing into that of a topic created from it.
func (l *listing) asTemplate() *listing {
	made := &listing{groups: make(map[string]group)}
	for name, g := range l.groups {
		if g.writeQueues = min(templateQueues, g.readQueues); g.master != "" && g.writeQueues > 0 {
			made.groups[name] = g
		}
	}
	return made
}

// route returns the listed masters and queues, together with those kept from an earlier route.
func (l *listing) route(template bool, kept routecache.Route) (routecache.Route, error) {
	route := routecache.Route{Brokers: slices.Clone(kept.Brokers), Queues: slices.Clone(kept.Queues)}
	for _, name := range slices.Sorted(maps.Keys(l.groups)) {
		g := l.groups[name]
		if g.master == "" {
			continue
		}
		route.Brokers = append(route.Brokers, routecache.Broker{Name: name, Address: g.master, Template: template})
		if len(route.Queues)+g.writeQueues > maxQueues {
			return routecache.Route{}, errTooManyQueues
		}
		route.Queues = appendQueues(route.Queues, name, g.writeQueues)
	}
	slices.SortFunc(route.Brokers, func(a, b routecache.Broker) int { return cmp.Compare(a.Name, b.Name) })

	switch {
	case l.ordered != nil:
		route.Queues = l.ordered
	case l.owners != nil:
		route.Queues = l.staticQueues(kept.Queues)
	default:
		slices.SortFunc(route.Queues, func(a, b routecache.Queue) int {
			return cmp.Or(cmp.Compare(a.Broker, b.Broker), cmp.Compare(a.ID, b.ID))
		})
	}
	return route, nil
}

// staticQueues lists logical ids, which the brokers translate.
func (l *listing) staticQueues(kept []routecache.Queue) []routecache.Queue {
	var queues []routecache.Queue
	for id, o := range l.owners {
		if l.groups[o.group].master != "" {
			queues = append(queues, routecache.Queue{Broker: o.group, ID: id})
		}
	}
	for _, q := range kept {
		if _, claimed := l.owners[q.ID]; !claimed {
			queues = append(queues, q)
		}
	}
	slices.SortFunc(queues, func(a, b routecache.Queue) int {
		return cmp.Or(cmp.Compare(a.ID, b.ID), cmp.Compare(a.Broker, b.Broker))
	})
	return queues
}

func appendQueues(queues []routecache.Queue, broker string, count int) []routecache.Queue {
	for id := range count {
		queues = append(queues, routecache.Queue{Broker: broker, ID: id})
	}
	return queues
}
