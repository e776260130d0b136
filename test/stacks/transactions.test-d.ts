import type { NodePgDatabase } from 'drizzle-orm/node-postgres'
import type { SubmitOptions } from 'inturn'
import type { Knex } from 'knex'
import type { Transaction } from 'kysely'
import type { PoolClient } from 'pg'
import type { EntityManager, QueryRunner } from 'typeorm'
import { expectTypeOf, test } from 'vitest'

type Tx = SubmitOptions['tx']

test("a submit takes each library's transaction", () => {
  expectTypeOf<PoolClient>().toExtend<Tx>()
  expectTypeOf<Transaction<{ wallets: { id: string } }>>().toExtend<Tx>()
  expectTypeOf<Knex.Transaction>().toExtend<Tx>()
  expectTypeOf<EntityManager>().toExtend<Tx>()
  expectTypeOf<QueryRunner>().toExtend<Tx>()
  expectTypeOf<NodePgDatabase>().not.toExtend<Tx>()
})
