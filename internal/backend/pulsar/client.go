// Package pulsar is the backend.Client of Apache Pulsar.
//
// A route names each partition as a broker of its own, whose address is that of the partition's owner.
// So the layout is the number of partitions, wherever they are.
package pulsar

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"mqgateway/internal/backend"
	"mqgateway/internal/backend/pulsar/wire"
	"mqgateway/internal/wait"
	"mqgateway/internal/watchfile"
)

// DefaultNamespace is the one that every cluster has.
const DefaultNamespace = "public/default"

const (
	// An open producer keeps its broker from deleting an inactive topic, so an unused one is closed.
	idleProducer, idleConn, sweepEvery = 10 * time.Minute, 5 * time.Minute, time.Minute
	// firstSequence gives every sequence id the same encoded size, so that equal entries are equally large.
	firstSequence = 1 << 49
)

var errClosed = errors.New("the Pulsar client is closed")

// Config holds a Client's settings, each of which the caller has checked. Only Services is required.
type Config struct {
	// Services are the host:port addresses of brokers or proxies, which say where a topic is.
	Services []string
	// BrokerAddresses maps an address that a broker advertises to the one that reaches it.
	BrokerAddresses map[string]string
	// Namespace is TENANT/NAMESPACE. Listener chooses among the brokers' advertised listeners.
	Namespace, Listener string
	// TokenFile is read again when it changes.
	TokenFile string
	TLS       backend.TLS
	// AdminURL is used only by Diagnose.
	AdminURL *url.URL
	// MayCreate reports whether a send would create the topic anew, if it has been deleted.
	MayCreate func(topic string) bool
	// Dial opens connections, and must return when its context ends.
	Dial   func(ctx context.Context, network, address string) (net.Conn, error)
	Logger *slog.Logger
}

// A Client holds the connections to one cluster. Any number of goroutines may use it.
type Client struct {
	config   Config
	prefix   string // of every topic
	services []*service
	// preferred is the index of the service that answered last.
	preferred atomic.Int32
	token     *watchfile.Watched[string] // or nil
	tls       *backend.TLSClient
	conns     sync.Map // of *link, by linkKey

	// A broker drops a sequence id that is not above the last one of that name. So the name
	// is new in each process, and all of its producers count on together.
	name       string
	sequence   atomic.Int64
	producers  sync.Map // of *producer, by the partition's name
	ids        *backend.IDSource
	compressor wire.Compressor
	doubts     doubts
	searches   searches

	ctx    context.Context // ends with Close
	cancel context.CancelCauseFunc
	// starting keeps a goroutine from being added while Close waits.
	starting sync.Mutex
	running  sync.WaitGroup
}

var (
	_ backend.Client = (*Client)(nil)
	_ backend.Finder = (*Client)(nil)
)

// New returns a Client, which connects only when it is used.
func New(config Config) (c *Client, err error) {
	config.Namespace, config.Logger = cmp.Or(config.Namespace, DefaultNamespace), cmp.Or(config.Logger, slog.New(slog.DiscardHandler))
	if config.Dial == nil {
		config.Dial = new(net.Dialer).DialContext
	}
	c = &Client{config: config, prefix: "persistent://" + config.Namespace + "/", ids: backend.NewIDSource()}
	c.name = "mqgateway-" + c.ids.Sender()
	c.sequence.Store(firstSequence)
	for _, address := range config.Services {
		c.services = append(c.services, &service{address: address})
	}
	if c.tls, err = backend.NewTLSClient(config.TLS, config.Logger); err != nil {
		return nil, err
	}
	if path := config.TokenFile; path != "" {
		if c.token, err = watchfile.Watch("pulsar-token-file", config.Logger, func() (string, error) { return readToken(path) }, path); err != nil {
			return nil, err
		}
	}
	c.ctx, c.cancel = context.WithCancelCause(context.Background())
	c.running.Go(func() {
		for wait.For(c.ctx, sweepEvery) == nil {
			c.closeIdleProducers()
			c.closeIdleConns()
		}
	})
	return c, nil
}

// readToken also takes the forms that Pulsar's own settings and an HTTP header have.
func readToken(path string) (string, error) {
	text, err := watchfile.ReadSecret(path)
	if err != nil {
		return "", fmt.Errorf("pulsar-token-file: %w", err)
	}
	words := strings.Fields(strings.TrimPrefix(strings.TrimPrefix(strings.TrimSpace(text), "token:"), "Bearer "))
	if len(words) != 1 {
		return "", fmt.Errorf("pulsar-token-file: %s must hold one token, and nothing else", path)
	}
	return words[0], nil
}

// Name returns "Pulsar".
func (c *Client) Name() string { return "Pulsar" }

// RouteServer names a broker or proxy of Config.Services.
func (c *Client) RouteServer() string { return "Pulsar service" }

// Close ends all requests and connections, and waits for the Client's goroutines.
func (c *Client) Close() {
	c.starting.Lock()
	c.cancel(errClosed)
	c.starting.Unlock()
	c.running.Wait()
}

// spawn runs work in a goroutine that Close waits for. It reports false once closing has begun.
func (c *Client) spawn(work func()) bool {
	c.starting.Lock()
	defer c.starting.Unlock()
	open := c.ctx.Err() == nil
	if open {
		c.running.Go(work)
	}
	return open
}
