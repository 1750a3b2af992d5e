package app

import (
	"mqgateway/internal/config"
	"mqgateway/internal/telemetry"
)

// LoadSettings is config.Load with the broker's checks. For a command that runs or checks a gateway,
// it also removes invalid OTEL_* variables from the process, and adds a warning for each.
func LoadSettings(command config.Command, flags map[string][]string, environ []string) (*config.Config, error) {
	settings, err := config.Load(command, flags, environ, rocketMQChecks())
	if err == nil && (command == config.Serve || command == config.Dev) {
		settings.Warnings = append(settings.Warnings, telemetry.CleanVariables()...)
	}
	return settings, err
}
