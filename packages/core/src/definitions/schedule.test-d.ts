import { test } from 'vitest'
import { z } from 'zod'
import { connect, defineApp, mutation } from '../index.ts'

const accrue = mutation({ input: z.object({ id: z.string() }), key: ({ id }) => id, run() {} })
const mutations = { accrue }
const cron = '0 0 * * *'

test("a schedule's mutation, input and timing are checked", () => {
  const app = defineApp({
    mutations,
    schedules: { a: { mutation: 'accrue', input: { id: 'a' }, cron } },
  })
  // @ts-expect-error: the app has no such mutation
  defineApp({ mutations, schedules: { a: { mutation: 'other', input: { id: 'a' }, cron } } })
  // @ts-expect-error: the id is a string
  defineApp({ mutations, schedules: { a: { mutation: 'accrue', input: { id: 1 }, cron } } })

  const inturn = connect({ app, database: '', redis: '' })
  void inturn.schedule('a', 'accrue', { id: 'a' }, { cron })
  // @ts-expect-error: a schedule has one timing
  void inturn.schedule('a', 'accrue', { id: 'a' }, { cron, everyMs: 1_000 })

  mutation({
    input: z.null(),
    key: () => 'a',
    run(_, { schedule }) {
      schedule('a', accrue, { id: 'a' }, { everyMs: 1_000 })
      // @ts-expect-error: the id is a string
      schedule('a', accrue, { id: 1 }, { everyMs: 1_000 })
    },
  })
})
