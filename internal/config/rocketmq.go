package config

import (
	"fmt"
	"log/slog"
	"strings"

	"mqgateway/internal/backend/rocketmq"
	"mqgateway/internal/backend/rocketmq/wire"
)

// RocketMQ says how every command reaches the cluster. The logger may be nil.
func (c *Config) RocketMQ(logger *slog.Logger) rocketmq.Config {
	return rocketmq.Config{
		NameServers:     c.NameServers,
		BrokerAddresses: c.BrokerAddresses,
		ProducerGroup:   c.ProducerGroup,
		Namespace:       c.Namespace,
		NamespaceMode:   rocketmq.NamespaceMode(c.NamespaceMode),
		DelayLevels:     c.DelayLevels,
		Credentials:     c.BrokerCredentials,
		TLS:             c.BrokerTLS,
		Logger:          logger,
	}
}

// parseDelayLevels takes the broker's own syntax, and the separators of the other lists too.
func parseDelayLevels(text string) (wire.DelayLevels, error) {
	levels, err := wire.ParseDelayLevels(strings.ToLower(strings.Join(splitList(text), " ")))
	if err != nil {
		return nil, fmt.Errorf(`must be a list such as "1s 5s 10s 30s 1m", but %w`, err)
	}
	return levels, nil
}
