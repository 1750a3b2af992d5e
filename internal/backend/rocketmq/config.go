package rocketmq

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"strconv"
	"strings"

	"mqgateway/internal/backend/rocketmq/wire"
)

// Config holds a Client's settings. Only NameServers is required.
type Config struct {
	// NameServers are host:port addresses.
	NameServers []string
	// BrokerAddresses maps an address that a broker advertises to the one that reaches it.
	BrokerAddresses map[string]string
	// ProducerGroup is "gateway" by default.
	ProducerGroup string
	Namespace     string
	// NamespaceMode is NamespacePrefix by default.
	NamespaceMode NamespaceMode
	// DelayLevels are those of a broker that does not tell its own. The default is the stock list.
	DelayLevels wire.DelayLevels
	Credentials Credentials
	TLS         TLS
	// Dial opens connections, and must return when its context ends. The default resolves names afresh each time.
	Dial func(ctx context.Context, network, address string) (net.Conn, error)
	// Logger is told when a NameServer fails or recovers, and when a file changes. By default nothing is logged.
	Logger *slog.Logger
}

// A NamespaceMode says how the namespace reaches the servers.
type NamespaceMode string

// The namespace modes.
const (
	// NamespacePrefix renames topics and the group to NAMESPACE%NAME.
	NamespacePrefix NamespaceMode = "prefix"
	// NamespaceHeader leaves names bare, and adds the namespace to every request.
	NamespaceHeader NamespaceMode = "header"
)

// The longest names.
const (
	MaxGroupBytes     = 120
	MaxNamespaceBytes = 100
)

// validate reports the faults that are left after each setting has been parsed and checked by itself.
func (c Config) validate() error {
	var faults []error
	if len(c.NameServers) == 0 {
		faults = append(faults, errors.New("no NameServer address is set; give one with --nameserver, such as 127.0.0.1:9876"))
	}
	for _, address := range c.NameServers {
		if _, err := dialable(address); err != nil {
			faults = append(faults, fmt.Errorf("nameserver %q: %w", address, err))
		}
	}
	for advertised, address := range c.BrokerAddresses {
		if _, err := dialable(address); err != nil {
			faults = append(faults, fmt.Errorf("broker-address maps %q to %q: %w", advertised, address, err))
		}
	}
	if isSystemTopic(c.Namespace + "%") {
		faults = append(faults, fmt.Errorf("namespace %q would make every topic one of RocketMQ's own; use another", c.Namespace))
	}
	return errors.Join(faults...)
}

func (c Config) withDefaults() Config {
	c.ProducerGroup = cmp.Or(c.ProducerGroup, "gateway")
	c.NamespaceMode = cmp.Or(c.NamespaceMode, NamespacePrefix)
	if len(c.DelayLevels) == 0 {
		c.DelayLevels = wire.StockDelayLevels()
	}
	if c.Dial == nil {
		c.Dial = new(net.Dialer).DialContext
	}
	if c.Logger == nil {
		c.Logger = slog.New(slog.DiscardHandler)
	}
	return c
}

var errMalformedAddress = errors.New("the address is not of the form host:port")

// dialable checks an address, and adds the brackets that brokers leave off an IPv6 host.
func dialable(address string) (string, error) {
	colon := strings.LastIndexByte(address, ':')
	if colon < 1 {
		return "", errMalformedAddress
	}
	host, port := address[:colon], address[colon+1:]
	if n, err := strconv.ParseUint(port, 10, 16); err != nil || n == 0 {
		return "", errMalformedAddress
	}
	if ip, err := netip.ParseAddr(strings.TrimSuffix(strings.TrimPrefix(host, "["), "]")); err == nil {
		return net.JoinHostPort(ip.String(), port), nil
	}
	if strings.ContainsFunc(host, func(r rune) bool { return !isWordCharacter(r) && r != '.' }) {
		return "", errMalformedAddress
	}
	return address, nil
}
