import { checkout, startInturn } from '@inturn/test-support/command'
import { shareSystem } from '@inturn/test-support/system'
import { expect, test } from 'vitest'
import { patiently } from './lines.ts'

const app = 'test/apps/emitting/app.ts'
const system = shareSystem({ app, apis: 1, workers: 1 })

const announce = (label: number) =>
  system.post(
    '/mutations/announce',
    { key: 'a', label, end: 'commit' },
    { headers: { 'idempotency-key': `label-${label}`, prefer: 'wait=30' } },
  )

test('a forget that is killed part-way holds up no job, and the next one finishes its work', async () => {
  const { sql, stores } = system
  const forget = () =>
    startInturn(['forget', '--key', 'a', '--json'], { cwd: checkout, env: stores.env })
  const first = await announce(1)
  await announce(2)
  // Jobs are blanked before events, so this stops it between the two.
  await sql.unsafe(`
    create function stall() returns trigger language plpgsql as 'begin perform pg_sleep(60); return new; end';
    create trigger stall before update on inturn.events for each row execute function stall()`)
  const stalled = () =>
    sql`select pid from pg_stat_activity where datname = current_database() and wait_event = 'PgSleep'`

  const killed = forget()
  await expect.poll(stalled, patiently).toHaveLength(1)
  killed.signal('SIGKILL')
  expect((await announce(3)).body.status).toBe('committed')
  await sql`select pg_terminate_backend(pid) from (${stalled()}) stalled`
  await sql`drop trigger stall on inturn.events`

  expect(JSON.parse((await forget().ended).stdout)).toMatchObject({ jobs: 1, events: 6 })
  expect((await announce(1)).body).toMatchObject({ id: first.body.id, status: 'committed' })
  expect(await sql`select from inturn.jobs where input is not null`).toHaveLength(0)
  await announce(4)
  const events =
    await sql`select id::int, data::text = 'null' as blank from inturn.events order by id`
  expect(events).toEqual([1, 2, 3, 4, 5, 6, 7, 8].map((id) => ({ id, blank: id <= 6 })))
})
