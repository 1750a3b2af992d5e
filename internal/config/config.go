// Package config defines each setting once, and reads it from a flag, a GATEWAY_* variable or
// a YAML file, in that order of precedence.
package config

import (
	"crypto/sha256"
	"encoding/hex"
	"log/slog"
	"net/url"
	"path"
	"slices"
	"strings"
	"time"

	"mqgateway/internal/redisconn"
	"mqgateway/producerpool"
	"mqgateway/routecache"
)

// Config holds the checked settings of one process.
type Config struct {
	Listen Address
	// OpsListen is the zero Address when the listener is off.
	OpsListen      Address
	AllowAnonymous bool
	TokensFile     string
	AdminTokenFile string
	TLSCertFile    string
	TLSKeyFile     string
	// Probe is the listener that `gateway probe` asks.
	Probe Address

	Broker Broker
	// DottedTopics is set if the broker allows dots in the names of topics.
	DottedTopics    bool
	NameServers     []string
	BrokerAddresses map[string]string
	ProducerGroup   string
	Namespace       string
	NamespaceMode   string
	DelayLevels     []time.Duration
	MessageTrace    bool

	Pulsar                          PulsarServices
	PulsarTokenFile, PulsarListener string
	PulsarAdminURL                  *url.URL

	AccessKey, SecretKey Secret
	BrokerTLS            TLS

	// Redis is nil when routes are cached only in memory.
	Redis             *redisconn.Target
	RedisPasswordFile string
	ClusterID         string
	RouteRefresh      time.Duration

	MaxPendingBytes int64
	MaxTopics       int

	// SpoolDir is "" without a spool.
	SpoolDir      string
	SpoolMaxBytes int64

	// TransactionGroup is "" without transactions. Under `gateway dev` there need be no TransactionCheckURL with it.
	TransactionGroup    string
	TransactionCheckURL *url.URL
	TransactionWindow   time.Duration

	ShutdownDelay time.Duration
	DrainTimeout  time.Duration
	LogLevel      slog.Level
	// LogFormat is "text", "json" or "auto".
	LogFormat string

	// File is the settings file, or "".
	File string
	// Warnings describe settings that look wrong, but do not stop the start.
	Warnings []string

	written  *written
	defaults Topic
	named    map[string]*Topic
	patterns []topicPattern
}

// A Secret is given as text, or as the name of a file that holds it.
type Secret struct{ Text, File string }

// TLS says whether connections to the cluster are encrypted, and how its certificates are verified.
type TLS struct {
	Enabled           bool
	CAFile            string
	Insecure          bool
	CertFile, KeyFile string
}

// Topic holds the settings that may differ between topics.
type Topic struct {
	Producer producerpool.TopicConfig
	Route    routecache.TopicConfig
	// IdempotencyWindow is how long an idempotency key lasts.
	IdempotencyWindow time.Duration
	// Strict refuses messages that consumers could not use as intended.
	Strict bool
	// Ack is the default of the option ack.
	Ack      string
	Requests Requests
}

type topicPattern struct {
	glob  string
	topic *Topic
}

// Topic returns the settings listed under the topic's name, or else under the first pattern that
// matches, or else the general ones. The caller must not change them.
func (c *Config) Topic(name string) *Topic {
	if topic, ok := c.named[name]; ok {
		return topic
	}
	for _, pattern := range c.patterns {
		if matched, _ := path.Match(pattern.glob, name); matched {
			return pattern.topic
		}
	}
	return &c.defaults
}

// Fleet names the sidecars that share routes: those with one cluster id and one namespace.
func (c *Config) Fleet() string {
	id := c.ClusterID
	if id == "" {
		// Routes hold the addresses of one listener.
		servers := strings.Join(slices.Sorted(slices.Values(slices.Concat(c.NameServers, c.Pulsar.Addresses))), ",") + c.PulsarListener
		digest := sha256.Sum256([]byte(servers))
		id = hex.EncodeToString(digest[:8])
	}
	if c.Broker == Pulsar { // One cluster id may be in use for both brokers.
		return url.QueryEscape(id) + "/pulsar/" + url.QueryEscape(c.Namespace)
	}
	// Escaping keeps the two parts apart, and keeps braces out of Redis Cluster's hash tags.
	if c.Namespace == "" {
		return url.QueryEscape(id)
	}
	return url.QueryEscape(id) + "/" + url.QueryEscape(c.Namespace)
}
