package main

import (
	"context"
	"errors"
	"net"
	"os"
	"os/exec"
	"syscall"
	"testing"
	"time"
)

// startWithFullStderr runs the program with a full pipe for its stderr. Nobody reads the pipe.
func startWithFullStderr(t *testing.T, stdout *output, args []string) *exec.Cmd {
	t.Helper()
	stderr := newPipe(t)
	stderr.fill(t)
	ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
	t.Cleanup(cancel)
	cmd := exec.CommandContext(ctx, os.Args[0], args...)
	cmd.Env, cmd.Stdout, cmd.Stderr = append(os.Environ(), asProgram+"=1"), stdout, stderr.writer
	must(t, cmd.Start())
	return cmd
}

func TestAFullStderrDoesNotBlockAnExitWithAnError(t *testing.T) {
	t.Parallel()
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { taken.Close() })
	for name, c := range map[string]struct {
		args []string
		want int
	}{
		"unknown flag":  {onFreePorts("serve", "--lingr=1s"), exitUsage},
		"wrong setting": {onFreePorts("serve", "--linger=soon"), exitUsage},
		"failed start":  {onFreePorts("dev", "--listen", taken.Addr().String()), exitFailure},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			cmd := startWithFullStderr(t, &output{}, c.args)
			if err := cmd.Wait(); cmd.ProcessState.ExitCode() != c.want {
				t.Errorf("got %v, want exit status %d", err, c.want)
			}
		})
	}
}

func TestAFullStderrDoesNotBlockTheSecondSignal(t *testing.T) {
	t.Parallel()
	var stdout output
	cmd := startWithFullStderr(t, &stdout, onFreePorts("dev", "--shutdown-delay=1h", "--log-level=error"))
	stdout.await(t, "curl")
	// Two signals of the same kind could be delivered as one.
	if err := errors.Join(cmd.Process.Signal(syscall.SIGTERM), cmd.Process.Signal(syscall.SIGINT)); err != nil {
		t.Error(err)
	}
	if err := cmd.Wait(); cmd.ProcessState.ExitCode() != exitFailure {
		t.Errorf("got %v, want exit status %d", err, exitFailure)
	}
}
