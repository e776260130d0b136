import { effect, reject, resource } from '@inturn/core'
import { integer, pgTable } from 'drizzle-orm/pg-core'
import { expect, test } from 'vitest'
import { z } from 'zod'
import { on, rig, write } from '../rig.fixture.ts'

const output = z.object({ user: z.object({ name: z.string() }), at: z.date().default(new Date(0)) })
const rejects = { low: z.object({ by: z.int() }), shut: z.undefined() }
const invalid = { status: 'failed', attempts: 1, error: { code: 'invalid_result' } }

async function failureOf(db, { id }) {
  const [job] = await db`select failure from inturn.jobs where id = ${id}`
  return job.failure
}

test('what is stored is what the schemas give, and anything else fails and commits nothing', async () => {
  const run = async ({ text, result, code, detail, thrown }, { tx }) => {
    await write(tx, text)
    if (thrown) throw reject(code, detail)
    return code ? reject(code, detail) : result
  }
  const { inturn, work, db, notes } = await rig({
    answer: on(run, { output, rejects, refusals: { one_note: 'taken' } }),
    slow: on(run, { output: z.any().refine(async () => true) }),
    faulty: on(run, { output: z.any().transform((result) => result.a.b) }),
  })
  await work()
  const call = (input, name = 'answer') => inturn.call(name, { key: 'k', text: 'undone', ...input })

  const kept = await call({ text: 'kept', result: { user: { name: 'a', password: 'p' } } })
  expect(kept.result).toEqual({ user: { name: 'a' }, at: '1970-01-01T00:00:00.000Z' })
  const low = await call({ code: 'low', detail: { by: 1, password: 'p' } })
  expect(low.error).toEqual({ code: 'low', detail: { by: 1 } })
  expect((await call({ code: 'shut' })).error).toEqual({ code: 'shut' })
  expect((await call({ text: 'kept' })).error).toEqual({ code: 'taken' })

  for (const [input, message, name] of [
    [
      { result: { user: { name: 1 } } },
      'The result does not fit the schema in output (user.name: ',
    ],
    [
      { code: 'low', detail: { by: 'x' } },
      'The detail does not fit the schema in rejects.low (by: ',
    ],
    [{ code: 'low', thrown: true }, 'rejects.low (detail: '],
    [{ code: 'shut', detail: 1 }, 'rejects.shut (detail: '],
    [{ code: 'toString' }, 'The refusal toString is not among the codes in rejects.'],
    [{}, 'The schema in output must not be async', 'slow'],
    [{ result: {} }, 'must not throw', 'faulty'],
  ]) {
    const job = await call(input, name)
    expect(job).toMatchObject(invalid)
    expect(await failureOf(db, job)).toContain(message)
  }
  expect(await notes()).toEqual(['kept'])
})

test('an effect whose result does not fit fails without running again', async () => {
  let runs = 0
  const { inturn, work, db } = await rig({
    charge: effect({ input: z.null(), output, backoffMs: 1, run: () => ++runs }),
  })
  await work()
  const job = await inturn.call('charge', null)
  expect([job, runs]).toMatchObject([invalid, 1])
  expect(await failureOf(db, job)).toContain('its outside work may be done')
})

test("in a resource's batch only the job at fault fails, and not_found needs no declaration", async () => {
  const table = pgTable('things', { id: integer().primaryKey(), n: integer() })
  const add = resource({ name: 'thing', table }).mutation({
    input: z.tuple([z.int(), z.int()]),
    on: ([id]) => id,
    output: z.int().max(9),
    rejects: {},
    apply: (row, [, n]) => (row.n += n),
  })
  const { db, queue, work } = await rig({ add })
  await db.unsafe(
    'create table things (id int primary key, n int); insert into things values (1, 0)',
  )
  const outcomes = await queue(['add', [1, 1]], ['add', [1, 50]], ['add', [1, 2]], ['add', [2, 1]])
  await work()
  expect((await outcomes()).map((job) => job.result ?? job.error)).toEqual([
    1,
    { code: 'invalid_result' },
    3,
    { code: 'not_found', detail: { id: '2' } },
  ])
  expect(await db`select n from things`).toEqual([{ n: 3 }])
})
