import {
  keepPlaceEveryMs,
  lapseTraceMs,
  numbers,
  owners,
  placeMs,
  prelude,
  start,
  waiters,
} from './prelude.ts'

// Unless the key is in an unusual state.
const shortcut = `
local key = ARGV[4]
local lone, held, queue = base .. 'lone:' .. key, base .. 'held:' .. key, base .. 'queue:' .. key
if redis.call('EXISTS', lone, held, queue) == 0 then
  local fence = nextNumber()
  redis.call('HSET', lone, owner, fence)
  redis.call('PEXPIRE', lone, leaseMs)
  return tonumber(fence)
end
${owners}
local holder = place ~= '' and redis.call('GET', held)
if holder and not isHeldBy(owner, holder) then
  local number = nextNumber()
  if redis.call('ZADD', queue, 'NX', number, owner) == 1 then
    redis.call('PEXPIRE', queue, '${placeMs}')
    redis.call('SET', base .. 'place:' .. owner, place, 'PX', '${placeMs}')
    return {0, number, redis.call('PTTL', held)}
  end
end
`

const grant = `
local function grantShares(holders)
  local number = nextNumber()
  for i, key in ipairs(keys) do
    if not holders[i] then
      redis.call('DEL', base .. 'shares:' .. key)
      redis.call('SET', base .. 'held:' .. key, sharing)
    end
    prolong(owner, key, sharing, leaseMs)
  end
  return {1, number, 0}
end

local function grant(holders)
  if sharing ~= '' then return grantShares(holders) end
  local fence, followsLapse = nextNumber(), '0'
  if isWorker(owner) then
    for _, trace in ipairs(names('worker:')) do
      local last = redis.call('SET', trace, owner, 'PX', '${lapseTraceMs}', 'GET')
      if last and last ~= owner then followsLapse = '1' end
    end
  end
  local holder = owner .. ' ' .. fence .. ' ' .. followsLapse
  for _, held in ipairs(names('held:')) do redis.call('SET', held, holder, 'PX', leaseMs) end
  return {1, fence, followsLapse}
end
`

const wait = `
local function takePlace()
  local ms = '${placeMs}'
  if isWorker(owner) then
    -- A dead worker may hold up its keys for little more than its lease time.
    ms = math.min(${placeMs}, leaseMs + ${keepPlaceEveryMs})
    for _, standby in ipairs(names('standby:')) do redis.call('SET', standby, owner, 'PX', ms) end
  end
  redis.call('SET', base .. 'place:' .. owner, place, 'PX', ms)
  for _, queue in ipairs(queues()) do
    redis.call('ZADD', queue, ticket, owner)
    redis.call('PEXPIRE', queue, '${placeMs}')
  end
end

local function msLeft(name)
  local ms = redis.call('PTTL', base .. name)
  return ms < 0 and ${keepPlaceEveryMs} or ms
end

-- Returns nothing if the holders leave room, else the ms until they may have expired.
local function msUntilRoom(key, holder)
  if not holder then return nil end
  if holder ~= sharing then return not holds(owner, key, holder) and msLeft('held:' .. key) end
  local permits, shares, now = tonumber(string.sub(sharing, 2)), base .. 'shares:' .. key, nowMs()
  if permits == 0 or redis.call('ZCOUNT', shares, now, '+inf') < permits then return nil end
  if holds(owner, key, holder) then return nil end
  return redis.call('ZRANGEBYSCORE', shares, now, '+inf', 'WITHSCORES', 'LIMIT', 0, 1)[2] - now
end
`

const attempt = (firstKey: number): string => `${waiters}${prelude(firstKey)}${grant}
if ticket == '0' and redis.call('EXISTS', unpack(names('queue:', names('held:', names('lone:'))))) == 0 then
  return grant({})
end
${wait}
-- An earlier try may have been granted, and its reply lost.
local holders, isGranted = readHolders(), true
for i, key in ipairs(keys) do isGranted = isGranted and holds(owner, key, holders[i]) end
if isGranted then
  for i, key in ipairs(keys) do prolong(owner, key, holders[i], leaseMs) end
  if sharing ~= '' then return {1, nextNumber(), 0} end
  return {1, string.match(holders[1], ' (%d+) (%d)$')}
end

local blockedMs, isQueued, isPlaced = nil, false, false
for i, key in ipairs(keys) do
  local waiter = firstWaiter(key, owner)
  -- Its ticket may be the earlier one, from moving up or from a place that it lost.
  if waiter and waiter ~= owner and ticket ~= '0' and not isPlaced then
    takePlace()
    waiter, isPlaced = firstWaiter(key, owner), true
  end
  isQueued = isQueued or waiter == owner
  local isBehind = waiter and waiter ~= owner
  local ms = isBehind and msLeft('place:' .. waiter) or msUntilRoom(key, holders[i])
  if ms and place == '' then return {0, 0, 0} end
  if ms then blockedMs = math.max(blockedMs or 0, ms) end
end

if blockedMs then
  if ticket == '0' then
    local score = redis.call('ZSCORE', base .. 'queue:' .. keys[1], owner)
    ticket = score and string.format('%.0f', score) or nextNumber()
  end
  if not isPlaced then takePlace() end
  return {0, ticket, blockedMs}
end

local granted = grant(holders)
if isQueued then
  leaveQueues(owner)
  -- The next waiter may share too, or would sleep through the end of a lease this short.
  if sharing ~= '' or tonumber(leaseMs) < ${keepPlaceEveryMs} then
    for _, key in ipairs(keys) do wake(firstWaiter(key)) end
  end
end
return granted
`

/**
 * ARGV: owner, leaseMs, its place (as in `place:`, or '' not to wait), sharing ('' for none, else as
 * in `held:`), ticket (0 for none), keys…
 * Returns {1, fence, follows a lapse}, or {0, ticket, ms until what blocks it may have expired}.
 */
export const acquire = `${start}${numbers}${owners}
local owner, leaseMs, place, sharing, ticket = unpack(ARGV, 1, 5)
${attempt(6)}`

/**
 * The commonest call: a direct caller's first try for one key, to hold it alone.
 * ARGV: owner, leaseMs, its place, key. Returns the fence of a lone lease, or as `acquire` does.
 */
export const acquireOne = `${start}${numbers}
local owner, leaseMs, place, sharing, ticket = ARGV[1], ARGV[2], ARGV[3], '', '0'
${shortcut}${attempt(4)}`
