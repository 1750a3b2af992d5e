package app

import (
	"log/slog"
	"maps"

	"mqgateway/internal/backend"
	"mqgateway/internal/config"
	"mqgateway/internal/telemetry"
)

// A kind is what the commands need of one kind of broker.
type kind struct {
	open func(*config.Config, *slog.Logger) (backend.Client, error)
	// checks are its rules for the values of settings.
	checks                               config.Checks
	validateTopic, validateReadableTopic func(name string) error
}

// kindOf is the one place that chooses between brokers.
func kindOf(broker config.Broker) kind {
	if broker == config.Pulsar {
		return pulsarKind()
	}
	return rocketMQKind()
}

// OpenBackend returns the client of the broker that the settings name. The logger may be nil.
func OpenBackend(settings *config.Config, logger *slog.Logger) (backend.Client, error) {
	client, err := kindOf(settings.Broker).open(settings, logger)
	if err != nil {
		return nil, err
	}
	return client, nil
}

// LoadSettings is config.Load with the broker's checks. For a command that runs or checks a gateway,
// it also removes invalid OTEL_* variables from the process, and adds a warning for each.
func LoadSettings(command config.Command, flags map[string][]string, environ []string) (*config.Config, error) {
	settings, err := config.Load(command, flags, environ, func(broker config.Broker) config.Checks {
		checks := requestChecks(kindOf(broker).validateTopic)
		maps.Copy(checks, kindOf(broker).checks)
		return checks
	})
	if err == nil && (command == config.Serve || command == config.Dev) {
		settings.Warnings = append(settings.Warnings, telemetry.CleanVariables()...)
	}
	return settings, err
}

// ValidateTopic applies the broker's rules for the name of a topic that the command reads, or else publishes to.
func ValidateTopic(command config.Command, settings *config.Config, name string) error {
	if command == config.Read {
		return kindOf(settings.Broker).validateReadableTopic(name)
	}
	return kindOf(settings.Broker).validateTopic(name)
}
