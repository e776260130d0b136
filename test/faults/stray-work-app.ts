import { setTimeout as sleep } from 'node:timers/promises'
import { sql } from 'drizzle-orm'
import { defineApp, effect, mutation } from 'inturn'
import { z } from 'zod'

const common = { input: z.any(), key: () => 'k', maxAttempts: 1 }

// Handlers that start work and do not await it.
export default defineApp({
  mutations: {
    forEach: mutation({
      ...common,
      async run({ afterMs }, { tx }) {
        ;[1, 2, 3].forEach(async (item) => {
          if (afterMs) await sleep(afterMs)
          await tx.execute(sql`select ${item}::int`)
          await tx.execute(sql`create table ${sql.identifier(`item${item}`)} ()`)
        })
      },
    }),
    rejectsMeanwhile: mutation({
      ...common,
      async run(_, { tx }) {
        await tx.execute(sql`create table item0 ()`)
        void Promise.reject(new Error('Nobody awaits this.'))
        await sleep(10_000)
      },
    }),
    emitsLate: effect({
      ...common,
      run: (_, { emit }) => void sleep(50).then(() => emit('late')),
    }),
    emitsInTimer: mutation({ ...common, run: (_, { emit }) => void setTimeout(emit, 50, 'late') }),
    fine: mutation({ ...common, run: () => 'fine' }),
  },
})

process.on('SIGUSR2', () => void Promise.reject(new RangeError('No handler left this.')))
