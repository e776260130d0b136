import { anonymous, Gateway, mutation, reject, resource } from '@inturn/core'
import { eq, inArray, sql } from 'drizzle-orm'
import { integer, jsonb, pgTable, text } from 'drizzle-orm/pg-core'
import fc from 'fast-check'
import { expect, onTestFinished, test } from 'vitest'
import { z } from 'zod'
import { rig } from '../../rig.fixture.ts'

const purses = pgTable('purses', { id: text().primaryKey(), coins: integer(), seen: jsonb() })
const lines = pgTable('lines', { purse: text(), tag: text(), late: text() })
const purse = resource({ name: 'purse', table: purses })
const loadedPurse = resource({
  name: 'purse',
  async load(tx, ids) {
    const rows = await tx.select().from(purses).where(inArray(purses.id, ids))
    return new Map(rows.map((row) => [row.id, row]))
  },
  save: (tx, changed) =>
    Promise.all(
      changed.map(({ id, after }) => tx.update(purses).set(after).where(eq(purses.id, id))),
    ),
})
const policy = { maxAttempts: 2, backoffMs: 0 }

const moving = (refusals, source = purse) =>
  source.mutation({
    ...policy,
    refusals,
    input: z.any(),
    on: ({ from, to }) => [from, to],
    apply([from, to], { coins, end, tag, late }, { insert, emit, job }) {
      from.coins -= coins
      to.coins += coins
      to.seen.coins.push(coins)
      insert(lines, { purse: to.id, tag: tag && to.id + tag, late: late && to.id + late })
      emit('paid', from)
      emit('got', to, { key: `purse:${to.id}` })
      if (from.coins < 0) return reject('short', from.coins)
      if (end === 'throw' || (end === 'throw once' && job.attempt === 1)) throw new Error(end)
      if (end === 'forget') reject('forgotten')
      // The row itself, which later jobs go on to change.
      return to
    },
  })

const mutations = {
  move: moving({}),
  moveLoaded: moving({}, loadedPurse),
  moveOrRefuse: moving({ one_tag: 'tag', one_late: 'late' }),
  double: mutation({
    ...policy,
    input: z.any(),
    key: ({ to }) => `purse:${to}`,
    async run({ to }, { tx, emit }) {
      const doubled = await tx
        .update(purses)
        .set({ coins: sql`coins * 2 % 97` })
        .where(eq(purses.id, to))
        .returning({ coins: purses.coins })
      emit('doubled', doubled)
      return doubled
    },
  }),
}

const mostly = (usual, ...others) => fc.constantFrom(...Array(8).fill(usual), ...others)
const name = fc.constantFrom(...'aaabbcdef?')
const job = fc.record({
  mutation: mostly('move', 'moveOrRefuse', 'double', ...Array(5).fill('moveLoaded')),
  from: name,
  to: name,
  coins: fc.integer({ min: 0, max: 12 }),
  end: mostly('return', 'throw', 'throw once', 'forget'),
  tag: mostly(undefined, 'x', 'x', 'y'),
  late: mostly(undefined, 'x'),
})

test('any batch gives the same outcomes, rows and events as its jobs one by one', async () => {
  const { options, db, work } = await rig(mutations)
  await db.unsafe(`create table purses (id text primary key, coins int, seen jsonb);
    create table lines (n serial, purse text, tag text constraint one_tag unique,
      late text constraint one_late unique deferrable initially deferred,
      xact xid8 default pg_current_xact_id())`)
  await work()
  await work()
  const gateway = new Gateway(options)
  onTestFinished(() => gateway.close())
  let worlds = 0

  /** Runs the jobs on purses of their own, and gives all that can be seen of them afterwards. */
  async function play(jobs, perSubmit) {
    const world = `w${++worlds}-`
    await db`insert into purses
      select ${world} || id, 10, '{"coins":[]}' from unnest(${[...'abcdef']}::text[]) id`
    const outcomes = []
    for (let start = 0; start < jobs.length; start += perSubmit) {
      const submissions = jobs.slice(start, start + perSubmit).map(({ mutation, ...input }) => ({
        mutation,
        input: { ...input, from: world + input.from, to: world + input.to },
      }))
      const accepted = await gateway.submitAll(submissions, { caller: anonymous, trusted: true })
      outcomes.push(...(await Promise.all(accepted.map(({ job }) => gateway.outcome(job)))))
    }
    const seen = {
      outcomes: outcomes.map(({ status, result, error, attempts }) => [
        status,
        result,
        error,
        attempts,
      ]),
      purses: await db`select * from purses where id ^@ ${world} order by id`,
      lines: await db`select purse, tag, late from lines where purse ^@ ${world} order by purse, n`,
      events: await db`
        select key, id, type, data from inturn.events where key ^@ ${`purse:${world}`} order by 1, 2`,
    }
    return JSON.parse(JSON.stringify(seen).replaceAll(world, ''))
  }

  await fc.assert(
    fc.asyncProperty(fc.array(job, { minLength: 10, maxLength: 40, size: 'max' }), async (jobs) => {
      const [together, oneByOne] = await Promise.all([play(jobs, jobs.length), play(jobs, 1)])
      expect(together).toEqual(oneByOne)
      expect(together.events).not.toEqual([])
    }),
    { seed: 20_270_104, numRuns: 15, endOnFailure: true },
  )
  const shared = await db`select from lines group by xact::text having count(*) > 1`
  expect(shared.length).toBeGreaterThan(10)
})
