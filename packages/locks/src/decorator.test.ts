import { setImmediate as nextTurn } from 'node:timers/promises'
import { transform } from 'esbuild'
import { describe, expect, test } from 'vitest'
import { LockTimeoutError } from './index.ts'
import { testbed } from './testbed.fixture.ts'

const rooms = `
  class Rooms {
    prefix = 'room'
    guests = 0

    @locks.locked(function (id) { return this.prefix + ':' + id })
    async join(id) {
      const guests = this.guests
      await nextTurn()
      return (this.guests = guests + 1)
    }

    @locks.locked(['room:7', 'room:8'], { waitMs: 0 })
    async joinBoth() {
      return [await this.join('7'), await this.join('8')]
    }
  }
  result = new Rooms()`

describe.each([false, true])('with experimentalDecorators %s', (experimentalDecorators) => {
  async function run(source, locks) {
    const tsconfigRaw = { compilerOptions: { experimentalDecorators } }
    const { code } = await transform(source, { loader: 'ts', target: 'es2022', tsconfigRaw })
    return new Function('locks', 'nextTurn', `let result; ${code}; return result`)(locks, nextTurn)
  }

  test('calls of a locked method take turns, and re-enter from another', async () => {
    const { client, leftovers } = testbed()
    const locks = client()
    const service = await run(rooms, locks)
    expect(await Promise.all([1, 2, 3].map(() => service.join('7')))).toEqual([1, 2, 3])
    expect(await service.joinBoth()).toEqual([4, 5])
    expect(service.join.name).toBe('join')
    expect(await leftovers()).toEqual([])

    await locks.acquire('room:8')
    await expect(service.joinBoth()).rejects.toThrow(LockTimeoutError)
  })

  test('a mistake shows when the class is defined', async () => {
    const locks = testbed().client()
    const define = (member) => run(`class Rooms { ${member} }`, locks)
    await expect(define("@locks.locked('a') size = 1")).rejects.toThrow(/'size' is not one/)
    await expect(define("@locks.locked('a', { wait: 1 }) async f() {}")).rejects.toThrow(/"wait"/)
  })
})
