package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"

	"mqgateway/e2e/harness"
	"mqgateway/internal/testkit/conformance"
)

// An application answers check-backs with what its function returns.
type application struct {
	url   string
	mu    sync.Mutex
	asked map[string]int
}

func startApplication(t *testing.T, decide func(id string, checks int) string) *application {
	a := &application{asked: map[string]int{}}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var question struct {
			Transaction string
			Checks      int
		}
		if err := json.NewDecoder(r.Body).Decode(&question); err != nil {
			t.Error(err)
		}
		a.mu.Lock()
		a.asked[question.Transaction]++
		a.mu.Unlock()
		fmt.Fprintf(w, `{"decision":%q}`, decide(question.Transaction, question.Checks))
	}))
	t.Cleanup(server.Close)
	a.url = server.URL
	return a
}

// byName decides by the start of the transaction's ID.
func byName(id string, _ int) string { return strings.Split(id, "-")[0] }

func (a *application) questions(id string) int {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.asked[id]
}

// flags make a group of the topic's name, so that tests can share a cluster.
func (a *application) flags(topic string, more ...string) []string {
	return append([]string{"--transaction-check-url", a.url, "--transaction-group", topic}, more...)
}

// step makes one request about a transaction, whose payload is its ID. It returns the state, or else the code.
func step(t *testing.T, gateway *harness.Gateway, topic, name, id string) string {
	method, path, body := http.MethodPost, "/transactions/"+id+"/"+name, ""
	switch name {
	case "prepare":
		path, body = "/messages?transaction="+id, id
	case "get":
		method, path = http.MethodGet, "/transactions/"+id
	}
	var result harness.Result
	reply, err := gateway.API.Do(t.Context(), method, "/v1/topics/"+topic+path, nil, []byte(body))
	if err == nil {
		err = reply.Decode(&result)
	}
	if err != nil {
		t.Error(err)
	}
	if result.Detail != "" {
		t.Logf("%s %s: %s", name, id, result.Detail)
	}
	return result.State + result.Code
}

// steps takes lines such as "commit a committed".
func steps(t *testing.T, gateway *harness.Gateway, topic string, lines ...string) {
	t.Helper()
	for _, line := range lines {
		words := strings.Fields(line)
		if got := step(t, gateway, topic, words[0], words[1]); got != words[2] {
			t.Errorf("%s %s gave %s, want %s", words[0], words[1], got, words[2])
		}
	}
}

func awaitState(t *testing.T, gateway *harness.Gateway, topic, id, want string) {
	t.Helper()
	check(t, harness.Await(t.Context(), func() error {
		reply, err := gateway.API.Get(t.Context(), "/v1/topics/"+topic+"/transactions/"+id)
		if err == nil && !strings.Contains(string(reply.Body), `"state":"`+want) {
			err = fmt.Errorf("%s is %s, want %s", id, reply, want)
		}
		return err
	}))
}

// wantConsumed reads with the official Java consumer, and ignores the order.
func wantConsumed(t *testing.T, cluster *harness.Cluster, topic string, want ...string) []harness.Message {
	t.Helper()
	messages, got := readBodies(t, cluster, topic)
	if slices.Sort(got); !slices.Equal(got, slices.Sorted(slices.Values(want))) {
		t.Errorf("consumers get %d messages, want %d: %.500q", len(got), len(want), strings.Join(got, " "))
	}
	return messages
}

// A checkingCluster is one broker that checks every second, and creates no topic by itself.
type checkingCluster struct{ *harness.Cluster }

func TestTransactions(t *testing.T) {
	for _, version := range versions {
		t.Run(string(version), func(t *testing.T) {
			settings := conformance.TransactionSettings()
			settings["autoCreateTopicEnable"] = "false"
			c := checkingCluster{ownCluster(t, harness.ClusterConfig{Version: version, Masters: 1, BrokerSettings: settings})}
			t.Run("conformance", func(t *testing.T) { conformance.RunTransactions(t, conformanceTarget(c.Cluster)) })
			t.Run("side by side", func(t *testing.T) {
				for name, test := range map[string]func(*testing.T, string){
					"a restarted sidecar": c.testRestartedSidecar, "unknown twice": c.testUnknownTwice,
					"the largest metadata": c.testLargestMetadata, "recall": c.testRecall, "trace": c.testTrace,
				} {
					topic := createTopic(t, c.Cluster, 2)
					t.Run(name, func(t *testing.T) {
						t.Parallel()
						test(t, topic)
					})
				}
			})
			t.Run("commits beside check-backs", c.testConcurrentCommits)
			t.Run("a killed broker", c.testKilledBroker)
		})
	}
}

func (c checkingCluster) testRestartedSidecar(t *testing.T, topic string) {
	check(t, c.CreateTopic(t.Context(), "tenant%"+topic, 2))
	old := startGateway(t, c, startApplication(t, func(string, int) string { return "unknown" }).flags(topic, "--namespace=tenant")...)
	gateway, err := lab.StartGateway(t.Context(), harness.GatewayConfig{
		Args: startApplication(t, byName).flags(topic, "--namespace=tenant", "--nameserver", c.NameServerList()),
	})
	check(t, err)
	defer gateway.Kill()
	gateway.Kill()
	steps(t, old, topic, "prepare commit-1 prepared", "prepare rollback-1 prepared")
	old.Kill()
	check(t, gateway.Restart(t.Context()))
	awaitState(t, gateway, topic, "commit-1", "committed")
	awaitState(t, gateway, topic, "rollback-1", "rolled_back")
	if m := wantConsumed(t, c.Cluster, "tenant%"+topic, "commit-1"); m[0].Properties["GATEWAY_TRANSACTION"] != "commit-1" {
		t.Errorf("the message has the properties %v", m[0].Properties)
	}
	metrics, err := gateway.Ops.Get(t.Context(), "/metrics")
	check(t, err)
	for _, series := range []string{
		`gateway_transactions_total{by="check",state="committed",topic="` + topic + `"}`, `gateway_transaction_checks_total{decision="rollback"}`,
	} {
		if !strings.Contains(string(metrics.Body), series+" 1\n") {
			t.Errorf("/metrics lacks %s 1", series)
		}
	}
}

func (c checkingCluster) testUnknownTwice(t *testing.T, topic string) {
	app := startApplication(t, func(id string, checks int) string {
		if checks < 3 || id == "clock" {
			return "unknown"
		}
		return "commit"
	})
	gateway := startGateway(t, c, app.flags(topic)...)
	steps(t, gateway, topic, "prepare a prepared")
	awaitState(t, gateway, topic, "a", "committed")
	awaitTwoScans(t, gateway, app, topic)
	wantConsumed(t, c.Cluster, topic, "a")
}

// awaitTwoScans returns once the broker has had time to ask about earlier transactions. The application must not decide "clock".
func awaitTwoScans(t *testing.T, gateway *harness.Gateway, app *application, topic string) {
	t.Helper()
	steps(t, gateway, topic, "prepare clock prepared")
	check(t, harness.Await(t.Context(), func() error {
		if n := app.questions("clock"); n < 2 {
			return fmt.Errorf("the broker has asked %d times", n)
		}
		return nil
	}))
}

// The broker adds properties at the send, at each check and at the commit.
func (c checkingCluster) testLargestMetadata(t *testing.T, topic string) {
	gateway := startGateway(t, c, startApplication(t, byName).flags(topic, "--compression=zlib")...)
	payload := strings.Repeat("x", 5000)
	for size := 32_000; ; size -= 5 {
		result, err := gateway.Publish(t.Context(), topic, url.Values{"transaction": {"commit-1"}, "prop.pad": {strings.Repeat("p", size)}}, []byte(payload))
		if check(t, err); result.State == "prepared" {
			break
		} else if result.Code != "invalid_request" || size < 31_000 {
			t.Fatalf("%d bytes got %s", size, result.Reply)
		}
	}
	awaitState(t, gateway, topic, "commit-1", "committed")
	wantConsumed(t, c.Cluster, topic, payload)
}

func (c checkingCluster) testConcurrentCommits(t *testing.T) {
	const transactions = 300
	topic, redis := createTopic(t, c.Cluster, 2), startRedis(t)
	var gateways [3]*harness.Gateway
	var callers sync.WaitGroup
	commitEverywhere := func(id string) {
		for i := range 2 * len(gateways) {
			callers.Go(func() { steps(t, gateways[i%3], topic, "commit "+id+" committed") })
		}
	}
	checked := make(chan string, transactions)
	app := startApplication(t, func(id string, _ int) string {
		if id == "clock" {
			return "unknown"
		}
		checked <- id
		return "commit"
	})
	for i := range gateways {
		gateways[i] = startGateway(t, c, app.flags(topic, "--redis", redis.URL())...)
	}
	var ids []string
	for i := range transactions {
		ids = append(ids, fmt.Sprint("t", i))
	}
	callers.Go(func() {
		for i, id := range ids {
			steps(t, gateways[i%3], topic, "prepare "+id+" prepared")
		}
	})
	for range ids {
		select {
		case id := <-checked:
			commitEverywhere(id)
		case <-t.Context().Done():
		}
	}
	callers.Wait()
	awaitTwoScans(t, gateways[0], app, topic)
	wantConsumed(t, c.Cluster, topic, ids...)
}

func (c checkingCluster) testKilledBroker(t *testing.T) {
	topic, app := createTopic(t, c.Cluster, 2), startApplication(t, func(string, int) string { return "unknown" })
	gateway := startGateway(t, c, app.flags(topic)...)
	steps(t, gateway, topic, "prepare a prepared", "prepare b prepared", "prepare c prepared", "commit a committed", "rollback b rolled_back")
	c.Brokers[0].Kill() // 5.x has not written the two decisions down yet.
	check(t, c.Brokers[0].Restart(t.Context()))
	steps(t, gateway, topic, "commit c committed")
	awaitTwoScans(t, gateway, app, topic)
	wantConsumed(t, c.Cluster, topic, "a", "c")
}

func TestTransactionsAndRecallOnOtherDeployments(t *testing.T) {
	t.Run(string(harness.RocketMQ55), func(t *testing.T) {
		cluster := sharedCluster(t, harness.RocketMQ55)
		topic := createTopicWith(t, cluster, 1, "+message.type=TRANSACTION")
		gateway := startGateway(t, cluster, startApplication(t, byName).flags(topic, "--strict")...)
		steps(t, gateway, topic, "prepare a prepared", "prepare b prepared", "commit a committed", "rollback b rolled_back")
		plain, err := gateway.Publish(t.Context(), topic, nil, []byte("plain"))
		if check(t, err); !strings.Contains(plain.Detail, "transaction=ID") {
			t.Errorf("a plain message got %s", plain.Reply)
		}
		wantConsumed(t, cluster, topic, "a")
	})
	t.Run("proxy", func(t *testing.T) {
		d := sharedProxyDeployment(t)
		topic := d.createTopic(t, 1)
		gateway := startGateway(t, d, startApplication(t, byName).flags(topic)...)
		steps(t, gateway, topic, "prepare a unsupported_by_broker", "get a transaction_not_found")
		check(t, gateway.AwaitLog(t.Context(), "transactions do not work through a Proxy"))
		scheduled, err := gateway.Publish(t.Context(), topic, url.Values{"delay": {"1h"}}, []byte("later"))
		check(t, err)
		if got := recall(t, gateway, topic, scheduled.Recall); got.State != "recall_requested" {
			t.Errorf("the recall of %s got %s", scheduled.Reply, got.Reply)
		}
	})
}

// testTransactions needs no right beyond publishing, although the broker then refuses look-ups.
func (c guardedCluster) testTransactions(t *testing.T) {
	before := c.count(t, "granted")
	gateway := startGatewayWith(t, harness.GatewayConfig{Env: c.as("pub-user"), Args: startApplication(t, byName).flags("shop")})
	steps(t, gateway, "granted", "prepare a prepared", "commit a committed", "prepare b prepared", "rollback b rolled_back", "prepare commit-1 prepared")
	steps(t, gateway, "withheld", "prepare a broker_denied")
	gateway.Kill()
	check(t, gateway.Restart(t.Context()))
	awaitState(t, gateway, "granted", "commit-1", "committed")
	if stored := c.count(t, "granted") - before; stored != 2 {
		t.Errorf("%d messages were stored, want 2", stored)
	}
	expectNoKeys(t, gateway.Log())
}

// withTransactions starts two more sidecars on the pair's Redis, for a new topic.
func (p pair) withTransactions(t *testing.T) (topic string, first, second *harness.Gateway) {
	topic, config := createTopic(t, p.cluster, 1), p.config
	config.Args = startApplication(t, byName).flags(topic, config.Args...)
	first, second = startGatewayWith(t, config), startGatewayWith(t, config)
	check(t, errors.Join(first.AwaitLog(t.Context(), "Redis answers"), second.AwaitLog(t.Context(), "Redis answers")))
	return topic, first, second
}

func TestTransactionsGoOnWhileRedisIsFull(t *testing.T) {
	server := startRedis(t, "--requirepass", redisPassword)
	p, admin := startPair(t, server.URL()), redisAdmin(t, server)
	topic, first, second := p.withTransactions(t)
	steps(t, first, topic, "prepare a prepared")
	tell(t, admin, "CONFIG SET maxmemory 1")
	steps(t, second, topic, "get a prepared", "commit a committed", "prepare b prepared", "commit b committed")
	steps(t, first, topic, "commit a committed")
	check(t, second.AwaitLog(t.Context(), "cannot share transactions"))
	if keys := admin.Keys(t.Context(), "*:txn:*").Val(); len(keys) != 1 {
		t.Errorf("the full Redis has %v", keys)
	}
	tell(t, admin, "CONFIG SET maxmemory 0")
	awaitState(t, first, topic, "b", "committed")
	wantConsumed(t, p.cluster, topic, "a", "b")
}

// transact prepares at one sidecar and commits at another.
func (p pair) transact(t *testing.T) {
	const transactions = 3
	topic, first, second := p.withTransactions(t)
	for i := range transactions {
		id := fmt.Sprint("commit-", i)
		steps(t, first, topic, "prepare "+id+" prepared")
		steps(t, second, topic, "commit "+id+" committed")
		steps(t, first, topic, "commit "+id+" committed")
	}
	if stored, err := p.cluster.Count(t.Context(), topic); err != nil || stored != transactions {
		t.Errorf("%d of %d messages were stored: %v", stored, transactions, err)
	}
	if log := first.Log() + second.Log(); strings.Contains(log, "cannot share transactions") {
		t.Error(log)
	}
}
