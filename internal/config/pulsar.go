package config

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// A Broker is a kind of cluster.
type Broker string

// The brokers. RocketMQ is the one without --pulsar.
const (
	RocketMQ Broker = "RocketMQ"
	Pulsar   Broker = "Pulsar"
)

// PulsarServices are the addresses of --pulsar.
type PulsarServices struct {
	Addresses []string
	TLS       bool
}

func (c *Config) pulsarSettings() []*setting {
	return []*setting{{
		name: "pulsar", list: true, realCluster: true,
		help:  "Publish to Pulsar, in place of `--nameserver`: `pulsar://HOST:6650` or `pulsar+ssl://HOST:6651`. It names brokers or proxies, separated by `,`.",
		value: into("URL", parsePulsar, &c.Pulsar),
	}, {
		name: "pulsar-token-file", realCluster: true, only: Pulsar,
		help:  "A file with the token, read again when it changes.",
		value: into("FILE", parseText, &c.PulsarTokenFile),
	}, {
		name: "pulsar-listener", realCluster: true, only: Pulsar,
		help:  "Which of the brokers' `advertisedListeners` to use.",
		value: into("NAME", parseText, &c.PulsarListener),
	}, {
		name: "pulsar-admin-url", realCluster: true, only: Pulsar, sendOnly: true, secret: true,
		help:  "Pulsar's HTTP address, where `gateway doctor` reads retention, subscriptions and deduplication.",
		value: into("URL", httpURL("http://pulsar:8080"), &c.PulsarAdminURL),
	}}
}

// parsePulsar takes the scheme once for all hosts, as Pulsar's clients do, or before each.
func parsePulsar(text string) (services PulsarServices, err error) {
	malformed := errors.New("must be pulsar://HOST:6650 or pulsar+ssl://HOST:6651, with more hosts separated by ,")
	for i, item := range splitList(text) {
		scheme, host, hasScheme := strings.Cut(strings.TrimSuffix(strings.ToLower(item), "/"), "://")
		switch secure := scheme == "pulsar+ssl"; {
		case !hasScheme:
			host = scheme
		case strings.HasPrefix(scheme, "http"):
			return services, fmt.Errorf("%w; the HTTP address belongs in --pulsar-admin-url", malformed)
		case scheme != "pulsar" && !secure, i > 0 && secure != services.TLS:
			return services, malformed
		default:
			services.TLS = secure
		}
		address, ok := parseServer(host)
		if !ok {
			address, ok = parseServer(host + map[bool]string{false: ":6650", true: ":6651"}[services.TLS])
		}
		if !ok {
			return services, malformed
		}
		if !slices.Contains(services.Addresses, address) {
			services.Addresses = append(services.Addresses, address)
		}
	}
	if len(services.Addresses) == 0 {
		return services, malformed
	}
	return services, nil
}

// chooseBroker refuses the other broker's settings, and gives the rest this one's defaults.
func (c *Config) chooseBroker(chosen inputs, variables map[string]string) error {
	if c.Broker = RocketMQ; chosen["pulsar"].text != "" {
		c.Broker, c.DottedTopics = Pulsar, true
	}
	var problems []error
	for _, s := range c.definitions() {
		switch in, applies := chosen[s.name]; {
		case !applies:
		case s.only == "" || s.only == c.Broker:
			if c.Broker == Pulsar && s.onPulsar != "" && in.rank == fromDefault {
				chosen[s.name] = input{s.onPulsar, in.origin, in.rank}
			}
		case in.rank == fromDefault || in.text == "" || in.origin == "from the variable "+s.alias: // Other programs may need the alias.
			delete(chosen, s.name)
		case s.only == Pulsar:
			problems = append(problems, fmt.Errorf("%s is set (%s) but pulsar is not; add --pulsar URL, or leave it out", s.name, in.origin))
		default:
			problems = append(problems, fmt.Errorf("%s is set (%s) and so is pulsar (%s), but it is only for RocketMQ; keep one", s.name, in.origin, chosen["pulsar"].origin))
		}
	}
	for _, name := range []string{accessKeyVariable, secretKeyVariable} {
		if c.Broker == Pulsar && variables[name] != "" {
			problems = append(problems, fmt.Errorf("%s is set, but it is only for RocketMQ; on Pulsar use --pulsar-token-file", name))
		}
	}
	return errors.Join(problems...)
}

// resolvePulsarTLS lets the scheme decide, and refuses a setting that would be ignored.
func (c *Config) resolvePulsarTLS(chosen inputs) error {
	switch tls := &c.BrokerTLS; {
	case tls.Enabled && !c.Pulsar.TLS:
		return fmt.Errorf("%s, but TLS settings are given; use pulsar+ssl:// and the TLS port, or leave out --broker-tls and its files", chosen.describe("pulsar"))
	case !tls.Enabled && c.Pulsar.TLS && chosen["broker-tls"].rank != fromDefault:
		return fmt.Errorf("%s but %s; keep one", chosen.describe("pulsar"), chosen.describe("broker-tls"))
	default:
		tls.Enabled = c.Pulsar.TLS
		return nil
	}
}
