/*
 * What Redis holds, under `{namespace}:locks:`
 *
 *   fence          the last number given out; the only key that stays
 *   held:<key>     "<owner> <fence> <follows a lapse: 0 or 1>", expiring with the lease; or, while
 *                  the key is shared, "*<permits, 0 for any number>", expiring with the last share
 *   lone:<key>     in place of `held:` until another script meets the lease: a hash from owner to
 *                  fence, so that a plain HDEL can free it, and cannot free another's
 *   shares:<key>   the owners that share the key, scored by when their leases end
 *   queue:<key>    the waiting owners, scored by ticket
 *   spanning:<key> those of them that wait for other keys too
 *   place:<owner>  exists while that waiter lives; holds the channel that wakes it, followed by
 *                  " <leaseMs> <number of its try>" if a release may hand it the key
 *   worker:<key>   a worker took the key and has not released it; holds the owner, or "wanted" once
 *                  a worker has been refused the key
 *   standby:<key>  a worker is among the key's waiters; holds the owner
 *
 * Tickets and fences come from one sequence, so all queues agree on who came first, and waiters
 * on several keys cannot form a cycle.
 *
 * Every script takes the fence counter as KEYS[1], which routes it in a Cluster, and ends its ARGV
 * with the lock keys. Each is safe to run twice, since ioredis resends after a reconnect. None has
 * a `#!lua` line: with one, a full Redis would refuse even those that only expire and delete.
 */

/** How long a waiter keeps its place without a sign of life. */
export const placeMs = 3_000
/** How often a waiter gives one. */
export const keepPlaceEveryMs = 1_000
export const lapseTraceMs = 24 * 60 * 60 * 1_000

// Lua makes each function anew on every call, so a shortcut runs after only the pieces that it needs.

export const start = `
local base = string.sub(KEYS[1], 1, ${-'fence'.length - 1})
`

export const numbers = `
-- The clock carries the sequence over an emptied Redis, the counter over a clock set back.
local function nextNumber()
  local time = redis.call('TIME')
  local number = time[1] .. string.sub('00000', #time[2]) .. time[2]
  local last = redis.call('SET', KEYS[1], number, 'GET')
  -- Digits compare faster as text.
  if last and #last == #number and last < number then return number end
  last = tonumber(last) or 0
  if last < tonumber(number) then return number end
  number = string.format('%.0f', last + 1)
  redis.call('SET', KEYS[1], number)
  if last >= ${Number.MAX_SAFE_INTEGER} then error('the fence counter has run out') end
  return number
end
`

export const owners = `
local function isWorker(owner)
  return string.sub(owner, 1, #'worker/') == 'worker/'
end

local function isHeldBy(owner, holder)
  return holder and string.byte(holder, #owner + 1) == 32 and string.sub(holder, 1, #owner) == owner
end
`

export const waiters = `
-- Returns the first live waiter and its place, and drops the dead ones before it.
local function firstWaiter(key, knownAlive)
  while true do
    local waiter = redis.call('ZRANGE', base .. 'queue:' .. key, '0', '0')[1]
    if not waiter or waiter == knownAlive then return waiter end
    local place = redis.call('GET', base .. 'place:' .. waiter)
    if place then return waiter, place end
    redis.call('ZREM', base .. 'queue:' .. key, waiter)
    redis.call('ZREM', base .. 'spanning:' .. key, waiter)
  end
end

local function wake(waiter, place)
  -- Only a hint, so a user whose ACL forbids the channel can still lock and unlock.
  if waiter then redis.pcall('PUBLISH', string.match(place, '^[^ ]*'), waiter) end
end
`

export const basics = start + numbers + owners + waiters

/** Follows `basics`. `firstKey` is where the lock keys begin in the script's ARGV. */
export const prelude = (firstKey: number): string => `
local keys = {unpack(ARGV, ${firstKey})}

-- A command costs more than its arguments, so one command takes the names of all keys.
local function names(kind, after)
  local list, start = after or {}, base .. kind
  for _, key in ipairs(keys) do list[#list + 1] = start .. key end
  return list
end

-- Turns lone leases into usual ones, whose release looks for waiters.
local function readHolders()
  local helds, hasGaps = names('held:'), false
  local holders = redis.call('MGET', unpack(helds))
  for _, holder in ipairs(holders) do hasGaps = hasGaps or not holder end
  if not hasGaps or redis.call('EXISTS', unpack(names('lone:'))) == 0 then return holders end
  for i, lone in ipairs(names('lone:')) do
    local owner, fence = unpack(redis.call('HGETALL', lone))
    if owner then
      holders[i] = owner .. ' ' .. fence .. ' 0'
      redis.call('RENAME', lone, helds[i])
      redis.call('SET', helds[i], holders[i], 'KEEPTTL')
    end
  end
  return holders
end

local function nowMs()
  local time = redis.call('TIME')
  return time[1] * 1000 + math.floor(time[2] / 1000)
end

local function isShared(holder)
  return holder and string.sub(holder, 1, 1) == '*'
end

local function holds(owner, key, holder)
  if not isShared(holder) then return isHeldBy(owner, holder) end
  local endsAt = redis.call('ZSCORE', base .. 'shares:' .. key, owner)
  return endsAt and tonumber(endsAt) >= nowMs()
end

local function expireWithLastShare(key)
  local held, shares = base .. 'held:' .. key, base .. 'shares:' .. key
  local endsAt = redis.call('ZRANGE', shares, -1, -1, 'WITHSCORES')[2]
  if not endsAt then return redis.call('DEL', held) end
  for _, name in ipairs({held, shares}) do
    redis.call('PEXPIREAT', name, string.format('%.0f', endsAt))
  end
end

-- Never shortens: a renewal may follow a longer extension.
local function prolong(owner, key, holder, ms)
  if isShared(holder) then
    local now = nowMs()
    -- First, since a full Redis lets a script add only after it has written something.
    redis.call('ZREMRANGEBYSCORE', base .. 'shares:' .. key, 0, now - 1)
    redis.call('ZADD', base .. 'shares:' .. key, 'GT', now + ms, owner)
    expireWithLastShare(key)
  elseif redis.call('PTTL', base .. 'held:' .. key) < tonumber(ms) then
    redis.call('PEXPIRE', base .. 'held:' .. key, ms)
  end
end

local function queues()
  return names('queue:', #keys > 1 and names('spanning:') or nil)
end

local function leaveQueues(owner)
  for _, queue in ipairs(queues()) do redis.call('ZREM', queue, owner) end
  local place = {base .. 'place:' .. owner}
  redis.call('DEL', unpack(isWorker(owner) and names('standby:', place) or place))
end
`
