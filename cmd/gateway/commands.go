package main

import (
	"errors"
	"strings"

	"mqgateway/internal/config"
)

type command struct {
	name, summary string
	// argument is how the help shows the topic, or "" if the command takes none.
	argument string
	// settings is zero if the command takes none.
	settings config.Command
}

func commands() []command {
	return []command{
		{"serve", "Run the gateway against a RocketMQ or Pulsar cluster.", "", config.Serve},
		{"dev", "Run the gateway on an embedded cluster, without RocketMQ.", "", config.Dev},
		{"tail", "Print a topic's messages, oldest first.", "TOPIC", config.Read},
		{"find", "Print messages with an id or look-up key; exit 1 if none.", "TOPIC", config.Read},
		// doctor takes the settings of serve, so a gateway's command line is checked by changing one word.
		{"doctor", "Check settings, cluster, Redis and topic; exit 1 on a fault.", "[TOPIC]", config.Serve},
		{"probe", "Ask a running gateway whether it is healthy; exit 1 if not.", "", config.Probe},
		{"spool list", "Print each topic's spooled messages and dead letters.", "", config.SpoolFiles},
		{"spool dead", "Print a topic's dead letters, as lines for /stream.", "TOPIC", config.SpoolFiles},
		{"spool drain", "Deliver a stopped gateway's spool; exit 0 once it is empty.", "", config.Serve},
		{"spool drop", "Discard a topic's spooled messages.", "TOPIC", config.SpoolFiles},
		{"version", "Print the version and the commit.", "", 0},
	}
}

// A commandLine is a command with its parsed argument and flags.
type commandLine struct {
	command
	topic string
	// values holds the text given for each setting, which config checks.
	values map[string][]string

	tail tailFlags

	help, quiet, ready, json, clear, yes bool
	id, lookupKey                        string
}

// flags lists the command's own flags, and then its settings.
func (l *commandLine) flags() []cliFlag {
	json := boolFlag("json", "", "Print one JSON object per line.", &l.json)
	own := map[string][]cliFlag{
		"dev":        {boolFlag("quiet", "", "Do not print a line for each stored message.", &l.quiet)},
		"probe":      {boolFlag("ready", "", "Ask whether it is ready for messages, not only whether it is alive.", &l.ready)},
		"spool list": {json},
		"spool dead": {boolFlag("clear", "", "Remove the dead letters after printing them, so redirect the output to a file. The gateway must be stopped.", &l.clear)},
		"spool drop": {boolFlag("yes", "", "Discard the messages. Without it, only count them.", &l.yes)},
		"tail":       append(l.tail.flags(), json),
		"find": {
			textFlag(config.Flag{Name: "id", Placeholder: "ID", Help: "The id that the gateway gave the message."},
				func(id string) { l.id = strings.TrimSpace(id) }),
			textFlag(config.Flag{Name: "lookup-key", Placeholder: "KEY", Help: "One of the message's lookup_keys. To search by its key, use gateway tail --from-start --key KEY."},
				func(key string) { l.lookupKey = strings.Trim(key, " \r\n") }), json,
		},
	}
	// The value of --help is ignored: even --help=false shows the help.
	flags := append([]cliFlag{boolFlag("help", "h", "Show this help.", new(bool))}, own[l.name]...)
	for _, setting := range config.Flags(l.settings) {
		flags = append(flags, textFlag(setting, func(text string) { l.values[setting.Name] = append(l.values[setting.Name], text) }))
	}
	return flags
}

func (l *commandLine) validate() error {
	switch {
	case l.name == "":
		return errors.New("give a command, such as serve or dev")
	case l.name == "find" && (l.id == "") == (l.lookupKey == ""):
		return errors.New("give either --id or --lookup-key")
	case strings.Contains(l.lookupKey, " "):
		return errors.New("a look-up key cannot contain a space; give one key")
	case l.argument == "TOPIC" && l.topic == "":
		return errors.New("give the name of a topic")
	}
	return l.tail.validate()
}
