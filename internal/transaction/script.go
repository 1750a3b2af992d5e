package transaction

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"

	"mqgateway/internal/redisconn"
)

// shards spread the topics over a Redis Cluster. Each is one slot, so that one call can change many records.
const shards = 8

func shardOf(topic string) int { return int(crc32.ChecksumIEEE([]byte(topic)) % shards) }

// swapScript takes a list of due transactions, and then records. ARGV[1] is where the name begins in a record's key.
// Four arguments follow for each record: the stamp that it must have, its new value and TTL, and its Due. Empty means no change.
// The reply lists the records that were left alone, each by its number, with its value and TTL or with an error.
// SET is the first write, because Redis checks maxmemory only there. Keys of the wrong type are replaced.
const swapScript = `
local call, pcall, sub, argv = redis.call, redis.pcall, string.sub, ARGV
local left, added, removed, nameAt = {}, {}, {}, tonumber(argv[1])
for n, value in ipairs(call('MGET', unpack(KEYS, 2))) do
  local key, at = KEYS[n + 1], 4 * n - 2
  local new, due = argv[at + 1], argv[at + 3]
  value = value or ''
  if sub(value, 1, 16) ~= argv[at] then
    left[#left + 1] = {n, sub(value, 1, 65536), call('PTTL', key)}
  else
    local failure = new ~= '' and pcall('SET', key, new, 'PX', argv[at + 2]).err
    if failure then
      left[#left + 1] = {n, failure, ''}
    elseif due == '0' then
      removed[#removed + 1] = sub(key, nameAt)
    elseif due ~= '' then
      added[#added + 1] = due
      added[#added + 1] = sub(key, nameAt)
    end
  end
end
if #added + #removed > 0 and call('TYPE', KEYS[1]).ok ~= 'zset' then call('DEL', KEYS[1]) end
if #added > 0 then call('ZADD', KEYS[1], unpack(added)) end
if #removed > 0 then call('ZREM', KEYS[1], unpack(removed)) end
return left
`

// A dueList is a group's open transactions of one shard.
type dueList struct {
	shard int
	group string
}

// A command is one record's part of swapScript.
type command struct {
	dueList
	key
	stamp, due string
	value      []byte
	ttl        int64

	// After a conflict, found and foundTTL are what Redis has.
	conflict bool
	found    string
	foundTTL int64
	err      error
}

// A call is the commands of one list.
type call struct {
	commands []*command
	redisconn.ScriptCall
}

func (f *fleet) callOf(l dueList, commands []*command) *call {
	prefix := redisconn.TransactionKey(f.name, l.shard, "")
	keys, args := make([]string, 0, 1+len(commands)), make([]any, 0, 1+4*len(commands))
	keys, args = append(keys, redisconn.DueTransactionsKey(f.name, l.shard, l.group)), append(args, len(prefix)+1)
	for _, cmd := range commands {
		keys, args = append(keys, prefix+cmd.topic+":"+cmd.id), append(args, &cmd.stamp, cmd.value, &cmd.ttl, &cmd.due)
	}
	return &call{commands, redisconn.ScriptCall{Script: f.script, Keys: keys, Args: args}}
}

// send takes no context, because a change that is given up halfway is of no use. The Redis client bounds the wait.
func (f *fleet) send(commands []*command) {
	byList := map[dueList][]*command{}
	for _, cmd := range commands {
		byList[cmd.dueList] = append(byList[cmd.dueList], cmd)
	}
	calls, runs := make([]*call, 0, len(byList)), make([]*redisconn.ScriptCall, 0, len(byList))
	for l, commands := range byList {
		c := f.callOf(l, commands)
		calls, runs = append(calls, c), append(runs, &c.ScriptCall)
	}
	redisconn.RunScripts(context.Background(), f.redis, runs)
	for _, c := range calls {
		if err := c.readReply(); err != nil {
			for _, cmd := range c.commands {
				cmd.err = err
			}
		}
	}
}

func (c *call) readReply() error {
	left, err := c.Reply.Slice()
	for _, item := range left {
		fields, _ := item.([]any)
		var n int64
		if len(fields) == 3 {
			n, _ = fields[0].(int64)
		}
		if n < 1 || n > int64(len(c.commands)) {
			return fmt.Errorf("the script gave %.200v", item)
		}
		cmd := c.commands[n-1]
		cmd.found, _ = fields[1].(string)
		if cmd.foundTTL, cmd.conflict = fields[2].(int64); !cmd.conflict {
			cmd.err = errors.New(cmd.found)
		}
	}
	return err
}
