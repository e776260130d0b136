import { execFile } from 'node:child_process'
import { cp, symlink } from 'node:fs/promises'
import { join } from 'node:path'
import { promisify } from 'node:util'
import { checkout } from '@inturn/test-support/command'
import { freshFolder } from '@inturn/test-support/stores'
import { writeFiles } from '@inturn/test-support/user-project'
import { build } from 'esbuild'
import { reject } from 'inturn'
import { joinPrisma } from 'inturn/pg'
import pg from 'pg'
import { beforeAll, expect, test } from 'vitest'
import { newPrismaClient } from './libraries.ts'
import { deferred, failedWith } from './rig.ts'
import { testLibrary } from './suite.ts'

let cwd: string
const run = (program: string, args: string[], env = {}) =>
  promisify(execFile)(program, args, { cwd, env: { ...process.env, ...env } })

beforeAll(async () => {
  cwd = await freshFolder()
  await cp(join(import.meta.dirname, 'prisma'), cwd, { recursive: true })
  await run('npm', ['ci', '--ignore-scripts', '--prefer-offline', '--no-audit', '--no-fund'])
  for (const name of ['@prisma/client', '@prisma/adapter-pg', 'pg']) {
    await symlink(join(checkout, 'node_modules', name), join(cwd, 'node_modules', name))
  }
  await symlink(checkout, join(cwd, 'node_modules/inturn'))
  // Generating needs no engine. Prisma downloads none if it is given the path of any file.
  await run('node_modules/.bin/prisma', ['generate'], {
    PRISMA_SCHEMA_ENGINE_BINARY: process.execPath,
    CHECKPOINT_DISABLE: '1',
  })
  process.env.PRISMA_CLIENT = join(cwd, 'dist/client.mjs')
  await build({
    entryPoints: [join(cwd, 'generated/client.ts')],
    outfile: process.env.PRISMA_CLIENT,
    bundle: true,
    platform: 'node',
    format: 'esm',
    packages: 'external',
  })
}, 300_000)

const rig = testLibrary('prisma')

/** Has two jobs and an outside request each call `act` in one tick, after `prepare`. */
async function inOneTick(first: number, prepare, act) {
  const gates = [deferred(), deferred(), deferred()]
  const ready = [deferred(), deferred()]
  const jobs = ready.map(({ resolve }, index) =>
    rig.run(async () => {
      await prepare(index)
      resolve()
      await gates[index].promise
      return reject('undone', await act(index))
    }),
  )
  const outside = gates[2].promise.then(() => act(2))
  await Promise.all(ready.map(({ promise }) => promise))
  for (const offset of [0, 1, 2]) gates[(first + offset) % 3].resolve()
  const [ended, result] = await Promise.all([Promise.all(jobs), outside])
  return [...ended.map((job) => job.error.detail ?? job), result]
}

test.for([0, 2])(
  'two jobs and an outside request never share a lookup (%i first)',
  async (first) => {
    const prisma = joinPrisma(await newPrismaClient(rig.pool)).$extends({})
    const ids = [await rig.wallet(100), await rig.wallet(100)]
    const seen = await inOneTick(
      first,
      (index) => prisma.wallet.update({ where: { id: ids[index] }, data: { balance: index } }),
      async () => {
        const found = await Promise.all(
          ids.map((id) => prisma.wallet.findUnique({ where: { id } })),
        )
        return found.map(({ balance }) => balance)
      },
    )
    expect(seen).toEqual([
      [0, 100],
      [100, 1],
      [100, 100],
    ])
  },
)

test.for([0, 2])('a list of writes stays with whoever sent it (%i first)', async (first) => {
  const prisma = joinPrisma(await newPrismaClient(rig.pool))
  const ids = [await rig.wallet(100), await rig.wallet(100), await rig.wallet(100)]
  const debit = (id) => prisma.wallet.update({ where: { id }, data: { balance: { decrement: 1 } } })
  const seen = await inOneTick(
    first,
    () => prisma.$connect(),
    async (index) => (await prisma.$transaction([debit(ids[index]), debit(ids[index])]))[1].balance,
  )
  expect(seen).toEqual([98, 98, 98])
  expect(await Promise.all(ids.map(rig.balanceOf))).toEqual([100, 100, 98])
})

test('a client without joinPrisma is refused, inside a job and outside', async () => {
  const bare = await newPrismaClient(rig.pool)
  await expect(bare.wallet.count()).rejects.toThrow('joinPrisma')
  await expect(bare.$transaction((tx) => tx.wallet.count())).rejects.toThrow('joinPrisma')
  expect(await rig.run(() => bare.wallet.count())).toMatchObject(failedWith('joinPrisma'))
})

test('joinPrisma refuses a client whose pool does not join jobs', async () => {
  const client = await newPrismaClient(new pg.Pool())
  expect(() => joinPrisma(client)).toThrow('a pool from joinJobs')
})

test('the recipe compiles with a generated client', async () => {
  const compilerOptions = {
    ...{ strict: true, module: 'NodeNext', skipLibCheck: true, noEmit: true },
    allowImportingTsExtensions: true,
  }
  await writeFiles(cwd, {
    'package.json': '{ "type": "module" }',
    'tsconfig.json': JSON.stringify({ compilerOptions, files: ['recipe.ts'] }),
    'recipe.ts': `
      import { PrismaPg } from '@prisma/adapter-pg'
      import type { SubmitOptions } from 'inturn'
      import { joinPrisma } from 'inturn/pg'
      import { PrismaClient } from './generated/client.ts'
      const prisma = joinPrisma(new PrismaClient({ adapter: new PrismaPg('') }))
      export const count: number = await prisma.wallet.count()
      await prisma.$transaction(async (tx): Promise<SubmitOptions> => ({ tx }))`,
  })
  const tsc = join(checkout, 'node_modules/.bin/tsc')
  expect((await run(tsc, []).catch((error) => error)).stdout).toBe('')
})
