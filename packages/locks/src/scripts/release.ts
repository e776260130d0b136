import { prelude } from './prelude.ts'

/**
 * Frees the keys that the owner holds. One that never made use of a grant also leaves the queues.
 * ARGV: owner, used its grant (0 or 1), keys…
 */
export const release = `${prelude(3)}
local owner, usedGrant = ARGV[1], ARGV[2] == '1'
local helds, byWorker = names('held:'), isWorker(owner)
local unwanted, opened = {}, {}
for i, holder in ipairs(redis.call('MGET', unpack(helds))) do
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
  if wasInFront or (not usedGrant and firstWaiter(key, owner) == owner) then
    opened[#opened + 1] = key
  end
end
if #unwanted > 0 then redis.call('DEL', unpack(unwanted)) end
if not usedGrant then leaveQueues(owner) end
if #opened <= 1 or redis.call('EXISTS', unpack(names('queue:'))) > 0 then
  for _, key in ipairs(opened) do wakeFirstWaiter(key) end
end
return 1
`
