/*
 * These Lua scripts keep the count for the `limit` option. A bucket is one mutation and one value of
 * its `by`, and is named by a hash of the two. Every Redis name starts with `{namespace}:limits:`.
 *
 *   running:<bucket>  The permits that are held, scored by the time at which their leases end.
 *   starts:<bucket>   The permits that count against the rate, scored by the time at which they stop
 *                     counting. That is `perMs` after the handler started, so a delay between the
 *                     grant and the start cannot squeeze more runs into a window.
 *   waiting:<bucket>  The jobs that were refused, as JSON `[id, keys]`, scored by sequence number.
 *   woken:<bucket>    The jobs that a worker was told to start, scored by the time until which room is
 *                     kept for them.
 *   due:<mutation>    The buckets that have waiting jobs, scored by the time at which room may appear.
 *   key:<key>         "<job id> <signature of the limit, or - once it is woken> <bucket>", for each key
 *                     of a waiting job.
 *   woken-keys        The keys whose jobs have stopped waiting lately, scored by time.
 *   reader:<id>       The time of a sweeper's last read of `woken-keys`.
 *
 * The limits themselves are not stored: each worker sends those of its own release. Like the lock's
 * scripts, these take one name as KEYS[1] to route them in a Cluster, and are safe to run twice.
 */

/** Room is kept this long for a woken job, unless its worker extends it. Then the sweeper finds the job. */
const keepRoomMs = 1_500
/** Redis serves nobody else while a script runs, so one run wakes at most this many jobs. */
const maxWakes = 256
/** What is stored about waiting jobs expires after this long, in case their limit was removed. */
const waitTtlMs = 24 * 60 * 60 * 1_000
const wokenKeysTtlMs = 60_000
const maxWokenKeysPerRead = 10_000

const helpers = `
local prefix, request = KEYS[1], cjson.decode(ARGV[1])
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)

local function scoreAt(name, index)
  return tonumber(redis.call('ZRANGE', name, index, index, 'WITHSCORES')[2])
end

local function readMark(key)
  return string.match(redis.call('GET', prefix .. 'key:' .. key) or '', '^(%S+) (%S+) (%S+)$')
end
`

/**
 * Applies a list of `LimitCommand`s, and then wakes waiting jobs in the buckets that have room.
 * Returns JSON with the members of `LimitReply`.
 */
const update = `${helpers}
local touched, answers, woken = {}, {}, {}
local wokenKeys = prefix .. 'woken-keys'
-- A removal comes first, because a full Redis lets a script add data only after it has written.
redis.call('ZREMRANGEBYSCORE', wokenKeys, 0, now - ${wokenKeysTtlMs})

local function open(mutation, id)
  if touched[id] then return touched[id] end
  local bucket = {id = id, mutation = mutation, limit = request.limits[mutation]}
  for _, kind in ipairs({'running', 'starts', 'woken'}) do
    bucket[kind] = prefix .. kind .. ':' .. id
    redis.call('ZREMRANGEBYSCORE', bucket[kind], 0, now - 1)
  end
  bucket.waiting = prefix .. 'waiting:' .. id
  touched[id] = bucket
  return bucket
end

local function room(bucket)
  local limit, free = bucket.limit, math.huge
  if limit.concurrency then free = limit.concurrency - redis.call('ZCARD', bucket.running) end
  if limit.rate then free = math.min(free, limit.rate.max - redis.call('ZCARD', bucket.starts)) end
  return free - redis.call('ZCARD', bucket.woken)
end

local function countStart(bucket, permit, latestStart)
  local rate = bucket.limit.rate
  if rate then redis.call('ZADD', bucket.starts, latestStart + rate.perMs, permit) end
end

local function stopWaiting(bucket, job)
  if redis.call('ZREM', bucket.waiting, job) == 0 then return end
  local id, keys = unpack(cjson.decode(job))
  for _, key in ipairs(keys) do
    if readMark(key) == id then
      redis.call('SET', prefix .. 'key:' .. key, id .. ' - ' .. bucket.id, 'PX', ${keepRoomMs})
    end
    redis.call('ZADD', wokenKeys, now, key)
  end
  redis.call('PEXPIRE', wokenKeys, ${wokenKeysTtlMs})
end

local commands = {}

function commands.take(bucket, command)
  if redis.call('ZSCORE', bucket.running, command.permit) then return true end
  local job = command.job
  local id, keys = unpack(cjson.decode(job))
  -- Another release may have put the job in another bucket.
  local markedId, _, earlier = readMark(keys[1])
  if markedId == id and earlier ~= bucket.id then
    commands.withdraw(open(bucket.mutation, earlier), command)
  end
  local wasWoken = redis.call('ZREM', bucket.woken, job) == 1
  local isNew = redis.call('ZADD', bucket.waiting, command.seq, job) == 1
  if (wasWoken and 0 or redis.call('ZRANK', bucket.waiting, job)) < room(bucket) then
    if isNew then redis.call('ZREM', bucket.waiting, job) else stopWaiting(bucket, job) end
    redis.call('ZADD', bucket.running, now + request.leaseMs, command.permit)
    countStart(bucket, command.permit, now + request.leaseMs)
    return true
  end
  local mark = id .. ' ' .. bucket.limit.signature .. ' ' .. bucket.id
  for _, key in ipairs(keys) do redis.call('SET', prefix .. 'key:' .. key, mark, 'PX', ${waitTtlMs}) end
end

function commands.renew(bucket, command)
  if not redis.call('ZSCORE', bucket.running, command.permit) then return false end
  redis.call('ZADD', bucket.running, now + request.leaseMs, command.permit)
  if not command.hasStarted then countStart(bucket, command.permit, now + request.leaseMs) end
  return true
end

function commands.start(bucket, command)
  countStart(bucket, command.permit, now)
end

function commands.release(bucket, command)
  redis.call('ZREM', bucket.running, command.permit)
  if not command.hasStarted then redis.call('ZREM', bucket.starts, command.permit) end
  if command.keepRoomFor then redis.call('ZADD', bucket.woken, now + ${keepRoomMs}, command.keepRoomFor) end
end

function commands.keep(bucket, command)
  redis.call('ZADD', bucket.woken, 'XX', now + ${keepRoomMs}, command.job)
end

function commands.withdraw(bucket, command)
  stopWaiting(bucket, command.job)
  redis.call('ZREM', bucket.woken, command.job)
end

local function wakeAndSchedule(bucket)
  local count = math.min(room(bucket), ${maxWakes} - #woken)
  for _, job in ipairs(count > 0 and redis.call('ZRANGE', bucket.waiting, 0, count - 1) or {}) do
    stopWaiting(bucket, job)
    redis.call('ZADD', bucket.woken, now + ${keepRoomMs}, job)
    woken[#woken + 1] = {mutation = bucket.mutation, bucket = bucket.id, job = job}
  end
  local due, dueAt = prefix .. 'due:' .. bucket.mutation, now + ${waitTtlMs / 2}
  for _, name in ipairs({bucket.running, bucket.starts, bucket.woken}) do
    local first = scoreAt(name, 0)
    if first then
      dueAt = math.min(dueAt, first + 1)
      redis.call('PEXPIREAT', name, scoreAt(name, -1) + 1)
    end
  end
  if redis.call('PEXPIRE', bucket.waiting, ${waitTtlMs}) == 0 then return redis.call('ZREM', due, bucket.id) end
  redis.call('ZADD', due, room(bucket) > 0 and now or dueAt, bucket.id)
  redis.call('PEXPIRE', due, ${waitTtlMs})
end

local watched = {}
for i, command in ipairs(request.commands) do
  answers[i] = false
  if command.type == 'poll' then
    for mutation in pairs(request.limits) do
      watched[mutation] = true
      local due = redis.call('ZRANGEBYSCORE', prefix .. 'due:' .. mutation, 0, now, 'LIMIT', 0, ${maxWakes})
      for _, id in ipairs(due) do open(mutation, id) end
    end
  else
    watched[command.mutation] = true
    answers[i] = commands[command.type](open(command.mutation, command.bucket), command) or false
  end
end
for _, bucket in pairs(touched) do wakeAndSchedule(bucket) end

local nextDueAt = now + ${waitTtlMs}
for mutation in pairs(watched) do
  nextDueAt = math.min(nextDueAt, scoreAt(prefix .. 'due:' .. mutation, 0) or nextDueAt)
end
-- cjson would write an empty list as an object.
return cjson.encode({answers = answers, woken = woken[1] and woken, dueInMs = nextDueAt - now})
`

/**
 * Tells a sweeper which of some keys wait for a limit, and which keys have stopped waiting since it
 * last asked. Each call also stores its time. If the time that the caller got last is not the stored
 * one, then Redis has lost writes, and may have lost waiting jobs with them.
 *
 * Returns JSON with the time, the keys' marks, and `wokenKeys` unless some may be missing.
 */
const read = `${helpers}
local reader, wokenKeys = prefix .. 'reader:' .. request.reader, prefix .. 'woken-keys'
local reply = {readAt = now, marks = {}}
redis.call('ZREMRANGEBYSCORE', wokenKeys, 0, now - ${wokenKeysTtlMs})
local lastReadAt = tonumber(redis.call('SET', reader, now, 'PX', ${wokenKeysTtlMs / 2}, 'GET'))
if lastReadAt == request.lastReadAt and redis.call('ZCOUNT', wokenKeys, lastReadAt, '+inf') <= ${maxWokenKeysPerRead} then
  reply.wokenKeys = redis.call('ZRANGEBYSCORE', wokenKeys, lastReadAt, '+inf')
end
for i, key in ipairs(request.keys) do reply.marks[i] = redis.call('GET', prefix .. 'key:' .. key) end
return cjson.encode(reply)
`

/** For tests. Shortens the rate windows of some buckets by `ms`, and makes those buckets due. */
const advance = `${helpers}
for _, id in ipairs(request.buckets) do
  local starts = prefix .. 'starts:' .. id
  for _, permit in ipairs(redis.call('ZRANGE', starts, 0, -1)) do
    redis.call('ZADD', starts, math.max(0, redis.call('ZSCORE', starts, permit) - request.ms), permit)
  end
  for mutation in pairs(request.limits) do redis.call('ZADD', prefix .. 'due:' .. mutation, 'XX', 0, id) end
end
return '{}'
`

export const limitScripts = { update, read, advance }
