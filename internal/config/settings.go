package config

import (
	"strings"
	"time"

	"mqgateway/internal/redisconn"
	"mqgateway/producerpool"
)

// A Command selects the settings that apply. The zero Command has none.
type Command int

// The commands.
const (
	Serve Command = iota + 1
	Dev
	Probe
	// Read stands for `tail` and `find`.
	Read
	// SpoolFiles stands for the spool commands that reach no server.
	SpoolFiles
)

// These groups say how to reach the cluster, so Read takes them too.
const clusterGroup, rocketMQGroup, pulsarGroup = "Cluster", "RocketMQ", "Pulsar"

// A setting is the one definition behind a flag, a variable, a YAML key and a row of the docs.
type setting struct {
	name  string
	group string
	// byDefault is the default, as a user would write it; "" leaves the field zero.
	byDefault string
	// onPulsar replaces byDefault there.
	onPulsar string
	// only is the broker that the setting is for, or "" for both.
	only  Broker
	help  string
	value value
	// alias is a second variable, read when the GATEWAY_* one is unset.
	alias string

	// text is the field of one of the Requests.
	text *string
	// live settings change without a restart.
	live     bool
	perTopic bool
	list     bool // may be repeated, or be a YAML list
	secret   bool // never quoted in an error
	// realCluster hides it from `dev`, which must not reach a real cluster or share its routes in Redis.
	realCluster bool
	probed      bool // tells `probe` where to ask
	read        bool // Read takes it, although it is outside the cluster's groups
	sendOnly    bool // Read does not take it, although it is in one of them
}

func (s *setting) variable() string {
	return variablePrefix + strings.ToUpper(strings.ReplaceAll(s.name, "-", "_"))
}

func (s *setting) appliesTo(command Command) bool {
	switch command {
	case Read:
		return (s.group == clusterGroup || s.group == rocketMQGroup || s.group == pulsarGroup) && !s.sendOnly || s.read
	case SpoolFiles:
		return s.name == "spool-dir"
	}
	return command == Serve || command == Dev && !s.realCluster || command == Probe && s.probed
}

func (s *setting) description() string {
	text := s.help
	if len(s.value.words) > 0 {
		text += " One of `" + strings.Join(s.value.words, "`, `") + "`."
	}
	if s.onPulsar != "" {
		text += " On Pulsar the default is `" + s.onPulsar + "`."
	}
	return text
}

func onlyFor(broker Broker, settings []*setting) []*setting {
	for _, s := range settings {
		s.only = broker
	}
	return settings
}

// definitions returns every setting, bound to its field of c.
func (c *Config) definitions() []*setting {
	var all []*setting
	for _, group := range []struct {
		name     string
		settings []*setting
	}{
		{"Listeners", c.listenerSettings()},
		{"Callers", c.callerSettings()},
		{rocketMQGroup, onlyFor(RocketMQ, append(c.rocketMQSettings(), c.keySettings()...))},
		{pulsarGroup, c.pulsarSettings()},
		{clusterGroup, c.clusterSettings()},
		{"Routes", c.routeSettings()},
		{"Sending", c.sendSettings()},
		{"Senders", c.defaults.Requests.settings()},
		{"Outages", c.outageSettings()},
		{"Transactions", onlyFor(RocketMQ, c.transactionSettings())},
		{"Limits", c.limitSettings()},
		{"Process", c.processSettings()},
	} {
		for _, s := range group.settings {
			s.group = group.name
			all = append(all, s)
		}
	}
	return all
}

func (c *Config) listenerSettings() []*setting {
	return []*setting{{
		name: "listen", byDefault: "127.0.0.1:7080", probed: true,
		help:  "Where callers publish, over HTTP/1.1 or h2c: `HOST:PORT` or `unix:PATH`.",
		value: into("ADDRESS", parseListen, &c.Listen),
	}, {
		name: "ops-listen", byDefault: "127.0.0.1:7081", probed: true,
		help:  "Where probes, metrics and the status page are served: an address, or `off`.",
		value: into("ADDRESS", parseOptionalListen, &c.OpsListen),
	}}
}

func (c *Config) rocketMQSettings() []*setting {
	return []*setting{{
		name: "nameserver", alias: "NAMESRV_ADDR", list: true, realCluster: true,
		help:  "The NameServers, or the remoting ports of 5.x Proxies, separated by `,` or `;`. Required without `--pulsar`. The port is 9876 unless given.",
		value: into("HOST:PORT", parseNameServers, &c.NameServers),
	}, {
		name: "producer-group", byDefault: "gateway", sendOnly: true,
		help:  "The producer group that brokers see.",
		value: into("NAME", parseText, &c.ProducerGroup),
	}, {
		name: "namespace-mode", byDefault: "prefix",
		help:  "Whether the namespace is sent as a prefix of names or in a request header.",
		value: word(&c.NamespaceMode, "prefix", "header"),
	}, {
		name: "delay-levels", byDefault: "1s 5s 10s 30s 1m 2m 3m 4m 5m 6m 7m 8m 9m 10m 20m 30m 1h 2h",
		list: true, sendOnly: true, realCluster: true,
		help:  "The brokers' `messageDelayLevel`, used for a broker that does not report its own.",
		value: into("LIST", parseDurations, &c.DelayLevels),
	}, {
		name: "message-trace", byDefault: "false", sendOnly: true,
		help:  "Write RocketMQ's own record of each send, for its dashboard and `mqadmin`. A broker must have `traceTopicEnable=true`.",
		value: into("", ParseSwitch, &c.MessageTrace),
	}}
}

func (c *Config) routeSettings() []*setting {
	return []*setting{{
		name: "redis", secret: true,
		help: "The Redis in which sidecars share routes, idempotency keys and transactions: `redis://`, `rediss://`, `redis+sentinel://` or " +
			"`redis+cluster://`. Without it they are only in memory.",
		value: into("URL", redisconn.ParseURL, &c.Redis),
	}, {
		name:  "redis-password-file",
		help:  "A file with the Redis password, read again for each new connection.",
		value: into("FILE", parseText, &c.RedisPasswordFile),
	}, {
		name: "cluster-id", realCluster: true,
		help: "Sidecars with the same id and namespace share their data in Redis. " +
			"The default is a hash of the sorted servers of `--nameserver` or `--pulsar`.",
		value: into("NAME", parseText, &c.ClusterID),
	}, {
		name: "route-refresh", byDefault: "30s",
		help:  "How often routes are fetched again, and so how soon new partitions are found.",
		value: into("DURATION", durationFrom(10*time.Millisecond), &c.RouteRefresh),
	}, {
		name: "auto-create", byDefault: "true", perTopic: true,
		help:  "Let a send create a missing topic, if the broker allows it. RocketMQ copies the template topic `TBW102`.",
		value: into("", ParseSwitch, &c.defaults.Route.AutoCreate),
	}, {
		name: "key-hold", byDefault: "5m", perTopic: true, read: true,
		help:  "How long keys stay with a broker that has left the route, before they move to another: `0s` to `forever`.",
		value: into("DURATION", parseHold, &c.defaults.Route.KeyHold),
	}}
}

func (c *Config) sendSettings() []*setting {
	return []*setting{{
		name: "routing", byDefault: "round-robin", perTopic: true,
		help: "How a message without a key gets its partition.",
		value: word(&c.defaults.Producer.Routing,
			producerpool.RoutingRoundRobin, producerpool.RoutingSingle, producerpool.RoutingLeastPending),
	}, {
		name: "key-hash", byDefault: "rocketmq-java", onPulsar: "pulsar-java", perTopic: true,
		help: "Which official client to match when mapping keys to partitions.",
		value: word(&c.defaults.Producer.KeyHash,
			producerpool.HashJava, producerpool.HashJavaLong, producerpool.HashGo, producerpool.HashProxy,
			producerpool.HashPulsarJava, producerpool.HashPulsarMurmur3, producerpool.HashPulsarGo),
	}, {
		name: "key-property", byDefault: "__SHARDINGKEY", onPulsar: "none", perTopic: true, read: true,
		help:  "The property in which consumers find the key, or `none`.",
		value: into("NAME", parseOrNone, &c.defaults.Producer.KeyProperty),
	}, {
		name: "send-timeout", byDefault: "10s", perTopic: true, live: true,
		help:  "The time limit for sending a message, including its wait in the queue.",
		value: into("DURATION", durationFrom(time.Millisecond), &c.defaults.Producer.SendTimeout),
	}, {
		name: "linger", byDefault: "0s", perTopic: true,
		help:  "An extra wait to fill a batch; less than `--send-timeout`.",
		value: into("DURATION", durationFrom(0), &c.defaults.Producer.Linger),
	}, {
		name: "on-unknown", byDefault: "fail", perTopic: true, live: true,
		help: "What to do after an attempt that may have been stored. A resend keeps the id, and may store a second copy.",
		value: word(&c.defaults.Producer.OnUnknown,
			producerpool.OnUnknownFail, producerpool.OnUnknownResend),
	}, {
		name: "compression", byDefault: "none", perTopic: true,
		help: "How bodies of 4 KiB and more are compressed.",
		value: word(&c.defaults.Producer.Compression,
			producerpool.CompressionNone, producerpool.CompressionZlib, producerpool.CompressionLZ4, producerpool.CompressionZstd),
	}, {
		name: "strict", byDefault: "false", perTopic: true, live: true,
		help:  "Refuse a message that consumers could not use as intended, instead of storing it with a warning.",
		value: into("", ParseSwitch, &c.defaults.Strict),
	}, {
		name: "idempotency-window", byDefault: "10m", perTopic: true,
		help:  "How long an idempotency key is remembered.",
		value: into("DURATION", durationFrom(time.Second), &c.defaults.IdempotencyWindow),
	}}
}

func (c *Config) outageSettings() []*setting {
	return []*setting{{
		name: "when-down", byDefault: "wait", perTopic: true, live: true,
		help:  "Whether a message whose brokers are down waits until its deadline, or is refused at once.",
		value: word(&c.defaults.Producer.WhenDown, producerpool.WhenDownWait, producerpool.WhenDownReject),
	}, {
		name: "ack", byDefault: "stored", perTopic: true, live: true,
		help:  "The `ack` of a request that gives none.",
		value: word(&c.defaults.Ack, "stored", "queued", "spooled"),
	}, {
		name:  "spool-dir",
		help:  "The directory that keeps messages sent with `ack=spooled`. Each gateway needs its own. `gateway dev` uses a temporary one by default.",
		value: into("DIR", parseText, &c.SpoolDir),
	}, {
		name: "spool-max-bytes", byDefault: "1GiB",
		help:  "The maximum total size of the spool's files. One topic can use about half.",
		value: into("SIZE", sizeUpTo[int64](1024), &c.SpoolMaxBytes),
	}}
}

func (c *Config) limitSettings() []*setting {
	return []*setting{{
		name: "max-pending", byDefault: "1000", perTopic: true, live: true,
		help:  "The limit on pending messages in one partition.",
		value: into("COUNT", parseCount, &c.defaults.Producer.MaxPending),
	}, {
		name: "max-pending-across-partitions", byDefault: "50000", perTopic: true, live: true,
		help:  "The limit on pending messages in one topic.",
		value: into("COUNT", parseCount, &c.defaults.Producer.MaxPendingAcrossPartitions),
	}, {
		name: "max-pending-bytes", byDefault: "64MiB",
		help:  "The limit on pending bytes in the whole process, including bodies that are still being read.",
		value: into("SIZE", sizeUpTo[int64](1024), &c.MaxPendingBytes),
	}, {
		name: "max-message-bytes", byDefault: "4MiB", perTopic: true, live: true,
		help:  "The largest payload.",
		value: into("SIZE", sizeUpTo[int](1), &c.defaults.Producer.MaxMessageBytes),
	}, {
		name: "max-topics", byDefault: "10000",
		help:  "The limit on topics in use at once.",
		value: into("COUNT", parseCount, &c.MaxTopics),
	}, {
		name: "when-full", byDefault: "reject", perTopic: true,
		help: "Whether a message is refused when a limit is reached, or waits until its deadline.",
		value: word(&c.defaults.Producer.WhenFull,
			producerpool.WhenFullReject, producerpool.WhenFullWait),
	}}
}

func (c *Config) processSettings() []*setting {
	level := into("WORD", parseLevel, &c.LogLevel)
	level.words = []string{"debug", "info", "warn", "error"}
	return []*setting{{
		name: "shutdown-delay", byDefault: "0s",
		help:  "How long to keep accepting messages after SIGTERM, while `/readyz` already fails.",
		value: into("DURATION", durationFrom(0), &c.ShutdownDelay),
	}, {
		name: "drain-timeout", byDefault: "20s",
		help:  "How long pending messages may take to finish after `--shutdown-delay`.",
		value: into("DURATION", durationFrom(0), &c.DrainTimeout),
	}, {
		name: "log-level", byDefault: "info",
		help:  "The least severe level that is logged.",
		value: level,
	}, {
		name: "log-format", byDefault: "auto",
		help:  "The form of log lines on stderr; `auto` is text on a terminal, else JSON.",
		value: word(&c.LogFormat, "auto", "text", "json"),
	}}
}
