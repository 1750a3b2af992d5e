package config

import (
	"log/slog"
	"strings"
	"time"

	"mqgateway/internal/backend/rocketmq"
	"mqgateway/internal/backend/rocketmq/wire"
	"mqgateway/internal/redisconn"
	"mqgateway/producerpool"
)

// A Command is one that takes settings.
type Command int

// The commands.
const (
	Serve Command = iota
	Dev
	Probe
	// Read stands for `tail` and `find`.
	Read
)

// clusterGroup holds the settings that say how to reach the cluster, which Read takes too.
const clusterGroup = "RocketMQ"

// A setting is the one definition behind a flag, a variable, a YAML key and a row of the docs.
type setting struct {
	name  string
	group string
	// fallback is the default, as a user would write it; "" leaves the field zero.
	fallback string
	help     string
	value    value
	// alias is a second variable, read when the GATEWAY_* one is unset.
	alias string

	perTopic bool
	list     bool // may be repeated, or be a YAML list
	secret   bool // never quoted in an error
	// realCluster keeps it from `dev`, which must neither reach a real cluster nor join its fleet.
	realCluster bool
	probed      bool // tells `probe` where to ask
	read        bool // is outside clusterGroup, and tells Read how messages were placed
	sendOnly    bool // is in clusterGroup, and of no use to Read
}

func (s *setting) variable() string {
	return "GATEWAY_" + strings.ToUpper(strings.ReplaceAll(s.name, "-", "_"))
}

func (s *setting) appliesTo(command Command) bool {
	if command == Read {
		return s.group == clusterGroup && !s.sendOnly || s.read
	}
	return command == Serve || command == Dev && !s.realCluster || command == Probe && s.probed
}

func (s *setting) description() string {
	if len(s.value.words) == 0 {
		return s.help
	}
	return s.help + " One of `" + strings.Join(s.value.words, "`, `") + "`."
}

func definitions() []*setting {
	var all []*setting
	for _, group := range []struct {
		name     string
		settings []*setting
	}{
		{"Listeners", listenerSettings()},
		{"Callers", callerSettings()},
		{clusterGroup, append(rocketMQSettings(), brokerAccessSettings()...)},
		{"Routes", routeSettings()},
		{"Sending", sendSettings()},
		{"Limits", limitSettings()},
		{"Process", processSettings()},
	} {
		for _, s := range group.settings {
			s.group = group.name
			all = append(all, s)
		}
	}
	return all
}

func listenerSettings() []*setting {
	return []*setting{{
		name: "listen", fallback: "127.0.0.1:7080", probed: true,
		help:  "Where callers publish, over HTTP/1.1 or h2c: `HOST:PORT` or `unix:PATH`.",
		value: into("ADDRESS", parseListen, func(c *Config) *Address { return &c.Listen }),
	}, {
		name: "ops-listen", fallback: "127.0.0.1:7081", probed: true,
		help:  "Where probes and metrics are served, read-only: an address, or `off`.",
		value: into("ADDRESS", parseOptionalListen, func(c *Config) *Address { return &c.OpsListen }),
	}}
}

func rocketMQSettings() []*setting {
	return []*setting{{
		name: "nameserver", alias: "NAMESRV_ADDR", list: true, realCluster: true,
		help:  "The NameServers, or the remoting ports of 5.x Proxies, split by `,` or `;`. Required. The port is 9876 unless given.",
		value: into("HOST:PORT", parseNameServers, func(c *Config) *[]string { return &c.NameServers }),
	}, {
		name: "broker-address", list: true, realCluster: true,
		help:  "Dial NEW for a broker that advertises OLD. May be repeated.",
		value: into("OLD=NEW", parseBrokerAddresses, func(c *Config) *map[string]string { return &c.BrokerAddresses }),
	}, {
		name: "producer-group", fallback: "gateway", sendOnly: true,
		help:  "The producer group that brokers see.",
		value: into("NAME", nameOfUpTo(rocketmq.MaxGroupBytes), func(c *Config) *string { return &c.ProducerGroup }),
	}, {
		name:  "namespace",
		help:  "The RocketMQ namespace of every topic.",
		value: into("NAME", nameOfUpTo(rocketmq.MaxNamespaceBytes), func(c *Config) *string { return &c.Namespace }),
	}, {
		name: "namespace-mode", fallback: "prefix",
		help:  "Whether the namespace travels in front of names or in a request header.",
		value: word(func(c *Config) *string { return &c.NamespaceMode }, "prefix", "header"),
	}, {
		name: "delay-levels", fallback: wire.StockDelayLevels().String(), list: true, sendOnly: true, realCluster: true,
		help:  "The brokers' `messageDelayLevel`, used for a broker that does not tell its own.",
		value: into("LIST", parseDelayLevels, func(c *Config) *wire.DelayLevels { return &c.DelayLevels }),
	}}
}

func routeSettings() []*setting {
	return []*setting{{
		name: "redis", secret: true,
		help: "The Redis that shares routes between sidecars: `redis://`, `rediss://`, `redis+sentinel://` or " +
			"`redis+cluster://`. Without it routes are cached in memory alone.",
		value: into("URL", redisconn.ParseURL, func(c *Config) **redisconn.Target { return &c.Redis }),
	}, {
		name:  "redis-password-file",
		help:  "A file with the Redis password, read again for each new connection.",
		value: into("FILE", parseText, func(c *Config) *string { return &c.RedisPasswordFile }),
	}, {
		name: "cluster-id", realCluster: true,
		help: "Sidecars with the same id and namespace form one fleet in Redis. " +
			"Unless given, a digest of the sorted NameServer list.",
		value: into("NAME", parseText, func(c *Config) *string { return &c.ClusterID }),
	}, {
		name: "route-refresh", fallback: "30s",
		help:  "How often routes are fetched again, and so how soon new partitions are found.",
		value: into("DURATION", durationFrom(10*time.Millisecond), func(c *Config) *time.Duration { return &c.RouteRefresh }),
	}, {
		name: "auto-create", fallback: "true", perTopic: true,
		help:  "Let a send make a missing topic from the template topic `TBW102`, if the broker allows it.",
		value: into(switchPlaceholder, parseSwitch, func(c *Config) *bool { return &c.defaults.Route.AutoCreate }),
	}, {
		name: "key-hold", fallback: "5m", perTopic: true, read: true,
		help:  "How long a vanished broker keeps its keys before they move: `0s` to `forever`.",
		value: into("DURATION", parseHold, func(c *Config) *time.Duration { return &c.defaults.Route.KeyHold }),
	}}
}

func sendSettings() []*setting {
	return []*setting{{
		name: "routing", fallback: "round-robin", perTopic: true,
		help: "How a message without a key gets its partition.",
		value: word(func(c *Config) *producerpool.Routing { return &c.defaults.Producer.Routing },
			producerpool.RoutingRoundRobin, producerpool.RoutingSingle, producerpool.RoutingLeastPending),
	}, {
		name: "key-hash", fallback: "rocketmq-java", perTopic: true,
		help: "Which official client's placement of keys to match.",
		value: word(func(c *Config) *producerpool.KeyHash { return &c.defaults.Producer.KeyHash },
			producerpool.HashJava, producerpool.HashJavaLong, producerpool.HashGo, producerpool.HashProxy),
	}, {
		name: "key-property", fallback: "__SHARDINGKEY", perTopic: true, read: true,
		help:  "The property in which consumers find the key, or `none`.",
		value: into("NAME", parseKeyProperty, func(c *Config) *string { return &c.defaults.Producer.KeyProperty }),
	}, {
		name: "send-timeout", fallback: "10s", perTopic: true,
		help: "A message's whole life, queueing included.",
		value: into("DURATION", durationFrom(time.Millisecond),
			func(c *Config) *time.Duration { return &c.defaults.Producer.SendTimeout }),
	}, {
		name: "linger", fallback: "0s", perTopic: true,
		help:  "An extra wait to fill a batch; less than `--send-timeout`.",
		value: into("DURATION", durationFrom(0), func(c *Config) *time.Duration { return &c.defaults.Producer.Linger }),
	}, {
		name: "on-unknown", fallback: "fail", perTopic: true,
		help: "What follows an attempt that may have been stored. A resend keeps the id, and may store a second copy.",
		value: word(func(c *Config) *producerpool.OnUnknown { return &c.defaults.Producer.OnUnknown },
			producerpool.OnUnknownFail, producerpool.OnUnknownResend),
	}, {
		name: "compression", fallback: "none", perTopic: true,
		help: "How bodies of 4 KiB and more are packed.",
		value: word(func(c *Config) *producerpool.Compression { return &c.defaults.Producer.Compression },
			producerpool.CompressionNone, producerpool.CompressionZlib, producerpool.CompressionLZ4, producerpool.CompressionZstd),
	}, {
		name: "strict", fallback: "false", perTopic: true,
		help:  "Refuse a message that consumers could not use as meant, instead of storing it with a warning.",
		value: into(switchPlaceholder, parseSwitch, func(c *Config) *bool { return &c.defaults.Strict }),
	}, {
		name: "idempotency-window", fallback: "10m", perTopic: true,
		help:  "How long an idempotency key is remembered.",
		value: into("DURATION", durationFrom(time.Second), func(c *Config) *time.Duration { return &c.defaults.IdempotencyWindow }),
	}}
}

func limitSettings() []*setting {
	return []*setting{{
		name: "max-pending", fallback: "1000", perTopic: true,
		help:  "Messages pending on one partition.",
		value: into("COUNT", parseCount, func(c *Config) *int { return &c.defaults.Producer.MaxPending }),
	}, {
		name: "max-pending-across-partitions", fallback: "50000", perTopic: true,
		help:  "Messages pending on one topic, as one shared count.",
		value: into("COUNT", parseCount, func(c *Config) *int { return &c.defaults.Producer.MaxPendingAcrossPartitions }),
	}, {
		name: "max-pending-bytes", fallback: "64MiB",
		help:  "Bytes pending in the whole process, bodies still being read included.",
		value: into("SIZE", sizeUpTo[int64](1024), func(c *Config) *int64 { return &c.MaxPendingBytes }),
	}, {
		name: "max-message-bytes", fallback: "4MiB", perTopic: true,
		help:  "The largest payload.",
		value: into("SIZE", sizeUpTo[int](1), func(c *Config) *int { return &c.defaults.Producer.MaxMessageBytes }),
	}, {
		name: "max-topics", fallback: "10000",
		help:  "Topics in use at once.",
		value: into("COUNT", parseCount, func(c *Config) *int { return &c.MaxTopics }),
	}, {
		name: "when-full", fallback: "reject", perTopic: true,
		help: "Whether a message that finds no room is refused, or waits until its deadline.",
		value: word(func(c *Config) *producerpool.WhenFull { return &c.defaults.Producer.WhenFull },
			producerpool.WhenFullReject, producerpool.WhenFullWait),
	}}
}

func processSettings() []*setting {
	level := into("WORD", parseLevel, func(c *Config) *slog.Level { return &c.LogLevel })
	level.words = []string{"debug", "info", "warn", "error"}
	return []*setting{{
		name: "shutdown-delay", fallback: "0s",
		help:  "How long to go on accepting messages after SIGTERM, while already unready.",
		value: into("DURATION", durationFrom(0), func(c *Config) *time.Duration { return &c.ShutdownDelay }),
	}, {
		name: "drain-timeout", fallback: "20s",
		help:  "How long pending messages then get to finish.",
		value: into("DURATION", durationFrom(0), func(c *Config) *time.Duration { return &c.DrainTimeout }),
	}, {
		name: "log-level", fallback: "info",
		help:  "The least severe level that is logged.",
		value: level,
	}, {
		name: "log-format", fallback: "auto",
		help:  "The form of log lines on stderr; `auto` is text on a terminal, else JSON.",
		value: word(func(c *Config) *string { return &c.LogFormat }, "auto", "text", "json"),
	}}
}
