package e2e

import (
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/redis/go-redis/v9"

	"mqgateway/e2e/harness"
)

const batchSize = 1000

// postKeys posts a batch of idempotency keys that begin with the name, and requires that all are
// replayed, or that none is. It may run beside the test.
func postKeys(t *testing.T, gateway *harness.Gateway, topic string, name any, replayed bool) {
	t.Helper()
	messages := make([]string, batchSize)
	for i := range messages {
		messages[i] = fmt.Sprintf(`{"text":"x","idempotency_key":"%v-%d"}`, name, i)
	}
	post := func() (*harness.Reply, error) {
		return gateway.API.Do(t.Context(), http.MethodPost, "/v1/topics/"+topic+"/batch?timeout=60s", nil,
			[]byte(`{"messages":[`+strings.Join(messages, ",")+`]}`))
	}
	// On an overloaded machine the deadline can pass. A retry may then replay what the first try stored.
	reply, err := post()
	retries := 0
	for ; err == nil && reply.Status > http.StatusInternalServerError && retries < 3; retries++ {
		reply, err = post()
	}
	var batch struct{ Results []receipt }
	if err == nil {
		err = reply.Decode(&batch)
	}
	if err != nil || reply.Status != http.StatusOK || len(batch.Results) != batchSize {
		t.Errorf("batch %v got %v, %v", name, reply, err)
		return
	}
	for i, r := range batch.Results {
		if r.Replayed != replayed && (replayed || retries == 0) {
			t.Errorf("message %d of batch %v got %+v", i, name, r)
			return
		}
	}
}

// burst posts the batches at once, and then repeats each at the next sidecar.
func burst(t *testing.T, cluster *harness.Cluster, batches int, gateways ...*harness.Gateway) {
	t.Helper()
	topic, senders := createTopic(t, cluster, 4), len(gateways)
	if batches > senders {
		senders = 1
	}
	for shift := range 2 {
		var callers sync.WaitGroup
		for i := range batches {
			callers.Go(func() { postKeys(t, gateways[(i%senders+shift)%len(gateways)], topic, i, shift > 0) })
		}
		callers.Wait()
	}
	wantCount(t, cluster, topic, int64(batches*batchSize))
}

func TestRedisIsKeptThroughOneSidecarsBurst(t *testing.T) {
	p := startPairOn(t, latestCluster(t), "--max-pending-bytes", "128MiB") // The default holds about 20 such batches for one topic.
	burst(t, p.cluster, 32, p.first, p.second)
}

func TestRedisIsKeptThroughAFleetsBurst(t *testing.T) {
	cluster, server := latestCluster(t), startRedis(t)
	gateways := make([]*harness.Gateway, 30)
	for i := range gateways {
		gateways[i] = startGateway(t, cluster, "--redis", server.URL())
	}
	burst(t, cluster, len(gateways), gateways...)
}

// awaitStored waits until Redis has that many results.
func awaitStored(t *testing.T, admin *redis.Client, want int) {
	t.Helper()
	const count = `local n = 0
for _, key in ipairs(redis.call('KEYS', '*:idem:*')) do
  if redis.call('HGET', key, 'state') == 'stored' then n = n + 1 end
end
return 'stored: ' .. n .. '.'`
	awaitReply(t, admin, fmt.Sprintf("stored: %d.", want), "EVAL", count, 0)
}

func TestRedisGetsTheResultsThatItMissed(t *testing.T) {
	server := startRedis(t, "--requirepass", redisPassword)
	p, admin := startPair(t, server.URL()), redisAdmin(t, server)
	topic := p.share(t)

	check(t, server.Freeze())
	postKeys(t, p.first, topic, "frozen", false)
	check(t, server.Thaw())
	awaitStored(t, admin, batchSize)

	tell(t, admin, "CONFIG SET maxmemory 1")
	postKeys(t, p.first, topic, "full", false)
	tell(t, admin, "CONFIG SET maxmemory 0")
	awaitStored(t, admin, 2*batchSize)

	awaitRedisUp(t, p.second, 1)
	postKeys(t, p.second, topic, "frozen", true)
	postKeys(t, p.second, topic, "full", true)
	wantCount(t, p.cluster, topic, 2+2*batchSize)
}

// The script merges with Redis's own JSON library, which must keep times whole and fields that it does not know.
func TestRedisMergesUnknownAttempts(t *testing.T) {
	ctx, server := t.Context(), startRedis(t, "--requirepass", redisPassword)
	p, admin := startPair(t, server.URL()), redisAdmin(t, server)
	topic := p.share(t)
	key := admin.Keys(ctx, "*:idem:*:"+postOnce(t, p.first, topic, "late", "delay=1h").ID).Val()[0]
	sum := admin.HGet(ctx, key, "record").Val()[:len(`{"sum":""`)+32]
	check(t, admin.HSet(ctx, key, "state", "unknown", "record", sum+`,"since":1700000000001,"delay":31536000000,"brokers":["a/b"],"later":true}`).Err())

	if r := postOnce(t, p.second, topic, "late", "delay=1h"); r.Status != http.StatusGatewayTimeout {
		t.Errorf("a message that cannot be ruled out got %+v", r)
	}
	record := admin.HGet(ctx, key, "record").Val()
	for _, part := range []string{sum[1:], `"since":1700000000001`, `"delay":31536000000`, `"brokers":["a\/b"]`, `"doubted":true`, `"later":true`} {
		if !strings.Contains(record, part) {
			t.Errorf("the record %s lacks %s", record, part)
		}
	}
}

func TestRedisStaysAtItsMemoryLimit(t *testing.T) {
	const limit, forClients = 5 << 20, 512 << 10
	server := startRedis(t, "--requirepass", redisPassword, "--maxmemory", strconv.Itoa(limit), "--maxmemory-policy", "noeviction")
	p, admin := startPair(t, server.URL()), redisAdmin(t, server)
	topic := p.share(t)
	for i := range 100 {
		postKeys(t, p.first, topic, i, false)
	}
	info := admin.InfoMap(t.Context(), "memory")
	used, err := strconv.Atoi(info.Item("Memory", "used_memory"))
	check(t, err)
	if t.Logf("Redis uses %d bytes", used); used > limit+forClients {
		t.Errorf("that is beyond its limit of %d", limit)
	}
	awaitRedisUp(t, p.first, 0)
	postKeys(t, p.second, topic, 0, true) // A full Redis can still be read.
}

// A script that began by deleting a corrupt key could write on past the limit.
func TestRedisThatIsFullTakesNoWriteFromAnyScript(t *testing.T) {
	ctx, server := t.Context(), startRedis(t, "--requirepass", redisPassword)
	p, admin := startPair(t, server.URL()), redisAdmin(t, server)
	topic := p.share(t)
	id := func(key string) string {
		return admin.Keys(ctx, "*:idem:*:"+postOnce(t, p.first, topic, key, "").ID).Val()[0]
	}
	wrongType, unreadable, maybeStored := id("wrong type"), id("unreadable"), id("maybe stored")
	route, changes := admin.Keys(ctx, "*:topic:*").Val()[0], admin.Keys(ctx, "*:changes").Val()[0]
	sum := admin.HGet(ctx, maybeStored, "record").Val()[:len(`{"sum":""`)+32]
	_, err := admin.TxPipelined(ctx, func(pipe redis.Pipeliner) error {
		for _, key := range []string{wrongType, route, changes} {
			pipe.Set(ctx, key, "corrupt", 0)
		}
		pipe.HSet(ctx, unreadable, "record", "{")
		pipe.HSet(ctx, maybeStored, "state", "unknown", "record", sum+`,"since":1}`)
		return pipe.ConfigSet(ctx, "maxmemory", "1").Err()
	})
	check(t, err)
	changed := func() string {
		return admin.InfoMap(ctx, "persistence").Item("Persistence", "rdb_changes_since_last_save")
	}
	before := changed()

	postOnce(t, p.second, topic, "wrong type", "")
	postOnce(t, p.second, topic, "unreadable", "")
	if r := postOnce(t, p.second, topic, "maybe stored", ""); !r.Replayed {
		t.Errorf("a key with an unknown outcome was not looked up: %+v", r)
	}
	if refresh(t, p.second, topic).Shared {
		t.Error("the route counts as shared")
	}
	newcomer := startGateway(t, p.cluster, "--redis", server.URL(), "--redis-password-file", redisPasswordFile(t))
	check(t, newcomer.AwaitLog(ctx, "routes are not being shared"))
	if after := changed(); before == "" || after != before {
		t.Errorf("Redis's count of changes went from %q to %q", before, after)
	}
}
