import { once } from 'node:events'
import { sql } from 'drizzle-orm'
import { defineApp, effect, type HandlerContext, mutation, reject } from 'inturn'
import { z } from 'zod'

export const hourMs = 3_600_000

const input = z.object({ id: z.string(), cents: z.int() })
type Input = z.infer<typeof input>
const key = ({ id }: { id: string }) => `wallet:${id}`

async function add({ id, cents }: Input, { tx, emit }: HandlerContext) {
  const [wallet] = await tx.execute(sql`
    insert into wallets values (${id}, ${cents})
    on conflict (id) do update set cents = wallets.cents + ${cents} returning cents`)
  if (Number(wallet?.cents) < 0) return reject('overdrawn', { by: -Number(wallet?.cents) })
  emit('changed', { cents }, { key: key({ id }) })
  return wallet?.cents
}

const deposit = mutation({ input, key, run: add })

/** The app that fills a dump is `old`: some of its handlers throw or hang. The other drains it. */
export function walletApp(age: 'old' | 'mended') {
  const isOld = age === 'old'
  const fragile = {
    input,
    key,
    run(given: Input, context: HandlerContext) {
      if (isOld) throw new Error('The ledger is closed.')
      return add(given, context)
    },
  }
  const inEuros = z.object({ id: z.string(), euros: z.int() })
  const toCents = ({ id, euros }: z.infer<typeof inEuros>) => ({ id, cents: euros * 100 })

  const mutations = {
    deposit,
    tip: mutation({ input, key, run: add, dedupeWindowMs: 24 * hourMs }),
    payout: mutation({ input, key, run: add, dedupeScope: 'caller', dedupeBy: ({ id }) => id }),
    fail: mutation({ ...fragile, maxAttempts: 1 }),
    backOff: mutation({ ...fragile, backoffMs: hourMs }),
    halt: mutation({ ...fragile, maxAttempts: 1, onFailure: 'pause' }),
    move: mutation({
      input: input.extend({ to: z.string() }),
      key: ({ id, to }) => [key({ id }), key({ id: to })],
      run: async ({ id, to, cents }, context) => [
        await add({ id, cents: -cents }, context),
        await add({ id: to, cents }, context),
      ],
    }),
    topUp: isOld
      ? mutation({ input: inEuros, key, run: (given, context) => add(toCents(given), context) })
      : mutation({
          input,
          key,
          run: add,
          version: 2,
          upgrade: (old) => toCents(inEuros.parse(old)),
        }),
    charge: effect({
      input,
      key,
      async run(given, { signal, submit, job }) {
        if (isOld) await once(signal, 'abort')
        submit(deposit, given)
        return job.caller
      },
    }),
  }
  return defineApp({ mutations, migrations: './drizzle' })
}
