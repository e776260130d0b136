import { readLines } from '@inturn/db'
import { expect, test } from 'vitest'
import { on, rig, write } from '../rig.fixture.ts'

const range = (length) => Array.from({ length }, (_, n) => n)
const note = on(({ text }, { tx }) => write(tx, text).then(() => {}))
/** Each job shares all but one of its 128 keys with the next. */
const wideJob = (n) => ['note', { key: range(128).map((k) => `${n + k}`), text: `${n}` }]

test('a read gives each job once, and follows no more keys than it may', async () => {
  const { queue, db } = await rig({ note })
  await queue(...range(20).map(wideJob))
  const limits = { maxDepth: 20, maxDepthWithOtherKeys: 20, maxOtherKeys: 256, maxBytes: 1e6 }
  const { rows } = await readLines(db, { keys: ['50', '51'], depths: { note: 20 }, ...limits })
  expect(rows.sort((a, b) => a.seq - b.seq).map(({ keys }) => keys.length)).toEqual([
    128,
    128,
    ...Array(18).fill(2),
  ])
})

test('a backlog of jobs with many overlapping keys drains in order', async () => {
  const { queue, work, notes, logs } = await rig({ note })
  const outcomes = await queue(...range(40).map(wideJob))
  await Promise.all([work(), work()])
  await outcomes()
  expect(await notes()).toEqual(range(40).map(String))
  expect(logs.filter(({ level }) => level >= 40)).toEqual([])
})

test('a job is found behind more keys of paused jobs than one read follows', async () => {
  const { queue, work, db, inturn, options } = await rig({ note })
  const apart = (n) => ['note', { key: range(128).map((k) => `${n} ${k}`), text: `${n}` }]
  await db`insert into inturn.pauses (key) select n || ' 127' from generate_series(0, 11) n`
  await queue(...range(12).map(apart))
  const last = await inturn.submit(...apart(12))
  // In another namespace the worker gets no turn, so only its sweeper can find the job.
  await work({ namespace: `${options.namespace}-other` })
  expect(await last.outcome()).toMatchObject({ status: 'committed' })
})
