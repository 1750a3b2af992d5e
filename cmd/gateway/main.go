// Command gateway is an HTTP producer gateway for Apache RocketMQ and Apache Pulsar.
package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"mqgateway/internal/app"
	"mqgateway/internal/config"
	"mqgateway/internal/inspect"
	"mqgateway/internal/text"
)

const (
	exitOK = iota
	exitFailure
	exitUsage
)

func main() {
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	if !signal.Ignored(syscall.SIGHUP) { // nohup ignores it.
		signal.Notify(signals, syscall.SIGHUP)
	}
	// The drain must go on if the log's reader exits, and `gateway tail | head` is not a failure.
	signal.Ignore(syscall.SIGPIPE)
	ctx, stop := context.WithCancel(context.Background())
	go func() {
		<-signals
		signal.Ignore(syscall.SIGHUP) // A closing terminal sends it twice.
		stop()
		<-signals
		complainBeforeExit(os.Stderr, "stopped at once by a second signal; pending messages may be lost")
		os.Exit(exitFailure)
	}()
	os.Exit(run(ctx, os.Args[1:], os.Stdout, os.Stderr))
}

// run carries out one command line and returns the exit status. The end of ctx is the signal to stop.
func run(ctx context.Context, args []string, stdout, stderr io.Writer) int {
	line, err := parse(args)
	if err == nil && !line.help {
		err = line.validate()
	}
	if err != nil {
		complainBeforeExit(stderr, withoutCredentials(err.Error(), args)+"\n`gateway --help` lists the commands and their flags")
		return exitUsage
	}
	status, err := line.execute(ctx, stdout, stderr)
	switch {
	case err == nil:
		return exitOK
	case line.name == "serve" || line.name == "dev":
		complainBeforeExit(stderr, err.Error())
	default: // The output may go to a pager, which reads when its user is ready.
		complain(stderr, err.Error())
	}
	return status
}

// execute returns an error together with the exit status for it.
func (l *commandLine) execute(ctx context.Context, stdout, stderr io.Writer) (int, error) {
	switch {
	case l.help:
		return exitFailure, say(stdout, l.helpText())
	case l.name == "version":
		return exitFailure, say(stdout, versionLine())
	}
	settings, err := app.LoadSettings(l.settings, l.values, os.Environ())
	if err == nil && l.topic != "" && l.settings != config.SpoolFiles {
		if err := app.ValidateTopic(l.settings, settings, l.topic); err != nil {
			return exitUsage, err
		}
	}
	if l.name == "doctor" {
		return exitFailure, l.checkUp(ctx, settings, err, stdout)
	}
	if err == nil && l.name == "spool drain" {
		err = settings.NeedSpool()
	}
	if err != nil {
		return exitUsage, err
	}
	spool := inspect.Spool{Dir: settings.SpoolDir, Output: stdout, Notify: func(notice string) { complain(stderr, notice) }}
	options := app.Options{Settings: settings, Logger: app.NewLogger(settings, stderr), Version: version}
	options.Reload = func() (*config.Config, error) { return app.LoadSettings(l.settings, l.values, os.Environ()) }
	switch l.name {
	case "serve":
		err = app.Serve(ctx, options)
	case "dev":
		err = app.Dev(ctx, options, stdout, l.quiet)
	case "tail", "find":
		err = readTopic(settings, l.topic, l.json, stdout, stderr, func(topic inspect.Topic) error {
			if l.name == "find" {
				return inspect.Find(ctx, topic, l.id+l.lookupKey, l.id != "")
			}
			return inspect.Tail(ctx, topic, l.tail.options())
		})
	case "spool list":
		err = spool.List(l.json)
	case "spool dead":
		err = spool.Dead(l.topic, l.clear)
	case "spool drain":
		err = app.DrainSpool(ctx, options, stdout)
	case "spool drop":
		err = spool.Drop(l.topic, l.yes)
	case "probe":
		address := settings.Probe.Local()
		if err = inspect.Probe(ctx, address.Network, address.Address, l.ready); err == nil {
			err = say(stdout, "ok")
		}
	}
	return exitFailure, err
}

// withoutCredentials hides the password of a URL that an error quotes, such as a misplaced argument.
func withoutCredentials(message string, args []string) string {
	for _, arg := range args {
		_, rest, _ := strings.Cut(arg, "://")
		if at := strings.LastIndexByte(rest, '@'); at > 0 {
			message = strings.ReplaceAll(message, rest[:at+1], "***@")
		}
	}
	return message
}

func say(stdout io.Writer, line string) error {
	_, err := fmt.Fprintln(stdout, line)
	return err
}

func complain(stderr io.Writer, message string) {
	for line := range strings.SplitSeq(message, "\n") {
		_, _ = fmt.Fprintln(stderr, "gateway:", text.Line(line)) // There is nowhere to report this error.
	}
}

// complainBeforeExit waits at most a second, because stderr may be a full pipe that nobody reads.
// The exit that follows ends a write that is still blocked.
func complainBeforeExit(stderr io.Writer, message string) {
	written := make(chan struct{})
	go func() {
		defer close(written)
		complain(stderr, message)
	}()
	select {
	case <-written:
	case <-time.After(time.Second):
	}
}
