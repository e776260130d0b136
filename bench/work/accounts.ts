import { integer, pgTable } from 'drizzle-orm/pg-core'
import type { Sql } from 'postgres'
import { merchant, openingBalance } from './job.ts'

export const accounts = pgTable('accounts', {
  id: integer().primaryKey(),
  balance: integer().notNull(),
})

export async function resetAccounts(sql: Sql): Promise<void> {
  await sql.unsafe(`
    create table if not exists accounts (id integer primary key, balance integer not null)
      with (fillfactor = 70);
    truncate accounts;
    insert into accounts select id, ${openingBalance} from generate_series(0, ${merchant}) id;
    analyze accounts`)
}
