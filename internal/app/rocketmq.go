package app

import (
	"fmt"
	"log/slog"
	"regexp"
	"strings"

	"mqgateway/internal/backend"
	"mqgateway/internal/backend/rocketmq"
	"mqgateway/internal/backend/rocketmq/wire"
	"mqgateway/internal/config"
)

func rocketMQKind() kind {
	return kind{
		open: func(c *config.Config, logger *slog.Logger) (backend.Client, error) {
			return rocketmq.New(rocketMQConfig(c, logger))
		},
		checks: rocketMQChecks(), validateTopic: rocketmq.ValidateTopic, validateReadableTopic: rocketmq.ValidateReadableTopic,
	}
}

// rocketMQConfig says how every command reaches the cluster. The logger may be nil.
func rocketMQConfig(c *config.Config, logger *slog.Logger) rocketmq.Config {
	return rocketmq.Config{
		NameServers:       c.NameServers,
		BrokerAddresses:   c.BrokerAddresses,
		ProducerGroup:     c.ProducerGroup,
		TransactionGroup:  c.TransactionGroup,
		MessageTrace:      c.MessageTrace,
		Namespace:         c.Namespace,
		NamespaceInHeader: c.NamespaceMode == "header",
		DelayLevels:       c.DelayLevels,
		AccessKey:         rocketmq.Secret(c.AccessKey),
		SecretKey:         rocketmq.Secret(c.SecretKey),
		TLS:               backend.TLS(c.BrokerTLS),
		Logger:            logger,
	}
}

// rocketMQChecks are RocketMQ's rules for the values of settings.
func rocketMQChecks() config.Checks {
	return config.Checks{
		"producer-group":    rocketMQName(rocketmq.MaxGroupBytes),
		"transaction-group": rocketMQName(rocketmq.MaxGroupBytes),
		"namespace":         rocketMQName(rocketmq.MaxNamespaceBytes),
		"key-property": func(name string) error {
			if err := rocketmq.ValidateKeyProperty(name); err != nil {
				return fmt.Errorf("must be a free property name, or none: %w", err)
			}
			return nil
		},
		"delay-levels": func(list string) error {
			if _, err := wire.ParseDelayLevels(strings.Join(config.Words(list), " ")); err != nil {
				return fmt.Errorf(`must be a list such as "1s 5s 10s 30s 1m", but %w`, err)
			}
			return nil
		},
	}
}

func rocketMQName(maxBytes int) func(string) error {
	syntax := regexp.MustCompile(`^[%|a-zA-Z0-9_-]+$`)
	return func(name string) error {
		if len(name) > maxBytes || !syntax.MatchString(name) {
			return fmt.Errorf("must be 1 to %d letters, digits or the signs _ - %% |", maxBytes)
		}
		return nil
	}
}
