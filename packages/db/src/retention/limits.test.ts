import { randomUUID } from 'node:crypto'
import { expect, onTestFinished, test } from 'vitest'
import { fenceOf, hourMs, retentionDatabase } from './database.fixture.ts'
import { pruneNextKeys } from './prune.ts'

test('a step names no more idle keys than a socket holds, and the next steps name the rest', async () => {
  const { sql } = await retentionDatabase()
  await sql`
    insert into inturn.keys (key, fence)
    select lpad(n::text, 500, '0'), ${fenceOf(2)} from generate_series(1, 300) n`
  const named = new Set()
  for (let more = true; more; ) {
    const step = await pruneNextKeys(sql, hourMs, 2_000)
    expect(JSON.stringify(step.idle).length).toBeLessThan(40_000)
    for (const key of step.idle) named.add(key)
    more = step.more
  }
  expect(named.size).toBe(300)
})

test('the documented grants let a role claim keys, read the fence floor and prune', async () => {
  const { sql, claim, prune, column } = await retentionDatabase()
  const role = sql(`role_${randomUUID().slice(0, 8)}`)
  await sql`create role ${role}`
  onTestFinished(async () => {
    await sql`drop owned by ${role}`
    await sql`drop role ${role}`
  })
  const asRole = (work) =>
    sql.begin(async (tx) => {
      await tx`set local role ${role}`
      return await work(tx)
    })
  const [floor, stale] = [fenceOf(3), fenceOf(4)]
  await claim(['k'], floor)
  await prune()

  await sql`grant usage on schema inturn to ${role}`
  await sql`grant select, insert, update on inturn.keys to ${role}`
  expect(await asRole((tx) => claim(['k'], stale, tx))).toBe(floor)

  await claim(['k'], fenceOf(2))
  await sql`grant all on all tables in schema inturn to ${role}`
  await sql`grant all on all sequences in schema inturn to ${role}`
  await asRole((tx) => tx`select inturn.prune_keys('1 hour', '{k}')`)
  expect(await column('keys', 'key')).toEqual([])
})
