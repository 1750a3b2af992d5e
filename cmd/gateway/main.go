// Command gateway is an HTTP producer gateway for Apache RocketMQ.
package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/alecthomas/kong"

	"mqgateway/internal/app"
	"mqgateway/internal/config"
	"mqgateway/internal/inspect"
	"mqgateway/internal/telemetry"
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
	if !signal.Ignored(syscall.SIGHUP) { // As under nohup.
		signal.Notify(signals, syscall.SIGHUP)
	}
	// A reader of the log that goes away must not cut the drain short, and `tail | head` is no failure.
	signal.Ignore(syscall.SIGPIPE)
	ctx, stop := context.WithCancel(context.Background())
	go func() {
		<-signals
		signal.Ignore(syscall.SIGHUP) // A closing terminal sends it twice.
		stop()
		<-signals
		complain(os.Stderr, "stopped at once by a second signal; pending messages may be lost")
		os.Exit(exitFailure)
	}()
	os.Exit(run(ctx, os.Args[1:], os.Stdout, os.Stderr))
}

type commandLine struct {
	Serve struct {
		Settings kong.Plugins `embed:""`
	} `cmd:"" help:"Run the gateway against a RocketMQ cluster."`
	Dev struct {
		Quiet    bool         `help:"Print no line for each message stored."`
		Settings kong.Plugins `embed:""`
	} `cmd:"" help:"Run the gateway on an embedded cluster, with nothing to install."`
	Tail   tailCommand   `cmd:"" help:"Print a topic's messages, merged by store time."`
	Find   findCommand   `cmd:"" help:"Print the messages with an id or a look-up key; exit 1 if there is none."`
	Doctor doctorCommand `cmd:"" help:"Check the settings, the cluster and Redis, and say how to mend what fails; exit 1 then."`
	Probe  struct {
		Ready    bool         `help:"Ask whether it is ready to route, not only whether it is alive."`
		Settings kong.Plugins `embed:""`
	} `cmd:"" help:"Ask a running gateway how it is; exit 1 if it is unwell."`
	Version struct{} `cmd:"" help:"Print the version and the commit."`
}

// run carries out one command line and returns the exit status. The end of ctx is the signal to stop.
func run(ctx context.Context, args []string, stdout, stderr io.Writer) int {
	flags := map[string]*config.Flags{
		"serve":  config.NewFlags(config.Serve),
		"dev":    config.NewFlags(config.Dev),
		"tail":   config.NewFlags(config.Read),
		"find":   config.NewFlags(config.Read),
		"doctor": config.NewFlags(config.Serve),
		"probe":  config.NewFlags(config.Probe),
	}
	var line commandLine
	line.Serve.Settings = kong.Plugins{flags["serve"].Grammar()}
	line.Dev.Settings = kong.Plugins{flags["dev"].Grammar()}
	line.Tail.Reading.Settings = kong.Plugins{flags["tail"].Grammar()}
	line.Find.Reading.Settings = kong.Plugins{flags["find"].Grammar()}
	line.Doctor.Settings = kong.Plugins{flags["doctor"].Grammar()}
	line.Probe.Settings = kong.Plugins{flags["probe"].Grammar()}

	helped := false
	parser := kong.Must(&line, kong.Name("gateway"), kong.Description("An HTTP producer gateway for Apache RocketMQ."),
		kong.Writers(stdout, stderr), kong.Exit(func(int) { helped = true }),
		kong.ConfigureHelp(kong.HelpOptions{Compact: true, WrapUpperBound: 110}))
	parsed, err := parser.Parse(args)
	switch {
	case helped:
		return exitOK
	case err != nil:
		complain(stderr, withoutCredentials(err.Error(), args)+"\n`gateway --help` lists the commands and their flags")
		return exitUsage
	case parsed.Command() == "version":
		return report(stderr, say(stdout, versionLine()))
	}

	command := parsed.Selected().Name
	if command == "doctor" { // A wrong setting is one of its findings.
		return report(stderr, line.Doctor.run(ctx, flags[command], stdout))
	}
	settings, err := flags[command].Load(os.Environ())
	if err == nil && (command == "serve" || command == "dev") {
		settings.Warnings = append(settings.Warnings, telemetry.CleanVariables()...)
	}
	if err != nil {
		complain(stderr, err.Error())
		return exitUsage
	}
	options := app.Options{Settings: settings, Logger: app.NewLogger(settings, stderr), Version: version}
	switch command {
	case "serve":
		err = app.Serve(ctx, options)
	case "dev":
		err = app.Dev(ctx, options, stdout, line.Dev.Quiet)
	case "tail":
		err = line.Tail.run(ctx, settings, stdout, stderr)
	case "find":
		err = line.Find.run(ctx, settings, stdout, stderr)
	case "probe":
		address := settings.Probe.Local()
		if err = inspect.Probe(ctx, address.Network, address.Address, line.Probe.Ready); err == nil {
			err = say(stdout, "ok")
		}
	}
	return report(stderr, err)
}

// withoutCredentials hides the password of a URL that kong quotes as a misplaced argument.
func withoutCredentials(message string, args []string) string {
	for _, arg := range args {
		_, rest, _ := strings.Cut(arg, "://")
		if at := strings.LastIndexByte(rest, '@'); at > 0 {
			message = strings.ReplaceAll(message, rest[:at+1], "***@")
		}
	}
	return message
}

func say(stdout io.Writer, words ...any) error {
	_, err := fmt.Fprintln(stdout, words...)
	return err
}

func report(stderr io.Writer, err error) int {
	if err == nil {
		return exitOK
	}
	complain(stderr, err.Error())
	return exitFailure
}

func complain(stderr io.Writer, message string) {
	for line := range strings.SplitSeq(message, "\n") {
		_, _ = fmt.Fprintln(stderr, "gateway:", text.Line(line)) // There is nowhere else to say it.
	}
}
