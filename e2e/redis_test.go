package e2e

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"

	"mqgateway/e2e/harness"
	"mqgateway/internal/testkit/testcert"
)

const redisPassword = "s3cret/with#odd@signs"

// A pair is two sidecars that never refresh by themselves, so a change can reach the second only through Redis.
type pair struct {
	cluster       *harness.Cluster
	config        harness.GatewayConfig
	first, second *harness.Gateway
}

func redisPasswordFile(t *testing.T) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "password")
	check(t, os.WriteFile(path, []byte("\uFEFF"+redisPassword+"\r\n"), 0o600)) // as Windows saves it
	return path
}

func startPair(t *testing.T, url string, env ...string) pair {
	t.Helper()
	p := pair{cluster: latestCluster(t)}
	p.config = harness.GatewayConfig{Env: env, Args: []string{
		"--nameserver", p.cluster.NameServerList(), "--route-refresh", "1h", "--redis", url, "--redis-password-file", redisPasswordFile(t),
	}}
	p.first, p.second = startGatewayWith(t, p.config), startGatewayWith(t, p.config)
	check(t, p.first.AwaitLog(t.Context(), "Redis answers"))
	check(t, p.second.AwaitLog(t.Context(), "Redis answers"))
	return p
}

// share returns a topic whose route went from the first sidecar to the second.
func (p pair) share(t *testing.T) string {
	t.Helper()
	topic := createTopic(t, p.cluster, 1)
	store(t, p.first, topic, "key=a")
	store(t, p.second, topic, "key=a")
	if source := describe(t, p.second, topic).Route.Source; source != "redis" {
		t.Fatalf("the second sidecar has its route from %s", source)
	}
	return topic
}

// grow requires that a change which the first sidecar finds reaches the second.
func (p pair) grow(t *testing.T, topic string) {
	t.Helper()
	check(t, p.cluster.CreateTopic(t.Context(), topic, 2))
	refresh(t, p.first, topic)
	first, second := awaitLayout(t, p.first, topic, "a0 a1 b0 b1"), awaitLayout(t, p.second, topic, "a0 a1 b0 b1")
	if first.Layout != second.Layout {
		t.Errorf("the layouts are %d and %d", first.Layout, second.Layout)
	}
	if strings.Contains(p.first.Log()+p.second.Log(), "s3cret") {
		t.Error("the password was logged")
	}
}

func freePort(t *testing.T) (address, port string) {
	t.Helper()
	address, err := lab.Address()
	check(t, err)
	_, port, err = net.SplitHostPort(address)
	check(t, err)
	return address, port
}

func redisAdmin(t *testing.T, server *harness.Redis) *redis.Client {
	client := redis.NewClient(&redis.Options{Addr: server.Address(), Password: redisPassword})
	t.Cleanup(func() { client.Close() })
	return client
}

func awaitReply(t *testing.T, client *redis.Client, want string, command ...any) {
	t.Helper()
	check(t, harness.Await(t.Context(), func() error {
		reply, err := client.Do(t.Context(), command...).Result()
		if err == nil && !strings.Contains(fmt.Sprint(reply), want) {
			return fmt.Errorf("%v gives %v, without %q", command, reply, want)
		}
		return err
	}))
}

// documentedACL is the rule that docs/routes.md gives for the gateway's user.
func documentedACL(t *testing.T) string {
	t.Helper()
	docs, err := os.ReadFile(filepath.Join(lab.Root(), "docs", "routes.md"))
	check(t, err)
	_, rule, _ := strings.Cut(string(docs), "ACL SETUSER ")
	rule, _, _ = strings.Cut(rule, "\n")
	return rule
}

// tell runs commands that are separated by semicolons.
func tell(t *testing.T, admin *redis.Client, commands string) {
	t.Helper()
	for line := range strings.SplitSeq(commands, ";") {
		var command []any
		for word := range strings.FieldsSeq(strings.Replace(line, "PASSWORD", redisPassword, 1)) {
			command = append(command, word)
		}
		check(t, admin.Do(t.Context(), command...).Err())
	}
}

func wantNoDenials(t *testing.T, admin *redis.Client) {
	t.Helper()
	denials, err := admin.ACLLog(t.Context(), 10).Result()
	check(t, err)
	for _, denial := range denials {
		t.Errorf("Redis denied %s", denial.Object)
	}
}

func TestRedisOverTLSWithARestrictedUser(t *testing.T) {
	files, err := testcert.Write(t.TempDir())
	check(t, err)
	address, port := freePort(t)
	server := startRedis(t, "--requirepass", redisPassword, "--tls-port", port,
		"--tls-cert-file", files.Cert, "--tls-key-file", files.Key, "--tls-auth-clients", "no")
	admin := redisAdmin(t, server)
	tell(t, admin, "ACL SETUSER "+documentedACL(t))
	p := startPair(t, "rediss://gateway@"+address, "SSL_CERT_FILE="+files.CA)
	topic := p.share(t)
	p.grow(t, topic)
	p.storeOnce(t)
	p.transact(t)
	wantNoDenials(t, admin)

	distrustful := startGateway(t, p.cluster, "--redis", "rediss://"+address)
	check(t, distrustful.AwaitLog(t.Context(), "certificate signed by unknown authority"))
	store(t, distrustful, topic, "")
}

func TestRedisSentinelFailsOver(t *testing.T) {
	ctx := t.Context()
	master := startRedis(t, "--requirepass", redisPassword, "--repl-diskless-sync-delay", "0")
	host, port, _ := net.SplitHostPort(master.Address())
	replica := startRedis(t, "--requirepass", redisPassword, "--masterauth", redisPassword, "--replicaof", host, port)
	awaitReply(t, redisAdmin(t, replica), "master_link_status:up", "INFO", "replication")
	sentinel, err := lab.StartSentinel(ctx, master, redisPassword)
	check(t, err)
	t.Cleanup(sentinel.Kill)
	check(t, sentinel.AwaitLog(ctx, "+slave"))

	p := startPair(t, "redis+sentinel://"+sentinel.Address()+"/mymaster")
	topic := p.share(t)
	master.Kill()
	check(t, harness.Await(ctx, func() error {
		store(t, p.second, topic, "key=a")
		if !strings.Contains(sentinel.Log(), "+switch-master") || !refresh(t, p.first, topic).Shared {
			return fmt.Errorf("the fail-over has not ended:\n%s", sentinel.LogTail())
		}
		return nil
	}))
	p.grow(t, topic)
}

// startRedisCluster starts three masters, whose user "gateway" has the given rule.
func startRedisCluster(t *testing.T, rule string) (seed *harness.Redis, nodes []*redis.Client) {
	t.Helper()
	ctx := t.Context()
	for i := range 3 {
		_, bus := freePort(t)
		seed = startRedis(t, "--requirepass", redisPassword, "--cluster-enabled", "yes", "--cluster-port", bus)
		nodes = append(nodes, redisAdmin(t, seed))
		check(t, nodes[i].Do(ctx, "CLUSTER", "ADDSLOTSRANGE", i*16384/3, (i+1)*16384/3-1).Err())
		tell(t, nodes[i], "ACL SETUSER "+rule)
		host, port, _ := net.SplitHostPort(seed.Address())
		for _, earlier := range nodes[:i] {
			check(t, earlier.Do(ctx, "CLUSTER", "MEET", host, port, bus).Err())
		}
	}
	for _, node := range nodes {
		awaitReply(t, node, "cluster_state:ok", "CLUSTER", "INFO")
	}
	return seed, nodes
}

func TestRedisCluster(t *testing.T) {
	ctx := t.Context()
	seed, nodes := startRedisCluster(t, documentedACL(t))
	p := startPair(t, "redis+cluster://gateway@"+seed.Address())
	var topic string
	for i := 0; i < len(nodes); {
		topic = p.share(t)
		for i < len(nodes) && len(nodes[i].Keys(ctx, "*:topic:*").Val()) > 0 {
			i++
		}
	}
	p.grow(t, topic)

	p.replayBatch(t)
	for i, node := range nodes {
		if len(node.Keys(ctx, "*:idem:*").Val()) == 0 {
			t.Errorf("node %d holds no idempotency key", i)
		}
	}
	p.storeOnce(t)
	p.transact(t)
	for _, node := range nodes {
		wantNoDenials(t, node)
	}

	// The first release's docs gave this rule.
	for _, node := range nodes {
		tell(t, node, "ACL SETUSER older on >PASSWORD ~gateway:* +@read +@write +@scripting +@connection -@dangerous +time +cluster|slots")
	}
	older := startPair(t, "redis+cluster://older@"+seed.Address())
	older.replayBatch(t)
	awaitRedisUp(t, older.first, 1)
}

func TestRedisFlushedOrCorruptMovesNoKey(t *testing.T) {
	ctx, server := t.Context(), startRedis(t, "--requirepass", redisPassword)
	p, admin := startPair(t, server.URL()), redisAdmin(t, server)
	topic := p.share(t)
	layout := describe(t, p.first, topic).Layout
	key := admin.Keys(ctx, "*:topic:*").Val()[0]

	check(t, admin.FlushAll(ctx).Err())
	awaitReply(t, admin, fmt.Sprint(layout), "HGET", key, "entry")

	check(t, admin.Set(ctx, key, "corrupt", 0).Err())
	if d := refresh(t, p.first, topic); !d.Shared || d.Layout != layout {
		t.Errorf("the topic is %+v, want it shared under the layout %d", d, layout)
	}
	awaitReply(t, admin, fmt.Sprint(layout), "HGET", key, "entry")
	if log := p.first.Log() + p.second.Log(); !strings.Contains(log, "a string where a hash belongs") {
		t.Errorf("the corrupt key was not logged:\n%s", log)
	}
}

// A server that shards behind one address refuses a script whose keys lie in several slots.
func TestRedisWithSlotsBehindOneAddress(t *testing.T) {
	_, bus := freePort(t)
	server := startRedis(t, "--requirepass", redisPassword, "--cluster-enabled", "yes", "--cluster-port", bus)
	admin := redisAdmin(t, server)
	tell(t, admin, "CLUSTER ADDSLOTSRANGE 0 16383")
	awaitReply(t, admin, "cluster_state:ok", "CLUSTER", "INFO")
	startPair(t, server.URL()).replayBatch(t)
	if refusals := admin.InfoMap(t.Context(), "errorstats").Item("Errorstats", "errorstat_CROSSSLOT"); refusals != "count=2" {
		t.Errorf("each sidecar should have tried once, and Redis has %q", refusals)
	}
}
