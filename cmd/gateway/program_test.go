package main

import (
	"os"
	"os/exec"
	"sync"
	"syscall"
	"testing"
)

// startProgram runs the gateway in a process of its own, for tests of signals and of the process's limits.
// prepare may change the command before it starts.
func startProgram(t *testing.T, args []string, prepare func(*exec.Cmd, *process)) *process {
	t.Helper()
	program := exec.CommandContext(t.Context(), os.Args[0], onFreePorts(args[0], args[1:]...)...)
	gateway := &process{t: t}
	program.Env, program.Stderr = append(os.Environ(), asProgram+"=1"), &gateway.stderr
	if prepare != nil {
		prepare(program, gateway)
	}
	must(t, program.Start())
	gateway.signal = func() { _ = program.Process.Signal(syscall.SIGTERM) }
	gateway.wait = sync.OnceValue(func() int {
		_ = program.Wait()
		return program.ProcessState.ExitCode()
	})
	gateway.attach()
	return gateway
}
