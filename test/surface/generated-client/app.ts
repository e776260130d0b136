import { integer, pgTable } from 'drizzle-orm/pg-core'
import { defineApp, mutation, reject, resource } from 'inturn'
import { z } from 'zod'

const category = z
  .object({
    name: z.string(),
    get children() {
      return z.array(category)
    },
  })
  .meta({ id: 'Category' })
const money = z.object({ cents: z.int().positive() }).meta({ id: 'money/in €' })
const wallets = pgTable('wallets', { id: integer().primaryKey(), cents: integer().notNull() })
const wallet = resource({ name: 'wallet', table: wallets, create: () => ({ cents: 100 }) })

/** An app with the schemas and names that generators find hard. */
export default defineApp({
  mutations: {
    withdraw: wallet.mutation({
      input: z.object({ id: z.int32().min(1), amount: money }),
      output: z.object({ balance: z.int(), at: z.date(), serial: z.bigint() }),
      rejects: {
        insufficient_funds: z.object({ available: z.int() }),
        'not allowed/today': z.undefined(),
        output: money,
      },
      refusals: { solvent: 'overdrawn' },
      on: ({ id }) => id,
      apply(row, { amount }) {
        if (amount.cents === 13) return reject('not allowed/today')
        if (amount.cents > row.cents) return reject('insufficient_funds', { available: row.cents })
        row.cents -= amount.cents
        return { balance: row.cents, at: new Date(0), serial: 2n ** 64n }
      },
    }),
    'catalog.v2-save_': mutation({
      input: category,
      output: z.object({ saved: category, by: z.string() }),
      key: () => 'catalog',
      run: (saved, { job }) => ({ saved, by: job.caller.id }),
    }),
    Job: mutation({
      input: z.object({ email: z.email(), on: z.iso.date(), share: z.number().gt(0).lt(1) }),
      output: z.undefined(),
      rejects: {},
      key: () => 'job',
      run() {},
    }),
  },
  authenticate: (headers) => (headers['x-api-key'] === 'secret' ? { id: 'ada' } : undefined),
  securityScheme: { type: 'apiKey', in: 'header', name: 'X-API-Key' },
})
