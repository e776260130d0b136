import { createLocks, LockTimeoutError } from '@inturn/locks'
import { applyDecorators, Injectable, Scope, SetMetadata } from '@nestjs/common'
import { Reflector } from '@nestjs/core'
import { afterAll, beforeAll, expect, test } from 'vitest'
import { z } from 'zod'
import { freshStores, start } from './application.fixture.ts'
import { INTURN, InturnModule, Locked, Mutation } from './index.ts'

let stores: Awaited<ReturnType<typeof freshStores>>
let locks: ReturnType<typeof createLocks>

beforeAll(async () => {
  stores = await freshStores()
  locks = createLocks({ redis: stores.redis, namespace: stores.namespace })
})
afterAll(() => locks.close())

async function isHeld(key: string): Promise<boolean> {
  const lease = await locks.tryAcquire(key)
  await lease?.release()
  return lease === null
}

test('calls exclude each other across applications, whatever the scope of the provider', async () => {
  let total = 0
  @Injectable()
  class Counter {
    prefix = 'counter'
    @Locked(function (this: Counter, id: string) {
      return `${this.prefix}:${id}`
    })
    async add(id: string) {
      const read = total
      expect(await isHeld(`counter:${id}`)).toBe(true)
      total = read + 1
    }
  }
  const providers = [
    Counter,
    { provide: Counter, useClass: Counter, scope: Scope.REQUEST },
    { provide: Counter, useFactory: () => new Counter() },
  ]
  // Locks need no database, so this one does not exist.
  const options = { ...stores, database: `${stores.database}_missing` }
  const counters = await Promise.all(
    providers.map(async (provider) => {
      const imports = [InturnModule.forRoot(options)]
      return await (await start({ imports, providers: [provider] })).resolve(Counter)
    }),
  )
  await Promise.all([...counters, ...counters].map((counter) => counter.add('a')))
  expect(total).toBe(6)
  await expect(new Counter().add('a')).rejects.toThrow('Nest must create it')
})

test('the options reach the lock, and wrong ones throw at once', async () => {
  class Report {
    @Locked('report', { waitMs: 0 })
    async write() {}
  }
  const application = await start({ imports: [InturnModule.forRoot(stores)], providers: [Report] })
  await using _lease = await locks.acquire('report')
  await expect(application.get(Report).write()).rejects.toThrow(LockTimeoutError)
  expect(() => Locked('report', { wait: 0 })).toThrow('@Locked has no option "wait"')
})

test("the order of decorators does not matter, and a handler does not wait for its job's key", async () => {
  const handles = Mutation({ input: z.object({}), key: () => 'own' })
  const locked = Locked(['own', 'other'], { waitMs: 1_000 })
  const tagged = SetMetadata('tag', 'kept')
  class Orders {
    @handles
    @locked
    @tagged
    first() {
      return isHeld('other')
    }
    @tagged
    @locked
    @handles
    second() {
      return isHeld('other')
    }
    @applyDecorators(tagged, locked, handles)
    third() {
      return isHeld('other')
    }
  }
  const application = await start({ imports: [InturnModule.forRoot(stores)], providers: [Orders] })
  for (const name of ['first', 'second', 'third']) {
    expect(await application.get(INTURN).call(name, {})).toMatchObject({ result: true })
    expect(new Reflector().get('tag', application.get(Orders)[name])).toBe('kept')
  }
})
