package clients

import (
	"bytes"
	"encoding/json"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

// Both break an example that treats bytes as text, or builds its URL without escapes.
const (
	payload = "@line one\r\n\x00\xff 東京 %41\n\n"
	key     = "order 7+ü&=%41/#"
)

// An example is the command that runs one, without its topic and key.
type example []string

func (e example) publish(t *testing.T, url, topic string, env ...string) (stdout, stderr string, err error) {
	cmd := command(t, e[0], e[1:]...)
	cmd.Args = append(cmd.Args, topic, key)
	cmd.Env = append(append(cmd.Env, env...), "MQGATEWAY_URL="+url)
	cmd.Stdin = strings.NewReader(payload)
	return run(cmd)
}

func TestExamples(t *testing.T) {
	gateway := startDev(t)
	require(t, "curl", "curl")
	cutOff := startCutOff(t)
	for language, e := range map[string]example{
		"shell":  {inRepository("examples/publish.sh")},
		"python": {require(t, "python3", "python3"), "-S", inRepository("examples/publish.py")},
		"node":   {require(t, "node", "nodejs"), inRepository("examples/publish.mjs")},
		"php":    {require(t, "php", "php-cli"), "-n", "-d", "display_errors=stderr", inRepository("examples/publish.php")},
		"java":   {require(t, "java", "default-jdk-headless"), "-XX:TieredStopAtLevel=1", inRepository("examples/Publish.java")},
	} {
		t.Run(language, func(t *testing.T) {
			t.Parallel()
			t.Run("stores once through failures", func(t *testing.T) { storesOnce(t, gateway, e, language) })
			t.Run("stops at a refusal", func(t *testing.T) {
				failsAfter(t, 1, "invalid_request", e, startFront(t, gateway, pass), "no.dots")
			})
			t.Run("gives up", func(t *testing.T) {
				failsAfter(t, 5, "broker_busy", e, startFront(t, gateway, busy(0)), language)
			})
			t.Run("bounds its time", func(t *testing.T) {
				failsAfter(t, 1, "broker_busy", e, startFront(t, gateway, busy(60)), language)
			})
			t.Run("fails fast in an outage", func(t *testing.T) {
				failsAfter(t, 1, "nameserver_unreachable", e, startFront(t, cutOff, pass), language+"-fast")
			})
			t.Run("spools in an outage", func(t *testing.T) {
				stdout, stderr, err := e.publish(t, cutOff.URL(""), language, "MQGATEWAY_ACK=spooled")
				if err != nil || !strings.Contains(stdout, `"state":"spooled"`) {
					t.Errorf("got %v\n%s%s", err, stdout, stderr)
				}
			})
		})
	}
}

// startCutOff returns a gateway with a spool, whose NameServer does not exist.
func startCutOff(t *testing.T) *devGateway {
	config, err := lab.CutOff(t.TempDir())
	check(t, err)
	gateway, err := lab.StartGateway(t.Context(), config)
	check(t, err)
	t.Cleanup(gateway.Kill)
	return &devGateway{Endpoint: gateway.API}
}

func storesOnce(t *testing.T, gateway *devGateway, e example, topic string) {
	front := startFront(t, gateway, busy(1), loseReply, cutReply, pass)
	stdout, stderr, err := e.publish(t, front.url, topic)
	var reply struct {
		ID       string
		Replayed bool
	}
	if err != nil || json.Unmarshal([]byte(stdout), &reply) != nil || !reply.Replayed {
		t.Fatalf("want the replayed reply, got %v\n%s%s", err, stdout, stderr)
	}

	attempts := front.seen()
	if len(attempts) != 4 {
		t.Fatalf("it made %d attempts, want 4", len(attempts))
	}
	for _, a := range attempts {
		if a.idempotencyKey == "" || a.idempotencyKey != attempts[0].idempotencyKey {
			t.Errorf("it sent the idempotency key %q after %q", a.idempotencyKey, attempts[0].idempotencyKey)
		}
	}
	// A timer can be rounded down. An example's own first wait is 200 ms.
	if waited := attempts[1].at.Sub(attempts[0].at); waited < 990*time.Millisecond {
		t.Errorf("it waited %s after Retry-After: 1", waited)
	}

	stored := gateway.stored(t, topic)
	if len(stored) != 1 || stored[0].ID != reply.ID || stored[0].Key != key || !bytes.Equal(stored[0].Base64, []byte(payload)) {
		t.Errorf("the topic holds %q, want only %s with the key %q and the payload %q", stored, reply.ID, key, payload)
	}
}

func failsAfter(t *testing.T, attempts int, code string, e example, front *front, topic string) {
	stdout, stderr, err := e.publish(t, front.url, topic)
	if made := len(front.seen()); err == nil || made != attempts || stdout != "" || !strings.Contains(stderr, code) {
		t.Errorf("want a failure that names %s after %d attempts, got %v after %d\nstdout: %s\nstderr: %s", code, attempts, err, made, stdout, stderr)
	}
}

func TestExamplesPassTheirLinters(t *testing.T) {
	t.Run("shell", func(t *testing.T) {
		succeed(t, command(t, require(t, "shellcheck", "shellcheck"), inRepository("examples/publish.sh")))
	})
	t.Run("python", func(t *testing.T) {
		files := []string{inRepository("examples/publish.py"), inRepository("examples/orders.py"), inRepository("examples/stream.py")}
		for _, file := range files {
			lintPython(t, file)
		}
		succeed(t, python(t, append([]string{"-m", "mypy", "--strict", "--python-version", "3.10"}, files...)...))
	})
	t.Run("node", func(t *testing.T) {
		modules, err := lab.NodeTools(t.Context(), inRepository("e2e/clients/package.json"))
		check(t, err)
		succeed(t, command(t, filepath.Join(modules, ".bin", "tsc"), "--noEmit", "--allowJs", "--checkJs", "--strict",
			"--noUnusedLocals", "--noUncheckedIndexedAccess", "--skipLibCheck", "--module", "nodenext", "--target", "es2022", "--lib", "es2022",
			"--typeRoots", filepath.Join(modules, "@types"), "--types", "node", inRepository("examples/publish.mjs"), inRepository("examples/stream.mjs")))
		eslint := command(t, filepath.Join(modules, ".bin", "eslint"), "--config", "e2e/clients/eslint.config.cjs", "--max-warnings", "0", "examples", "internal", "e2e")
		eslint.Dir, eslint.Env = inRepository(""), append(eslint.Env, "NODE_PATH="+modules)
		succeed(t, eslint)
	})
	t.Run("php", func(t *testing.T) {
		succeed(t, command(t, require(t, "php", "php-cli"), "-n", "-l", inRepository("examples/publish.php")))
	})
	t.Run("java", func(t *testing.T) {
		succeed(t, command(t, require(t, "javac", "default-jdk-headless"), "-J-XX:TieredStopAtLevel=1",
			"--release", "17", "-Xlint:all", "-Werror", "-d", ".", inRepository("examples/Publish.java")))
	})
}

func lintPython(t *testing.T, file string) {
	t.Helper()
	succeed(t, python(t, "-m", "ruff", "check", "--isolated", "--no-cache", "--target-version", "py310", "--select", "E,F,W,I,B,UP,ANN,RUF", file))
	succeed(t, python(t, "-m", "ruff", "format", "--isolated", "--no-cache", "--diff", file))
}
