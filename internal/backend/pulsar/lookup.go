package pulsar

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"mqgateway/internal/backend"
	"mqgateway/internal/backend/pulsar/wire"
	"mqgateway/producerpool"
	"mqgateway/routecache"
)

const (
	maxPartitions, maxRedirects, parallelLookups = 1 << 14, 20, 32
	// ownersTimeout bounds the look-ups of all of a topic's owners.
	ownersTimeout = 5 * time.Second
)

var errIndiscreet = errors.New("it cannot say whether a topic exists without creating it; the gateway needs Pulsar 3.0.6, 3.3.1 or later")

// Lookup returns the topic's partitions with their owners. With q.Create, a broker may create a partitioned topic at once.
func (c *Client) Lookup(ctx context.Context, q routecache.Query) (routecache.Route, error) {
	route, failure, err := c.route(ctx, q)
	if failure != nil && len(route.Brokers) > 0 {
		c.config.Logger.Debug("a partition keeps its last known owner", "topic", q.Topic, "error", failure)
	}
	return route, err
}

// route keeps the last known address of an owner that cannot be looked up, and returns the first such failure.
func (c *Client) route(ctx context.Context, q routecache.Query) (route routecache.Route, failure, err error) {
	count, isNew, err := c.count(ctx, q)
	if err != nil {
		return route, nil, err
	}
	previous := make(map[string]routecache.Broker, len(q.Previous.Brokers))
	for _, b := range q.Previous.Brokers {
		previous[b.Name] = b
	}
	route.Brokers = make([]routecache.Broker, max(count, 1))
	ctx, cancel := backend.WithTimeout(ctx, ownersTimeout)
	defer cancel()
	var lookups errgroup.Group
	lookups.SetLimit(parallelLookups)
	for i := range route.Brokers {
		name := partitionName(q.Topic, i, count)
		route.Queues = append(route.Queues, routecache.Queue{Broker: name, ID: i})
		lookups.Go(func() (err error) {
			route.Brokers[i], err = c.owner(ctx, name)
			return err
		})
	}
	failure = lookups.Wait()
	found := slices.IndexFunc(route.Brokers, func(b routecache.Broker) bool { return b.Address != "" })
	if found < 0 {
		return routecache.Route{}, nil, routeError(q.Topic, failure)
	}
	for i, queue := range route.Queues {
		// A partition without an address would count as gone. A wrong broker only says that it is not the owner.
		route.Brokers[i] = cmp.Or(route.Brokers[i], previous[queue.Broker], route.Brokers[found])
		route.Brokers[i].Name, route.Brokers[i].Template = queue.Broker, isNew
	}
	return route, failure, nil
}

// count is 0 for a topic without partitions. isNew is set if its first producer would create it.
func (c *Client) count(ctx context.Context, q routecache.Query) (count int, isNew bool, err error) {
	// A refresh creates nothing, but keeps the route of a topic that a send is about to create.
	awaited := len(q.Previous.Brokers) > 0 && q.Previous.Brokers[0].Template
	err = c.askServices(ctx, func(ctx context.Context, conn *wire.Conn) (err error) {
		count, err = c.partitions(ctx, conn, q.Topic, false)
		if isNew = false; hasCode(err, wire.CodeTopicNotFound) && (awaited || q.Create && !q.Background) {
			count, err = c.partitions(ctx, conn, q.Topic, true)
			isNew = count == 0
		}
		return err
	})
	if err != nil {
		return 0, false, routeError(q.Topic, err)
	}
	return count, isNew, nil
}

func (c *Client) partitions(ctx context.Context, conn *wire.Conn, topic string, create bool) (int, error) {
	if !conn.Discreet {
		return 0, errIndiscreet
	}
	reply, err := conn.Ask(ctx, wire.Metadata, wire.Fields{}.WithText(wire.Topic, c.prefix+topic).WithBool(wire.MetadataCreates, create))
	if err != nil {
		return 0, err
	}
	count := reply.Int(wire.MetadataPartitions)
	if reply.Type != wire.MetadataReply || count < 0 || count > maxPartitions {
		return 0, fmt.Errorf("it reports %d partitions in command %d, and the gateway takes up to %d", count, reply.Type, maxPartitions)
	}
	return int(count), nil
}

func routeError(topic string, err error) error {
	switch refusal, _ := errors.AsType[*wire.Refusal](err); {
	case refusal == nil:
		return err
	case refusal.Code == wire.CodeTopicNotFound:
		return fmt.Errorf("%w: Pulsar has no topic %q in this namespace; create it with pulsar-admin, or check --namespace", routecache.ErrNotFound, topic)
	case isDenial(err):
		return &producerpool.Error{Code: producerpool.CodeBrokerDenied, Detail: fmt.Sprintf("asked for the topic %q, Pulsar %v. %s", topic, refusal, deniedAdvice)}
	default:
		return fmt.Errorf("asked for the topic %q, Pulsar %w", topic, refusal)
	}
}

// owner follows redirects to the broker that has the partition. If none has it, the look-up makes one take it.
func (c *Client) owner(ctx context.Context, partition string) (routecache.Broker, error) {
	var reply *wire.Frame
	authoritative := false
	ask := func(ctx context.Context, conn *wire.Conn) (err error) {
		fields := wire.Fields{}.WithText(wire.Topic, c.prefix+partition).WithBool(wire.LookupAuthoritative, authoritative)
		if c.config.Listener != "" {
			fields = fields.WithText(wire.LookupListener, c.config.Listener)
		}
		reply, err = conn.Ask(ctx, wire.Lookup, fields)
		return err
	}
	err := c.askServices(ctx, ask)
	for range maxRedirects {
		var named routecache.Broker
		if err == nil {
			named, err = c.parseOwner(partition, reply)
		}
		if err != nil || reply.Int(wire.OwnerKind) == wire.OwnerFound {
			return named, err
		}
		var conn *wire.Conn
		if conn, err = c.connectTo(ctx, named, lookingUp); err == nil {
			authoritative = reply.Bool(wire.OwnerAuthoritative)
			err = ask(ctx, conn)
		}
	}
	return routecache.Broker{}, fmt.Errorf("brokers passed the look-up of %s on %d times", partition, maxRedirects)
}

func (c *Client) parseOwner(partition string, reply *wire.Frame) (routecache.Broker, error) {
	proxied, plain, secure := reply.Bool(wire.OwnerProxied), reply.Text(wire.OwnerURL), reply.Text(wire.OwnerTLSURL)
	text, advice := plain, "use pulsar+ssl://, or choose another listener with --pulsar-listener"
	if c.config.TLS.Enabled {
		text, advice = secure, "set its brokerServicePortTls, or choose another listener with --pulsar-listener"
	}
	if proxied { // Whether the proxy uses TLS towards the broker is its own affair.
		text = cmp.Or(text, plain, secure)
	}
	parsed, err := url.Parse(text)
	if err != nil || parsed.Hostname() == "" || parsed.Port() == "" {
		return routecache.Broker{}, fmt.Errorf("the owner of %s advertises %.300q and %.300q, and neither fits; %s", partition, plain, secure, advice)
	}
	// A standalone broker names itself as its own proxy.
	return routecache.Broker{Name: partition, Address: parsed.Host, Owner: true, Proxied: proxied && !slices.Contains(c.config.Services, parsed.Host)}, nil
}

// Holders returns one Holder for each partition.
func (c *Client) Holders(ctx context.Context, topic string, _ time.Duration) ([]backend.Holder, error) {
	route, _, err := c.route(ctx, routecache.Query{Topic: topic}) // A wrong owner says so when it is read.
	holders := make([]backend.Holder, len(route.Brokers))
	for i, broker := range route.Brokers {
		holders[i] = backend.Holder{Broker: broker, Partitions: map[int]int{i: i}}
	}
	slices.SortFunc(holders, func(a, b backend.Holder) int { return cmp.Compare(a.Broker.Name, b.Broker.Name) })
	return holders, err
}
