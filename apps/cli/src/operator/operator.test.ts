import { userInfo } from 'node:os'
import { closePool, openAppPool } from '@inturn/db'
import { builtCommand, startCommand, startInturn } from '@inturn/test-support/command'
import { freePort, freshDatabase, freshFolder } from '@inturn/test-support/stores'
import { linkedProject, writeFiles } from '@inturn/test-support/user-project'
import { on, rig } from '@inturn/worker/rig.fixture'
import { expect, onTestFinished, test } from 'vitest'

const hostile = 'k\u001b]0;x\u0007\u009b2J\u202e\n방'
const controls = /(?!\n)[\p{Cc}\u202e]/u

/** The app runs in this process, and the command beside it knows only the stores. */
async function setUp() {
  const state = { isBroken: true, ran: [] as number[] }
  const flaky = on(
    ({ key, n }) => {
      if (state.isBroken) throw new Error(`${key} at https://me:hunter2@pay.example`)
      state.ran.push(n)
    },
    { maxAttempts: 1 },
  )
  const system = await rig({ flaky, echo: on((input) => input) })
  const { database, redis, namespace } = system.options
  const env = { DATABASE_URL: database, REDIS_URL: redis, INTURN_NAMESPACE: namespace }
  const cwd = await freshFolder()
  const run = (...args: string[]) => startInturn(args, { cwd, env }).ended
  async function json(...args: string[]) {
    const { code, stdout } = await run(...args, '--json')
    expect(stdout).not.toMatch(controls)
    return { exit: code, ...JSON.parse(stdout) }
  }
  return { ...system, state, env, cwd, run, json }
}

test('failed jobs are listed by the page, and retried oldest first and once', async () => {
  const { inturn, work, state, json } = await setUp()
  await work()
  const ids = []
  for (const n of [1, 2, 3]) ids.push((await inturn.call('flaky', { key: 'a', n })).id)
  await inturn.call('flaky', { key: 'b', n: 4 })
  const committed = await inturn.call('echo', { key: 'a' })

  const list = ['jobs', 'list', '--status', 'failed', '--key', 'a', '--limit', '2']
  const first = await json(...list)
  const second = await json(...list, '--cursor', first.next)
  expect([...first.jobs, ...second.jobs].map(({ id }) => id)).toEqual(ids.toReversed())
  expect(second.next).toBe(null)

  state.isBroken = false
  const { retried } = await json('jobs', 'retry', '--key', 'a')
  expect(retried).toMatchObject(ids.map((id) => ({ id, duplicate: false })))
  expect(await json('jobs', 'retry', '--key', 'a')).toEqual({
    exit: 0,
    retried: retried.map((retry) => ({ ...retry, duplicate: true })),
    refused: [],
  })
  await inturn.call('echo', { key: 'a' })
  expect(state.ran).toEqual([1, 2, 3])
  expect(await json('jobs', 'retry', committed.id, ids[0])).toMatchObject({
    exit: 3,
    retried: [{ duplicate: true }],
    refused: [{ id: committed.id, code: 'not_retryable' }],
  })
})

test('a retry by filter fails if someone stops its run', async () => {
  const { inturn, work, json, env } = await setUp()
  const sql = openAppPool(env.DATABASE_URL, 1)
  onTestFinished(() => closePool(sql))
  await work()
  await inturn.call('flaky', { key: 'a' })
  await sql.unsafe(`
    create function stop() returns trigger language plpgsql as
      'begin new.status := ''stopped''; return new; end';
    create trigger stop before update on inturn.bulk_runs
      for each row when (new.status = 'running') execute function stop()`)
  expect(await json('jobs', 'retry', '--all')).toMatchObject({
    exit: 3,
    error: { code: 'too_late' },
  })
})

test('a mutation is paused, its jobs are run and cancelled in bulk, and all is recorded', async () => {
  const { inturn, work, run, json } = await setUp()
  const delayed = await inturn.submit('echo', { key: 'a' }, { delayMs: 3_600_000 })
  await inturn.submit('echo', { key: hostile })
  expect((await run('mutations', 'pause', 'echo')).stdout).toMatch(/^echo +\d+s +0 +2 /m)
  await work()
  expect(await json('jobs', 'run', delayed.id)).toMatchObject({ ready: [{ id: delayed.id }] })

  const counted = await json('bulk', 'cancel', '--key-prefix', 'k')
  expect(counted).toMatchObject({ status: 'counted', total: 1, done: 0 })
  expect(await json('bulk', 'start', counted.id)).toMatchObject({ status: 'done', done: 1 })
  expect((await json('bulk', 'cancel', '--yes')).exit).toBe(2)
  await run('mutations', 'resume', 'echo')
  expect((await delayed.outcome()).status).toBe('committed')

  const names = ['mutation.resume', 'bulk.cancel', 'job.run', 'mutation.pause']
  const by = { via: 'command', user: userInfo().username }
  expect((await json('actions')).actions).toMatchObject(names.map((name) => ({ name, ...by })))
})

test("a job is found by its idempotency key, and shown with its attempt's error", async () => {
  const { inturn, work, run, json } = await setUp()
  await work()
  const caller = { id: 'ann' }
  const { id } = await inturn.call('flaky', { key: 'a:1' }, { caller, idempotencyKey: 'K' })
  await inturn.call('flaky', { key: 'a:2' }, { caller })
  const filters = ['--caller', 'ann', '--idempotency-key', 'K', '--key-prefix', 'a:']
  expect((await json('jobs', 'list', ...filters)).jobs).toMatchObject([{ id }])
  expect((await run('jobs', 'show', id)).stdout).toMatch(/Attempt 1 failed at \S+Z\nError: a:1 at/)
})

test('a key is paused, explained, relieved of a job and resumed', async () => {
  const { inturn, work, run, json } = await setUp()
  expect(await json('keys', 'pause', 'a')).toMatchObject({ exit: 0, reason: { code: 'paused' } })
  const dropped = await inturn.submit('echo', { key: 'a' })
  const kept = await inturn.submit('echo', { key: 'a' })
  expect(await json('status')).toMatchObject({ exit: 4, workers: [], backlog: 2, pausedKeys: 1 })
  await work()
  expect((await run('keys', 'list')).stdout).toMatch(/^KEY +BACKLOG.*\na +2 +\d+s +\d+s\n$/)
  expect(await json('jobs', 'cancel', dropped.id)).toMatchObject({ exit: 0, refused: [] })
  await run('keys', 'resume', 'a')
  expect([await dropped.outcome(), await kept.outcome()]).toMatchObject([
    { status: 'cancelled' },
    { status: 'committed' },
  ])
  expect(await json('jobs', 'cancel', kept.id)).toMatchObject({
    exit: 3,
    refused: [{ code: 'too_late' }],
  })
})

test("users' text reaches the terminal as text, and a quoted password not at all", async () => {
  const { inturn, work, run, json } = await setUp()
  const { id } = await inturn.submit('flaky', { key: hostile }, { caller: { id: hostile } })
  const waiting = await run('keys', 'show', hostile)
  await work()
  await inturn.ticket('flaky', id).outcome()
  const ended = await Promise.all([run('status'), run('jobs', 'show', id)])
  for (const { code, stdout } of [waiting, ...ended]) {
    expect(code).toBe(0)
    expect(stdout).toContain('k\\u001b]0;x\\u0007\\u009b2J\\u202e\\u000a방')
    expect(stdout).not.toMatch(controls)
    expect(stdout).not.toContain('hunter2')
  }
  expect(await json('jobs', 'show', id)).toMatchObject({
    keys: [hostile],
    failure: expect.stringContaining('me:***@'),
  })
})

test('a forgotten job says so, and cannot be retried', async () => {
  const { inturn, work, run, json } = await setUp()
  await work()
  const { id } = await inturn.call('flaky', { key: 'a', n: 'secret' }, { caller: { id: 7 } })
  expect((await run('forget', '--caller', '7')).stdout).toBe(
    'Blanked 1 job, 0 repeats and 0 events.\n',
  )
  expect((await run('jobs', 'show', id)).stdout).toContain('forgotten')
  expect(await json('jobs', 'retry', id)).toMatchObject({ exit: 3, retried: [] })
})

test.for([
  [['jobs', 'retry'], 2, /either the ids/],
  [['jobs', 'retry', '--key', ''], 2, /key has 0 bytes/],
  [['jobs', 'list', '--statsu', 'failed'], 2, /Did you mean --status/],
  [['jobs', 'list', '--status', 'faild'], 2, /"failed"/],
  [['jobs', 'show', 'nope'], 3, /No job has this id/],
  [['forget', '--caller', ''], 2, /is empty/],
  [['forget', '--caller', 'a', '--key', 'b'], 2, /either/],
  [['forget', '--caller', 'a', '--caller', 'b'], 2, /more than once/],
] as const)('%j ends with code %i, and says why', async ([args, code, why]) => {
  const { run } = await setUp()
  expect(await run(...args)).toEqual({ code, stdout: '', stderr: expect.stringMatching(why) })
})

test('a store that is down or not migrated is named, without its password', async () => {
  const { env, cwd } = await setUp()
  const nowhere = `me:hunter2@127.0.0.1:${await freePort()}`
  const status = (changes) =>
    startInturn(['status', '--json'], { cwd, env: { ...env, ...changes } }).ended
  const answers = await Promise.all([
    status({ DATABASE_URL: `postgres://${nowhere}/db` }),
    status({ DATABASE_URL: await freshDatabase() }),
    status({ REDIS_URL: `redis://${nowhere}` }),
  ])
  expect(answers.map(({ code, stdout }) => [code, JSON.parse(stdout)])).toMatchObject([
    [1, { error: { message: expect.stringMatching(/^Cannot reach Postgres/) } }],
    [1, { error: { message: expect.stringMatching(/inturn migrate/) } }],
    [4, { stores: { redis: false }, backlog: 0 }],
  ])
  expect(JSON.stringify(answers)).not.toContain('hunter2')
})

test("an app module's connections are used, and what it prints stays out of the JSON", async () => {
  const { env, inturn } = await setUp()
  await inturn.submit('echo', { key: 'a' })
  const cwd = await linkedProject()
  const connections = { database: env.DATABASE_URL, redis: env.REDIS_URL }
  await writeFiles(cwd, {
    'other.ts': `export { default } from './app.ts'
      console.log('Loaded .env')
      export const connections = ${JSON.stringify(connections)}`,
  })
  const args = ['keys', 'list', '--json', '--app', 'other.ts']
  const { stdout, stderr } = await startInturn(args, { cwd }).ended
  expect([JSON.parse(stdout).keys, stderr]).toMatchObject([[{ key: 'a' }], 'Loaded .env\n'])
})

test('a pipe that closes early is no fault', async () => {
  const { env, cwd, inturn } = await setUp()
  const { id } = await inturn.submit('echo', { key: 'a', text: 'x'.repeat(200_000) })
  const script = 'set -o pipefail; node "$0" jobs show "$1" | head -c 3'
  const ended = await startCommand('bash', ['-c', script, builtCommand, id], { cwd, env }).ended
  expect(ended).toEqual({ code: 0, stdout: 'Job', stderr: '' })
})

test('beside `inturn dev`, no setting is needed', async () => {
  const cwd = await linkedProject()
  const dev = startInturn(['dev'], { cwd, env: { PORT: '0' } })
  await dev.printed(/inturn is running/)
  const { code, stdout } = await startInturn(['status', '--json'], { cwd }).ended
  dev.signal('SIGTERM')
  await dev.ended
  expect([code, JSON.parse(stdout).workers.length]).toEqual([0, 2])
})

test('schedules are listed, paused, resumed, run and removed, and forget names them', async () => {
  const { inturn, run, json } = await setUp()
  await inturn.schedule(hostile, 'echo', { key: 'a' }, { cron: '0 2 * * *' })
  expect(await json('schedules', 'pause', hostile)).toMatchObject({ exit: 0, status: 'paused' })
  const [list, shown, forgotten] = await Promise.all([
    run('schedules', 'list', '--status', 'paused'),
    run('schedules', 'run', hostile),
    run('forget', '--key', 'a'),
  ])
  expect(list.stdout).toMatch(/paused +echo +\S+T02:00:00Z +- +0 2 \* \* \* \(UTC\)/)
  expect(shown.stdout).toContain('Run requested')
  expect(forgotten.stdout).toContain('Left 1 schedule')
  expect(list.stdout + shown.stdout + forgotten.stdout).not.toMatch(controls)
  expect(await json('schedules', 'resume', hostile, '--skip-missed')).toMatchObject({
    status: 'active',
  })
  expect(await json('schedules', 'remove', hostile)).toMatchObject({ exit: 0 })
  expect(await json('schedules', 'show', hostile)).toMatchObject({
    exit: 3,
    error: { code: 'unknown_schedule' },
  })
})
