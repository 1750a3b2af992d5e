package main

import (
	"bufio"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"testing"

	"mqgateway/internal/backend/rocketmq/wire"
)

func TestFollowContinuesAfterChanges(t *testing.T) {
	t.Parallel()
	gateway, cluster := serve(t, "--route-refresh=50ms")
	reader := startReading(t, against(cluster, "tail", "later", "--follow", "--json"))
	reader.stderr.await(t, "waiting for it")
	see := func(partition int, text string) {
		t.Helper()
		await(t, "200 OK", func() string {
			return gateway.call(http.MethodPost, fmt.Sprint(gateway.listen, "/v1/topics/later/messages?partition=", partition), text)
		})
		reader.stdout.await(t, fmt.Sprintf(`"partition":%d,.*"text":%q`, partition, text))
	}
	a := cluster.Broker("broker-a")
	if _, made := a.Topic("later"); made {
		t.Fatal("tail created the topic")
	}
	cluster.CreateTopic("later", 1)
	see(0, "1 created")

	a.Stop()
	reader.stderr.await(t, `broker-a.*Its messages are missing`)
	asked := cluster.Broker("broker-b").Requests(wire.RequestMaxOffset)
	await(t, "true", func() string { // enough rounds for the route to have been read again
		return fmt.Sprint(cluster.Broker("broker-b").Requests(wire.RequestMaxOffset) > asked+6)
	})
	see(1, "2 while one is away")
	if err := a.StartOnNewPort(); err != nil {
		t.Fatal(err)
	}
	see(0, "3 restarted")
	reader.stderr.await(t, `"broker-a" can be read again`)

	cluster.Broker("broker-b").CreateTopic("later", 2)
	see(2, "4 grown")
	a.DeleteTopic("later")
	a.CreateTopic("later", 1)
	reader.stderr.await(t, "has shrunk")
	see(0, "5 made anew")

	reader.signal()
	expectTexts(t, reader.messages(exitOK), "1 created", "2 while one is away", "3 restarted", "4 grown", "5 made anew")
}

func asGateway(t *testing.T, program string, args ...string) *exec.Cmd {
	command := exec.CommandContext(t.Context(), program, args...)
	command.Env, command.Dir = append(os.Environ(), asProgram+"=1"), t.TempDir()
	return command
}

func TestDevsTailLineWorksAsPrinted(t *testing.T) {
	t.Parallel()
	dev := start(t, "dev", "--namespace=a|b")
	var printed output
	shell := asGateway(t, "sh", "-c", "exec "+dev.stdout.await(t, `(?m)^  (.* tail orders .*)$`)[1])
	shell.Stdout, shell.Stderr = &printed, &printed
	if err := shell.Start(); err != nil {
		t.Fatal(err)
	}
	printed.await(t, "waiting for it")
	at := dev.store("orders", "partition=5", "hello")
	printed.await(t, `partition=5 broker=broker-b queue=1 offset=0 id=`+at.ID+` .*\| hello\n`)
	if err := errors.Join(shell.Process.Signal(os.Interrupt), shell.Wait()); err != nil {
		t.Errorf("Ctrl-C: %v\n%s", err, &printed)
	}
}

func TestAClosedPipeEndsTailQuietly(t *testing.T) {
	t.Parallel()
	gateway, cluster := serve(t)
	gateway.store("orders", "", "first")
	program, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	var complaints output
	command := asGateway(t, program, against(cluster, "tail", "orders", "--follow")...)
	command.Stderr = &complaints
	pipe, err := command.StdoutPipe()
	if err := errors.Join(err, command.Start()); err != nil {
		t.Fatal(err)
	}
	line, _ := bufio.NewReader(pipe).ReadString('\n')
	expect(t, line, "| first")
	pipe.Close()
	gateway.store("orders", "", "second")
	if err := command.Wait(); err != nil || complaints.String() != "" {
		t.Errorf("it ended with %v, saying %q", err, &complaints)
	}
}
