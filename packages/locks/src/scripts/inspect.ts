import { basics, prelude } from './prelude.ts'

/** ARGV: a key. Returns {what `held:` says or '', live waiters, {{owner, ms left}…}}. */
export const inspect = `${basics}${prelude(1)}
local key, waiters, holders = keys[1], 0, {}
for _, waiter in ipairs(redis.call('ZRANGE', base .. 'queue:' .. key, 0, -1)) do
  waiters = waiters + redis.call('EXISTS', base .. 'place:' .. waiter)
end
local holder = readHolders()[1]
if isShared(holder) then
  local now = nowMs()
  local shares = redis.call('ZRANGEBYSCORE', base .. 'shares:' .. key, now, '+inf', 'WITHSCORES')
  for i = 1, #shares, 2 do holders[#holders + 1] = {shares[i], shares[i + 1] - now} end
elseif holder then
  holders[1] = {string.match(holder, '^[^ ]*'), redis.call('PTTL', base .. 'held:' .. key)}
end
return {holder or '', waiters, holders}
`
