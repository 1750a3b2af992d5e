// Package pulsar tests the gateway's binary against real Pulsar. The tag slow adds the deployments that CI has no time for.
package pulsar

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"mqgateway/e2e/harness"
)

var (
	lab *harness.Lab
	// shared is one standalone broker, started on first use. Tests use topics of their own.
	shared      func() (*harness.Pulsar, error)
	topicsNamed atomic.Int64
)

// quickPolicies make a broker notice a full backlog, and trim, within a second.
func quickPolicies() map[string]string {
	return map[string]string{"backlogQuotaCheckIntervalInSeconds": "1", "retentionCheckIntervalInSeconds": "1", "delayedDeliveryTickTimeMillis": "100"}
}

func TestMain(m *testing.M) {
	var err error
	if lab, err = harness.NewLab(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	shared = sync.OnceValues(func() (*harness.Pulsar, error) {
		return lab.StartPulsar(context.Background(), harness.PulsarConfig{Settings: quickPolicies()})
	})
	status := m.Run()
	if err := lab.Close(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		status = 1
	}
	os.Exit(status)
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

type cluster struct{ *harness.Pulsar }

func sharedCluster(t *testing.T) cluster {
	t.Helper()
	p, err := shared()
	check(t, err)
	return cluster{p}
}

func (c cluster) createTopic(t *testing.T, partitions int) string {
	t.Helper()
	name := fmt.Sprint("topic.", topicsNamed.Add(1))
	check(t, c.CreateTopic(t.Context(), name, partitions))
	return name
}

// admin makes a request about a topic, such as "NAME/unload".
func (c cluster) admin(t *testing.T, method, path, body string) string {
	t.Helper()
	reply, err := c.Admin(t.Context(), method, harness.PulsarTopics+path, body)
	check(t, err)
	return reply
}

// setPolicy returns once the broker shows the policy.
func (c cluster) setPolicy(t *testing.T, topic, policy, body, shown string) {
	t.Helper()
	c.admin(t, http.MethodPost, topic+"/"+policy, body)
	await(t, func() error {
		if got := c.admin(t, http.MethodGet, topic+"/"+policy, ""); !strings.Contains(got, shown) {
			return fmt.Errorf("%s is %s", policy, got)
		}
		return nil
	})
}

func (c cluster) read(t *testing.T, topic string) []harness.PulsarMessage {
	t.Helper()
	messages, err := c.Read(t.Context(), topic)
	check(t, err)
	return messages
}

// wantBodies ignores the order.
func (c cluster) wantBodies(t *testing.T, topic string, want ...string) {
	t.Helper()
	var got []string
	for _, m := range c.read(t, topic) {
		got = append(got, string(m.Body))
	}
	if slices.Sort(got); !slices.Equal(got, slices.Sorted(slices.Values(want))) {
		t.Errorf("consumers get %.500q, want %.500q", strings.Join(got, " "), strings.Join(want, " "))
	}
}

func await(t *testing.T, done func() error) {
	t.Helper()
	check(t, harness.Await(t.Context(), done))
}

func startGateway(t *testing.T, args ...string) *harness.Gateway {
	t.Helper()
	gateway, err := lab.StartGateway(t.Context(), harness.GatewayConfig{Args: args})
	check(t, err)
	t.Cleanup(func() {
		if gateway.Kill(); t.Failed() {
			t.Logf("the gateway's log ends:\n%s", gateway.LogTail())
		}
	})
	return gateway
}

func (c cluster) gateway(t *testing.T, args ...string) *harness.Gateway {
	t.Helper()
	return startGateway(t, append([]string{"--pulsar", c.URL(), "--send-timeout=40s"}, args...)...)
}

// try returns an error unless the reply has that state or code, and each of the texts.
func try(t *testing.T, gateway *harness.Gateway, topic, query, payload, want string, texts ...string) (harness.Result, error) {
	values, queryErr := url.ParseQuery(query)
	result, err := gateway.Publish(t.Context(), topic, values, []byte(payload))
	if err = errors.Join(queryErr, err); err == nil && (result.State+result.Code != want || !containsAll(string(result.Body), texts)) {
		err = fmt.Errorf("got %s, want %s with %q", result.Reply, want, texts)
	}
	return result, err
}

func containsAll(text string, parts []string) bool {
	return !slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(text, part) })
}

func send(t *testing.T, gateway *harness.Gateway, topic, query, payload, want string, texts ...string) harness.Result {
	t.Helper()
	result, err := try(t, gateway, topic, query, payload, want, texts...)
	check(t, err)
	return result
}

// sendUntil repeats a send until it has that result.
func sendUntil(t *testing.T, gateway *harness.Gateway, topic, query, payload, want string, texts ...string) {
	t.Helper()
	await(t, func() error {
		_, err := try(t, gateway, topic, query, payload, want, texts...)
		return err
	})
}

// command runs the gateway's binary, and requires that exit status and each of the texts.
func command(t *testing.T, status int, args []string, texts ...string) string {
	t.Helper()
	binary, err := lab.GatewayBinary()
	check(t, err)
	cmd := exec.CommandContext(t.Context(), binary, args...)
	cmd.Env = []string{}
	output, err := cmd.CombinedOutput()
	if cmd.ProcessState.ExitCode() != status || !containsAll(string(output), texts) {
		t.Errorf("%q gave %v, want the status %d with %q:\n%.3000s", args, err, status, texts, bytes.TrimSpace(output))
	}
	return string(output)
}
