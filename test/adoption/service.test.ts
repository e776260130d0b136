import { cp, readdir, symlink } from 'node:fs/promises'
import { join } from 'node:path'
import { checkout, startCommand } from '@inturn/test-support/command'
import {
  freshDatabase,
  freshFolder,
  freshNamespace,
  testRedisUrl,
} from '@inturn/test-support/stores'
import { writeFiles } from '@inturn/test-support/user-project'
import { drizzle } from 'drizzle-orm/postgres-js'
import { migrate as migrateAsDrizzleKit } from 'drizzle-orm/postgres-js/migrator'
import { migrate } from 'inturn'
import { startTestApp } from 'inturn/testing'
import { startWorker } from 'inturn/worker'
import { expect, onTestFinished, test } from 'vitest'
import app from './service/app.ts'
import { shopClient, withdraw } from './service/page.ts'
import * as schema from './service/schema.ts'
import { createShop } from './service/server.ts'

const service = join(import.meta.dirname, 'service')
// The first whole number that a double cannot hold.
const amount = 2n ** 53n + 1n

async function seed(db) {
  await db.insert(schema.users).values([{ id: 1 }, { id: 2 }])
  await db.insert(schema.sessions).values([
    { token: 'one', userId: 1 },
    { token: 'two', userId: 2 },
  ])
  await db.insert(schema.accounts).values({ id: 1, ownerId: 1, balanceMinor: 5n * amount })
}

test('a service keeps its login, errors, migrations and every digit, by either way in', async () => {
  const stores = {
    database: await freshDatabase(),
    redis: testRedisUrl(),
    namespace: freshNamespace(),
  }
  const db = drizzle(stores.database, { schema, casing: 'snake_case' })
  onTestFinished(() => db.$client.end())
  await migrateAsDrizzleKit(db, { migrationsFolder: join(service, 'drizzle') })
  await seed(db)
  await migrate({ app, database: stores.database })
  const worker = await startWorker({ app, ...stores })
  onTestFinished(() => worker.close())
  const shop = await createShop(db, stores)
  onTestFinished(() => shop.close())
  const client = shopClient(`${await shop.listen({ host: '127.0.0.1', port: 0 })}/v1`, 'sid=one')
  const post = (url, cookie, sum: unknown = String(amount)) =>
    shop.inject({ method: 'POST', url, headers: { cookie }, body: { accountId: 1, amount: sum } })

  for (const url of ['/withdraw', '/v1/mutations/withdraw']) {
    const refused = [post(url, 'sid=none'), post(url, 'sid=two'), post(url, 'sid=one', true)]
    expect((await Promise.all(refused)).map((reply) => reply.statusCode)).toEqual([401, 403, 400])
  }

  const wins = await Promise.all(
    Array.from({ length: 8 }, async (_, n) =>
      n % 2
        ? (await withdraw(client, amount)).status === 'committed'
        : (await post('/withdraw', 'sid=one')).statusCode === 200,
    ),
  )
  expect(wins.filter(Boolean)).toHaveLength(5)
  expect(await client.call('deposit', { accountId: 1, amount })).toMatchObject({
    result: { balanceMinor: String(amount) },
  })
  expect(await db.query.accounts.findFirst()).toMatchObject({ balanceMinor: amount })

  const balances = []
  for await (const { data } of client.watch('account:1', { after: 0 })) {
    if (balances.push(data.balance) === 5) break
  }
  expect(balances).toEqual([4n, 3n, 2n, 1n, 0n].map((left) => String(left * amount)))
})

test("under inturn/testing, the login reads the test app's database", async () => {
  await using shop = await startTestApp({
    app,
    postgres: await freshDatabase(),
    redis: testRedisUrl(),
  })
  await seed(shop.db)
  expect(await withdraw(shopClient(await shop.listen(), 'sid=one'), amount)).toMatchObject({
    result: { balance: String(4n * amount) },
  })
})

test('the service compiles, declarations included', async () => {
  const cwd = await freshFolder()
  await cp(service, cwd, { recursive: true })
  // A copy, since the compiler can name any type of a package that is only linked.
  for (const name of ['package.json', 'dist']) {
    await cp(join(checkout, name), join(cwd, 'node_modules/inturn', name), {
      recursive: true,
      filter: (path) => !/\.(js|map)$/.test(path),
    })
  }
  for (const name of await readdir(join(checkout, 'node_modules'))) {
    await symlink(join(checkout, 'node_modules', name), join(cwd, 'node_modules', name))
  }
  const compilerOptions = {
    strict: true,
    declaration: true,
    module: 'NodeNext',
    types: ['node'],
    allowImportingTsExtensions: true,
    skipLibCheck: true,
    noEmit: true,
  }
  await writeFiles(cwd, {
    'package.json': '{ "type": "module" }',
    'tsconfig.json': JSON.stringify({ compilerOptions }),
  })
  const { code, stdout } = await startCommand('node_modules/.bin/tsc', [], { cwd }).ended
  expect({ code, errors: stdout }).toEqual({ code: 0, errors: '' })
})
