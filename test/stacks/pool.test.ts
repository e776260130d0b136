import { execFile } from 'node:child_process'
import { randomUUID } from 'node:crypto'
import { join } from 'node:path'
import { promisify } from 'node:util'
import {
  freshDatabase,
  freshNamespace,
  migratedDatabase,
  testRedisUrl,
} from '@inturn/test-support/stores'
import { sql } from 'drizzle-orm'
import { connect, defineApp, reject, resource } from 'inturn'
import { joinJobs, outsideJob } from 'inturn/pg'
import { startWorker } from 'inturn/worker'
import pg from 'pg'
import Cursor from 'pg-cursor'
import { describe, expect, inject, onTestFinished, test } from 'vitest'
import { z } from 'zod'
import { deferred, failedWith, inputFor, mutations, newPool, shareRig, startApp } from './rig.ts'

const debit = (db, id: string, amount: number) =>
  db.query('update wallets set balance = balance - $2 where id = $1', [id, amount])

const firstValue = async (db, text: string, values?: unknown[]) =>
  (await db.query({ text, values, rowMode: 'array' })).rows[0][0]

describe('a joined pool', () => {
  const wallet = resource({
    name: 'wallet',
    load: async (_tx, [id]) => new Map([[id, { balance: await rig.balanceOf(id) }]]),
    async save(_tx, [{ id, after }]) {
      const { balance } = after
      await pool.query('update wallets set balance = $2 where id = $1', [id, balance])
      if (balance === 13) throw new Error('Unlucky')
    },
  })
  const spend = wallet.mutation({
    input: z.object({ id: z.string(), amount: z.int() }),
    on: ({ id }) => id,
    maxAttempts: 1,
    apply(state, { amount }) {
      state.balance -= amount
    },
  })
  const authenticate = async () => ({ id: await firstValue(pool, "select 'ada'") })
  const rig = shareRig({ mutations: { spend }, authenticate }, (server) => {
    server.get('/me', (request) => firstValue(pool, 'select upper($1)', [request.caller.id]))
  })
  const { pool } = rig

  async function withClient(work, from = pool) {
    const client = await from.connect()
    try {
      return await work(client)
    } finally {
      client.release()
    }
  }

  /** Describes what each query gives on one client. */
  const transcriptOf = (queries) =>
    withClient(async (client) => {
      const describeResult = ({ command, rowCount, oid, rows, fields }) => {
        return {
          command,
          rowCount,
          oid,
          rows,
          fields: fields.map((it) => [it.name, it.dataTypeID]),
        }
      }
      const transcript = []
      for (const query of queries) {
        transcript.push(
          await client.query(query).then(
            (result) =>
              Array.isArray(result) ? result.map(describeResult) : describeResult(result),
            ({ code, message, position }) => ({ code, message, position }),
          ),
        )
      }
      return transcript
    })

  test.for(
    Object.entries({
      'several statements': [
        `select ';' as "a;b"; /* ; /* ; */ commit; */ select $x$;commit;$x$, E'\\';' as e -- ;\n;`,
        "select 1 as a$b$; select 'it''s;', case when true then 1 end",
        '',
        '-- nothing',
        'create function pg_temp.f() returns int begin atomic select case when true then 1 end; end; select pg_temp.f(); drop function pg_temp.f',
      ],
      'a failure among several statements': [
        'create temp table a (n int)',
        'insert into a values (1); select 1 / 0',
        'begin; insert into a values (2); rollback; insert into a values (3)',
        'table a',
        'drop table a',
      ],
      'a failed transaction': ['begin', 'select 1 / 0', 'select 1', 'commit', 'select 2', 'commit'],
      'a read-only transaction': [
        'start transaction isolation level repeatable read, read only',
        'select 1',
        'end',
        'delete from wallets where false',
        'begin',
        'set transaction read only',
        'delete from wallets where false',
        'abort',
      ],
      'local settings': [
        'begin',
        'set local search_path = pg_catalog',
        { text: 'select set_config($1, $2, true)', values: ['app.tenant', 'a'] },
        'commit',
        "select current_setting('search_path') as path, current_setting('app.tenant') as tenant",
      ],
      'a cursor in SQL': [
        'begin; declare c cursor for values (1), (2)',
        'fetch 1 from c',
        'commit',
      ],
      parameters: [
        {
          text: 'select $1 as a, $2::text as b, $3::bytea as c, $4::int as d, $5::bool as e, $6::json as f, $7::bytea[] as g, $8::interval as h',
          values: [
            1,
            Buffer.from('é'),
            Buffer.from([0]),
            undefined,
            'yes',
            '"1"',
            [Buffer.from([1])],
            '1 day',
          ],
        },
        { text: 'select $1::int', values: ['x'], name: 'named' },
        'select nothing',
      ],
    }),
  )('gives the same answers inside a job as outside for %s', async ([, queries]) => {
    let inside: unknown
    const job = await rig.run(async () => {
      inside = await transcriptOf(queries)
    })
    expect(job).toMatchObject({ status: 'committed' })
    expect(inside).toEqual(await transcriptOf(queries))
  })

  test('takes BEGIN and ROLLBACK on the pool itself', async () => {
    const id = await rig.wallet(100)
    await rig.run(async () => {
      await pool.query('begin')
      await debit(pool, id, 1)
      await pool.query('rollback')
      await debit(pool, id, 2)
    })
    expect(await rig.balanceOf(id)).toBe(98)
  })

  test("refuses a stricter isolation level than the job's, and names the option", async () => {
    const run = () =>
      withClient(async (client) => {
        await client.query('begin isolation level serializable; commit')
      })
    expect(await rig.run(run)).toMatchObject(failedWith("Set isolation: 'serializable'"))
    expect(await rig.run(run, 'serializable')).toMatchObject({ status: 'committed' })
  })

  test.for([
    ['commit and chain', 'cannot end its transaction'],
    ["select 1; prepare transaction 'x'", 'cannot end its transaction'],
    ['copy wallets to stdout', 'cannot stream with COPY'],
    ['listen news', 'cannot LISTEN'],
    ['savepoint a', 'only be used in a transaction'],
    [new Cursor('select 1'), 'cannot use a cursor'],
  ])('refuses what a job cannot do (%#)', async ([query, reason]) => {
    expect(await rig.run(() => withClient((client) => client.query(query)))).toMatchObject(
      failedWith(reason),
    )
  })

  test('streams from a cursor outside a job', async () => {
    const rows = await withClient((client) => client.query(new Cursor('select 1 as n')).read(5))
    expect(rows).toEqual([{ n: 1 }])
  })

  test('rolls back a transaction whose client is released, and fails a job that leaves one open', async () => {
    const id = await rig.wallet(100)
    const begin = (client) =>
      client
        .query('begin')
        .then(() => debit(client, id, 1))
        .then(() => {})
    expect(await rig.run(() => withClient(begin))).toMatchObject({ status: 'committed' })
    expect(await rig.run(() => pool.connect().then(begin))).toMatchObject(failedWith('was open'))
    expect(await rig.balanceOf(id)).toBe(100)
  })

  test('fails a job that does not await a query', async () => {
    const id = await rig.wallet(100)
    const job = await rig.run(() => void debit(pool, id, 1).catch(() => {}))
    expect(job).toMatchObject(failedWith('Await it'))
    expect(await rig.balanceOf(id)).toBe(100)
  })

  test('cancels the query of a job that runs out of time', async () => {
    const job = await rig.run(() => pool.query('select pg_sleep(600)'), 'brief')
    expect(job).toMatchObject(failedWith('ran for over'))
  })

  test('fails a job whose transaction awaits a write through the pool, even if it catches the error', async () => {
    const id = await rig.wallet(100)
    const job = await rig.run(() =>
      withClient(async (client) => {
        await client.query('begin')
        await debit(pool, id, 1).catch(() => {})
        await client.query('commit')
      }),
    )
    expect(job).toMatchObject(failedWith('write through that transaction'))
  })

  test("keeps a SELECT that writes, and a write of tx, out of another client's rollback", async () => {
    const id = await rig.wallet(100)
    await rig.run(({ tx }) =>
      withClient(async (client) => {
        await client.query('begin')
        const writes = Promise.all([
          pool.query('with _ as (update wallets set balance = balance - 1 where id = $1) select', [
            id,
          ]),
          tx.execute(sql`update wallets set balance = balance - 2 where id = ${id}`),
        ])
        await debit(client, id, 4)
        await debit(client, id, 8)
        await client.query('rollback')
        await writes
      }),
    )
    expect(await rig.balanceOf(id)).toBe(97)
  })

  test("stops the app's own retries after a conflict, and runs the job again", async () => {
    const id = await rig.wallet(100)
    const codes = []
    await rig.run(async () => {
      await rig.balanceOf(id)
      if (codes.length === 0) await outsideJob(() => debit(pool, id, 1))
      do
        codes.push(
          await debit(pool, id, 2).then(
            () => 'done',
            ({ code }) => code ?? 'stopped',
          ),
        )
      while (codes.at(-1) === '40001')
    })
    expect(codes).toEqual(['40001', 'stopped', 'done'])
    expect(await rig.balanceOf(id)).toBe(97)
  })

  test.for(['outside', 'inside'])(
    'routes each query of a kept client, which was checked out %s a job',
    async (where) => {
      const id = await rig.wallet(100)
      let client: pg.PoolClient
      const checkOut = async () => {
        client = await pool.connect()
      }
      await (where === 'inside' ? rig.run(checkOut) : checkOut())
      await rig.run(() => debit(client, id, 1).then(() => reject('no')))
      await rig.run(() => debit(client, id, 2).then(() => {}))
      await debit(client, id, 4)
      await client.query('begin')
      await rig.run(() => debit(client, id, 8).then(() => {}))
      await client.query('rollback')
      client.release()
      expect(await rig.balanceOf(id)).toBe(94)
    },
  )

  test("keeps a query that lost its context in its client's transaction, and otherwise refuses it", async () => {
    const id = await rig.wallet(100)
    const job = await rig.run(() =>
      withClient(async (client) => {
        await client.query('begin')
        await outsideJob(() => debit(client, id, 1))
        await client.query('commit')
        expect(await rig.balanceOf(id)).toBe(99)
        await outsideJob(() => debit(client, id, 2))
      }),
    )
    expect(job).toMatchObject(failedWith('lost its async context'))
    expect(await rig.balanceOf(id)).toBe(100)
  })

  test.for(['outside', 'inside'])(
    'joins jobs after a BEGIN that failed, on a client that was checked out %s a job',
    async (where) => {
      const id = await rig.wallet(100)
      let client: pg.PoolClient
      const checkOut = async () => {
        client = await pool.connect()
      }
      await (where === 'inside' ? rig.run(checkOut) : checkOut())
      // Postgres parses the whole text first, so no transaction begins.
      await expect(client.query('begin; selec 1')).rejects.toThrow('syntax error')
      await rig.run(() => debit(client, id, 1).then(() => reject('no')))
      client.release()
      expect(await rig.balanceOf(id)).toBe(100)
    },
  )

  test('refuses a late query after a BEGIN that lost its context', async () => {
    const id = await rig.wallet(100)
    const ended = deferred()
    let late: Promise<unknown>
    await rig.run(async () => {
      const client = await pool.connect()
      await expect(outsideJob(() => client.query('begin'))).rejects.toThrow('async context')
      late = ended.promise.then(() => debit(client, id, 1)).finally(client.release)
      return reject('no')
    })
    ended.resolve()
    await expect(late).rejects.toThrow('This job has ended')
    expect(await rig.balanceOf(id)).toBe(100)
  })

  test("calls back in the caller's context", async () => {
    const id = await rig.wallet(100)
    const byCallbacks = () =>
      new Promise((resolve) => {
        pool.connect((_error, client, release) => {
          client.query('select 1', () => {
            release()
            pool.query('select 1', [], () => resolve(debit(pool, id, 1)))
          })
        })
      })
    await rig.run(() => byCallbacks().then(async () => reject('no')))
    await byCallbacks()
    expect(await rig.balanceOf(id)).toBe(99)
  })

  test('lets a timer outlive its job if it is started with outsideJob', async () => {
    const id = await rig.wallet(100)
    const [ended, written] = [deferred(), deferred()]
    await rig.run(() => {
      outsideJob(() =>
        setTimeout(() => written.resolve(ended.promise.then(() => debit(pool, id, 1)))),
      )
    })
    ended.resolve()
    await written.promise
    expect(await rig.balanceOf(id)).toBe(99)
  })

  test('is the plain pool in an effect, in authenticate and in a route', async () => {
    const id = await rig.wallet(100)
    await rig.run(() => debit(pool, id, 1).then(() => reject('no')), 'effect')
    expect(await rig.balanceOf(id)).toBe(99)
    expect(await (await fetch(`${await rig.app.listen()}/me`)).text()).toBe('ADA')
  })

  test("joins the transaction of a resource's load and save", async () => {
    const id = await rig.wallet(20)
    expect(await rig.app.call('spend', { id, amount: 5 })).toMatchObject({ status: 'committed' })
    expect(await rig.app.call('spend', { id, amount: 2 })).toMatchObject({ status: 'failed' })
    expect(await rig.balanceOf(id)).toBe(15)
  })

  test("applies the pool's types, role and settings to its own queries alone", async () => {
    const role = freshNamespace()
    await pool.query(`create role ${role}`)
    onTestFinished(() => pool.query(`drop role ${role}`).then(() => {}))
    const special = newPool({
      options: '-c search_path=shop -c app.region=north',
      types: { getTypeParser: (oid) => (oid === 20 ? BigInt : pg.types.getTypeParser(oid)) },
      onConnect: (client) => client.query(`set role ${role}; set app.tenant = 'a'`),
    })
    special.on('connect', (client) => client.setTypeParser(1700, Number))
    const session = `select concat_ws(' ', current_user, current_setting('search_path'),
      nullif(current_setting('app.region', true), ''), nullif(current_setting('app.tenant', true), '')) as it`
    const usual = await firstValue(pool, session)
    const expected = `${role} shop north a`
    const run = async ({ tx }) => [
      await firstValue(special, session),
      (await tx.execute(sql.raw(session)))[0].it,
      await firstValue(pool, session),
      await firstValue(special, session),
      typeof (await firstValue(special, 'select 1::int8')),
      await firstValue(special, 'select 1.5'),
    ]
    const jobs = await Promise.all([1, 2, 3].map(() => rig.run(run, 'grouped', 'settings')))
    for (const job of jobs) {
      expect(job).toMatchObject({ result: [expected, usual, usual, expected, 'bigint', 1.5] })
    }
  })
})

test('a job uses a pool on its own database even if the pool is full, and refuses one on another', async () => {
  const [database, another] = [await migratedDatabase(), await freshDatabase()]
  const options = {
    app: defineApp({ mutations }),
    database,
    redis: testRedisUrl(),
    namespace: freshNamespace(),
  }
  await using _worker = await startWorker({
    ...options,
    logger: { info() {}, warn() {}, error() {} },
  })
  await using client = connect(options)
  const [right, wrong] = [database, another].map((connectionString) =>
    joinJobs(new pg.Pool({ connectionString, max: 1 })),
  )
  const create = (pool) =>
    client.call(
      'plain',
      inputFor(() => pool.query('create table made ()').then(() => 'made', String)),
    )

  const held = await right.connect()
  expect(await create(wrong)).toMatchObject({ result: expect.stringMatching('the same database') })
  expect(await create(right)).toMatchObject({ result: 'made' })
  held.release()
  const find = (pool) => firstValue(pool, "select to_regclass('made')::text")
  expect([await find(right), await find(wrong)]).toEqual(['made', null])
  await Promise.all([right.end(), wrong.end()])
})

test('a pool follows the open test app, and refuses to guess if there are two or none', async () => {
  const pool = newPool()
  const whereAmI = () => firstValue(pool, 'select current_database()')
  await using first = await startApp()
  const firstName = await whereAmI()
  await using second = await startApp()
  await expect(whereAmI()).rejects.toThrow('Several test apps')
  expect(await first.call('plain', inputFor(whereAmI, randomUUID()))).toMatchObject({
    result: firstName,
  })
  await first.close()
  expect(await whereAmI()).not.toBe(firstName)
  await second.close()
  await expect(whereAmI()).rejects.toThrow('The test app is closed')
})

test('joinJobs refuses anything but a pool', () => {
  expect(() => joinJobs(new pg.Client())).toThrow('takes a Pool')
})

test('an app in CommonJS joins its jobs', async () => {
  const env = {
    ...process.env,
    DATABASE_URL: new URL('no_such_database', inject('postgresUrl')).href,
    INTURN_TEST_POSTGRES_URL: inject('postgresUrl'),
    INTURN_TEST_REDIS_URL: testRedisUrl(),
  }
  const script = join(import.meta.dirname, 'commonjs.cjs')
  const { stdout } = await promisify(execFile)(process.execPath, [script], { env })
  expect(JSON.parse(stdout)).toEqual({ written: 1, left: 0 })
})
