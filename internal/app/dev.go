package app

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"

	"mqgateway/internal/backend/rocketmq/embedded"
	"mqgateway/internal/backend/rocketmq/wire"
	"mqgateway/internal/config"
	"mqgateway/internal/text"
)

const (
	devStoreMiB      = 64
	previewBytes     = 120
	maxUnpackedBytes = 4 << 20
)

// Dev is Serve on an embedded cluster, with pause and resume open to every caller.
// It writes how to try it to stdout and, unless quiet, a line for each message stored.
func Dev(ctx context.Context, options Options, stdout io.Writer, quiet bool) error {
	printer := &devPrinter{stdout: stdout}
	printer.queue.output = printer
	defer printer.queue.flush()

	clusterConfig := embedded.Config{MaxBytes: devStoreMiB << 20, Settings: map[string]string{
		wire.SettingCheckInterval: "5000", wire.SettingRecall: "true", wire.SettingTraceTopic: strconv.FormatBool(options.Settings.MessageTrace),
	}}
	if !quiet {
		clusterConfig.OnStore = printer.printStored
	}
	cluster, err := embedded.New(clusterConfig)
	if err != nil {
		return fmt.Errorf("starting the embedded cluster: %w", err)
	}
	defer cluster.Close()
	nameServer, err := cluster.Listen()
	if err != nil {
		return err
	}

	settings := *options.Settings
	settings.NameServers = []string{nameServer}
	if settings.SpoolDir == "" {
		// A container may have no writable directory, and all else works without one.
		if settings.SpoolDir, err = os.MkdirTemp("", "gateway-dev-spool-"); err != nil {
			options.Logger.Warn("there is no temporary directory for the spool, so ack=spooled needs --spool-dir", "error", err)
		}
		defer os.RemoveAll(settings.SpoolDir)
	}
	options.Settings = &settings
	g := &gateway{Options: options, dev: true}
	defer g.close()
	if err := g.open(context.WithoutCancel(ctx)); err != nil {
		return err
	}
	printer.printf("The gateway runs on an embedded RocketMQ cluster (NameServer %s).\n"+
		"Messages live in memory: only the newest %d MiB are kept, and none after exit. Try:\n\n  %s\n  %s\n\n",
		settings.NameServers[0], devStoreMiB, curlLine(&settings, boundAddress(g.listener)), tailLine(&settings))
	if ops := boundAddress(g.opsListener); ops.Network == "tcp" {
		printer.printf("The status page is at http://%s/\n\n", ops.Local())
	}
	return g.run(ctx)
}

func curlLine(settings *config.Config, address config.Address) string {
	const path = "/v1/topics/orders/messages?key=order-7"
	command, scheme := "curl -d hello", "http"
	if settings.TokensFile != "" {
		command += ` -H "Authorization: Bearer $TOKEN"`
	}
	if settings.TLSCertFile != "" {
		scheme = "https"
	}
	if address.Network == "unix" {
		return fmt.Sprintf("%s --unix-socket %s '%s://localhost%s'", command, shellWord(address.Address), scheme, path)
	}
	return fmt.Sprintf("%s '%s://%s%s'", command, scheme, address.Local(), path)
}

func tailLine(settings *config.Config) string {
	line := fmt.Sprintf("%s tail orders --follow --nameserver %s", shellWord(program()), settings.NameServers[0])
	if settings.Namespace != "" {
		line += fmt.Sprintf(" --namespace=%s --namespace-mode=%s", shellWord(settings.Namespace), settings.NamespaceMode)
	}
	return line
}

// program names this binary so that another terminal finds it from any directory. The one that
// `go run` built lasts at least as long as this process.
func program() string {
	const name = "gateway"
	path, err := os.Executable()
	if err != nil {
		return os.Args[0]
	}
	if onPath, err := exec.LookPath(name); err == nil && onPath == path {
		return name
	}
	return path
}

var plainWord = regexp.MustCompile(`^[\w./-]+$`)

func shellWord(text string) string {
	if plainWord.MatchString(text) {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}

// A devPrinter queues its lines, so that a blocked stdout delays neither sends nor the exit.
type devPrinter struct {
	queue  lineQueue
	stdout io.Writer
}

func (p *devPrinter) printf(format string, args ...any) {
	_, _ = fmt.Fprintf(&p.queue, format, args...) // The queue returns no error.
}

func (p *devPrinter) printStored(stored embedded.Stored) {
	if stored.Topic == wire.TraceTopic {
		return
	}
	body, err := wire.Decompress(stored.SysFlag, stored.Body, maxUnpackedBytes)
	if err != nil {
		body = []byte("(compressed)")
	}
	p.printf("stored %s %s queue=%d offset=%d %s\n", text.Line(stored.Topic), stored.Broker, stored.Queue, stored.Offset, text.Preview(body, previewBytes))
}

// Write is called by the queue.
func (p *devPrinter) Write(line []byte) (int, error) {
	if dropped := p.queue.dropped.Swap(0); dropped > 0 {
		return fmt.Fprintf(p.stdout, "%s(%d more were stored faster than they could be printed)\n", line, dropped)
	}
	return p.stdout.Write(line)
}
