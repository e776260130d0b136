import { basics, prelude } from './prelude.ts'

/** Says for each key who has it or is in line for it. A worker counts before a direct lease. */
export const findTakers = `
local function findTakers(holders)
  local standbys, takers = redis.call('MGET', unpack(names('standby:'))), {}
  local hasQueues = redis.call('EXISTS', unpack(names('queue:'))) > 0
  for i, key in ipairs(keys) do
    if standbys[i] or (holders[i] and isWorker(holders[i])) then takers[i] = 'worker'
    elseif holders[i] or (hasQueues and firstWaiter(key)) then takers[i] = 'direct'
    else takers[i] = 'nobody' end
  end
  return takers
end
`

/** ARGV: keys… Returns their takers. */
export const takers = `${basics}${prelude(1)}${findTakers}
return findTakers(readHolders())
`
