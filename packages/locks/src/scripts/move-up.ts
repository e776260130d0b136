import { basics } from './prelude.ts'

/**
 * For a waiter whose flow holds other keys. One who waits for several keys, a held one among them,
 * cannot be served before that flow ends, and may block later waiters for several keys in turn.
 * ARGV: ticket, number of wanted keys, wanted keys…, held keys…
 * Returns a ticket just ahead of all such waiters, or nothing if none is in the way.
 */
export const moveUp = `${basics}
local ticket, lastWanted = ARGV[1], 2 + ARGV[2]

local function earliest(first, last, from)
  local lowest
  for i = first, last do
    local line = base .. 'spanning:' .. ARGV[i]
    local score = redis.call('ZRANGEBYSCORE', line, from, '(' .. ticket, 'WITHSCORES', 'LIMIT', 0, 1)[2]
    if score then lowest = math.min(lowest or math.huge, tonumber(score)) end
  end
  return lowest
end

local stuck = earliest(lastWanted + 1, #ARGV, 0)
local inTheWay = stuck and earliest(3, lastWanted, string.format('%.0f', stuck))
return inTheWay and string.format('%.0f', inTheWay - 1)
`
