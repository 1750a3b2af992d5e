package rocketmq

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"mqgateway/internal/backend/rocketmq/wire"
	"mqgateway/producerpool"
)

const (
	nameServerTimeout = 2 * time.Second
	// slowServerWait is how long the other NameServers get once one has given a route.
	slowServerWait = 200 * time.Millisecond
	// nameServerPause is how long a NameServer that failed is skipped.
	nameServerPause = 2 * time.Second
	// resolveEvery is how long a connection to a NameServer lasts, so that a host name that has
	// moved is followed even while the old server stays up.
	resolveEvery = 30 * time.Second
)

var errSilent = fmt.Errorf("%w within %v", wire.ErrNoReply, nameServerTimeout)

type nameServer struct {
	address  string
	failedAt atomic.Pointer[time.Time] // nil while it answers
	// connection is the last one used, and when it was first used.
	connection atomic.Pointer[usedConn]
}

type usedConn struct {
	*sharedConn
	since time.Time
}

// retireAfter makes the next request dial again, if the connection is that old. It reports whether it was.
func (s *nameServer) retireAfter(age time.Duration) bool {
	used := s.connection.Load()
	if used == nil || time.Since(used.since) < age || !s.connection.CompareAndSwap(used, nil) {
		return false
	}
	used.conn.Retire()
	return true
}

// An answer is what one NameServer said. At most one of listing and err is set, and for a route
// neither means that it does not know the topic.
type answer struct {
	server  *nameServer
	listing *listing
	// brokers are the groups that it knows, if it was asked for those.
	brokers map[string]wire.BrokerData
	// topics are all that it knows, if it was asked for those.
	topics []string
	// proxy is set if the server is a Proxy, which lists neither brokers nor topics.
	proxy bool
	err   error
	// inconclusive marks an error from a NameServer that is up, and may well know the topic.
	inconclusive bool
}

type answers []answer

// A question is one request to NameServers.
type question struct {
	code  int
	topic string
	// grace is how long to wait for the other NameServers after the first useful answer.
	grace time.Duration
}

// masterOf returns the address of a group's master from answers that list brokers, or "".
func (got answers) masterOf(group string) string {
	for _, a := range got {
		if master := a.brokers[group].Addresses[wire.MasterID]; master != "" {
			return master
		}
	}
	return ""
}

func (got answers) fromProxy() bool {
	return slices.ContainsFunc(got, func(a answer) bool { return a.proxy })
}

// reconnectNamed reports whether any NameServer's host name will be resolved anew. A topic may seem
// to be missing only because the host name now points to another server.
func (c *Client) reconnectNamed() (reconnected bool) {
	for _, server := range c.nameServers {
		if _, err := netip.ParseAddrPort(server.address); err != nil && server.retireAfter(time.Second) {
			reconnected = true
		}
	}
	return reconnected
}

// askAll skips the NameServers that have just failed, unless the others fail too.
func (c *Client) askAll(ctx context.Context, q question) answers {
	var healthy, failing []*nameServer
	for _, server := range c.nameServers {
		if at := server.failedAt.Load(); at != nil && time.Since(*at) < nameServerPause {
			failing = append(failing, server)
		} else {
			healthy = append(healthy, server)
		}
	}
	got := c.ask(ctx, healthy, q)
	if len(got.answered()) == 0 {
		got = append(got, c.ask(ctx, failing, q)...)
	}
	return got
}

// ask asks the servers in parallel, and returns an answer for each, in their order.
// Requests that it stops waiting for keep running, so that a silent server is marked as failed.
func (c *Client) ask(ctx context.Context, servers []*nameServer, q question) answers {
	got := make(answers, len(servers))
	arrivals := make(chan answer, len(servers))
	for i, server := range servers {
		got[i] = answer{server: server, err: errSilent}
		if err := c.spawn(func() { arrivals <- c.askOne(server, q) }); err != nil {
			arrivals <- answer{server: server, err: err}
		}
	}
	timeout := time.After(nameServerTimeout)
	var grace <-chan time.Time
	for range servers {
		select {
		case a := <-arrivals:
			got[slices.Index(servers, a.server)] = a
			if grace == nil && (a.listing != nil || len(a.brokers) > 0 || len(a.topics) > 0) {
				grace = time.After(q.grace)
			}
		case <-grace:
			return got
		case <-timeout:
			return got
		case <-ctx.Done():
			for i := range got {
				if errors.Is(got[i].err, errSilent) {
					got[i].err, got[i].inconclusive = fmt.Errorf("no reply yet: %w", context.Cause(ctx)), true
				}
			}
			return got
		}
	}
	return got
}

func (c *Client) askOne(server *nameServer, q question) answer {
	a := answer{server: server}
	reply, err := c.callNameServer(server, q)
	a.proxy = err == nil && isProxysRoute(reply)
	switch {
	case err != nil:
		a.err = err
	case reply.Code == wire.ReplyNotSupported && q.code == wire.RequestClusterInfo:
		a.err = c.checkProxy(server)
		a.proxy = a.err == nil
	case a.proxy && isDenial(reply):
		// Unlike a NameServer, a Proxy checks rights. A denial does not mean that it is failing.
		a.err, a.inconclusive = &producerpool.Error{Code: producerpool.CodeBrokerDenied, Detail: fmt.Sprintf("the Proxy %s %s. %s",
			server.address, answered(reply), denialHint(reply, "the right to publish to this topic"))}, true
	case reply.Code == wire.ReplySuccess && q.code == wire.RequestRoute:
		a.listing, a.err = parseListing(reply.Body, &c.decodedRoutes)
		a.inconclusive = a.err != nil
	case q.code == wire.RequestTopicList:
		// A NameServer may be set to hide its list. That does not mean that it is failing.
		a.topics, a.err = parseTopicList(reply)
		a.inconclusive = a.err != nil
	case reply.Code == wire.ReplySuccess:
		var info *wire.ClusterInfo
		if info, a.err = wire.ParseClusterInfo(reply.Body); a.err == nil {
			a.brokers = info.Brokers
		}
	case reply.Code != wire.ReplyTopicNotExist || q.code != wire.RequestRoute:
		a.err, a.inconclusive = errors.New(answered(reply)), reply.Code == wire.ReplySystemBusy
	}
	if !a.inconclusive && c.ctx.Err() == nil {
		c.noteHealth(server, a.err)
	}
	return a
}

func (c *Client) callNameServer(server *nameServer, q question) (response, error) {
	var fields wire.Fields
	if q.topic != "" {
		fields = wire.Fields{{Name: "topic", Value: q.topic}}
	}
	server.retireAfter(resolveEvery)
	for retried := false; ; retried = true {
		sc, err := c.nameServerConns.connect(c.ctx, server.address)
		if err != nil {
			return response{}, err
		}
		if known := server.connection.Load(); known == nil || known.sharedConn != sc {
			server.connection.Store(&usedConn{sc, time.Now()})
		}
		used := sc.conn.Version() != 0
		reply, err := sc.call(c.ctx, q.code, fields, nil)
		// An old connection may have died unnoticed, so try once more on a new one.
		if err == nil || retried || !used && !errors.Is(err, wire.ErrNotWritten) || errors.Is(err, wire.ErrNoReply) {
			return reply, err
		}
	}
}

func (c *Client) noteHealth(server *nameServer, err error) {
	if err == nil {
		if server.failedAt.Swap(nil) != nil {
			c.config.Logger.Info("NameServer answers again", "address", server.address)
		}
		return
	}
	now := time.Now()
	if server.failedAt.Swap(&now) == nil {
		c.config.Logger.Warn("NameServer does not answer", "address", server.address, "error", err)
	}
}

// answered returns the servers that gave a usable reply.
func (got answers) answered() []*nameServer {
	var servers []*nameServer
	for _, a := range got {
		if a.err == nil {
			servers = append(servers, a.server)
		}
	}
	return servers
}

// merged returns all that the servers list, or nil if none knows the topic. If nothing is listed,
// it fails unless some server answered and no answer was inconclusive.
func (got answers) merged() (*listing, error) {
	var all *listing
	for _, a := range got {
		if all == nil {
			all = a.listing
		} else if a.listing != nil {
			all.merge(a.listing)
		}
	}
	if all == nil && (len(got.answered()) == 0 || slices.ContainsFunc(got, func(a answer) bool { return a.inconclusive })) {
		return nil, got.failure()
	}
	return all, nil
}

// failure names each server that failed, and how.
func (got answers) failure() error {
	var causes []string
	for _, a := range got {
		if denial, ok := errors.AsType[*producerpool.Error](a.err); ok {
			return denial
		}
		if a.err != nil {
			causes = append(causes, fmt.Sprintf("NameServer %s: %v", a.server.address, a.err))
		}
	}
	return errors.New(strings.Join(causes, "; "))
}
