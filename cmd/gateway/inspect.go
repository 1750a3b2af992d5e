package main

import (
	"context"
	"errors"
	"io"
	"syscall"

	"mqgateway/internal/app"
	"mqgateway/internal/backend/rocketmq"
	"mqgateway/internal/config"
	"mqgateway/internal/inspect"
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

	output := &watchedWriter{Writer: stdout}

	topic := settings.Topic(name)
	err = read(inspect.Topic{
		Client: client, Name: name, KeyProperty: topic.Producer.KeyProperty, KeyHold: topic.Route.KeyHold,
		Output: output, JSON: asJSON, Notify: func(notice string) { complain(stderr, notice) },
	})
	if errors.Is(output.err, syscall.EPIPE) {
		return nil
	}
	return err
}

// A watchedWriter tells the output's broken pipe from a broker's.
type watchedWriter struct {
	io.Writer
	err error
}

func (w *watchedWriter) Write(data []byte) (n int, err error) {
	n, w.err = w.Writer.Write(data)
	return n, w.err
}

// checkUp runs the doctor's checks. A wrong setting is one of its findings.
func checkUp(ctx context.Context, load func() (*config.Config, error), topic string, stdout io.Writer) error {
	open := func(settings *config.Config) (*rocketmq.Client, error) { return app.OpenBackend(settings, nil) }
	return inspect.Doctor(ctx, load, open, topic, stdout)
}
