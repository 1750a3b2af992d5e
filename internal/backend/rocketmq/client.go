// Package rocketmq is the backend.Client of RocketMQ 4.9 and 5.x.
package rocketmq

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"mqgateway/internal/backend"
	"mqgateway/internal/backend/rocketmq/wire"
	"mqgateway/internal/watchfile"
)

// brokerTimeout is how long a send waits for its reply. After that its outcome is unknown.
const brokerTimeout = 30 * time.Second

var errClosed = errors.New("the RocketMQ client is closed")

// A Client holds the connections to one cluster. Any number of goroutines may use it.
type Client struct {
	config                  Config
	prefix                  string // of topics and the group, in prefix mode
	group, transactionGroup string
	nameServers             []*nameServer

	keys *watchfile.Watched[keyPair] // nil without credentials
	tls  *backend.TLSClient

	nameServerConns, brokerConns connTable
	decodedRoutes                decodedRoutes

	newNames        *rate.Limiter
	topicListMu     sync.Mutex
	topicList       *topicList // nil unless newNames is used up
	addressWarnings rate.Sometimes
	comparisons     rate.Sometimes

	longestLevels atomic.Pointer[wire.DelayLevels]

	ids        *backend.IDSource
	compressor wire.Compressor
	buffers    sendBufferPool
	tracer     *tracer // nil without MessageTrace
	// stopTracing waits for the last records.
	stopTracing func()

	ctx    context.Context // ends with Close
	cancel context.CancelCauseFunc
	// starting keeps a goroutine from being added while Close waits.
	starting sync.Mutex
	running  sync.WaitGroup
}

var (
	_ backend.Transactor = (*Client)(nil)
	_ backend.Recaller   = (*Client)(nil)
	_ backend.Checker    = (*Client)(nil)
)

// New returns a Client, which connects only when it is used.
func New(config Config) (*Client, error) {
	if len(config.NameServers) == 0 {
		return nil, errors.New("no NameServer address is set; give one with --nameserver, such as 127.0.0.1:9876")
	}
	if isSystemTopic(config.Namespace + "%") {
		return nil, fmt.Errorf("namespace %q would make every topic one of RocketMQ's own; use another", config.Namespace)
	}
	c := &Client{config: config.withDefaults(), ids: backend.NewIDSource()}
	if err := c.watchFiles(); err != nil {
		return nil, err
	}
	c.config.BrokerAddresses = make(map[string]string)
	for advertised, address := range config.BrokerAddresses {
		c.config.BrokerAddresses[escapeAddress(advertised)] = address
	}
	if c.config.Namespace != "" && !c.config.NamespaceInHeader {
		c.prefix = c.config.Namespace + "%"
	}
	c.group, c.transactionGroup = c.prefix+c.config.ProducerGroup, c.prefix+c.config.TransactionGroup
	// Sorted, so that sidecars given the list in different orders choose the same route if the NameServers disagree.
	for _, address := range slices.Compact(slices.Sorted(slices.Values(config.NameServers))) {
		c.nameServers = append(c.nameServers, &nameServer{address: address})
	}
	c.nameServerConns = connTable{client: c, timeout: nameServerTimeout}
	c.brokerConns = connTable{client: c, timeout: brokerTimeout}
	c.newNames = rate.NewLimiter(newNamesPerSecond, newNamesBurst)
	c.addressWarnings.Interval = time.Minute
	c.comparisons.Interval = compareEvery
	c.longestLevels.Store(&c.config.DelayLevels)
	c.ctx, c.cancel = context.WithCancelCause(context.Background())
	if config.MessageTrace {
		c.startTracing()
	}
	return c, nil
}

// Name returns "RocketMQ".
func (c *Client) Name() string { return "RocketMQ" }

// RouteServer returns "NameServer".
func (c *Client) RouteServer() string { return "NameServer" }

// Close ends all requests and connections, and waits for the Client's goroutines.
func (c *Client) Close() {
	if c.tracer != nil {
		c.stopTracing()
	}
	c.starting.Lock()
	c.cancel(errClosed)
	c.starting.Unlock()
	c.running.Wait()
}

// spawn runs work in a goroutine that Close waits for, unless closing has begun.
func (c *Client) spawn(work func()) error {
	c.starting.Lock()
	defer c.starting.Unlock()
	if c.ctx.Err() != nil {
		return errClosed
	}
	c.running.Go(work)
	return nil
}

// inParallel asks several servers at once, and returns the results in the servers' order.
func inParallel[Server, Result any](servers []Server, ask func(Server) Result) []Result {
	results := make([]Result, len(servers))
	var asking sync.WaitGroup
	for i, server := range servers {
		asking.Go(func() { results[i] = ask(server) })
	}
	asking.Wait()
	return results
}
