package main

import (
	"context"
	"errors"
	"io"
	"strings"

	"github.com/alecthomas/kong"

	"mqgateway/internal/app"
	"mqgateway/internal/config"
	"mqgateway/internal/inspect"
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
	return readTopic(settings, c.Reading.Topic, c.Reading.JSON, stdout, stderr, func(topic inspect.Topic) error {
		return inspect.Tail(ctx, topic, inspect.Options{FromStart: c.FromStart, Follow: c.Follow})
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
	return readTopic(settings, c.Reading.Topic, c.Reading.JSON, stdout, stderr, func(topic inspect.Topic) error {
		return inspect.Find(ctx, topic, c.ID+c.LookupKey, c.ID != "")
	})
}

func (r *reading) validate() error {
	if r.Topic == "" {
		return errors.New("give the name of a topic")
	}
	return app.ValidateReadableTopic(r.Topic)
}
