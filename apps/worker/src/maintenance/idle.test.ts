import { Redis } from 'ioredis'
import { expect, onTestFinished, test } from 'vitest'
import { on, rig } from '../rig.fixture.ts'

/** Records the commands that name the namespace, and offers a wait for some more heartbeats. */
async function watchRedis({ redis, namespace }) {
  const client = new Redis(redis)
  const monitor = await client.monitor()
  onTestFinished(() => [monitor, client].forEach((it) => void it.disconnect()))
  const commands: string[] = []
  monitor.on('monitor', (_, words) => {
    if (words.join(' ').includes(namespace)) commands.push(words.join(' ').toLowerCase())
  })
  return async function duringHeartbeats(count) {
    commands.length = 0
    const beats = () => commands.filter((text) => /^zadd \S+:workers /.test(text)).length
    await expect.poll(beats, { timeout: 30_000 }).toBeGreaterThanOrEqual(count)
    return commands.filter((text) => /^set \S+:(timekeeper|schedules|sweep)/.test(text))
  }
}

test('an idle worker checks for work without asking Redis, and still finds a job that has no turn', async () => {
  const { options, inturn, work, db } = await rig({ note: on(() => 'done') })
  const claimsDuring = await watchRedis(options)
  await work()
  await expect.poll(() => claimsDuring(3), { timeout: 20_000 }).toEqual([])

  const ticket = await inturn.submit('note', { key: 'a' }, { delayMs: 3_600_000 })
  await db`
    with due as (update inturn.jobs set due_at = null, seq = nextval('inturn.job_seq') returning *)
    insert into inturn.line (key, seq, job_id) select keys[1], seq, id from due`
  expect(await ticket.outcome()).toMatchObject({ result: 'done' })
})

test('the workers of a large fleet take turns to check for work', async () => {
  const { options, work } = await rig({ note: on(() => 'done') })
  const claimsDuring = await watchRedis(options)
  for (let n = 0; n < 5; n++) await work({ concurrency: 1 })
  await claimsDuring(10)
  expect(await claimsDuring(10)).not.toEqual([])
})
