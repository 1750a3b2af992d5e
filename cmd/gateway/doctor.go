package main

import (
	"context"
	"io"
	"os"

	"github.com/alecthomas/kong"

	"mqgateway/internal/app"
	"mqgateway/internal/config"
	"mqgateway/internal/telemetry"
)

// doctorCommand takes the settings of serve, so that one word turns a gateway's command line into its check.
type doctorCommand struct {
	Topic    string       `arg:"" optional:"" help:"A topic whose route, queues and permissions to check too."`
	Settings kong.Plugins `embed:""`
}

// Validate is called by kong.
func (c *doctorCommand) Validate() error {
	if c.Topic == "" {
		return nil
	}
	return app.ValidateTopic(c.Topic)
}

func (c *doctorCommand) run(ctx context.Context, flags *config.Flags, stdout io.Writer) error {
	load := func() (*config.Config, error) {
		settings, err := flags.Load(os.Environ())
		if err != nil {
			return nil, err
		}
		warn := func(warning string) { settings.Warnings = append(settings.Warnings, warning) }
		settings.Warnings = append(settings.Warnings, telemetry.CleanVariables()...)
		return settings, app.CheckCallerFiles(settings, warn)
	}
	return checkUp(ctx, load, c.Topic, stdout)
}
