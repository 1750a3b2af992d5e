package routecache

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
)

// Errors that a look-up can end with. They are returned wrapped, with details.
var (
	// ErrNotFound means that the topic is confirmed not to exist.
	ErrNotFound = errors.New("topic not found")
	// ErrTooManyTopics means that a bound on topics, or on look-ups of unknown names, is reached.
	ErrTooManyTopics = errors.New("too many topics")
	// ErrClosed means that the cache is closed.
	ErrClosed = errors.New("the route cache is closed")
)

// A Source is the authority on routes.
type Source interface {
	// Lookup returns the topic's route. An error wraps ErrNotFound only if the topic's absence
	// is confirmed; after any other error the previous route stays in use. ctx ends only with
	// the Cache, so Lookup gives up by itself after a few seconds.
	Lookup(ctx context.Context, q Query) (Route, error)
}

// A Query asks a Source for one route.
type Query struct {
	Topic string
	// Previous is the last route known, or the zero Route. It lets a Source ask brokers that
	// are no longer listed. The Source must not change it.
	Previous Route
	// Away names the brokers that have partitions, but no master in Previous.
	Away []string
	// Create allows a route to brokers that would create the topic on its first message.
	Create bool
	// Background is set if no send waits for the route. The look-up itself must then create nothing.
	Background bool
}

// A Route says which brokers and queues a topic has.
type Route struct {
	// Brokers are the topic's live masters, those that take no writes included.
	// A broker that is missing here counts as away, and keeps its keys for a while.
	Brokers []Broker
	// Queues are the topic's write queues, in partition order.
	Queues []Queue
}

// A Broker is the master of one broker group.
type Broker struct {
	Name string
	// Address is host:port as the broker advertises it.
	Address string
	// Template is set while the broker is not known to have the topic, and would create it on a send.
	Template bool
	// Owner is set if Name stands for one partition, and Address is the server that has it at present.
	// So the layout stays the same when a partition moves. It is set for all of a route's brokers, or for none.
	Owner bool
	// Proxied is set if Address is reached through the server that gives routes.
	Proxied bool
}

// Server is what users know the broker by: its name, or the address of an Owner.
func (b Broker) Server() string {
	if b.Owner {
		return b.Address
	}
	return b.Name
}

// A Queue is the place of one partition.
type Queue struct {
	Broker string
	ID     int
}

// Broker returns the live master of the named group.
func (r Route) Broker(name string) (Broker, bool) {
	for _, b := range r.Brokers {
		if b.Name == name {
			return b, true
		}
	}
	return Broker{}, false
}

// sorted makes routes comparable whatever order their brokers were listed in.
func (r Route) sorted() Route {
	r.Brokers = slices.SortedFunc(slices.Values(r.Brokers), func(a, b Broker) int {
		return cmp.Compare(a.Name, b.Name)
	})
	return r
}

func (r Route) equal(other Route) bool {
	return slices.Equal(r.Brokers, other.Brokers) && slices.Equal(r.Queues, other.Queues)
}

// onlyTemplate reports whether the topic is not yet known to exist anywhere.
func (r Route) onlyTemplate() bool {
	return len(r.Brokers) > 0 && !slices.ContainsFunc(r.Brokers, func(b Broker) bool { return !b.Template })
}

func (r Route) anyTemplate() bool {
	return slices.ContainsFunc(r.Brokers, func(b Broker) bool { return b.Template })
}

func (r Route) withoutTemplate() Route {
	r.Brokers = slices.Clone(r.Brokers)
	for i := range r.Brokers {
		r.Brokers[i].Template = false
	}
	return r
}

func compareQueues(a, b Queue) int {
	return cmp.Or(cmp.Compare(a.Broker, b.Broker), cmp.Compare(a.ID, b.ID))
}

// describeServers names each server once, however many partitions it owns.
func (r Route) describeServers() string {
	var servers []string
	for _, b := range r.Brokers {
		if b.Owner {
			servers = append(servers, b.Address)
		} else {
			servers = append(servers, b.Name+"="+b.Address)
		}
	}
	slices.Sort(servers)
	return strings.Join(slices.Compact(servers), " ")
}
