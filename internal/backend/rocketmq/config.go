package rocketmq

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net"
	"net/netip"
	"strconv"
	"strings"

	"mqgateway/internal/backend"
	"mqgateway/internal/backend/rocketmq/wire"
)

// Config holds a Client's settings, each of which the caller has checked. Only NameServers is required.
type Config struct {
	// NameServers are host:port addresses.
	NameServers []string
	// BrokerAddresses maps an address that a broker advertises to the one that reaches it.
	BrokerAddresses map[string]string
	// ProducerGroup is "gateway" by default.
	ProducerGroup string
	// TransactionGroup is the producer group of half messages. Without it they are refused.
	TransactionGroup string
	// MessageTrace writes RocketMQ's own record of each send.
	MessageTrace bool
	// Namespace renames topics and the group to NAMESPACE%NAME. With NamespaceInHeader, it is added to every request instead.
	Namespace         string
	NamespaceInHeader bool
	// DelayLevels are those of a broker that does not tell its own. The default is the stock list.
	DelayLevels wire.DelayLevels
	// The keys sign requests, for ACL 1.0 and 2.0 alike. Without them nothing is signed.
	AccessKey, SecretKey Secret
	TLS                  backend.TLS
	// Dial opens connections, and must return when its context ends. The default resolves names afresh each time.
	Dial func(ctx context.Context, network, address string) (net.Conn, error)
	// Logger is told when a NameServer fails or recovers, and when a file changes. By default nothing is logged.
	Logger *slog.Logger
}

// The longest names.
const (
	MaxGroupBytes     = 120
	MaxNamespaceBytes = 100
)

func (c Config) withDefaults() Config {
	c.ProducerGroup = cmp.Or(c.ProducerGroup, "gateway")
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
