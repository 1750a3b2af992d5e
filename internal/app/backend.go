package app

import (
	"log/slog"

	"mqgateway/internal/backend"
	"mqgateway/internal/backend/rocketmq"
	"mqgateway/internal/config"
	"mqgateway/internal/telemetry"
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

// LoadSettings is config.Load with the broker's checks. For a command that runs or checks a gateway,
// it also removes invalid OTEL_* variables from the process, and adds a warning for each.
func LoadSettings(command config.Command, flags map[string][]string, environ []string) (*config.Config, error) {
	settings, err := config.Load(command, flags, environ, rocketMQChecks())
	if err == nil && (command == config.Serve || command == config.Dev) {
		settings.Warnings = append(settings.Warnings, telemetry.CleanVariables()...)
	}
	return settings, err
}

// ValidateTopic applies the broker's rules for the name of a topic to publish to.
func ValidateTopic(name string) error { return rocketmq.ValidateTopic(name) }

// ValidateReadableTopic is ValidateTopic for a topic that is only read.
func ValidateReadableTopic(name string) error { return rocketmq.ValidateReadableTopic(name) }
