package idempotency

// The states of a key in Redis. stateBusy is returned by a script, but never stored.
const (
	stateNew     = "new"
	stateUnknown = "unknown"
	stateStored  = "stored"
	stateBusy    = "busy"
)

// Each full script touches one key. Every script is safe to run twice,
// which a cluster client's pipeline may do. The arguments begin: owner, state, record, lifetime.
//
// Redis checks maxmemory only at a script's first write, and lets DEL, HDEL and PEXPIRE pass. So
// on every path that adds data, the first write is a SET or an HSET.
const scriptPrelude = `
local key, me, removed = KEYS[1], ARGV[1], ''
local state, record, owner, ends, absent
local kind = redis.call('TYPE', key).ok
if kind == 'hash' and redis.call('HSTRLEN', key, 'record') <= 65536 then
  state, record, owner, ends, absent = unpack(redis.call('HMGET', key, 'state', 'record', 'owner', 'until', 'absent_since'))
end
if kind ~= 'none' and not (record and (state == 'new' or state == 'unknown' or state == 'stored') and redis.call('PTTL', key) >= 0) then
  redis.call('SET', key, '')
  redis.call('DEL', key)
  state, owner, absent, removed = false, false, false, 'a ' .. kind .. ' that is not an expiring record'
end
`

// claimScript takes the key for ARGV[5] ms, unless it is stored or taken. An expired claim
// counts as an unknown attempt, which is reported even if Redis takes no writes. ARGV[6] is a
// record that the caller found to be corrupt.
const claimScript = scriptPrelude + `
if state and record == ARGV[6] then
  redis.call('SET', key, '')
  redis.call('DEL', key)
  state, owner, absent = false, false, false
end
if state == 'stored' then return {state, record, redis.call('PTTL', key), removed} end
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)
if owner and owner ~= me and (tonumber(ends) or 0) > now then return {'busy', record, 0, removed} end
local write = redis.call
if not state then
  state, record = ARGV[2], ARGV[3]
elseif owner ~= me then
  state, write = 'unknown', redis.pcall
end
if type(write('HSET', key, 'state', state, 'record', record, 'owner', me, 'until', string.format('%.0f', now + ARGV[5]))) ~= 'number' then
  return {state, record, 0, removed}
end
if absent then redis.call('HDEL', key, 'absent_since') end
if redis.call('PTTL', key) < tonumber(ARGV[4]) then redis.call('PEXPIRE', key, ARGV[4]) end
return {state, record, tonumber(absent) or 0, removed}
`

// releaseScript records a result and ends the claim; ARGV[5] is absent_since. The result may come
// late, after an outage. The first stored result stays, and after an unknown one no claim
// can free the key. The record of another message stays too, since that may have been stored.
// Two unknown results of one message are merged. The lifetime of another owner's record is never shortened.
const releaseScript = scriptPrelude + `
local result, given = ARGV[2], ARGV[3]
local function same() return string.match(record, '"sum":"(%x+)"') == string.match(given, '"sum":"(%x+)"') end
local function extend()
  if redis.call('PTTL', key) < tonumber(ARGV[4]) then redis.call('PEXPIRE', key, ARGV[4]) end
end
local function merge()
  local both, other, seen, brokers = cjson.decode(record), cjson.decode(given), {}, {}
  for _, list in ipairs({both.brokers or {}, other.brokers or {}}) do
    for _, name in ipairs(list) do
      if not seen[name] then seen[name], brokers[#brokers + 1] = true, name end
    end
  end
  both.since, both.delay = math.min(both.since, other.since), math.max(both.delay or 0, other.delay or 0)
  both.doubted, both.brokers = true, brokers[1] and brokers
  return cjson.encode(both)
end

if state == 'stored' then
  if result == 'stored' and same() then extend() end
  return {removed}
end
local mine = owner == me or not state
if result == 'stored' and not mine and not same() then result = 'unknown' end
if result == 'unknown' then
  local kept = mine and given or record
  if state and (state == 'unknown' or not mine) and same() then
    local readable, both = pcall(merge)
    if readable then kept = both end
  end
  given = kept
end
if result == 'stored' or result == 'unknown' then
  redis.call('HSET', key, 'state', result, 'record', given)
  if result == 'unknown' and not mine then
    redis.call('HDEL', key, 'absent_since')
  elseif state then
    redis.call('HDEL', key, 'owner', 'until', 'absent_since')
  end
  if result == 'unknown' and mine and ARGV[5] ~= '0' then redis.call('HSET', key, 'absent_since', ARGV[5]) end
  if mine and (result == 'stored' or state ~= 'unknown') then redis.call('PEXPIRE', key, ARGV[4]) else extend() end
elseif owner == me and state == 'new' then
  redis.call('DEL', key)
elseif owner == me then
  redis.call('HDEL', key, 'owner', 'until')
end
return {removed}
`

// The two short scripts do the usual work for many keys at once, and return the indexes of the keys that need a
// full script. Their arguments are groups of: the number of keys, owner, lifetime, term, and a record for each key.

// shortClaimScript takes the keys that do not exist.
const shortClaimScript = `
local call, left, i, at = redis.call, {}, 0, 1
local time = call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)
while ARGV[at] do
  local last, me, lifetime, ends = at + 3 + ARGV[at], ARGV[at + 1], ARGV[at + 2], string.format('%.0f', now + ARGV[at + 3])
  for record = at + 4, last do
    i = i + 1
    local key = KEYS[i]
    if call('PTTL', key) == -2 then
      call('HSET', key, 'state', 'new', 'record', ARGV[record], 'owner', me, 'until', ends)
      call('PEXPIRE', key, lifetime)
    else
      left[#left + 1] = i - 1
    end
  end
  at = last + 1
end
return left
`

// shortStoreScript records a stored result for the keys that their owner still holds. Those have no absent_since.
const shortStoreScript = `
local call, try, left, i, at = redis.call, redis.pcall, {}, 0, 1
while ARGV[at] do
  local last, me, lifetime = at + 3 + ARGV[at], ARGV[at + 1], ARGV[at + 2]
  for record = at + 4, last do
    i = i + 1
    local key = KEYS[i]
    if try('HGET', key, 'owner') == me then
      call('HSET', key, 'state', 'stored', 'record', ARGV[record])
      call('HDEL', key, 'owner', 'until')
      call('PEXPIRE', key, lifetime)
    else
      left[#left + 1] = i - 1
    end
  end
  at = last + 1
end
return left
`
