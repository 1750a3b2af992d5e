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

	"mqgateway/internal/backend/rocketmq"
	"mqgateway/internal/backend/rocketmq/wire"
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

	NameServers     []string
	BrokerAddresses map[string]string
	ProducerGroup   string
	Namespace       string
	NamespaceMode   string
	DelayLevels     wire.DelayLevels

	BrokerCredentials rocketmq.Credentials
	BrokerTLS         rocketmq.TLS

	// Redis is nil when routes are cached in memory alone.
	Redis             *redisconn.Target
	RedisPasswordFile string
	ClusterID         string
	RouteRefresh      time.Duration

	MaxPendingBytes int64
	MaxTopics       int

	ShutdownDelay time.Duration
	DrainTimeout  time.Duration
	LogLevel      slog.Level
	// LogFormat is "text", "json" or "auto".
	LogFormat string

	// Warnings are about input that is suspect, but no reason to refuse the start.
	Warnings []string

	defaults Topic
	named    map[string]*Topic
	patterns []topicPattern
}

// Topic holds the settings that may differ between topics.
type Topic struct {
	Producer producerpool.TopicConfig
	Route    routecache.TopicConfig
	// IdempotencyWindow is how long an idempotency key lasts.
	IdempotencyWindow time.Duration
	// Strict refuses messages that consumers could not use as meant.
	Strict bool
}

type topicPattern struct {
	glob  string
	topic *Topic
}

// Topic returns the settings under a topic's own name, else under the first pattern that
// matches, else the general ones. All were resolved by Load, and must not be changed.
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
		digest := sha256.Sum256([]byte(strings.Join(slices.Sorted(slices.Values(c.NameServers)), ",")))
		id = hex.EncodeToString(digest[:8])
	}
	// Escaping keeps the two parts apart, and keeps braces out of Redis Cluster's hash tags.
	if c.Namespace == "" {
		return url.QueryEscape(id)
	}
	return url.QueryEscape(id) + "/" + url.QueryEscape(c.Namespace)
}
