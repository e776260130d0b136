import { appendFile, copyFile, mkdir, readFile, rm, symlink } from 'node:fs/promises'
import { join } from 'node:path'
import { pathToFileURL } from 'node:url'
import { checkout, startCommand, succeed } from '@inturn/test-support/command'
import { createHttp } from '@inturn/test-support/http'
import {
  freshDatabase,
  freshFolder,
  freshNamespace,
  testRedisUrl,
} from '@inturn/test-support/stores'
import { cloneWorkingTree, counterFiles, post, writeFiles } from '@inturn/test-support/user-project'
import { expect, test } from 'vitest'
import { readme } from './manual/readme.ts'
import { checkImage, checkOwnImage } from './package/image.ts'

const timeout = 600_000
const quickly = ['--prefer-offline', '--no-audit', '--no-fund']

// It exits by itself only if closing leaves nothing open.
const embedded = `
import Fastify from 'fastify'
import { connect, migrate } from 'inturn'
import { inturnApi } from 'inturn/api'
import { createClient } from 'inturn/client'
import { fenced } from 'inturn/db'
import { createLocks } from 'inturn/locks'
import { startWorker } from 'inturn/worker'
import app from './app.js'

const { DATABASE_URL: database = '', REDIS_URL: redis = '', INTURN_NAMESPACE: namespace } = process.env
const options = { app, database, redis, namespace }
await migrate({ app, database })
const worker = await startWorker(options)
const server = Fastify()
await server.register(inturnApi, options)
const client = createClient<typeof app>({ url: await server.listen({ port: 0 }) })
const overHttp = await client.call('add', { id: 'a', by: 10 })
// @ts-expect-error The refusal codes come through the installed declarations.
void (overHttp.status === 'rejected' && overHttp.error.code === 'positive')

const inturn = connect(options)
const job = await inturn.call('add', { id: 'a', by: 100 })
const total: number | undefined = job.status === 'committed' ? job.result.total : undefined
// @ts-expect-error The input's type comes through the installed declarations.
void (() => inturn.call('add', { id: 'a', by: 'one' }))

console.log(JSON.stringify({ overHttp, total, others: [typeof fenced, typeof createLocks] }))
await Promise.all([inturn.close(), server.close(), worker.close()])
`

/** Gives the folder of the project. */
async function checkInstalledFrom(source: string): Promise<string> {
  const { dependencies, devDependencies } = JSON.parse(
    await readFile(join(checkout, 'package.json'), 'utf8'),
  )
  const versions = { ...dependencies, ...devDependencies }
  const own = ['@types/node', 'drizzle-orm', 'fastify', 'typescript', 'zod']
  const cwd = await freshFolder()
  await writeFiles(cwd, {
    ...counterFiles,
    'embedded.ts': embedded,
    'package.json': JSON.stringify({
      type: 'module',
      dependencies: Object.fromEntries(own.map((name) => [name, versions[name]])),
    }),
    'tsconfig.json': JSON.stringify({
      // drizzle-orm's declarations need skipLibCheck.
      compilerOptions: {
        strict: true,
        module: 'NodeNext',
        target: 'ES2022',
        types: ['node'],
        skipLibCheck: true,
      },
    }),
  })
  await succeed('npm', ['install', '--allow-git=root', source, ...quickly], { cwd })

  const env = {
    DATABASE_URL: await freshDatabase(),
    REDIS_URL: testRedisUrl(),
    INTURN_NAMESPACE: freshNamespace(),
    INTURN_ADMIN_TOKEN: 'token',
    PORT: '0',
  }
  const dev = startCommand('node_modules/.bin/inturn', ['dev', 'app.ts'], { cwd, env })
  const [, url = ''] = await dev.printed(/API +(\S+).*inturn is running/s)
  expect(await post(url, { id: 'a', by: 1 })).toMatchObject({ result: { total: 1 } })
  // These pages come from files that a package can forget to ship.
  for (const page of ['/docs', '/admin', '/admin/queues']) {
    const response = await fetch(url + page, { headers: { authorization: 'Bearer token' } })
    expect(await response.text()).toMatch(/<html/i)
  }
  for (const file of ['console.css', 'browser/main.js', 'uplot.js', 'idiomorph.js']) {
    const headers = { authorization: 'Bearer token' }
    expect((await fetch(`${url}/admin/assets/any/${file}`, { headers })).status, file).toBe(200)
  }
  dev.signalGroup('SIGINT')
  expect((await dev.ended).code).toBe(0)

  await succeed('node_modules/.bin/tsc', [], { cwd })
  expect(JSON.parse(await succeed('node', ['embedded.js'], { cwd, env }))).toMatchObject({
    overHttp: { result: { total: 11 } },
    total: 111,
    others: ['function', 'function'],
  })

  return cwd
}

/** Gives the folder of the project that the README's commands make. */
async function initAsInReadme(SOURCE: string): Promise<string> {
  const cwd = join(await freshFolder(), 'my projects')
  // npx keeps what it installs beside the downloads, so it gets a cache that shares only those.
  const cache = await freshFolder()
  const ownCache = (await succeed('npm', ['config', 'get', 'cache'], { cwd: cache })).trim()
  await Promise.all([mkdir(cwd), symlink(join(ownCache, '_cacache'), join(cache, '_cacache'))])
  const env = {
    SOURCE,
    npm_config_cache: cache,
    npm_config_yes: 'true',
    npm_config_prefer_offline: 'true',
  }
  const init = `${readme.init.replace('SOURCE', '"$SOURCE"')} >&2 && ${readme.enter} && pwd`
  return (await succeed('sh', ['-c', init], { cwd, env })).trim()
}

async function checkStarter(cwd: string): Promise<void> {
  // As on a user's machine, nothing names any stores.
  const env = { INTURN_TEST_POSTGRES_URL: '', INTURN_TEST_REDIS_URL: '', PORT: '0' }
  const npm = (...args: string[]) => succeed('npm', args, { cwd, env })
  await succeed('sh', ['-c', [readme.install, ...quickly].join(' ')], { cwd, env })
  await npm('run', 'typecheck')
  expect(await npm('test')).toMatch(/pass 1\b/)

  expect(await npm('run', 'generate')).toContain('No schema changes')
  await appendFile(join(cwd, 'tables.ts'), "export const notes = pgTable('notes', { id: text() })")
  await npm('run', 'generate', '--', '--name=notes')
  expect(await readFile(join(cwd, 'drizzle/0001_notes.sql'), 'utf8')).toMatch(
    /^CREATE TABLE "notes" [^;]*;\s*$/,
  )

  const dev = startCommand('sh', ['-c', readme.dev], { cwd, env })
  const [, url = ''] = await dev.printed(/API +(\S+).*inturn is running/s)
  const job = await createHttp(() => [url]).call('deposit', { walletId: 'ada', cents: 100 })
  expect(job.result).toEqual({ balance: 100 })
  dev.signalGroup('SIGINT')
  await dev.ended
}

/** Gives npm 11 the default of npm 12, at a level that a project's `.npmrc` overrides. */
async function refusingGit(): Promise<NodeJS.ProcessEnv> {
  const cwd = await freshFolder()
  const own = (await succeed('npm', ['config', 'get', 'globalconfig'], { cwd })).trim()
  const settings = await readFile(own, 'utf8').catch(() => '')
  await writeFiles(cwd, { npmrc: `${settings}\nallow-git=none\n` })
  return { npm_config_globalconfig: join(cwd, 'npmrc') }
}

let packing: Promise<string> | undefined

/** Gives the path of the tarball. */
function pack(): Promise<string> {
  packing ??= cloneWorkingTree().then(async (cwd) => {
    // A copy, since through a link the build would reach the checkout's workspaces and write there.
    // The install from a git URL has npm install them.
    await succeed('cp', ['-RP', join(checkout, 'node_modules'), '.'], { cwd })
    return join(cwd, `${(await succeed('npm', ['pack'], { cwd })).trim().split('\n').at(-1)}`)
  })
  return packing
}

test('installed from `npm pack`, the starter type-checks and runs jobs, also from its image', {
  timeout,
}, async () => {
  const tarball = join(await freshFolder(), 'inturn.tgz')
  await copyFile(await pack(), tarball)
  const starter = await initAsInReadme(tarball)
  // A Docker build cannot reach it.
  await rm(tarball)
  await checkStarter(starter)
  await checkImage(starter)
})

test("a git URL installs the tarball's files, on which a user's app type-checks and runs jobs, and so does the starter's image", {
  timeout,
}, async () => {
  const source = `git+${pathToFileURL(await cloneWorkingTree())}`
  const cwd = await checkInstalledFrom(source)
  await succeed('tar', ['-xzf', await pack()], { cwd })
  await succeed('diff', ['-r', '-x', 'node_modules', 'package', 'node_modules/inturn'], { cwd })

  const starter = join(await freshFolder(), 'my app')
  await succeed('node_modules/.bin/inturn', ['init', starter], { cwd })
  const { dependencies } = JSON.parse(await readFile(join(starter, 'package.json'), 'utf8'))
  expect(dependencies.inturn).toBe(source)

  const env = await refusingGit()
  await succeed('npm', ['install', '--package-lock-only', ...quickly], { cwd: starter, env })
  await checkImage(starter, env)
})

test("the checkout's own image builds, and leaves out the tools", { timeout }, async () => {
  await checkOwnImage(await cloneWorkingTree())
})

test('the lockfile ties nobody to a registry', async () => {
  expect(await readFile(join(checkout, 'package-lock.json'), 'utf8')).not.toMatch(
    /"resolved": "http/,
  )
})
