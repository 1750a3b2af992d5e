package inspect

import (
	"context"
	"errors"
	"log/slog"
	"strings"

	"github.com/redis/go-redis/v9"

	"mqgateway/internal/backend"
	"mqgateway/internal/redisconn"
)

func checkRedis(ctx context.Context, config redisconn.Config) backend.Finding {
	subject := "redis " + config.Target.String()
	config.Logger = slog.New(slog.DiscardHandler)
	client, err := redisconn.Direct(config)
	if err != nil {
		return backend.Failed.For(subject, "%v", err)
	}
	defer client.Close()

	// The time-outs are short, so try again, as the gateway does.
	for range 3 {
		if err = client.Ping(ctx).Err(); err == nil || redisconn.IsReply(err) {
			break
		}
	}
	if err != nil && !redis.IsPermissionError(err) {
		return backend.Failed.For(subject, "%s", redisconn.Explain(err))
	}
	for _, t := range testCommands(config.Fleet) {
		err := client.Do(ctx, t.command...).Err()
		switch {
		case err == nil, errors.Is(err, redis.Nil), t.harmless != "" && strings.Contains(err.Error(), t.harmless):
		case redisconn.IsReply(err):
			return backend.Failed.For(subject, "it refuses %s: %s", t.command[0], redisconn.Explain(err))
		default:
			return backend.Failed.For(subject, "%s got no answer: %v. Check its load, and the network to it", t.command[0], err)
		}
	}
	if err := redisconn.Probe(ctx, client, config.Fleet, redisconn.SpreadKeys); err != nil {
		return backend.Failed.For(subject, "a script cannot write: %s", redisconn.Explain(err))
	}
	return checkEviction(ctx, client, subject)
}

// checkEviction is the last check, so it also reports that the others passed.
func checkEviction(ctx context.Context, client redis.UniversalClient, subject string) backend.Finding {
	const works = "answers, and allows the gateway's scripts, commands and keys"
	info := client.InfoMap(ctx, "memory")
	limit, policy := info.Item("Memory", "maxmemory"), info.Item("Memory", "maxmemory_policy")
	switch {
	case policy == "": // INFO is optional in the ACL, and hosted servers may hide the policy.
		return backend.Passed.For(subject, "%s. It does not show its maxmemory-policy, which should be noeviction", works)
	case limit != "0" && policy != "noeviction":
		return backend.Warning.For(subject, "%s, but its maxmemory-policy is %s. When it is full it drops idempotency keys, "+
			"and a repeat is then stored again. Set the policy to noeviction", works, policy)
	}
	return backend.Passed.For(subject, works)
}

// A testCommand changes nothing. Redis checks rights before arguments, so a write is tested on a key
// that cannot exist, or with wrong arguments. harmless is then a part of the expected error.
type testCommand struct {
	command  []any
	harmless string
}

func testCommands(fleet string) []testCommand {
	// No topic has brackets in its name.
	route, claim := redisconn.TopicKey(fleet, "(doctor)"), redisconn.IdempotencyKey(fleet, "(doctor)", "0")
	changes, epoch := redisconn.ChangesKey(fleet), redisconn.EpochKey(fleet)
	const script = "redis.call('TIME') return redis.call('TYPE', KEYS[1]).ok"
	return []testCommand{
		{command: []any{"PING"}},
		{command: []any{"EVAL", script, 1, route}},
		{command: []any{"EVALSHA", redis.NewScript(script).Hash(), 1, claim}, harmless: "NOSCRIPT"},
		{command: []any{"HMGET", route, "entry"}},
		{command: []any{"HSTRLEN", route, "entry"}},
		{command: []any{"HDEL", route, "entry"}},
		{command: []any{"HSET", route, "a", "b", "unpaired"}, harmless: "wrong number of arguments"},
		{command: []any{"PTTL", claim}},
		{command: []any{"PEXPIRE", claim, 1}},
		{command: []any{"DEL", claim}},
		{command: []any{"GETRANGE", epoch, 0, 0}, harmless: "WRONGTYPE"},
		{command: []any{"SET", epoch, "a", "no-such-option"}, harmless: "syntax error"},
		{command: []any{"XREVRANGE", changes, "+", "-", "COUNT", 1}, harmless: "WRONGTYPE"},
		{command: []any{"XREAD", "STREAMS", changes, "no-such-id"}, harmless: "stream ID"},
		{command: []any{"XADD", changes, "NOMKSTREAM", "no-such-id", "a", "b"}, harmless: "stream ID"},
	}
}
