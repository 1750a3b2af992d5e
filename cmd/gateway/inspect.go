package main

import (
	"context"
	"errors"
	"io"

	"mqgateway/internal/app"
	"mqgateway/internal/config"
	"mqgateway/internal/inspect"
	"mqgateway/internal/redisconn"
)

func readTopic(settings *config.Config, name string, asJSON bool, stdout, stderr io.Writer, read func(inspect.Topic) error) error {
	for _, warning := range settings.Warnings {
		complain(stderr, warning)
	}
	client, err := app.OpenBackend(settings, nil)
	if err != nil {
		return err
	}
	defer client.Close()

	topic := settings.Topic(name)
	err = read(inspect.Topic{
		Client: client, Name: name, KeyProperty: topic.Producer.KeyProperty, KeyHold: topic.Route.KeyHold,
		Output: stdout, JSON: asJSON, Notify: func(notice string) { complain(stderr, notice) },
	})
	if errors.Is(err, inspect.ErrOutputClosed) {
		return nil
	}
	return err
}

// checkUp runs the doctor's checks. The error from loading the settings is one of its findings.
func (l *commandLine) checkUp(ctx context.Context, settings *config.Config, err error, stdout io.Writer) error {
	return inspect.Doctor(ctx, func() (inspect.Setup, error) {
		if err == nil {
			err = app.CheckCallerFiles(settings, func(warning string) { settings.Warnings = append(settings.Warnings, warning) })
		}
		if err != nil {
			return inspect.Setup{}, err
		}
		client, err := app.OpenBackend(settings, nil)
		topic := settings.Topic(l.topic)
		return inspect.Setup{
			Client: client, Warnings: settings.Warnings, SpoolDir: settings.SpoolDir, Namespace: settings.Namespace,
			Topic: l.topic, KeyProperty: topic.Producer.KeyProperty, AutoCreate: topic.Route.AutoCreate,
			Redis: redisconn.Config{Target: settings.Redis, Fleet: settings.Fleet(), PasswordFile: settings.RedisPasswordFile},
		}, err
	}, stdout)
}
