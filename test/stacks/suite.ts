// The tests that every library passes.

import { randomUUID } from 'node:crypto'
import { startSystem } from '@inturn/test-support/system'
import { connect, mutation, reject } from 'inturn'
import { beforeAll, expect, test } from 'vitest'
import { z } from 'zod'
import transferApp from './app.ts'
import { libraries } from './libraries.ts'
import { deferred, failedWith, inputFor, shareRig, tables } from './rig.ts'
import { type Repository, sample } from './stack.ts'

export function testLibrary(name: keyof typeof libraries) {
  const guarded = mutation({
    input: z.object({ id: z.string() }),
    key: ({ id }) => id,
    authorize: async ({ id }) => (await wallets.balanceOf(id)) === 100,
    run() {},
  })
  const rig = shareRig({ mutations: { guarded } })
  let wallets: Repository
  beforeAll(async () => {
    wallets = await libraries[name](rig.pool)
  })

  async function withdraw(id: string, amount: number, from = wallets) {
    const balance = (await from.balanceOf(id)) as number
    if (balance < amount) return reject('insufficient_funds')
    await from.setBalance(id, balance - amount)
  }

  function undone(outer: Repository, work: (inside: Repository) => Promise<unknown>) {
    const failing = outer.transaction(async (inside) => {
      await work(inside)
      throw new Error('Undo it')
    })
    return expect(failing).rejects.toThrow('Undo it')
  }

  test.for(['plain', 'grouped'])(
    'of 20 concurrent withdrawals by a %s mutation, only those that the balance covers succeed',
    async (mutation) => {
      const id = await rig.wallet(100)
      const jobs = await Promise.all(
        Array.from({ length: 20 }, () => rig.run(() => withdraw(id, 7), mutation, id)),
      )
      expect(jobs.filter(({ status }) => status === 'committed')).toHaveLength(14)
      expect(jobs.filter(({ status }) => status === 'rejected')).toHaveLength(6)
      expect(await wallets.balanceOf(id)).toBe(2)
    },
  )

  test('no withdrawal is lost under a wrong key, even if the code swallows the conflict', async () => {
    const id = await rig.wallet(100)
    await Promise.all(
      Array.from({ length: 20 }, () => rig.run(() => withdraw(id, 1).catch(() => {}))),
    )
    expect(await rig.balanceOf(id)).toBe(80)
  })

  test('a refusal and a throw undo the writes, including a transaction that has committed', async () => {
    const id = await rig.wallet(100)
    async function write() {
      await withdraw(id, 1)
      await wallets.transaction((inside) => withdraw(id, 2, inside))
      return await wallets.balanceOf(id)
    }
    expect(await rig.run(async () => reject('no', await write()))).toMatchObject({
      error: { code: 'no', detail: 97 },
    })
    expect(
      await rig.run(async () => Promise.reject(new Error(`At ${await write()}`))),
    ).toMatchObject(failedWith('At 97'))
    expect(await rig.balanceOf(id)).toBe(100)
  })

  test("the library's transactions nest, and a rollback undoes only its own part", async () => {
    const id = await rig.wallet(100)
    const job = await rig.run(async () => {
      await withdraw(id, 1)
      await undone(wallets, (inside) => withdraw(id, 2, inside))
      await wallets.transaction(async (outer) => {
        await withdraw(id, 4, outer)
        await undone(outer, (inner) => withdraw(id, 8, inner))
        await outer.transaction((inner) => withdraw(id, 16, inner))
      })
    })
    expect(job).toMatchObject({ status: 'committed' })
    expect(await rig.balanceOf(id)).toBe(100 - 1 - 4 - 16)
  })

  test("concurrent transactions in one handler neither undo nor overwrite each other's writes", async () => {
    const [id, other] = [await rig.wallet(100), await rig.wallet(100)]
    const job = await rig.run(async () => {
      await Promise.all([
        undone(wallets, (inside) => withdraw(id, 1, inside)),
        wallets.transaction((inside) => withdraw(id, 2, inside)),
        withdraw(other, 4),
        undone(wallets, (inside) => withdraw(id, 8, inside)),
        wallets.transaction((inside) => withdraw(id, 16, inside)),
      ])
    })
    expect(job).toMatchObject({ status: 'committed' })
    expect([await rig.balanceOf(id), await rig.balanceOf(other)]).toEqual([82, 96])
  })

  test('code inside a transaction can read through the pool', async () => {
    const id = await rig.wallet(100)
    const job = await rig.run(() => wallets.transaction(async () => await wallets.balanceOf(id)))
    expect(job).toMatchObject({ result: 100 })
  })

  test('values are written and read as they are on a plain pool', async () => {
    const [outside, inside] = [randomUUID(), randomUUID()]
    await wallets.addSample({ ...sample, id: outside })
    let readInside: unknown
    const job = await rig.run(async () => {
      await wallets.addSample({ ...sample, id: inside })
      readInside = await wallets.readSample(outside)
    })
    expect(job).toMatchObject({ status: 'committed' })
    const expected = await wallets.readSample(outside)
    expect(expected).toMatchObject({ at: sample.at, doc: sample.doc, tags: sample.tags })
    expect(readInside).toStrictEqual(expected)
    expect({ ...(await wallets.readSample(inside)), id: outside }).toEqual(expected)
  })

  test('an update reports how many rows it changed', async () => {
    const id = await rig.wallet()
    const count = async () => [await wallets.setBalance(id, 1), await wallets.setBalance('no', 1)]
    expect(await rig.run(count)).toMatchObject({ result: [1, 0] })
  })

  test("a caught error is the plain pool's, and the queries around it take effect", async () => {
    const id = await rig.wallet(100)
    async function openTwice() {
      const error = await wallets.open(id, 0).catch((error) => error)
      const { code, constraint, table, detail } = error.code ? error : error.cause
      return { type: error.constructor.name, code, constraint, table, detail }
    }
    const outside = await openTwice()
    expect(outside.code).toMatch(/23505|P2002/)
    const job = await rig.run(async () => {
      await withdraw(id, 1)
      const inside = await openTwice()
      await withdraw(id, 2)
      return inside
    })
    expect(job.result).toEqual(outside)
    expect(await rig.balanceOf(id)).toBe(97)
  })

  test('a constraint that the mutation lists in refusals rejects the job', async () => {
    const id = await rig.wallet()
    expect(await rig.run(() => wallets.setBalance(id, -1))).toMatchObject({
      status: 'rejected',
      error: { code: 'overdrawn' },
    })
  })

  test('a query that comes after the job has ended is refused', async () => {
    const id = await rig.wallet(100)
    const ended = deferred()
    let late: Promise<unknown>[] = []
    await rig.run(() => {
      late = [
        ended.promise.then(() => wallets.setBalance(id, 1)),
        ended.promise.then(() => wallets.transaction((inside) => inside.setBalance(id, 2))),
      ]
    })
    ended.resolve()
    await Promise.all(
      late.map((query) => expect(query.catch(causeOf)).resolves.toMatch('has ended')),
    )
    expect(await rig.balanceOf(id)).toBe(100)
  })

  test("a submit in the library's transaction commits or rolls back with it", async () => {
    const id = await rig.wallet(100)
    const submit = (amount: number, { handle: tx }: Repository) =>
      rig.app.submit(
        'plain',
        inputFor(() => withdraw(id, amount), id),
        { tx },
      )
    await undone(wallets, (inside) => submit(1, inside))
    const ticket = await wallets.transaction((inside) => submit(2, inside))
    expect(await ticket.outcome()).toMatchObject({ status: 'committed' })
    await expect(submit(4, wallets)).rejects.toThrow('takes an open transaction')
    await rig.app.drain()
    expect(await rig.balanceOf(id)).toBe(98)
  })

  test('authorize can query the pool while the transactions that submit hold all of it', async () => {
    const id = await rig.wallet(100)
    const poolSize = rig.pool.options.max
    const poolIsFull = deferred()
    let open = 0
    // This ordinary lookup has to wait for a connection, and must not hold up those of authorize.
    const lookup = poolIsFull.promise.then(() => wallets.balanceOf(id))
    const submits = Array.from({ length: poolSize }, () =>
      wallets.transaction(async ({ handle: tx }) => {
        if (++open === poolSize) poolIsFull.resolve()
        await poolIsFull.promise
        return await rig.app.submit('guarded', { id }, { tx })
      }),
    )
    for (const ticket of await Promise.all(submits)) {
      expect(await ticket.outcome()).toMatchObject({ status: 'committed' })
    }
    expect(await lookup).toBe(100)
  })

  test('a worker that is killed halfway leaves no partial write', async () => {
    const env = { LIBRARY: name, PRISMA_CLIENT: process.env.PRISMA_CLIENT }
    const app = 'test/stacks/app.ts'
    await using system = await startSystem({ app, apis: 0, workers: 0, leaseMs: 1_000, env })
    await system.sql.unsafe(`${tables} insert into wallets values ('from', 100), ('to', 0)`)
    const balances = async () =>
      (await system.sql`select balance from wallets order by id`).map(({ balance }) => balance)
    const { databaseUrl: database, namespace } = system.stores
    await using client = connect({
      app: transferApp,
      database,
      redis: system.stores.openRedis,
      namespace,
    })

    const worker = await system.startWorker({ HANG: '1' })
    const ticket = await client.submit('transfer', {})
    await worker.waitForLog('halfway')
    await worker.kill()
    expect(await balances()).toEqual([100, 0])

    await system.startWorker()
    expect(await ticket.outcome()).toMatchObject({ status: 'committed' })
    expect(await balances()).toEqual([90, 10])
  })

  return rig
}

function causeOf(error: Error): string {
  return String(error.cause ?? error)
}
