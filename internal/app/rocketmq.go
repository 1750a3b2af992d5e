package app

import (
	"log/slog"

	"mqgateway/internal/backend/rocketmq"
	"mqgateway/internal/config"
)

// rocketMQConfig says how every command reaches the cluster. The logger may be nil.
func rocketMQConfig(c *config.Config, logger *slog.Logger) rocketmq.Config {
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
