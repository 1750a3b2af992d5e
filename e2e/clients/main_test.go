// Package clients tests `gateway dev` from other languages: with the examples,
// a generated client and schemathesis.
package clients

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"mqgateway/e2e/harness"
)

// programTimeout bounds each program. It is generous because CI's machines are busy.
const programTimeout = 4 * time.Minute

var (
	lab         *harness.Lab
	pythonTools = sync.OnceValues(func() (string, error) {
		return lab.PythonTools(context.Background(), inRepository("e2e/clients/requirements.txt"))
	})
)

func TestMain(m *testing.M) {
	var err error
	if lab, err = harness.NewLab(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	status := m.Run()
	if err := lab.Close(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		status = 1
	}
	os.Exit(status)
}

// A devGateway is a `gateway dev` process.
type devGateway struct {
	*harness.Endpoint
	binary, nameServer string
}

func startDev(t *testing.T, args ...string) *devGateway {
	t.Helper()
	binary, err := lab.GatewayBinary()
	check(t, err)
	api, err := lab.NewEndpoint()
	check(t, err)
	process, err := lab.Start(t.Context(), "dev", api.Listening, binary, append([]string{"dev", "--quiet", "--listen", api.Address, "--ops-listen", "off"}, args...)...)
	check(t, err)
	t.Cleanup(func() {
		process.Kill()
		if t.Failed() {
			t.Logf("the gateway's log ends:\n%s", process.LogTail())
		}
	})
	check(t, process.AwaitLog(t.Context(), "curl "))
	nameServer := regexp.MustCompile(`NameServer (127\.0\.0\.1:\d+)`).FindStringSubmatch(process.Log())
	if nameServer == nil {
		t.Fatal("gateway dev did not name its NameServer")
	}
	return &devGateway{Endpoint: api, binary: binary, nameServer: nameServer[1]}
}

// A message is a line of `gateway tail --json`.
type message struct {
	ID, Key, Tag, Text string
	Base64             []byte
	Properties         map[string]string
}

func (g *devGateway) stored(t *testing.T, topic string) (messages []message) {
	t.Helper()
	output := succeed(t, command(t, g.binary, "tail", topic, "--nameserver", g.nameServer, "--from-start", "--json"))
	for line := range strings.Lines(output) {
		var m message
		check(t, json.Unmarshal([]byte(line), &m))
		messages = append(messages, m)
	}
	return messages
}

// command runs in a scratch directory, without the developer's proxies and GATEWAY_* settings.
func command(t *testing.T, program string, args ...string) *exec.Cmd {
	ctx, cancel := context.WithTimeout(t.Context(), programTimeout)
	t.Cleanup(cancel)
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Dir, cmd.WaitDelay = t.TempDir(), time.Second
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + os.Getenv("HOME"), "LANG=C.UTF-8"}
	return cmd
}

// python runs the interpreter that has the pinned tools.
func python(t *testing.T, args ...string) *exec.Cmd {
	t.Helper()
	interpreter, err := pythonTools()
	check(t, err)
	return command(t, interpreter, args...)
}

func run(cmd *exec.Cmd) (stdout, stderr string, err error) {
	var out, complaints bytes.Buffer
	cmd.Stdout, cmd.Stderr = &out, &complaints
	err = cmd.Run()
	return out.String(), complaints.String(), err
}

// succeed returns the standard output of a command that must exit 0.
func succeed(t *testing.T, cmd *exec.Cmd) string {
	t.Helper()
	stdout, stderr, err := run(cmd)
	if err != nil {
		t.Fatalf("%s: %v\n%s%s", cmd, err, stdout, stderr)
	}
	return stdout
}

func require(t *testing.T, program, debianPackage string) string {
	t.Helper()
	path, err := harness.Require(program, debianPackage)
	check(t, err)
	return path
}

func inRepository(path string) string { return filepath.Join(lab.Root(), path) }

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
