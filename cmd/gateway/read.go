package main

import (
	"context"
	"errors"
	"io"
	"strings"
	"syscall"

	"github.com/alecthomas/kong"

	"mqgateway/internal/backend/rocketmq"
	"mqgateway/internal/config"
	"mqgateway/internal/tail"
)

// reading is what the commands that read a topic share.
type reading struct {
	Topic    string       `arg:"" help:"The topic to read."`
	JSON     bool         `name:"json" help:"Print one JSON object a line."`
	Settings kong.Plugins `embed:""`
}

type tailCommand struct {
	FromStart bool    `help:"Start at each partition's oldest message, not at its last 10."`
	Follow    bool    `short:"f" help:"Go on printing new messages until interrupted."`
	Reading   reading `embed:""`
}

// Validate is called by kong.
func (c *tailCommand) Validate() error { return c.Reading.validate() }

func (c *tailCommand) run(ctx context.Context, settings *config.Config, stdout, stderr io.Writer) error {
	return c.Reading.open(settings, stdout, stderr, func(topic tail.Topic) error {
		return tail.Tail(ctx, topic, tail.Options{FromStart: c.FromStart, Follow: c.Follow})
	})
}

type findCommand struct {
	ID        string  `name:"id" placeholder:"ID" help:"The id that the gateway gave the message."`
	LookupKey string  `placeholder:"KEY" help:"One of the message's lookup_keys."`
	Reading   reading `embed:""`
}

// Validate is called by kong.
func (c *findCommand) Validate() error {
	c.ID, c.LookupKey = strings.TrimSpace(c.ID), strings.Trim(c.LookupKey, " \r\n")
	if (c.ID == "") == (c.LookupKey == "") {
		return errors.New("give either --id or --lookup-key")
	}
	if strings.Contains(c.LookupKey, " ") {
		return errors.New("a look-up key has no space in it; give one key")
	}
	return c.Reading.validate()
}

func (c *findCommand) run(ctx context.Context, settings *config.Config, stdout, stderr io.Writer) error {
	return c.Reading.open(settings, stdout, stderr, func(topic tail.Topic) error {
		return tail.Find(ctx, topic, c.ID+c.LookupKey, c.ID != "")
	})
}

func (r *reading) validate() error {
	if r.Topic == "" {
		return errors.New("give the name of a topic")
	}
	return rocketmq.ValidateReadableTopic(r.Topic)
}

func (r *reading) open(settings *config.Config, stdout, stderr io.Writer, read func(tail.Topic) error) error {
	for _, warning := range settings.Warnings {
		complain(stderr, warning)
	}
	client, err := rocketmq.New(settings.RocketMQ(nil))
	if err != nil {
		return err
	}
	defer client.Close()

	output := &watchedWriter{Writer: stdout}

	topic := settings.Topic(r.Topic)
	err = read(tail.Topic{
		Client: client, Name: r.Topic, KeyProperty: topic.Producer.KeyProperty, KeyHold: topic.Route.KeyHold,
		Output: output, JSON: r.JSON, Notify: func(notice string) { complain(stderr, notice) },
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
