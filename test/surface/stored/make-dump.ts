import { existsSync } from 'node:fs'
import { mkdtemp, rm, writeFile } from 'node:fs/promises'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { setTimeout as sleep } from 'node:timers/promises'
import { forget, Operator } from '@inturn/core'
import { closePool, openAppPool } from '@inturn/db'
import {
  findProgram,
  postgresProgram,
  run,
  siblingExecutable,
  startPostgres,
  startRedis,
} from '@inturn/servers'
import { connect, migrate } from 'inturn'
import { createLocks } from 'inturn/locks'
import { startWorker } from 'inturn/worker'
import manifest from '../../../package.json' with { type: 'json' }
import { walletApp } from './app.ts'
import { dumpFolder, toDump } from './dump-file.ts'
import { highFence, type Label, submit } from './submits.ts'

const path = join(dumpFolder, `${manifest.version}.sql`)
if (existsSync(path) && !process.argv.includes('--replace')) {
  console.error(
    `${path} exists. If ${manifest.version} is released, raise the version in package.json. If not, add \`-- --replace\`.`,
  )
  process.exit(1)
}

const folder = await mkdtemp(join(tmpdir(), 'inturn-dump-'))
const [postgres, redis] = await Promise.all([
  startPostgres({ directory: join(folder, 'postgres') }),
  startRedis({ directory: join(folder, 'redis') }),
])
try {
  await fill(postgres.url, redis.url)
  const executable = await findProgram(postgresProgram)
  const flags = ['--column-inserts', '--rows-per-insert=100', '--no-owner', '--no-privileges']
  const { stdout } = await run(siblingExecutable(executable, 'pg_dump'), [...flags, postgres.url], {
    env: { ...process.env, ...executable.env },
  })
  await writeFile(path, toDump(stdout, manifest.version))
  console.log(`Wrote ${path}`)
} finally {
  await Promise.all([postgres.stop(), redis.stop()])
  await rm(folder, { recursive: true, force: true })
}

/** Runs the app until it has left a job in each state. */
async function fill(database: string, redis: string): Promise<void> {
  const logger = { info() {}, warn() {}, error() {} }
  const options = { app: walletApp('old'), database, redis, logger }
  await migrate(options)
  // A stack would name this machine's folders.
  Error.stackTraceLimit = 0
  await using inturn = connect(options)
  await using operator = new Operator(options)
  await using locks = createLocks({ redis })
  const end = async (label: Label) => await (await submit(inturn, label)).outcome()
  const submitAll = async (...labels: Label[]) => {
    for (const label of labels) await submit(inturn, label)
  }

  await submitAll('expired')
  await (await submit(inturn, 'cancelled')).cancel()
  await using worker = await startWorker({ ...options, drainMs: 0 })
  const ending = ['expired', 'committed', 'rejected', 'failed', 'tipped', 'repeat', 'paidOut']
  for (const label of [...ending, 'forgotten'] as Label[]) await end(label)
  await forget(options, { caller: 'gone' })
  const retried = await end('retried')

  await submitAll('backingOff', 'behindBackoff', 'paused', 'behindPause', 'begun')
  await untilStuck(database)

  await locks.withLock('any', (lease) => lease.yieldTo(highFence)).catch(() => {})
  await end('fenced')

  await worker.close()
  await operator.retry(retried.id)
  await submitAll('pending', 'onTwoKeys', 'olderVersion', 'delayed', 'farOff', 'expiring')
}

async function untilStuck(database: string): Promise<void> {
  const sql = openAppPool(database, 1)
  const stuck = () => sql`
    select from inturn.jobs where status = 'pending'
      and (began or mutation = 'backOff' and attempts > 0 or id in (select job_id from inturn.pauses))`
  while ((await stuck()).length < 3) await sleep(10)
  await closePool(sql)
}
