import { createClient } from '@inturn/client'
import { connect } from '@inturn/core'
import { closePool, openAppPool, pruneNextKeys } from '@inturn/db'
import { eventsPath, openStomp, openStream } from '@inturn/test-support/watchers'
import { expect, onTestFinished, test } from 'vitest'
import { liveApp, say, shareLiveApi } from '../live.fixture.ts'

const api = shareLiveApi()
const pruned = { name: 'ProblemError', code: 'events_pruned', status: 410 }

/** Prunes a key's events up to a number, after adding some that no API has had time to read. */
async function prune(key: string, through: number, unseen = 0): Promise<void> {
  const pool = openAppPool(api.stores.database, 1)
  await pool.begin(async (sql) => {
    await sql`select pg_advisory_xact_lock(hashtext('inturn'), hashtext('prune'))`
    await sql`
      with counted as (
        update inturn.keys set last_event = last_event + ${unseen} where key = ${key} returning *)
      insert into inturn.events (key, id, type, data, job_id)
      select key, generate_series(last_event - ${unseen} + 1, last_event), 'said', '0',
        gen_random_uuid()
      from counted`
    await sql`
      update inturn.events set emitted_at = '2001-01-01' where key = ${key} and id <= ${through}`
    await pruneNextKeys(sql, 1e12, 1_000)
    await sql`update inturn.pruning set lap_from = '', lap_cutoff = '2002-01-01'`
    await pruneNextKeys(sql, 1_000, 1_000)
  })
  await closePool(pool)
}

function bothClients() {
  const inturn = connect({ ...api.stores, app: liveApp })
  onTestFinished(() => inturn.close())
  return [inturn, createClient({ url: api.url })]
}

test('a watch from a pruned position is refused, including one from the start', async () => {
  await say(api, 'old', ['a', 'b', 'c'])
  await prune('old', 2)
  const stomp = await openStomp(api.url)
  for (const after of [0, 1]) {
    const { status, body } = await api.get(`${eventsPath('old')}?after=${after}`)
    expect([status, body.code]).toEqual([410, 'events_pruned'])
    const { receipt } = await stomp.subscribe('/keys/old', { after: String(after) })
    expect(receipt.problem).toBe('events_pruned')
    for (const client of bothClients()) {
      await expect(client.watch('old', { after }).next()).rejects.toMatchObject(pruned)
    }
  }
  const stream = await openStream(`${api.url}${eventsPath('old')}?after=2`)
  expect(await stream.events.atLeast(1)).toMatchObject([{ id: '3' }])
})

test('a watcher that has seen everything loses nothing when all of it is pruned', async () => {
  await say(api, 'quiet', ['a', 'b'])
  await prune('quiet', 2)
  const stream = await openStream(`${api.url}${eventsPath('quiet')}?after=2`)
  await say(api, 'quiet', ['c'])
  expect(await stream.events.atLeast(1)).toMatchObject([{ id: '3' }])
})

test('watchers whose next events are pruned get a problem, and those further ahead continue', async () => {
  await say(api, 'overtaken', ['a'])
  const stream = await openStream(api.url + eventsPath('overtaken'))
  const { messages } = await (await openStomp(api.url)).subscribe('/keys/overtaken')
  const watches = bothClients().map((client) => client.watch('overtaken', { after: 0 }))
  for (const watch of watches) expect((await watch.next()).value.id).toBe(1)

  await prune('overtaken', 3, 4)
  const later = await openStream(`${api.url}${eventsPath('overtaken')}?after=3`)
  await stream.closed
  expect([stream.events.items, stream.comments.items]).toEqual([[], ['events_pruned']])
  expect(await messages.atLeast(1)).toMatchObject([{ headers: { problem: 'events_pruned' } }])
  for (const watch of watches) await expect(watch.next()).rejects.toMatchObject(pruned)
  await say(api, 'overtaken', ['b'])
  expect((await later.events.atLeast(3)).map(({ id }) => id)).toEqual(['4', '5', '6'])
})

test('a slow reader that pruning passes gets what it had read, and then the problem', async () => {
  await say(api, 'slow', Array(1_000).fill('a'))
  await say(api, 'slow', ['b', 'c'])
  const [inturn] = bothClients()
  const watch = inturn.watch('slow', { after: 0 })
  let { id: last } = (await watch.next()).value
  await prune('slow', 1_001)
  const reading = (async () => {
    for await (const { id } of watch) expect(id).toBe(++last)
  })()
  await expect(reading).rejects.toMatchObject(pruned)
  expect(last).toBe(1_000)
})
