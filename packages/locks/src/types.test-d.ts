import { expectTypeOf, test } from 'vitest'
import type { Lease, Locks, SharedLease } from './index.ts'

declare const locks: Locks

test('only an exclusive lease has a fence', async () => {
  expectTypeOf(await locks.acquire('a', { waitMs: 1 })).toEqualTypeOf<Lease>()
  expectTypeOf(await locks.acquire('a', { mode: 'shared' })).toEqualTypeOf<SharedLease>()
  expectTypeOf(await locks.tryAcquire('a', { permits: 2 })).toEqualTypeOf<SharedLease | null>()
  expectTypeOf(await locks.withLock('a', ({ fence }) => fence)).toEqualTypeOf<number>()
  // @ts-expect-error
  await locks.withLock('a', ({ fence }) => fence, { mode: 'shared' })
})

test('the decorator takes async methods whose arguments suit its key function', () => {
  class Rooms {
    @locks.locked((id: string) => `room:${id}`)
    async rename(_id: string, name: string) {
      return name
    }

    @locks.locked('rooms')
    async count(_floor: number) {}

    // @ts-expect-error
    @locks.locked((id: number) => `room:${id}`)
    async close(_id: string) {}

    // @ts-expect-error
    @locks.locked('rooms')
    size() {}
  }
  expectTypeOf(new Rooms().rename).returns.resolves.toBeString()
})
