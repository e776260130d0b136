import { basics, numbers, owners, placeMs, prelude, start, waiters } from './prelude.ts'

// Handing the key over saves its next holder a round trip, during which it would stand idle.
const handOver = `
local function handOver(key, waiter, place, fence, ownPlace)
  local terms = string.find(place, ' ', 1, true)
  if not terms then return wake(waiter, place) end
  local channel, leaseMs, try = string.sub(place, 1, terms - 1), string.match(place, '(%d+) (%d+)', terms)
  -- A killed waiter has no subscription, and would keep the key for a whole lease.
  local isNear = place == ownPlace or string.match(waiter, '^.*/') == string.match(owner, '^.*/')
  if not isNear and (redis.pcall('PUBSUB', 'NUMSUB', channel)[2] or 0) == 0 then
    return wake(waiter, place)
  end
  redis.call('ZREM', base .. 'queue:' .. key, waiter)
  redis.call('DEL', base .. 'place:' .. waiter)
  fence = fence or nextNumber()
  redis.call('SET', base .. 'held:' .. key, waiter .. ' ' .. fence .. ' 0', 'PX', leaseMs)
  local message = waiter .. ' ' .. try .. ' ' .. fence
  if isNear then return message end
  redis.pcall('PUBLISH', channel, message)
end
`

const shortcut = `
if #ARGV == 3 and usedGrant and not isWorker(owner) then
  local key = ARGV[3]
  local held = base .. 'held:' .. key
  if isHeldBy(owner, redis.call('GET', held)) then
    redis.call('DEL', held)
    if redis.call('EXISTS', base .. 'queue:' .. key) == 0 then return nil end
    ${numbers}${waiters}${handOver}
    local waiter, place = firstWaiter(key)
    return waiter and handOver(key, waiter, place)
  end
end
`

/**
 * Puts a rider at the end of one exclusive key's line, and frees the key as `release` does.
 * ARGV: owner, rider, the rider's place, key
 * Returns 0, having done neither, if the owner did not hold the key. Otherwise {ticket, any message}.
 */
export const releaseWithRider = `${basics}
local owner, rider, ridersPlace, key = unpack(ARGV)
local held, queue = base .. 'held:' .. key, base .. 'queue:' .. key
if not isHeldBy(owner, redis.call('GET', held)) then return 0 end
redis.call('DEL', held)
-- One number will do for both the ticket and the next fence.
local number = nextNumber()
redis.call('ZADD', queue, number, rider)
redis.call('PEXPIRE', queue, '${placeMs}')
redis.call('SET', base .. 'place:' .. rider, ridersPlace, 'PX', '${placeMs}')
${handOver}
local waiter, place = firstWaiter(key)
return {number, handOver(key, waiter, place, number, ridersPlace)}
`

/**
 * Frees the keys that the owner holds. One that never made use of a grant also leaves the queues.
 * ARGV: owner, used its grant (0 or 1), keys…
 * Returns 0 if the owner did not hold every key. Otherwise nothing, or the message for a waiter of
 * the caller's own client that was handed the key.
 */
export const release = `${start}${owners}
local owner, usedGrant = ARGV[1], ARGV[2] == '1'
${shortcut}${waiters}${prelude(3)}
local helds, byWorker = names('held:'), isWorker(owner)
local unwanted, opened, heldAll = {}, {}, true
for i, holder in ipairs(readHolders()) do
  local key, wasInFront = keys[i], false
  if isShared(holder) then
    wasInFront = redis.call('ZREM', base .. 'shares:' .. key, owner) == 1
    if wasInFront then expireWithLastShare(key) end
  elseif holds(owner, key, holder) then
    wasInFront = true
    unwanted[#unwanted + 1] = helds[i]
    -- A lapse that no worker has acted on must stay for the next one.
    if byWorker and (usedGrant or string.sub(holder, -1) == '0') then
      unwanted[#unwanted + 1] = base .. 'worker:' .. key
    end
  end
  heldAll = heldAll and wasInFront
  if wasInFront or (not usedGrant and firstWaiter(key, owner) == owner) then
    opened[#opened + 1] = key
  end
end
if #unwanted > 0 then redis.call('DEL', unpack(unwanted)) end
if not usedGrant then leaveQueues(owner) end
if #opened <= 1 or redis.call('EXISTS', unpack(names('queue:'))) > 0 then
  for _, key in ipairs(opened) do wake(firstWaiter(key)) end
end
if not heldAll then return 0 end
`
