import { integer, pgTable } from 'drizzle-orm/pg-core'
import type { Sql } from 'postgres'
import { merchant, openingBalance } from './job.ts'

export const accounts = pgTable('accounts', {
  id: integer().primaryKey(),
  balance: integer().notNull(),
})

/** By account. */
export type Balances = Map<number, number>

export async function readBalances(sql: Sql): Promise<Balances> {
  const rows = await sql<{ id: number; balance: number }[]>`select id, balance from accounts`
  return new Map(rows.map(({ id, balance }) => [id, balance]))
}

export async function resetAccounts(sql: Sql, hasCheck: boolean): Promise<void> {
  await sql.unsafe(`
    create table if not exists accounts (id integer primary key, balance integer not null)
      with (fillfactor = 70);
    truncate accounts;
    alter table accounts drop constraint if exists not_overdrawn;
    ${hasCheck ? 'alter table accounts add constraint not_overdrawn check (balance >= 0);' : ''}
    insert into accounts select id, ${openingBalance} from generate_series(0, ${merchant}) id;
    analyze accounts`)
}
