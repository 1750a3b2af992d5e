package e2e

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"mqgateway/e2e/harness"
	"mqgateway/internal/testkit/testcert"
)

const plainACL = `accounts:
  - {accessKey: root-user, secretKey: root-user-secret, admin: true}
  - {accessKey: pub-user, secretKey: pub-user-secret, defaultTopicPerm: DENY, topicPerms: [granted=PUB]}
  - {accessKey: sub-user, secretKey: sub-user-secret, defaultTopicPerm: DENY, topicPerms: [granted=SUB], groupPerms: [TOOLS_CONSUMER=SUB]}
`

// A guardedCluster enforces TLS and ACL. On the topic granted, pub-user may publish and sub-user
// may read; neither has any right to the topic withheld.
type guardedCluster struct {
	*harness.Cluster
	authority string
}

func startGuardedCluster(t *testing.T, version harness.Version) guardedCluster {
	files, err := testcert.Write(t.TempDir())
	check(t, err)
	config := harness.ClusterConfig{
		Version: version, Masters: 1, AccessKey: "root-user", SecretKey: "root-user-secret",
		JVMFlags: []string{
			"-Dtls.server.mode=enforcing", "-Dtls.test.mode.enable=false",
			"-Dtls.server.certPath=" + files.Cert, "-Dtls.server.keyPath=" + files.Key,
		},
		ClientJVMFlags: []string{"-Dtls.enable=true"},
		BrokerSettings: map[string]string{"aclEnable": "true"},
		BrokerFiles:    map[string]string{"conf/plain_acl.yml": plainACL},
	}
	if version == harness.RocketMQ5 {
		config.BrokerFiles, config.BrokerSettings = nil, acl2Settings()
	}
	config.BrokerSettings["transactionCheckInterval"], config.BrokerSettings["transactionTimeOut"] = "4000", "500"
	c := guardedCluster{ownCluster(t, config), files.CA}
	c.grantRights(t)
	return c
}

func acl2Settings() map[string]string {
	return map[string]string{
		"authenticationEnabled":          "true",
		"authorizationEnabled":           "true",
		"authenticationMetadataProvider": "org.apache.rocketmq.auth.authentication.provider.LocalAuthenticationMetadataProvider",
		"authorizationMetadataProvider":  "org.apache.rocketmq.auth.authorization.provider.LocalAuthorizationMetadataProvider",
		"initAuthenticationUser":         `{"username":"root-user","password":"root-user-secret"}`,
	}
}

func (c guardedCluster) grantRights(t *testing.T) {
	check(t, c.CreateTopic(t.Context(), "granted", 2))
	check(t, c.CreateTopic(t.Context(), "withheld", 2))
	if c.Version == harness.RocketMQ5 {
		c.addUser(t, "pub-user", `"Pub"`, "Topic:granted")
		c.addUser(t, "sub-user", `"Sub","Get"`, "Topic:granted", "Group:TOOLS_CONSUMER")
	}
}

func (c guardedCluster) addUser(t *testing.T, name, actions string, resources ...string) {
	const createUser, createACL = 3001, 3006
	var entries []string
	for _, resource := range resources {
		entries = append(entries, fmt.Sprintf(`{"resource":%q,"actions":[%s],"decision":"Allow"}`, resource, actions))
	}
	for _, command := range []harness.Command{
		{Code: createUser, Fields: map[string]string{"username": name}, Body: fmt.Appendf(nil, `{"password":"%s-secret","userType":"Normal"}`, name)},
		{Code: createACL, Fields: map[string]string{"subject": "User:" + name}, Body: fmt.Appendf(nil, `{"policies":[{"entries":[%s]}]}`, strings.Join(entries, ","))},
	} {
		reply, err := c.Call(t.Context(), c.Brokers[0].Address(), command)
		if check(t, err); reply.Code != 0 {
			t.Fatalf("request %d for %s got code %d: %s", command.Code, name, reply.Code, reply.Remark)
		}
	}
}

// as is the environment of a client that trusts the cluster and has the user's keys.
func (c guardedCluster) as(user string) []string {
	return []string{
		"NAMESRV_ADDR=" + c.NameServerList(), "GATEWAY_BROKER_CA_FILE=" + c.authority,
		"GATEWAY_ACCESS_KEY=" + user, "GATEWAY_SECRET_KEY=" + user + "-secret",
	}
}

// runCommand runs the gateway's binary to its end. Of two variables with one name, the later counts.
func runCommand(t *testing.T, environment []string, line string) (printed string, status int) {
	t.Helper()
	binary, err := lab.GatewayBinary()
	check(t, err)
	command := exec.CommandContext(t.Context(), binary, strings.Fields(line)...)
	command.Env = environment
	output, err := command.CombinedOutput()
	if _, exited := errors.AsType[*exec.ExitError](err); !exited {
		check(t, err)
	}
	return string(output), command.ProcessState.ExitCode()
}

func expectCommand(t *testing.T, environment []string, line string, status int, wanted ...string) {
	t.Helper()
	printed, got := runCommand(t, environment, line)
	t.Logf("gateway %s\n%s", line, printed)
	if got != status || slices.ContainsFunc(wanted, func(want string) bool { return !strings.Contains(printed, want) }) {
		t.Errorf("gateway %s exits %d; want %d, and %q", line, got, status, wanted)
	}
	expectNoKeys(t, printed)
}

func expectNoKeys(t *testing.T, text string) {
	t.Helper()
	for _, key := range []string{"pub-user", "sub-user", "mistaken"} {
		if strings.Contains(text, key) {
			t.Errorf("the key %q is in:\n%s", key, text)
		}
	}
}

func TestBrokersWithTLSAndACL(t *testing.T) {
	for _, version := range versions {
		t.Run(string(version), func(t *testing.T) {
			c := startGuardedCluster(t, version)
			t.Run("sends work once the secret is corrected", c.testCorrectedSecret)
			t.Run("rights hold singly and in batches", c.testRights)
			t.Run("transactions", c.testTransactions)
			t.Run("tail and find", c.testReading)
			t.Run("certificates", c.testCertificates)
			t.Run("doctor", c.testDoctor)
		})
	}
}

func (c guardedCluster) count(t *testing.T, topic string) int64 {
	t.Helper()
	n, err := c.Count(t.Context(), topic)
	check(t, err)
	return n
}

func (c guardedCluster) testCorrectedSecret(t *testing.T) {
	ctx, before, secretFile := t.Context(), c.count(t, "granted"), filepath.Join(t.TempDir(), "secret")
	check(t, os.WriteFile(secretFile, []byte("mistaken\n"), 0o600))
	gateway := startGatewayWith(t, harness.GatewayConfig{Env: c.as("pub-user"), Args: []string{"--secret-key-file", secretFile, "--log-level=debug"}})
	result, err := gateway.Publish(ctx, "granted", nil, []byte("early"))
	if check(t, err); result.Status != http.StatusBadGateway || result.Code != "broker_denied" || !strings.Contains(result.Detail, "--secret-key-file") {
		t.Fatalf("a wrong secret got %s", result.Reply)
	}
	expectNoKeys(t, string(result.Body))

	check(t, os.WriteFile(secretFile, []byte("\ufeffpub-user-secret\r\n"), 0o600))
	check(t, harness.Await(ctx, func() error {
		if result, err = gateway.Publish(ctx, "granted", nil, []byte("late")); err == nil && result.Status != http.StatusOK {
			err = fmt.Errorf("got %s", result.Reply)
		}
		return err
	}))
	if stored := c.count(t, "granted") - before; stored != 1 {
		t.Errorf("%d messages were stored, want 1", stored)
	}
	expectNoKeys(t, gateway.Log())
}

func (c guardedCluster) testRights(t *testing.T) {
	ctx, before := t.Context(), c.count(t, "granted")
	gateway := startGatewayWith(t, harness.GatewayConfig{Env: c.as("pub-user")})
	for topic, code := range map[string]string{"granted": "", "withheld": "broker_denied"} {
		single, err := gateway.Publish(ctx, topic, url.Values{"key": {"größe-订单"}}, []byte{0xFF, 0})
		if check(t, err); single.Code != code {
			t.Errorf("one message to %s got %s", topic, single.Reply)
		}
		reply, err := gateway.API.Do(ctx, http.MethodPost, "/v1/topics/"+topic+"/batch?key=k", nil,
			[]byte(`{"messages":[{"text":"a"},{"text":"b"},{"text":"c"}]}`))
		check(t, err)
		if code == "" && reply.Status != http.StatusOK || code != "" && (reply.Status == http.StatusOK || !strings.Contains(string(reply.Body), code)) {
			t.Errorf("a batch to %s got %s", topic, reply)
		}
		expectNoKeys(t, string(single.Body)+string(reply.Body))
	}
	if granted, withheld := c.count(t, "granted")-before, c.count(t, "withheld"); granted != 4 || withheld != 0 {
		t.Errorf("granted got %d messages and withheld %d; want 4 and 0", granted, withheld)
	}
	expectNoKeys(t, gateway.Log())

	// A delay first asks for the broker's settings, which needs no right.
	fresh := startGatewayWith(t, harness.GatewayConfig{Env: c.as("pub-user")})
	delayed, err := fresh.Publish(ctx, "granted", url.Values{"delay": {"47m"}}, []byte("later"))
	if check(t, err); (delayed.Status == http.StatusOK) != (c.Version == harness.RocketMQ5) || delayed.Code == "broker_denied" {
		t.Errorf("a delay that needs a timer got %s", delayed.Reply)
	}
}

func (c guardedCluster) testReading(t *testing.T) {
	gateway := startGatewayWith(t, harness.GatewayConfig{Env: c.as("pub-user")})
	result, err := gateway.Publish(t.Context(), "granted", url.Values{"lookup_keys": {"wanted"}}, []byte("read-me"))
	check(t, err)
	c.count(t, "granted") // waits for the broker to index
	expectCommand(t, c.as("sub-user"), "tail granted", 0, "read-me")
	expectCommand(t, c.as("sub-user"), "find granted --id "+result.ID, 0, "read-me")
	expectCommand(t, c.as("sub-user"), "find granted --lookup-key wanted", 0, "read-me")
	expectCommand(t, c.as("pub-user"), "tail granted", 1, "Give the gateway's user the right to pull")
}

func (c guardedCluster) testCertificates(t *testing.T) {
	stranger, err := testcert.Write(t.TempDir())
	check(t, err)
	gateway, err := lab.StartGateway(t.Context(), harness.GatewayConfig{Env: c.as("pub-user"), Args: []string{"--broker-ca-file", stranger.CA}})
	check(t, err)
	t.Cleanup(gateway.Kill)
	result, err := gateway.Publish(t.Context(), "granted", url.Values{"timeout": {"1s"}}, []byte("unsent"))
	if check(t, err); result.Status != http.StatusServiceUnavailable {
		t.Errorf("an untrusted certificate got %s", result.Reply)
	}
	check(t, gateway.AwaitLog(t.Context(), "with --broker-ca-file"))

	noAuthority := append(c.as("pub-user"), "GATEWAY_BROKER_CA_FILE=")
	expectCommand(t, noAuthority, "doctor --broker-tls", 1, "FAIL  nameserver", "unknown authority", "--broker-ca-file")
	expectCommand(t, noAuthority, "doctor", 1, "FAIL  nameserver", "set --broker-tls")
	expectCommand(t, noAuthority, "doctor --broker-tls-insecure", 0, "warn  settings")
}

func (c guardedCluster) testDoctor(t *testing.T) {
	before, user := c.count(t, "granted"), c.as("pub-user")
	expectCommand(t, user, "doctor", 0, "ok    credentials")
	expectCommand(t, user, "doctor granted --delay-levels=1s", 0, "may publish to granted", "2 partitions on 1 broker", "its delay levels are")
	expectCommand(t, user, "doctor withheld", 1, "FAIL  credentials", "Give the gateway's user the right to publish")
	for _, wrong := range []string{"GATEWAY_SECRET_KEY=mistaken", "GATEWAY_ACCESS_KEY=mistaken"} {
		expectCommand(t, append(c.as("pub-user"), wrong), "doctor", 1, "FAIL  credentials", "--secret-key-file")
	}
	expectCommand(t, append(c.as(""), "GATEWAY_SECRET_KEY="), "doctor", 1, "FAIL  credentials", "has no credentials")

	expectCommand(t, c.as("root-user"), "doctor unmade", 0, "the first send would create it")
	const requestTopics = 21
	reply, err := c.Call(t.Context(), c.Brokers[0].Address(), harness.Command{Code: requestTopics})
	check(t, err)
	if topics := string(reply.Body); !strings.Contains(topics, "granted") || strings.Contains(topics, "unmade") || strings.Contains(topics, "GATEWAY_") {
		t.Errorf("after doctor the broker has these topics: %s", topics)
	}
	if stored := c.count(t, "granted") - before; stored != 0 {
		t.Errorf("doctor stored %d messages", stored)
	}
}

func TestDoctorTriesItsRightsInRedis(t *testing.T) {
	rule, server := documentedACL(t), startRedis(t)
	admin := redisClient(t, server)
	environment := []string{"NAMESRV_ADDR=" + latestCluster(t).NameServerList(), "GATEWAY_REDIS=redis://gateway:PASSWORD@" + server.Address()}
	for change, want := range map[string]string{
		"": "ok    redis", "-evalsha": "refuses EVALSHA", "-time": "refuses EVAL", "-hset": "refuses HSET", "-xadd": "refuses XADD",
		"-set": "refuses SET", "-xread": "refuses XREAD", "resetkeys ~other:*": "refuses EVAL", "resetpass >other": "--redis-password-file",
	} {
		command := []any{"ACL", "SETUSER"}
		for word := range strings.FieldsSeq(strings.Replace(rule, " ", " reset ", 1) + " " + change) {
			command = append(command, word)
		}
		check(t, admin.Do(t.Context(), command...).Err())
		expectCommand(t, environment, "doctor", min(1, len(change)), want)
	}
	if keys, err := admin.DBSize(t.Context()).Result(); keys != 0 || err != nil {
		t.Errorf("doctor left %d keys (%v)", keys, err)
	}
}
