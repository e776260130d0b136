/*
 * This file describes what the lock stores in Redis, and holds the Lua functions that the scripts in
 * lua-scripts.ts share. Processes of different releases use the same data during a deploy, so its
 * names and formats must not change. Every name starts with `{namespace}:locks:`.
 *
 *   fence           The last number that was given out. This is the only name that never expires.
 *   held:<key>      For an exclusive lease, "<owner> <fence> <1 if it follows a lapse, else 0>", which
 *                   expires with the lease. For shared leases, "*<permits, or 0 for no limit>", which
 *                   expires with the last of them.
 *   shares:<key>    The owners that share the key, scored by the time at which their leases end.
 *   queue:<key>     The owners that wait for the key, scored by ticket. The lowest is served first.
 *   spanning:<key>  The owners in that queue that also wait for other keys.
 *   place:<owner>   A waiter's heartbeat, which expires if the waiter dies. It holds the channel that
 *                   wakes the waiter, followed by " <leaseMs> <attempt number>" if a release may hand
 *                   the key straight to it.
 *   standby:<key>   The owner of a worker that waits in the key's queue.
 *   worker:<key>    The owner of a worker that took the key and has not released it, or "wanted" once
 *                   another worker has been refused the key. It outlives the lease, so the next worker
 *                   can detect a lapse: a worker's lease that expired without being released.
 *   lone:<key>      An exclusive lease, as a hash from owner to fence. Only release 0.1.0 writes it.
 *
 * An owner is a string that identifies one request for keys. Tickets and fences come from the same
 * counter, so all queues agree on who came first, and waiters for several keys cannot form a cycle.
 */

/** A waiter is dropped from its queues if it sends no heartbeat for this long. */
export const waiterTtlMs = 3_000
/** A waiter tries again at least this often, and each attempt is its heartbeat. */
export const heartbeatEveryMs = 1_000
/** The next worker can detect a lapse for this long. */
export const lapseMarkerTtlMs = 24 * 60 * 60 * 1_000

/** The start of a script whose ARGV holds `argumentCount` arguments and then the keys to lock. */
export const helpers = (argumentCount: number): string => `
local prefix = string.sub(KEYS[1], 1, ${-'fence'.length - 1})
local keys = {unpack(ARGV, ${argumentCount + 1})}

-- Returns the Redis name of this kind for each key, so that one command can cover them all.
local function names(kind, appendTo)
  local list, start = appendTo or {}, prefix .. kind
  for _, key in ipairs(keys) do list[#list + 1] = start .. key end
  return list
end

local function nowMs()
  local time = redis.call('TIME')
  return time[1] * 1000 + math.floor(time[2] / 1000)
end

-- Returns the next fence or ticket, as text. It is the time in microseconds, so it keeps rising after
-- Redis is emptied. If the clock has been set back, it is the last number plus one.
local function nextNumber()
  local time = redis.call('TIME')
  local now = string.format('%.0f', time[1] * 1000000 + time[2])
  local last = tonumber(redis.call('SET', KEYS[1], now, 'GET')) or 0
  if last < tonumber(now) then return now end
  local number = string.format('%.0f', last + 1)
  redis.call('SET', KEYS[1], number)
  if last >= ${Number.MAX_SAFE_INTEGER} then error('the fence counter has run out') end
  return number
end

local function isWorker(owner)
  return string.sub(owner, 1, #'worker/') == 'worker/'
end

-- In these functions, a holder is the value of held:<key>, or false if the key is free.
local function isShared(holder)
  return holder and string.sub(holder, 1, 1) == '*'
end

local function holdsExclusively(owner, holder)
  return holder and string.sub(holder, 1, #owner + 1) == owner .. ' '
end

local function holds(owner, key, holder)
  if not isShared(holder) then return holdsExclusively(owner, holder) end
  local endsAt = redis.call('ZSCORE', prefix .. 'shares:' .. key, owner)
  return endsAt and tonumber(endsAt) >= nowMs()
end

-- Returns the holder of each key. A key without held:<key> may still be held by a process of release
-- 0.1.0, which stores an uncontended lease in lone:<key>. That lease is moved to held:<key>, where it
-- excludes everyone, and where its release wakes the waiters.
local function readHolders()
  local heldNames, hasFreeKey = names('held:'), false
  local holders = redis.call('MGET', unpack(heldNames))
  for _, holder in ipairs(holders) do hasFreeKey = hasFreeKey or not holder end
  if not hasFreeKey or redis.call('EXISTS', unpack(names('lone:'))) == 0 then return holders end
  for i, lone in ipairs(names('lone:')) do
    local owner, fence = unpack(redis.call('HGETALL', lone))
    if owner then
      holders[i] = owner .. ' ' .. fence .. ' 0'
      redis.call('RENAME', lone, heldNames[i])
      redis.call('SET', heldNames[i], holders[i], 'KEEPTTL')
    end
  end
  return holders
end

local function expireWithLastShare(key)
  local held, shares = prefix .. 'held:' .. key, prefix .. 'shares:' .. key
  local endsAt = redis.call('ZRANGE', shares, -1, -1, 'WITHSCORES')[2]
  if not endsAt then return redis.call('DEL', held) end
  for _, name in ipairs({held, shares}) do
    redis.call('PEXPIREAT', name, string.format('%.0f', endsAt))
  end
end

-- This never shortens a lease, because a renewal may follow a longer extension.
local function extendLease(owner, key, holder, ms)
  if isShared(holder) then
    local now = nowMs()
    -- The removal comes first, because a full Redis lets a script add data only after it has written.
    redis.call('ZREMRANGEBYSCORE', prefix .. 'shares:' .. key, 0, now - 1)
    redis.call('ZADD', prefix .. 'shares:' .. key, 'GT', now + ms, owner)
    expireWithLastShare(key)
  elseif redis.call('PTTL', prefix .. 'held:' .. key) < tonumber(ms) then
    redis.call('PEXPIRE', prefix .. 'held:' .. key, ms)
  end
end

-- Records that a worker has taken the key. Returns '1' if the previous worker never released it.
local function markWorker(owner, key)
  local previous = redis.call('SET', prefix .. 'worker:' .. key, owner, 'PX', '${lapseMarkerTtlMs}', 'GET')
  return previous and previous ~= owner and '1' or '0'
end

-- Returns the first live waiter and the value of its place:<owner>, and drops dead waiters before it.
local function firstWaiter(key, knownAlive)
  while true do
    local waiter = redis.call('ZRANGE', prefix .. 'queue:' .. key, '0', '0')[1]
    if not waiter or waiter == knownAlive then return waiter end
    local place = redis.call('GET', prefix .. 'place:' .. waiter)
    if place then return waiter, place end
    redis.call('ZREM', prefix .. 'queue:' .. key, waiter)
    redis.call('ZREM', prefix .. 'spanning:' .. key, waiter)
  end
end

-- Waiters also poll, so errors are ignored. A user whose ACL forbids the channel can still lock.
local function wake(waiter, place)
  if waiter then redis.pcall('PUBLISH', string.match(place, '^[^ ]*'), waiter) end
end

local function queueNames()
  return names('queue:', #keys > 1 and names('spanning:') or nil)
end

local function leaveQueues(owner)
  for _, queue in ipairs(queueNames()) do redis.call('ZREM', queue, owner) end
  local place = {prefix .. 'place:' .. owner}
  redis.call('DEL', unpack(isWorker(owner) and names('standby:', place) or place))
end
`
