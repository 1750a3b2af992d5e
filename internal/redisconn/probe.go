package redisconn

import (
	"context"
	"fmt"

	"github.com/redis/go-redis/v9"
)

// probeScript uses every command of the gateway's scripts, and leaves nothing behind. SET is its
// first write, because Redis checks maxmemory only there.
const probeScript = `
local key = KEYS[1]
redis.call('TIME')
redis.call('SET', key, '', 'PX', 1000)
redis.call('GETRANGE', key, 0, 0)
redis.call('TYPE', key)
redis.call('PTTL', key)
redis.call('PEXPIRE', key, 1000)
redis.call('DEL', key)
redis.call('HMGET', key, 'a')
redis.call('HSTRLEN', key, 'a')
redis.call('HDEL', key, 'a')
redis.call('XREVRANGE', key, '+', '-')
redis.call('XADD', key, '1-1', 'a', '')
redis.call('DEL', key)
redis.call('HSET', key, 'a', '')
return redis.call('DEL', key)
`

const (
	// SpreadKeys is so many that, if the server is a cluster node, one of them belongs to another node.
	SpreadKeys = 16
	// clusterKeys are enough to find a key for each master of a large cluster.
	clusterKeys = 1024
)

// Probe returns an error unless the gateway's scripts can write, on every master of a cluster.
// On a single server it tries that many keys.
func Probe(ctx context.Context, client redis.UniversalClient, fleet string, keys int) error {
	nodes, isCluster := client.(*redis.ClusterClient)
	if isCluster {
		keys = clusterKeys
	}
	script, tried := redis.NewScript(probeScript), map[*redis.Client]bool{}
	for i := range keys {
		key := probeKey(fleet, i)
		var master *redis.Client
		if isCluster {
			var err error
			if master, err = nodes.MasterForKey(ctx, key); err != nil {
				return err
			}
			if tried[master] {
				continue
			}
			tried[master] = true
		}
		if err := script.Run(ctx, client, []string{key}).Err(); err != nil {
			if isCluster {
				return fmt.Errorf("%s: %w", master.Options().Addr, err)
			}
			return err
		}
	}
	return nil
}
