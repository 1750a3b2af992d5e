package app

import (
	"log/slog"

	"mqgateway/internal/backend/rocketmq"
	"mqgateway/internal/config"
)

// OpenBackend returns the client of the broker that the settings name. The logger may be nil.
func OpenBackend(settings *config.Config, logger *slog.Logger) (*rocketmq.Client, error) {
	return rocketmq.New(rocketMQConfig(settings, logger))
}

// ValidateTopic applies the broker's rules for the name of a topic to publish to.
func ValidateTopic(name string) error { return rocketmq.ValidateTopic(name) }

// ValidateReadableTopic is ValidateTopic for a topic that is only read.
func ValidateReadableTopic(name string) error { return rocketmq.ValidateReadableTopic(name) }
