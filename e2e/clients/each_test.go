package clients

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"strings"
	"sync/atomic"
	"testing"

	"mqgateway/e2e/harness"
)

type lineAnswer struct {
	Line      int
	State, ID string
	Replayed  bool
}

// Each line is written only after the answer to the one before, so a client that buffers would hang.
func TestAnswersComeWhileTheClientIsStillSending(t *testing.T) {
	t.Parallel()
	gateway, curl := startDev(t), require(t, "curl", "curl")
	const node = `const stream = require("node:http2").connect(process.argv[1]).request({":method": "POST", ":path": process.argv[2]});
process.stdin.pipe(stream).pipe(process.stdout); stream.on("close", () => process.exit());`
	const path = "/v1/topics/orders/stream?reply=each&format=lines"
	// With -T . curl reads its input without blocking.
	for name, words := range map[string][]string{
		"curl":     {curl, "-sSN", "-X", "POST", "-T", ".", gateway.URL(path)},
		"curl h2c": {curl, "-sSN", "-X", "POST", "-T", ".", "--http2-prior-knowledge", gateway.URL(path)},
		"node h2c": {require(t, "node", "nodejs"), "-e", node, gateway.URL(""), path},
	} {
		t.Run(name, func(t *testing.T) {
			cmd := command(t, words[0], words[1:]...)
			input, err := cmd.StdinPipe()
			check(t, err)
			output, err := cmd.StdoutPipe()
			check(t, err)
			check(t, cmd.Start())
			answers := json.NewDecoder(bufio.NewReader(output))
			for line, want := range []string{"stored", "stored", "stored", "end"} {
				if want == "end" {
					err = input.Close()
				} else {
					_, err = io.WriteString(input, "hello\n")
				}
				check(t, err)
				var got lineAnswer
				if check(t, answers.Decode(&got)); got.State != want || want != "end" && got.Line != line+1 {
					t.Fatalf("line %d got %+v", line+1, got)
				}
			}
			check(t, cmd.Wait())
		})
	}
}

func TestPythonGetsAnswersOverH2C(t *testing.T) {
	t.Parallel()
	host, port, err := net.SplitHostPort(startDev(t).Address)
	check(t, err)
	lintPython(t, inRepository("e2e/clients/each_h2c.py"))
	if got := succeed(t, python(t, inRepository("e2e/clients/each_h2c.py"), host, port)); got != "1 stored\n2 stored\n3 stored\nNone end\n" {
		t.Errorf("got %q", got)
	}
}

func TestTheStreamingExamples(t *testing.T) {
	t.Parallel()
	gateway := startDev(t)
	for language, e := range map[string]example{
		"python": {require(t, "python3", "python3"), "-S", inRepository("examples/stream.py")},
		"node":   {require(t, "node", "nodejs"), inRepository("examples/stream.mjs")},
	} {
		publish := func(t *testing.T, url, topic, input string) (stdout, stderr string, err error) {
			cmd := command(t, e[0], append(e[1:], topic, key)...)
			cmd.Env, cmd.Stdin = append(cmd.Env, "MQGATEWAY_URL="+url), strings.NewReader(input)
			return run(cmd)
		}
		t.Run(language+" stores each once through cut connections", func(t *testing.T) {
			const count = 3000
			var connections atomic.Int32
			proxy, err := harness.StartProxy(gateway.Address, harness.Forward, func(_ context.Context, to, from *net.TCPConn) {
				if connections.Add(1) <= 2 {
					_, _ = io.CopyN(to, from, 10_000) // It ends in the middle of a line.
				} else {
					_, _ = io.Copy(to, from)
				}
			})
			check(t, err)
			defer proxy.Close()
			var input strings.Builder
			for i := range count {
				fmt.Fprintln(&input, "größe", i)
			}
			stdout, stderr, err := publish(t, "http://"+proxy.Address, language, input.String())
			stored, replayed := gateway.stored(t, language), 0
			if err != nil || len(stored) != count || strings.Count(stdout, "\n") != count || connections.Load() != 3 {
				t.Fatalf("%v after %d connections, with %d messages stored\n%.500s%s", err, connections.Load(), len(stored), stdout, stderr)
			}
			for i, line := range strings.Split(strings.TrimSpace(stdout), "\n") {
				var got lineAnswer
				if check(t, json.Unmarshal([]byte(line), &got)); got.ID != stored[i].ID || stored[i].Text != fmt.Sprint("größe ", i) || stored[i].Key != key {
					t.Fatalf("message %d resolved with %s, and the topic has %+v there", i, line, stored[i])
				} else if got.Replayed {
					replayed++
				}
			}
			if replayed == 0 {
				t.Error("no stored message was sent again")
			}
		})
		t.Run(language+" fails only an invalid message", func(t *testing.T) {
			stdout, stderr, err := publish(t, gateway.URL(""), language+"-invalid", "a\n\nb\fc\n")
			if err == nil || strings.Count(stdout, "stored") != 2 || strings.Count(stderr, "invalid_request") != 1 {
				t.Errorf("got %v\n%s%s", err, stdout, stderr)
			}
		})
		t.Run(language+" stops at a refusal", func(t *testing.T) {
			stdout, stderr, err := publish(t, gateway.URL(""), "no.dots", "a\nb\n")
			if err == nil || stdout != "" || strings.Count(stderr, "invalid_request") != 2 {
				t.Errorf("got %v\n%s%s", err, stdout, stderr)
			}
		})
	}
}
