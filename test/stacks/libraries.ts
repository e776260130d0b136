// The same repository, written with each library in that library's usual way.

import { pathToFileURL } from 'node:url'
import { eq } from 'drizzle-orm'
import * as columns from 'drizzle-orm/pg-core'
import { joinedDriver, joinPrisma } from 'inturn/pg'
import type { OpenStack, Repository } from './stack.ts'

const pg: OpenStack = (pool) => {
  const on = (db, depth: number): Repository => ({
    handle: db,
    open: (id, balance) => db.query('insert into wallets values ($1, $2)', [id, balance]),
    balanceOf: async (id) =>
      (await db.query('select balance from wallets where id = $1', [id])).rows[0]?.balance,
    setBalance: async (id, balance) =>
      (await db.query('update wallets set balance = $2 where id = $1', [id, balance])).rowCount,
    addSample: (sample) =>
      db.query(
        'insert into samples values ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12)',
        Object.values(sample),
      ),
    readSample: async (id) => (await db.query('select * from samples where id = $1', [id])).rows[0],
    async transaction(work) {
      const client = depth ? db : await pool.connect()
      try {
        await client.query(depth ? `SAVEPOINT s${depth}` : 'BEGIN')
        const result = await work(on(client, depth + 1))
        await client.query(depth ? `RELEASE s${depth}` : 'COMMIT')
        return result
      } catch (error) {
        await client.query(depth ? `ROLLBACK TO s${depth}` : 'ROLLBACK')
        throw error
      } finally {
        if (!depth) client.release()
      }
    },
  })
  return on(pool, 0)
}

const drizzle: OpenStack = async (pool) => {
  const { drizzle } = await import('drizzle-orm/node-postgres')
  const wallets = columns.pgTable('wallets', { id: columns.text(), balance: columns.integer() })
  const samples = columns.pgTable('samples', {
    id: columns.text(),
    at: columns.timestamp({ withTimezone: true }),
    local: columns.timestamp(),
    day: columns.date({ mode: 'date' }),
    doc: columns.jsonb(),
    big: columns.bigint({ mode: 'bigint' }),
    price: columns.numeric(),
    tags: columns.text().array(),
    counts: columns.integer().array(),
    bytes: columns.customType({ dataType: () => 'bytea' })(),
    flag: columns.boolean(),
    ratio: columns.doublePrecision(),
  })
  const on = (db): Repository => ({
    handle: db,
    open: (id, balance) => db.insert(wallets).values({ id, balance }),
    balanceOf: async (id) =>
      (await db.select().from(wallets).where(eq(wallets.id, id)))[0]?.balance,
    setBalance: async (id, balance) =>
      (await db.update(wallets).set({ balance }).where(eq(wallets.id, id))).rowCount,
    addSample: (sample) => db.insert(samples).values(sample),
    readSample: async (id) => (await db.select().from(samples).where(eq(samples.id, id)))[0],
    transaction: (work) => db.transaction((tx) => work(on(tx))),
  })
  return on(drizzle(pool))
}

const kysely: OpenStack = async (pool) => {
  const { Kysely, PostgresDialect } = await import('kysely')
  const on = (db): Repository => ({
    handle: db,
    open: (id, balance) => db.insertInto('wallets').values({ id, balance }).execute(),
    balanceOf: async (id) =>
      (await db.selectFrom('wallets').selectAll().where('id', '=', id).executeTakeFirst())?.balance,
    async setBalance(id, balance) {
      const update = db.updateTable('wallets').set({ balance }).where('id', '=', id)
      return Number((await update.executeTakeFirst()).numUpdatedRows)
    },
    addSample: (sample) => db.insertInto('samples').values(sample).execute(),
    readSample: (id) =>
      db.selectFrom('samples').selectAll().where('id', '=', id).executeTakeFirst(),
    async transaction(work) {
      const isNested = db.isTransaction
      const trx = await (isNested ? db.savepoint('inner') : db.startTransaction()).execute()
      try {
        const result = await work(on(trx))
        await (isNested ? trx.releaseSavepoint('inner') : trx.commit()).execute()
        return result
      } catch (error) {
        await (isNested ? trx.rollbackToSavepoint('inner') : trx.rollback()).execute()
        throw error
      }
    },
  })
  return on(new Kysely({ dialect: new PostgresDialect({ pool }) }))
}

const knex: OpenStack = async (pool) => {
  const { default: knex } = await import('knex')
  const on = (db): Repository => ({
    handle: db,
    open: (id, balance) => db('wallets').insert({ id, balance }),
    balanceOf: async (id) => (await db('wallets').where({ id }).first())?.balance,
    setBalance: (id, balance) => db('wallets').where({ id }).update({ balance }),
    addSample: (sample) => db('samples').insert(sample),
    readSample: (id) => db('samples').where({ id }).first(),
    transaction: (work) => db.transaction((trx) => work(on(trx))),
  })
  return on(knex({ client: 'pg', connectionPool: pool }))
}

const typeorm: OpenStack = async (pool) => {
  const { DataSource, EntitySchema } = await import('typeorm')
  const id = { type: 'text', primary: true } as const
  const wallets = new EntitySchema({ name: 'wallets', columns: { id, balance: { type: 'int' } } })
  const samples = new EntitySchema({
    name: 'samples',
    columns: {
      id,
      at: { type: 'timestamptz' },
      local: { type: 'timestamp' },
      day: { type: 'date' },
      doc: { type: 'jsonb' },
      big: { type: 'bigint' },
      price: { type: 'numeric' },
      tags: { type: 'text', array: true },
      counts: { type: 'int', array: true },
      bytes: { type: 'bytea' },
      flag: { type: 'boolean' },
      ratio: { type: 'float8' },
    },
  })
  const source = new DataSource({
    type: 'postgres',
    url: pool.options.connectionString,
    driver: joinedDriver,
    entities: [wallets, samples],
    extra: { allowExitOnIdle: true },
  })
  const on = (manager): Repository => ({
    handle: manager,
    open: (id, balance) => manager.insert(wallets, { id, balance }),
    balanceOf: async (id) => (await manager.findOneBy(wallets, { id }))?.balance,
    setBalance: async (id, balance) =>
      (await manager.update(wallets, { id }, { balance })).affected,
    addSample: (sample) => manager.save(samples, sample),
    readSample: (id) => manager.findOneBy(samples, { id }),
    transaction: (work) => manager.transaction((inner) => work(on(inner))),
  })
  return on((await source.initialize()).manager)
}

/** `PRISMA_CLIENT` is the path of the client that prisma.test.ts has generated. */
export async function newPrismaClient(pool) {
  const { PrismaPg } = await import('@prisma/adapter-pg')
  const { PrismaClient } = await import(pathToFileURL(process.env.PRISMA_CLIENT as string).href)
  return new PrismaClient({ adapter: new PrismaPg(pool) })
}

const prisma: OpenStack = async (pool) => {
  const on = (db): Repository => ({
    handle: db,
    open: (id, balance) => db.wallet.create({ data: { id, balance } }),
    balanceOf: async (id) => (await db.wallet.findUnique({ where: { id } }))?.balance,
    setBalance: async (id, balance) =>
      (await db.wallet.updateMany({ where: { id }, data: { balance } })).count,
    addSample: (data) => db.sample.create({ data }),
    readSample: (id) => db.sample.findUnique({ where: { id } }),
    transaction: (work) => db.$transaction((tx) => work(on(tx))),
  })
  return on(joinPrisma(await newPrismaClient(pool)))
}

export const libraries = { pg, drizzle, kysely, knex, typeorm, prisma }
