package main

import (
	"os/exec"
	"testing"
)

func TestAFullStdoutDelaysNoReplyAndNoExitOfDev(t *testing.T) {
	t.Parallel()
	stdout := newPipe(t)
	gateway := startProgram(t, []string{"dev"}, func(program *exec.Cmd, gateway *process) {
		program.Stdout, program.Stderr = stdout.writer, &gateway.stderr
	})
	stdout.fill(t)
	expect(t, gateway.publish("orders", ""), "200 OK")
	gateway.signal()
	expectStatus(t, gateway, exitOK)
}
