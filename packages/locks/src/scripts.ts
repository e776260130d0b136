/*
 * What Redis holds, under `{namespace}:locks:`
 *
 *   fence          the last number given out; the only key that stays
 *   held:<key>     "<owner> <fence> <follows a lapse: 0 or 1>", expiring with the lease
 *   queue:<key>    the waiting owners, scored by ticket
 *   place:<owner>  exists while that waiter lives; holds the channel that wakes it
 *   worker:<key>   a worker took the key and has not released it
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
const lapseTraceMs = 24 * 60 * 60 * 1_000

const prelude = `
local base = string.sub(KEYS[1], 1, -#'fence' - 1)

local function isOwner(holder, owner)
  return holder and string.sub(holder, 1, #owner + 1) == owner .. ' '
end

-- Returns the first live waiter and its channel, and drops the dead ones before it.
local function firstWaiter(key)
  while true do
    local waiter = redis.call('ZRANGE', base .. 'queue:' .. key, 0, 0)[1]
    if not waiter then return nil end
    local channel = redis.call('GET', base .. 'place:' .. waiter)
    if channel then return waiter, channel end
    redis.call('ZREM', base .. 'queue:' .. key, waiter)
  end
end

local function wakeFirstWaiter(key)
  local waiter, channel = firstWaiter(key)
  -- Only a hint, so a user whose ACL forbids the channel can still lock and unlock.
  if waiter then redis.pcall('PUBLISH', channel, waiter) end
end
`

/**
 * ARGV: owner, leaseMs, is a worker (0 or 1), channel ('' not to wait), ticket (0 for none), keys…
 * Returns {1, fence, follows a lapse}, or {0, ticket, ms until what blocks it may have expired}.
 */
const acquire = `${prelude}
local owner, leaseMs, isWorker, channel, ticket = ARGV[1], ARGV[2], ARGV[3] == '1', ARGV[4], ARGV[5]
local firstKey = 6

-- The clock carries the sequence over an emptied Redis, the counter over a clock set back.
local function nextNumber()
  local time = redis.call('TIME')
  local last = tonumber(redis.call('GET', KEYS[1])) or 0
  local number = math.max(last + 1, time[1] * 1000000 + time[2])
  if number > ${Number.MAX_SAFE_INTEGER} then error('the fence counter has run out') end
  local text = string.format('%.0f', number)
  redis.call('SET', KEYS[1], text)
  return text
end

local function takePlace()
  redis.call('SET', base .. 'place:' .. owner, channel, 'PX', ${placeMs})
  for i = firstKey, #ARGV do
    redis.call('ZADD', base .. 'queue:' .. ARGV[i], ticket, owner)
    redis.call('PEXPIRE', base .. 'queue:' .. ARGV[i], ${placeMs})
  end
end

-- An earlier try may have been granted, and its reply lost.
local holders, isGranted = {}, true
for i = firstKey, #ARGV do
  holders[i] = redis.call('GET', base .. 'held:' .. ARGV[i])
  isGranted = isGranted and isOwner(holders[i], owner)
end
if isGranted then
  for i = firstKey, #ARGV do redis.call('PEXPIRE', base .. 'held:' .. ARGV[i], leaseMs) end
  local fence, followsLapse = string.match(holders[firstKey], ' (%d+) (%d)$')
  return {1, fence, tonumber(followsLapse)}
end

if ticket ~= '0' then takePlace() end

local blockedMs, isQueued = nil, false
for i = firstKey, #ARGV do
  local waiter, blocker = firstWaiter(ARGV[i]), nil
  if waiter and waiter ~= owner then
    blocker = 'place:' .. waiter
  elseif holders[i] and not isOwner(holders[i], owner) then
    blocker = 'held:' .. ARGV[i]
  end
  if blocker then
    if channel == '' then return {0, 0, 0} end
    local ms = redis.call('PTTL', base .. blocker)
    blockedMs = math.max(blockedMs or 0, ms < 0 and ${keepPlaceEveryMs} or ms)
  end
  isQueued = isQueued or waiter == owner
end

if blockedMs then
  if ticket == '0' then
    local score = redis.call('ZSCORE', base .. 'queue:' .. ARGV[firstKey], owner)
    ticket = score and string.format('%.0f', score) or nextNumber()
    takePlace()
  end
  return {0, ticket, blockedMs}
end

local fence, followsLapse = nextNumber(), 0
if isWorker then
  for i = firstKey, #ARGV do
    local last = redis.call('SET', base .. 'worker:' .. ARGV[i], owner, 'PX', ${lapseTraceMs}, 'GET')
    if last and last ~= owner then followsLapse = 1 end
  end
end
local holder = owner .. ' ' .. fence .. ' ' .. followsLapse
for i = firstKey, #ARGV do
  redis.call('SET', base .. 'held:' .. ARGV[i], holder, 'PX', leaseMs)
  if isQueued then
    redis.call('ZREM', base .. 'queue:' .. ARGV[i], owner)
    -- The next waiter would otherwise sleep through the end of a lease this short.
    if tonumber(leaseMs) < ${keepPlaceEveryMs} then wakeFirstWaiter(ARGV[i]) end
  end
end
if isQueued then redis.call('DEL', base .. 'place:' .. owner) end
return {1, fence, followsLapse}
`

/**
 * ARGV: owner, leaseMs (0 only to ask), is a worker (0 or 1), keys…
 * Returns 1 if the owner holds every key. Otherwise returns 0 and extends none.
 */
const renew = `${prelude}
local owner, leaseMs, isWorker = ARGV[1], ARGV[2], ARGV[3] == '1'
for i = 4, #ARGV do
  if not isOwner(redis.call('GET', base .. 'held:' .. ARGV[i]), owner) then return 0 end
end
if leaseMs == '0' then return 1 end
for i = 4, #ARGV do
  redis.call('PEXPIRE', base .. 'held:' .. ARGV[i], leaseMs)
  if isWorker then redis.call('PEXPIRE', base .. 'worker:' .. ARGV[i], ${lapseTraceMs}) end
end
return 1
`

/**
 * Frees the keys that the owner holds. One that never learnt of a grant also leaves the queues.
 * ARGV: owner, knew of its grant (0 or 1), is a worker (0 or 1), keys…
 */
const release = `${prelude}
local owner, knewOfGrant, isWorker = ARGV[1], ARGV[2] == '1', ARGV[3] == '1'
for i = 4, #ARGV do
  local key = ARGV[i]
  local holder = redis.call('GET', base .. 'held:' .. key)
  local wasInFront = isOwner(holder, owner)
  if wasInFront then
    -- A lapse that no worker has heard of must stay for the next one.
    if isWorker and (knewOfGrant or string.sub(holder, -1) == '0') then
      redis.call('DEL', base .. 'held:' .. key, base .. 'worker:' .. key)
    else
      redis.call('DEL', base .. 'held:' .. key)
    end
  end
  if not knewOfGrant then
    wasInFront = wasInFront or firstWaiter(key) == owner
    redis.call('ZREM', base .. 'queue:' .. key, owner)
  end
  if wasInFront then wakeFirstWaiter(key) end
end
if not knewOfGrant then redis.call('DEL', base .. 'place:' .. owner) end
return 1
`

/** ARGV: keys… Returns 1 for each that has a holder or a live waiter, else 0. */
const held = `${prelude}
local answers = {}
for i, key in ipairs(ARGV) do
  answers[i] = (redis.call('EXISTS', base .. 'held:' .. key) == 1 or firstWaiter(key)) and 1 or 0
end
return answers
`

/** ARGV: a fence that every later one must exceed. */
const raise = `
if (tonumber(redis.call('GET', KEYS[1])) or 0) < tonumber(ARGV[1]) then
  redis.call('SET', KEYS[1], ARGV[1])
end
return 1
`

export const scripts = {
  inturnLockAcquire: acquire,
  inturnLockRenew: renew,
  inturnLockRelease: release,
  inturnLockHeld: held,
  inturnLockRaise: raise,
}
