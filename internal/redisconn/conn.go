// Package redisconn opens the process's one Redis client, tuned so that a failing Redis costs
// one short wait and is then skipped until it answers again.
package redisconn

import (
	"context"
	"crypto/tls"
	"fmt"
	"log/slog"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/maintnotifications"

	"mqgateway/internal/wait"
	"mqgateway/internal/watchfile"
)

const (
	probeInterval = time.Second
	poolSize      = 16
	// A batch of idempotency keys is about 25 KiB, and its reply a few bytes.
	readBufferBytes, writeBufferBytes = 8 << 10, 32 << 10
)

// Config holds a Conn's settings. Target and Logger are required.
type Config struct {
	Target *Target
	// Fleet is part of the keys that the probe writes.
	Fleet string
	// PasswordFile is read again for each new connection.
	PasswordFile string
	Logger       *slog.Logger
	// Dial replaces TCP and TLS, for tests in fake time.
	Dial func(ctx context.Context, network, address string) (net.Conn, error)
}

// A Conn is a Redis client behind a circuit breaker.
type Conn struct {
	client  redis.UniversalClient
	health  *health
	stop    context.CancelFunc
	monitor sync.WaitGroup
}

// Open returns at once and connects in the background. It fails only on an unusable password file.
func Open(config Config) (*Conn, error) {
	logger := config.Logger.With("redis", config.Target.String())
	conn, silence := &Conn{health: newHealth(logger)}, new(silenceLimit)
	var err error
	if conn.client, err = newClient(config, logger, dialing{&conn.health.outages, silence}); err != nil {
		return nil, err
	}
	conn.client.AddHook(&breaker{conn.health, silence})
	ctx, stop := context.WithCancel(context.Background())
	conn.stop = stop
	conn.monitor.Go(func() { conn.watch(unguarded(ctx), config.Fleet) })
	return conn, nil
}

// Direct returns a client with no breaker in front, so that each command fails with its own cause.
func Direct(config Config) (redis.UniversalClient, error) {
	return newClient(config, config.Logger, dialing{new(atomic.Uint64), new(silenceLimit)})
}

// Client returns the client. While Redis is down its commands fail at once with ErrDown. A command
// that has begun ends with its reply or with Redis's silence; only a blocking read obeys its context.
func (c *Conn) Client() redis.UniversalClient { return c.client }

// Up reports whether the last probe could write, and Redis has not failed or refused a command since.
func (c *Conn) Up() bool { return c.health.current.Load().up }

// Problem says why Redis is not up. It is nil while it is, and before the first result.
func (c *Conn) Problem() *Problem { return c.health.current.Load().problem }

// Close ends every command, blocking reads included.
func (c *Conn) Close() error {
	c.stop()
	err := c.client.Close()
	c.monitor.Wait()
	return err
}

func (c *Conn) watch(ctx context.Context, fleet string) {
	for seen := uint64(0); ctx.Err() == nil; _ = wait.For(ctx, probeInterval) {
		keys := SpreadKeys
		if c.Up() {
			keys = 1
		}
		err := Probe(ctx, c.client, fleet, keys)
		if ctx.Err() != nil {
			return
		}
		reports := c.health.reports.Load()
		c.health.probed(err, reports != seen)
		seen = reports
	}
}

// newClient adds the hook to every client that dials a data server.
func newClient(config Config, logger *slog.Logger, hook redis.Hook) (redis.UniversalClient, error) {
	credentials, err := newCredentials(config, logger)
	if err != nil {
		return nil, err
	}
	// go-redis has one logger for the whole process, which otherwise writes plain text to stderr.
	redis.SetLogger(libraryLogger{logger})
	target := config.Target
	var tlsConfig *tls.Config
	if target.tls {
		tlsConfig = &tls.Config{MinVersion: tls.VersionTLS12}
	}
	options := &redis.UniversalOptions{
		Addrs:               target.addresses,
		DB:                  target.database,
		MasterName:          target.master,
		SentinelUsername:    target.sentinelUsername,
		SentinelPassword:    target.sentinelPassword,
		CredentialsProvider: credentials,
		TLSConfig:           tlsConfig,
		Dialer:              config.Dial,

		ContextTimeoutEnabled: true,
		MaxRetries:            -1, // Zero means three, and a retry would run a script twice.
		DialerRetries:         1,
		DialTimeout:           longestWait,
		PoolTimeout:           longestWait,
		ReadTimeout:           minSilence, // Only Sentinels get these two: see dataConn.
		WriteTimeout:          minSilence,
		PoolSize:              poolSize,
		PipelinePoolSize:      -1,          // With a pool of its own, a pipeline whose dial has failed dials and waits again.
		ConnMaxIdleTime:       time.Minute, // before a server or a firewall drops it
		ReadBufferSize:        readBufferBytes,
		WriteBufferSize:       writeBufferBytes,

		DisableIdentity:          true,
		MaintNotificationsConfig: &maintnotifications.Config{Mode: maintnotifications.ModeDisabled},
	}
	var client redis.UniversalClient
	switch target.topology {
	case cluster:
		nodes := redis.NewClusterClient(options.Cluster())
		nodes.OnNewNode(func(node *redis.Client) {
			node.AddHook(noReplay{nodes})
			node.AddHook(hook)
		})
		return nodes, nil
	case sentinel:
		client = redis.NewFailoverClient(options.Failover())
	default:
		client = redis.NewClient(options.Simple())
	}
	client.AddHook(hook)
	return client, nil
}

func newCredentials(config Config, logger *slog.Logger) (func() (string, string), error) {
	target := config.Target
	if config.PasswordFile == "" {
		return func() (string, string) { return target.username, target.password }, nil
	}
	first, err := watchfile.ReadSecret(config.PasswordFile)
	if err != nil {
		return nil, fmt.Errorf("redis-password-file: %w", err)
	}
	var lastGood atomic.Pointer[string]
	var broken atomic.Bool
	lastGood.Store(&first)
	return func() (string, string) {
		password, err := watchfile.ReadSecret(config.PasswordFile)
		wasBroken := broken.Swap(err != nil)
		if err == nil {
			lastGood.Store(&password)
		} else if !wasBroken {
			logger.Warn("cannot read the Redis password file; keeping the last password", "error", err)
		}
		return target.username, *lastGood.Load()
	}, nil
}

// libraryLogger logs at debug level, since the breaker already reports each outage once.
type libraryLogger struct{ logger *slog.Logger }

func (l libraryLogger) Printf(ctx context.Context, format string, args ...any) {
	l.logger.DebugContext(ctx, "go-redis", "detail", fmt.Sprintf(format, args...))
}
