import { jsonFile } from './json-file.ts'

const tag = '0000_wallets'

// This date is deliberately in the past. drizzle's own migrator skips any migration that is older
// than the last one applied, and the project may still have migrations of its own to apply.
const when = Date.UTC(2020, 0, 1)

const journal = {
  version: '7',
  dialect: 'postgresql',
  entries: [{ idx: 0, version: '7', when, tag, breakpoints: true }],
}

const snapshot = {
  id: '6f1d3c0a-52b7-4e89-9a41-7c2e8b5d0f13',
  prevId: '00000000-0000-0000-0000-000000000000',
  version: '7',
  dialect: 'postgresql',
  tables: {
    'public.wallets': {
      name: 'wallets',
      schema: '',
      columns: {
        id: { name: 'id', type: 'text', primaryKey: true, notNull: true },
        cents: { name: 'cents', type: 'integer', primaryKey: false, notNull: true },
      },
      indexes: {},
      foreignKeys: {},
      compositePrimaryKeys: {},
      uniqueConstraints: {},
    },
  },
  enums: {},
  schemas: {},
  _meta: { columns: {}, schemas: {}, tables: {} },
}

/**
 * The starter's first migration as drizzle-kit would write it, so that drizzle-kit can add more.
 */
export const starterMigration: Record<string, string> = {
  [`drizzle/${tag}.sql`]:
    'CREATE TABLE "wallets" (\n\t"id" text PRIMARY KEY NOT NULL,\n\t"cents" integer NOT NULL\n);\n',
  'drizzle/meta/0000_snapshot.json': jsonFile(snapshot),
  'drizzle/meta/_journal.json': jsonFile(journal),
}
