package main

import (
	"context"
	"io"
	"net/http"
	"os"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"mqgateway/internal/testkit/testcluster"
)

// asProgram makes the test binary act as the gateway, for the tests that send real signals.
const asProgram = "TEST_RUN_AS_GATEWAY"

const waitTimeout = 15 * time.Second

func TestMain(m *testing.M) {
	if os.Getenv(asProgram) != "" {
		main()
	}
	// A developer's own settings must not point these gateways at anything.
	for _, entry := range os.Environ() {
		if name := regexp.MustCompile(`^(GATEWAY_|OTEL_|NAMESRV_)\w*`).FindString(entry); name != "" {
			if err := os.Unsetenv(name); err != nil {
				panic(err)
			}
		}
	}
	goleak.VerifyTestMain(m)
}

// An output collects a stream, and lets a test wait for a text to appear in it.
type output struct {
	mu   sync.Mutex
	text strings.Builder
}

func (o *output) Write(data []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.Write(data)
}

func (o *output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.String()
}

func (o *output) await(t *testing.T, pattern string) []string {
	t.Helper()
	return await(t, pattern, o.String)
}

// await returns the groups of the first match of pattern in what read gives.
func await(t *testing.T, pattern string, read func() string) []string {
	t.Helper()
	expression, deadline, tick := regexp.MustCompile(pattern), time.After(waitTimeout), time.Tick(5*time.Millisecond)
	for {
		text := read()
		if groups := expression.FindStringSubmatch(text); groups != nil {
			return groups
		}
		select {
		case <-tick:
		case <-deadline:
			t.Fatalf("no match for %s in:\n%s", pattern, text)
		}
	}
}

type process struct {
	t              *testing.T
	stdout, stderr output
	listen, ops    string
	client         *http.Client
	signal         func()
	// wait returns the exit status.
	wait func() int
}

func onFreePorts(command string, args ...string) []string {
	return append([]string{command, "--listen=127.0.0.1:0", "--ops-listen=127.0.0.1:0"}, args...)
}

func start(t *testing.T, command string, args ...string) *process {
	t.Helper()
	ctx, signal := context.WithCancel(context.Background())
	status := make(chan int, 1)
	p := &process{t: t, signal: signal, wait: sync.OnceValue(func() int { return <-status })}
	go func() { status <- run(ctx, onFreePorts(command, args...), &p.stdout, &p.stderr) }()
	p.attach()
	return p
}

func (p *process) attach() {
	p.t.Helper()
	p.client = &http.Client{Transport: &http.Transport{}, Timeout: waitTimeout}
	p.t.Cleanup(func() {
		p.client.CloseIdleConnections()
		p.signal()
		p.wait()
	})
	groups := p.stderr.await(p.t, `"msg":"listening","listen":"(.*?)","ops_listen":"(.*?)"`)
	p.listen, p.ops = groups[1], groups[2]
}

// serve starts a gateway on a cluster that has the topic orders.
func serve(t *testing.T, args ...string) (*process, *testcluster.Cluster) {
	t.Helper()
	cluster := testcluster.ForTest(t, testcluster.Config{})
	cluster.CreateTopic("orders", 4)
	return start(t, "serve", append(args, "--nameserver", cluster.NameServerAddresses()[0])...), cluster
}

// call returns the protocol, the status and the body as one text.
func (p *process) call(method, target, body string) string {
	p.t.Helper()
	request, err := http.NewRequestWithContext(p.t.Context(), method, "http://"+target, strings.NewReader(body))
	if err != nil {
		p.t.Fatal(err)
	}
	response, err := p.client.Do(request)
	if err != nil {
		p.t.Fatal(err)
	}
	defer response.Body.Close()
	reply, err := io.ReadAll(response.Body)
	if err != nil {
		p.t.Fatal(err)
	}
	return response.Proto + " " + response.Status + "\n" + string(reply)
}

func (p *process) get(target string) string { return p.call(http.MethodGet, target, "") }

func (p *process) publish(topic, query string) string {
	return p.call(http.MethodPost, p.listen+"/v1/topics/"+topic+"/messages?"+query, "hello")
}

func (p *process) awaitMetric(line string) {
	p.t.Helper()
	await(p.t, `(?m)^`+regexp.QuoteMeta(line)+`$`, func() string { return p.get(p.ops + "/metrics") })
}

// finish runs a command that ends by itself, and returns its status and all that it printed.
func finish(t *testing.T, args ...string) (int, string) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), waitTimeout)
	defer cancel()
	var printed output
	return run(ctx, args, &printed, &printed), printed.String()
}

func expect(t *testing.T, got string, wanted ...string) {
	t.Helper()
	for _, want := range wanted {
		if !strings.Contains(got, want) {
			t.Errorf("%q is missing from:\n%s", want, got)
		}
	}
}

func expectExit(t *testing.T, want int, args []string, wanted ...string) string {
	t.Helper()
	status, printed := finish(t, args...)
	if status != want {
		t.Errorf("%q exits %d, want %d:\n%s", args, status, want, printed)
	}
	expect(t, printed, wanted...)
	return printed
}
