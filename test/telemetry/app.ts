import { blockEventLoop } from '@inturn/test-support/block-event-loop'
import { trace } from '@opentelemetry/api'
import { sql } from 'drizzle-orm'
import { defineApp, effect, mutation, reject, resource } from 'inturn'
import { z } from 'zod'

const input = z.object({ key: z.string(), secret: z.string().default('') })
const common = { input, key: ({ key }) => key, maxAttempts: 2, backoffMs: 1 }
const quoting = (secret: string) => sql`select ${secret}::text::uuid`
const ownSpan = (name: string) => trace.getTracer('app').startSpan(name).end()

function throwSecret({ secret }): never {
  throw new Error(`It broke on ${secret}`)
}

const counter = resource({
  name: 'counter',
  load: async (_tx, ids) => new Map(ids.map((id) => [id, { count: 0 }])),
  save: async () => {},
})

const count = counter.mutation({ input, on: ({ key }) => key, apply: () => ownSpan('counting') })

const charge = effect({ ...common, run: (given, { submit }) => void submit(count, given) })

export default defineApp({
  mutations: {
    count,
    charge,
    /** Fails once, and then sets off an effect, which sets off a resource's mutation. */
    order: mutation({
      ...common,
      async run(given, { tx, job, submit }) {
        await tx.execute(sql`select 1`)
        if (job.attempt === 1) throwSecret(given)
        ownSpan('ordering')
        submit(charge, given)
      },
    }),
    echo: mutation({ ...common, run: (given) => given }),
    refuse: mutation({ ...common, run: (given) => reject('no', given) }),
    throw: mutation({ ...common, run: throwSecret }),
    pause: mutation({ ...common, onFailure: 'pause', run: throwSecret }),
    hang: mutation({ ...common, maxAttempts: 1, timeoutMs: 50, run: () => new Promise(() => {}) }),
    query: mutation({ ...common, run: ({ secret }, { tx }) => tx.execute(quoting(secret)) }),
    stray: mutation({
      ...common,
      run: (given) => void setTimeout(async () => throwSecret(given), 50),
    }),
    /** A timer throws, so the process crashes. */
    crash: mutation({ ...common, run: (given) => void setTimeout(throwSecret, 0, given) }),
    /** Outlasts its lease, which it keeps from being renewed. */
    block: mutation({
      ...common,
      run() {
        if (process.env.BLOCK_MS) {
          blockEventLoop(Number(process.env.BLOCK_MS))
        }
        delete process.env.BLOCK_MS
      },
    }),
    throwingGuard: mutation({ ...common, authorize: throwSecret, run() {} }),
    queryingGuard: mutation({
      ...common,
      authorize: async ({ secret }, { db }) => Boolean(await db.execute(quoting(secret))),
      run() {},
    }),
  },
  authenticate: ({ authorization: secret }) => (secret ? throwSecret({ secret }) : { id: 'guest' }),
})
