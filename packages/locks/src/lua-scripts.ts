/*
 * These Lua scripts make every change to a lock. lua-helpers.ts describes the data that they work on.
 *
 * Each script takes the fence counter as KEYS[1], which routes it in a Cluster and gives it the prefix
 * of all other names. Each is safe to run twice, because ioredis resends unanswered commands after a
 * reconnect. None starts with `#!lua`, because a full Redis would then refuse renewals and releases.
 */
import { heartbeatEveryMs, helpers, lapseMarkerTtlMs, waiterTtlMs } from './lua-helpers.ts'

/**
 * Takes all the keys or none. A request that is blocked joins the keys' queues, or stays in them.
 *
 * ARGV: owner, leaseMs, the value for `place:` ('' not to wait), the value for `held:` if the lease is
 * shared ('' if it is exclusive), ticket (0 if it has none yet), keys…
 * Returns {1, fence, follows a lapse} or {0, ticket, ms until what blocks it may have expired}.
 */
const acquire = `${helpers(5)}
local owner, leaseMs, place, sharing, ticket = unpack(ARGV, 1, 5)

local function grantShared(holders)
  local number = nextNumber()
  for i, key in ipairs(keys) do
    if not holders[i] then
      redis.call('DEL', prefix .. 'shares:' .. key)
      redis.call('SET', prefix .. 'held:' .. key, sharing)
    end
    extendLease(owner, key, sharing, leaseMs)
  end
  return {1, number, 0}
end

local function grant(holders)
  if sharing ~= '' then return grantShared(holders) end
  local fence, followsExpiredLease = nextNumber(), '0'
  if isWorker(owner) then
    for _, key in ipairs(keys) do
      if markWorker(owner, key) == '1' then followsExpiredLease = '1' end
    end
  end
  local holder = owner .. ' ' .. fence .. ' ' .. followsExpiredLease
  for _, held in ipairs(names('held:')) do redis.call('SET', held, holder, 'PX', leaseMs) end
  return {1, fence, followsExpiredLease}
end

local function joinQueues()
  local ttlMs = '${waiterTtlMs}'
  if isWorker(owner) then
    -- A dead worker must not block its keys for much longer than its lease would.
    ttlMs = math.min(${waiterTtlMs}, leaseMs + ${heartbeatEveryMs})
    for _, standby in ipairs(names('standby:')) do redis.call('SET', standby, owner, 'PX', ttlMs) end
  end
  redis.call('SET', prefix .. 'place:' .. owner, place, 'PX', ttlMs)
  for _, queue in ipairs(queueNames()) do
    redis.call('ZADD', queue, ticket, owner)
    redis.call('PEXPIRE', queue, '${waiterTtlMs}')
  end
end

local function msUntilExpiry(name)
  local ms = redis.call('PTTL', prefix .. name)
  return ms < 0 and ${heartbeatEveryMs} or ms
end

-- Returns nothing if the key has room for this request, or else the ms until a holder may expire.
local function msUntilRoom(key, holder)
  if not holder then return nil end
  if holder ~= sharing then return not holds(owner, key, holder) and msUntilExpiry('held:' .. key) end
  local permits, shares, now = tonumber(string.sub(sharing, 2)), prefix .. 'shares:' .. key, nowMs()
  if permits == 0 or redis.call('ZCOUNT', shares, now, '+inf') < permits then return nil end
  if holds(owner, key, holder) then return nil end
  return redis.call('ZRANGEBYSCORE', shares, now, '+inf', 'WITHSCORES', 'LIMIT', 0, 1)[2] - now
end

-- If nobody holds or waits for any of the keys, there is no need to look at them one by one.
if ticket == '0' and redis.call('EXISTS', unpack(names('queue:', names('held:', names('lone:'))))) == 0 then
  return grant({})
end

-- The owner already holds the keys if they were handed to it, or if an earlier reply was lost.
local holders, holdsAll = readHolders(), true
for i, key in ipairs(keys) do holdsAll = holdsAll and holds(owner, key, holders[i]) end
if holdsAll then
  for i, key in ipairs(keys) do extendLease(owner, key, holders[i], leaseMs) end
  if sharing ~= '' then return {1, nextNumber(), 0} end
  return {1, string.match(holders[1], ' (%d+) (%d)$')}
end

local blockedMs, isQueued, hasJoined = nil, false, false
for i, key in ipairs(keys) do
  local waiter = firstWaiter(key, owner)
  -- Our ticket may be earlier than that waiter's, if we were moved up or dropped from the queue.
  if waiter and waiter ~= owner and ticket ~= '0' and not hasJoined then
    joinQueues()
    waiter, hasJoined = firstWaiter(key, owner), true
  end
  isQueued = isQueued or waiter == owner
  local isBehind = waiter and waiter ~= owner
  local ms = isBehind and msUntilExpiry('place:' .. waiter) or msUntilRoom(key, holders[i])
  if ms and place == '' then return {0, 0, 0} end
  if ms then blockedMs = math.max(blockedMs or 0, ms) end
end

if blockedMs then
  if ticket == '0' then
    -- A first attempt that was resent keeps the ticket that it was given.
    local score = redis.call('ZSCORE', prefix .. 'queue:' .. keys[1], owner)
    ticket = score and string.format('%.0f', score) or nextNumber()
  end
  if not hasJoined then joinQueues() end
  return {0, ticket, blockedMs}
end

local granted = grant(holders)
if isQueued then
  leaveQueues(owner)
  -- The next waiter may be able to share the keys, or would sleep past the end of a lease this short.
  if sharing ~= '' or tonumber(leaseMs) < ${heartbeatEveryMs} then
    for _, key in ipairs(keys) do wake(firstWaiter(key)) end
  end
end
return granted
`

/**
 * Finds an earlier ticket for a nested call, to avoid a deadlock. A waiter for several keys, one of
 * which an enclosing call holds, cannot be served until that call ends. It may in turn block later
 * waiters for several keys, so the nested call must not wait behind any of them.
 *
 * ARGV: ticket, the number of wanted keys, wanted keys…, keys that the enclosing calls hold…
 * Returns a ticket just ahead of all such waiters, or nothing if none is in the way.
 */
const moveUp = `${helpers(2)}
local ticket, wantedCount = ARGV[1], tonumber(ARGV[2])

local function earliestTicket(firstKey, lastKey, from)
  local lowest
  for i = firstKey, lastKey do
    local queue = prefix .. 'spanning:' .. keys[i]
    local score = redis.call('ZRANGEBYSCORE', queue, from, '(' .. ticket, 'WITHSCORES', 'LIMIT', 0, 1)[2]
    if score then lowest = math.min(lowest or math.huge, tonumber(score)) end
  end
  return lowest
end

local blocked = earliestTicket(wantedCount + 1, #keys, 0)
local inTheWay = blocked and earliestTicket(1, wantedCount, string.format('%.0f', blocked))
return inTheWay and string.format('%.0f', inTheWay - 1)
`

/**
 * ARGV: owner, the ms that the lease must last from now (0 only to check it), keys…
 * Returns 1 if the owner holds every key. Otherwise it returns 0 and extends none.
 */
const renew = `${helpers(2)}
local owner, ms = ARGV[1], ARGV[2]
local holders = readHolders()
for i, key in ipairs(keys) do
  if not holds(owner, key, holders[i]) then return 0 end
end
if ms == '0' then return 1 end
for i, key in ipairs(keys) do
  extendLease(owner, key, holders[i], ms)
  if isWorker(owner) then redis.call('PEXPIRE', prefix .. 'worker:' .. key, '${lapseMarkerTtlMs}') end
end
return 1
`

/**
 * Frees the keys that the owner holds, and wakes their first waiters. An owner that never used a grant
 * also leaves the queues.
 *
 * ARGV: owner, whether it used its grant (0 or 1), keys…
 * Returns {1 if the owner held every key or else 0, a message for a waiter of the same client if any}.
 */
const release = `${helpers(2)}
local owner, usedGrant = ARGV[1], ARGV[2] == '1'

local function clientOf(someOwner)
  return string.match(someOwner, '^.*/')
end

-- Grants the key to its first waiter, if that waiter allows it. Otherwise the key would stay idle for
-- the round trip in which the woken waiter asks for it.
local function handOver(key)
  local waiter, place = firstWaiter(key)
  if not waiter then return end
  local channel, leaseMs, attempt = string.match(place, '^([^ ]*) (%d+) (%d+)$')
  if not channel then return wake(waiter, place) end
  -- A killed waiter would keep the key for a whole lease. It can be told by its missing subscription.
  local isSameClient = clientOf(waiter) == clientOf(owner)
  if not isSameClient and (redis.pcall('PUBSUB', 'NUMSUB', channel)[2] or 0) == 0 then
    return wake(waiter, place)
  end
  redis.call('ZREM', prefix .. 'queue:' .. key, waiter)
  redis.call('DEL', prefix .. 'place:' .. waiter)
  local fence = nextNumber()
  redis.call('SET', prefix .. 'held:' .. key, waiter .. ' ' .. fence .. ' 0', 'PX', leaseMs)
  local message = waiter .. ' ' .. attempt .. ' ' .. fence
  if isSameClient then return message end
  redis.pcall('PUBLISH', channel, message)
end

local holders, byWorker = readHolders(), isWorker(owner)
if #keys == 1 and usedGrant and not byWorker and holdsExclusively(owner, holders[1]) then
  redis.call('DEL', prefix .. 'held:' .. keys[1])
  return {1, handOver(keys[1])}
end

local toDelete, toWake, heldAll = {}, {}, true
for i, key in ipairs(keys) do
  local holder, wasHeld = holders[i], false
  if isShared(holder) then
    wasHeld = redis.call('ZREM', prefix .. 'shares:' .. key, owner) == 1
    if wasHeld then expireWithLastShare(key) end
  elseif holdsExclusively(owner, holder) then
    wasHeld = true
    toDelete[#toDelete + 1] = prefix .. 'held:' .. key
    -- If this worker has not acted on a lapse, the marker stays for the next worker.
    if byWorker and (usedGrant or string.sub(holder, -1) == '0') then
      toDelete[#toDelete + 1] = prefix .. 'worker:' .. key
    end
  end
  heldAll = heldAll and wasHeld
  if wasHeld or (not usedGrant and firstWaiter(key, owner) == owner) then toWake[#toWake + 1] = key end
end
if #toDelete > 0 then redis.call('DEL', unpack(toDelete)) end
if not usedGrant then leaveQueues(owner) end
if redis.call('EXISTS', unpack(names('queue:'))) > 0 then
  for _, key in ipairs(toWake) do wake(firstWaiter(key)) end
end
return {heldAll and 1 or 0}
`

/**
 * ARGV: a key.
 * Returns {the value of `held:` or '', the number of live waiters, {{owner, ms left}…}}.
 */
const inspect = `${helpers(0)}
local key, waiters, owners = keys[1], 0, {}
for _, waiter in ipairs(redis.call('ZRANGE', prefix .. 'queue:' .. key, 0, -1)) do
  waiters = waiters + redis.call('EXISTS', prefix .. 'place:' .. waiter)
end
local holder = readHolders()[1]
if isShared(holder) then
  local now = nowMs()
  local shares = redis.call('ZRANGEBYSCORE', prefix .. 'shares:' .. key, now, '+inf', 'WITHSCORES')
  for i = 1, #shares, 2 do owners[#owners + 1] = {shares[i], shares[i + 1] - now} end
elseif holder then
  owners[1] = {string.match(holder, '^[^ ]*'), redis.call('PTTL', prefix .. 'held:' .. key)}
end
return {holder or '', waiters, owners}
`

/** ARGV: a fence that every later fence must exceed. */
const raiseFence = `
if (tonumber(redis.call('GET', KEYS[1])) or 0) < tonumber(ARGV[1]) then
  redis.call('SET', KEYS[1], ARGV[1])
end
return 1
`

// Only workers use the remaining scripts. Each covers the keys of many jobs in one call.

/** ARGV[1] names the caller's database, or is empty if the workers of every database count. */
const workerHelpers = `
-- A worker of another database will not run our jobs, so it counts as a direct lease.
local function isOfOurDatabase(owner)
  return owner and (ARGV[1] == '' or string.find(owner, '/' .. ARGV[1] .. '/', 1, true))
end

local function isOurWorker(holder)
  return isOfOurDatabase(holder) and isWorker(holder)
end

-- Says who holds or waits for each key. If both a worker and a direct lease do, it names the worker.
local function findTakers(holders)
  local waitingWorkers, takers = redis.call('MGET', unpack(names('standby:'))), {}
  local hasQueues = redis.call('EXISTS', unpack(names('queue:'))) > 0
  for i, key in ipairs(keys) do
    if isOfOurDatabase(waitingWorkers[i]) or isOurWorker(holders[i]) then takers[i] = 'worker'
    elseif holders[i] or (hasQueues and firstWaiter(key)) then takers[i] = 'direct'
    else takers[i] = 'nobody' end
  end
  return takers
end
`

/**
 * ARGV: database, keys…
 * Returns 'worker', 'direct' or 'nobody' for each key.
 */
const takers = `${helpers(1)}${workerHelpers}
return findTakers(readHolders())
`

/**
 * Takes each group of keys whole or not at all. A group that is refused also blocks the later groups
 * that share a key with it. A key that another worker holds is marked as wanted.
 *
 * ARGV: database, owner, leaseMs, the groups as JSON arrays of key numbers (from 1), keys…
 * Returns {fence, {for each key, 'taken', 'lapsed' or what `takers` returns}}.
 */
const takeFree = `${helpers(4)}${workerHelpers}
local owner, leaseMs = ARGV[2], ARGV[3]
local holders = readHolders()
local states, blocked, taken = findTakers(holders), {}, {}
for i = 1, #keys do
  -- The owner already holds a key if it is adding to its lease, or if an earlier reply was lost.
  blocked[i] = states[i] ~= 'nobody' and not holdsExclusively(owner, holders[i])
end
for _, group in ipairs(cjson.decode(ARGV[4])) do
  local isFree = true
  for _, i in ipairs(group) do isFree = isFree and not blocked[i] end
  for _, i in ipairs(group) do
    if isFree then taken[i] = true else blocked[i] = true end
  end
end

local fence = next(taken) and nextNumber() or '0'
for i, key in ipairs(keys) do
  if taken[i] then
    local followsExpiredLease = holders[i] and string.sub(holders[i], -1) or markWorker(owner, key)
    redis.call('SET', prefix .. 'held:' .. key, owner .. ' ' .. fence .. ' ' .. followsExpiredLease, 'PX', leaseMs)
    states[i] = followsExpiredLease == '1' and 'lapsed' or 'taken'
  elseif isOurWorker(holders[i]) then
    redis.call('SET', prefix .. 'worker:' .. key, 'wanted', 'XX', 'KEEPTTL')
  end
end
return {fence, states}
`

/**
 * Frees the keys of several worker leases.
 *
 * ARGV: the owner of each key as a JSON array, keys…
 * Returns the numbers (from 1) of the freed keys that were marked as wanted.
 */
const releaseMany = `${helpers(1)}
local owners, heldNames, markerNames = cjson.decode(ARGV[1]), names('held:'), names('worker:')
local holders, markers = redis.call('MGET', unpack(heldNames)), redis.call('MGET', unpack(markerNames))
local hasQueues = redis.call('EXISTS', unpack(names('queue:'))) > 0
local toDelete, wanted = {}, {}
for i, key in ipairs(keys) do
  if holdsExclusively(owners[i], holders[i]) then
    toDelete[#toDelete + 1] = heldNames[i]
    toDelete[#toDelete + 1] = markerNames[i]
    if markers[i] == 'wanted' then wanted[#wanted + 1] = i end
    if hasQueues then wake(firstWaiter(key)) end
  end
end
if #toDelete > 0 then redis.call('DEL', unpack(toDelete)) end
return wanted
`

export const scripts = {
  acquire,
  moveUp,
  renew,
  release,
  inspect,
  raiseFence,
  takers,
  takeFree,
  releaseMany,
}
