import { basics, lapseTraceMs, prelude } from './prelude.ts'

/**
 * ARGV: owner, ms that the lease must last from now (0 only to ask), keys…
 * Returns 1 if the owner holds every key. Otherwise returns 0 and extends none.
 */
export const renew = `${basics}${prelude(3)}
local owner, ms = ARGV[1], ARGV[2]
local holders = readHolders()
for i, key in ipairs(keys) do
  if not holds(owner, key, holders[i]) then return 0 end
end
if ms == '0' then return 1 end
for i, key in ipairs(keys) do
  prolong(owner, key, holders[i], ms)
  if isWorker(owner) then redis.call('PEXPIRE', base .. 'worker:' .. key, '${lapseTraceMs}') end
end
return 1
`
