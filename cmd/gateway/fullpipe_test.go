package main

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"
)

// A pipe is a named one, so that the test can fill it without blocking while the gateway's end does block.
type pipe struct{ reader, writer *os.File }

func newPipe(t *testing.T) pipe {
	t.Helper()
	path := filepath.Join(t.TempDir(), "pipe")
	must(t, syscall.Mkfifo(path, 0o600))
	reader, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	must(t, err)
	writer, err := os.OpenFile(path, os.O_WRONLY, 0)
	must(t, err)
	t.Cleanup(func() {
		reader.Close()
		writer.Close()
	})
	return pipe{reader, writer}
}

func (p pipe) fill(t *testing.T) {
	t.Helper()
	fd, err := syscall.Open(p.writer.Name(), syscall.O_WRONLY|syscall.O_NONBLOCK|syscall.O_CLOEXEC, 0)
	must(t, err)
	defer syscall.Close(fd)
	for err == nil {
		_, err = syscall.Write(fd, []byte{'\n'})
	}
	if !errors.Is(err, syscall.EAGAIN) {
		t.Fatal(err)
	}
}

// startWithFullLog returns a gateway whose stderr is a pipe that filled up once it listened.
func startWithFullLog(t *testing.T, args ...string) (*process, pipe) {
	t.Helper()
	log := newPipe(t)
	gateway := startProgram(t, args, func(program *exec.Cmd, gateway *process) {
		program.Stderr = log.writer
		go func() {
			for lines := bufio.NewScanner(log.reader); lines.Scan(); {
				if strings.Contains(lines.Text(), `"listening"`) {
					fmt.Fprintln(&gateway.stderr, lines.Text())
					return
				}
			}
		}()
	})
	log.fill(t)
	return gateway, log
}

func expectStatus(t *testing.T, gateway *process, want int) {
	t.Helper()
	status := make(chan int, 1)
	go func() { status <- gateway.wait() }()
	select {
	case got := <-status:
		if got != want {
			t.Errorf("exit %d, want %d", got, want)
		}
	case <-time.After(waitTimeout):
		t.Error("the gateway does not exit")
	}
}

func TestAFullLogPipeDelaysNoReplyAndNoExit(t *testing.T) {
	t.Parallel()
	gateway, _ := startWithFullLog(t, "dev", "--log-level=debug")
	expect(t, gateway.publish("orders", "no_such_option=1"), "400")
	expect(t, gateway.publish("a-new-topic", ""), "200 OK")
	gateway.signal()
	expectStatus(t, gateway, exitOK)
}

func TestAFullLogPipeDoesNotDefeatASecondSignal(t *testing.T) {
	t.Parallel()
	gateway, _ := startWithFullLog(t, "dev", "--shutdown-delay=1h")
	gateway.signal()
	await(t, "shutting_down", func() string { return gateway.get(gateway.ops + "/readyz") })
	gateway.signal()
	expectStatus(t, gateway, exitFailure)
}

func TestLinesThatTheLogRefusesAreCounted(t *testing.T) {
	t.Parallel()
	gateway, log := startWithFullLog(t, "dev")
	for range 3 {
		expect(t, gateway.publish("orders", "no_such_option=1"), "400")
	}
	gateway.awaitMetric("gateway_log_dropped_total 0")
	must(t, log.reader.Close())
	gateway.awaitMetric("gateway_log_dropped_total 3")
}

func TestDevServesAndExitsWhileStdoutIsFull(t *testing.T) {
	t.Parallel()
	stdout := newPipe(t)
	stdout.fill(t)
	gateway := startProgram(t, []string{"dev"}, func(program *exec.Cmd, _ *process) { program.Stdout = stdout.writer })
	expect(t, gateway.publish("orders", ""), "200 OK")
	gateway.signal()
	expectStatus(t, gateway, exitOK)
}
