import { basics, prelude } from './prelude.ts'

/**
 * Says for each key who has it or is in line for it. A worker counts before a direct lease. A worker
 * of another database will not run this one's jobs, and so counts as a direct lease. ARGV[1] names
 * the database, or is empty if any worker is meant.
 */
export const findTakers = `
local function isPeer(worker)
  return worker and (ARGV[1] == '' or string.find(worker, '/' .. ARGV[1] .. '/', 1, true))
end

local function findTakers(holders)
  local standbys, takers = redis.call('MGET', unpack(names('standby:'))), {}
  local hasQueues = redis.call('EXISTS', unpack(names('queue:'))) > 0
  for i, key in ipairs(keys) do
    if isPeer(standbys[i]) or (isPeer(holders[i]) and isWorker(holders[i])) then takers[i] = 'worker'
    elseif holders[i] or (hasQueues and firstWaiter(key)) then takers[i] = 'direct'
    else takers[i] = 'nobody' end
  end
  return takers
end
`

/** ARGV: database, keys… Returns their takers. */
export const takers = `${basics}${prelude(2)}${findTakers}
return findTakers(readHolders())
`
