import { starterMigration } from './starter-migration.ts'

export interface StarterShape {
  /** The path from the project's root, with a trailing slash. It is empty for the root itself. */
  folder: string
  /** A CommonJS project gets `mts`, because inturn is an ES module. */
  extension: 'ts' | 'mts'
  runner: 'node:test' | 'vitest'
}

/** Returns the files of the starter app, by their path in its folder. The app module comes last. */
export function starterFiles({ folder, extension, runner }: StarterShape): Record<string, string> {
  const js = extension.replace('ts', 'js')
  // In a project that may have its own migrations, the starter records its migrations in a separate
  // table. In a shared one, drizzle would skip them for being older.
  const table = "table: 'inturn_app_migrations'"
  const migrations = folder ? `{ folder: './drizzle', ${table} }` : "'./drizzle'"
  return {
    ...starterMigration,
    'drizzle.config.ts': unindent(`
      import { defineConfig } from 'drizzle-kit'

      export default defineConfig({
        dialect: 'postgresql',
        schema: './${folder}tables.${extension}',
        out: './${folder}drizzle',${folder && `\n        migrations: { ${table} },`}
      })
    `),
    [`tables.${extension}`]: unindent(`
      import { integer, pgTable, text } from 'drizzle-orm/pg-core'

      // After a change here, drizzle-kit generates the migration, and the next start applies it.
      export const wallets = pgTable('wallets', {
        id: text().primaryKey(),
        cents: integer().notNull(),
      })
    `),
    [`app.test.${extension}`]: unindent(`
      import assert from 'node:assert/strict'
      import { test } from '${runner}'
      import { startTestApp } from 'inturn/testing'
      import app from './app.${js}'
      import { wallets } from './tables.${js}'

      // The first run on a machine may have to install Postgres and Redis.
      test('twenty withdrawals at once cannot overdraw a wallet', { timeout: 300_000 }, async () => {
        await using inturn = await startTestApp({ app })
        await inturn.call('deposit', { walletId: 'ada', cents: 550 })

        const jobs = await Promise.all(
          Array.from({ length: 20 }, () => inturn.call('withdraw', { walletId: 'ada', cents: 100 })),
        )

        assert.equal(jobs.filter((job) => job.status === 'committed').length, 5)
        assert.equal(jobs.filter((job) => job.status === 'rejected').length, 15)
        const [wallet] = await inturn.db.select().from(wallets)
        assert.equal(wallet?.cents, 50)
      })
    `),
    [`app.${extension}`]: unindent(`
      import { eq } from 'drizzle-orm'
      import { defineApp, mutation, reject } from 'inturn'
      import { z } from 'zod'
      import { wallets } from './tables.${js}'

      const maxCents = 1_000_000_000
      const input = z.object({ walletId: z.string().min(1).max(64), cents: z.int().positive() })

      // Jobs that share a key run one at a time, so these read, check and write with no lock.

      const deposit = mutation({
        input,
        key: ({ walletId }) => \`wallet:\${walletId}\`,
        async run({ walletId, cents }, { tx }) {
          const [wallet] = await tx.select().from(wallets).where(eq(wallets.id, walletId))
          const balance = (wallet?.cents ?? 0) + cents
          if (balance > maxCents) return reject('wallet_full')
          await tx
            .insert(wallets)
            .values({ id: walletId, cents: balance })
            .onConflictDoUpdate({ target: wallets.id, set: { cents: balance } })
          return { balance }
        },
      })

      const withdraw = mutation({
        input,
        key: ({ walletId }) => \`wallet:\${walletId}\`,
        async run({ walletId, cents }, { tx }) {
          const [wallet] = await tx.select().from(wallets).where(eq(wallets.id, walletId))
          const available = wallet?.cents ?? 0
          if (available < cents) return reject('insufficient_funds', { available })
          const balance = available - cents
          await tx.update(wallets).set({ cents: balance }).where(eq(wallets.id, walletId))
          return { balance }
        },
      })

      // This app has no authentication, so \`inturn api\` serves it only on loopback. To deploy, add
      // \`authenticate\` here and \`authorize\` above, or \`anonymous: true\` to let anyone call it.
      export default defineApp({ mutations: { deposit, withdraw }, migrations: ${migrations} })
    `),
  }
}

function unindent(text: string): string {
  return `${text.replace(/^ {6}/gm, '').trim()}\n`
}
