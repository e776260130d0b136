import { basics, lapseTraceMs, prelude } from './prelude.ts'
import { findTakers } from './takers.ts'

// These two scripts let a worker take and release the keys of many jobs in one call.

/**
 * Takes each group of keys whole or not at all. A group that is refused also blocks the later groups
 * that share a key with it. A key that another worker holds is marked as wanted.
 *
 * ARGV: database, owner, leaseMs, the groups as JSON arrays of key numbers from 1, keys…
 * Returns {fence, for each key 'taken', 'lapsed' or its taker}.
 */
export const takeFree = `${basics}${prelude(5)}${findTakers}
local owner, leaseMs = ARGV[2], ARGV[3]
local holders = readHolders()
local states, blocked, taken = findTakers(holders), {}, {}
for i = 1, #keys do
  -- The owner may be adding to its keys, or the reply to an earlier try may have been lost.
  blocked[i] = states[i] ~= 'nobody' and not isHeldBy(owner, holders[i])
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
  local trace = base .. 'worker:' .. key
  if taken[i] then
    local lapse = holders[i] and string.sub(holders[i], -1)
    if not lapse then
      local last = redis.call('SET', trace, owner, 'PX', '${lapseTraceMs}', 'GET')
      lapse = last and last ~= owner and '1' or '0'
    end
    redis.call('SET', base .. 'held:' .. key, owner .. ' ' .. fence .. ' ' .. lapse, 'PX', leaseMs)
    states[i] = lapse == '1' and 'lapsed' or 'taken'
  elseif isPeer(holders[i]) and isWorker(holders[i]) then
    redis.call('SET', trace, 'wanted', 'XX', 'KEEPTTL')
  end
end
return {fence, states}
`

/**
 * Frees the keys of several worker leases.
 *
 * ARGV: each key's owner as a JSON array, keys…
 * Returns the numbers, from 1, of the freed keys that were marked as wanted.
 */
export const releaseMany = `${basics}${prelude(2)}
local owners, helds, traces = cjson.decode(ARGV[1]), names('held:'), names('worker:')
local holders, marks = redis.call('MGET', unpack(helds)), redis.call('MGET', unpack(traces))
local hasQueues = redis.call('EXISTS', unpack(names('queue:'))) > 0
local freed, wanted = {}, {}
for i, key in ipairs(keys) do
  if isHeldBy(owners[i], holders[i]) then
    freed[#freed + 1] = helds[i]
    freed[#freed + 1] = traces[i]
    if marks[i] == 'wanted' then wanted[#wanted + 1] = i end
    if hasQueues then wake(firstWaiter(key)) end
  end
end
if #freed > 0 then redis.call('DEL', unpack(freed)) end
return wanted
`
