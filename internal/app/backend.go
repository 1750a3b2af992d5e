package app

import (
	"log/slog"

	"mqgateway/internal/backend"
	"mqgateway/internal/backend/rocketmq"
	"mqgateway/internal/config"
)

// OpenBackend returns the client of the broker that the settings name. A new kind of broker gets a
// branch here. The logger may be nil.
func OpenBackend(settings *config.Config, logger *slog.Logger) (backend.Client, error) {
	client, err := rocketmq.New(rocketMQConfig(settings, logger))
	if err != nil {
		return nil, err
	}
	return client, nil
}

// ValidateTopic applies the broker's rules for the name of a topic to publish to.
func ValidateTopic(name string) error { return rocketmq.ValidateTopic(name) }

// ValidateReadableTopic is ValidateTopic for a topic that is only read.
func ValidateReadableTopic(name string) error { return rocketmq.ValidateReadableTopic(name) }
