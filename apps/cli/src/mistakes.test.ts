import { once } from 'node:events'
import { type AddressInfo, createServer } from 'node:net'
import { startInturn } from '@inturn/test-support/command'
import {
  freePort,
  freshDatabase,
  freshFolder,
  startPostgres,
  startRedis,
} from '@inturn/test-support/stores'
import { counterApp, linkedProject } from '@inturn/test-support/user-project'
import { beforeAll, expect, onTestFinished, test } from 'vitest'

const right = 'right-secret'
const wrong = 'hunter2'

let cwd: string
let stores: { DATABASE_URL: string; REDIS_URL: string }

beforeAll(async () => {
  const postgres = await startPostgres({ directory: await freshFolder(), password: right })
  const redis = await startRedis({ directory: await freshFolder(), password: right })
  stores = { DATABASE_URL: postgres.url, REDIS_URL: redis.url }
  cwd = await linkedProject({
    'syntax.ts': 'export default {{',
    'throws.ts': `\nthrow new Error('cannot use\\npostgres://me:${wrong}@127.0.0.1/db')`,
    'imports.ts': "import 'not-installed'",
    'plain.ts': 'export default { mutations: {} }',
    'routes.ts': `${counterApp}\nexport const routes = {}`,
    'connections.ts': `${counterApp}\nexport const connections = { postgres: 'x' }`,
  })
  return () => Promise.all([postgres.stop(), redis.stop()])
})

/** Runs the command, which must fail with a single line and no password, and gives that line. */
async function complaint(args: string[], env: NodeJS.ProcessEnv = {}): Promise<string> {
  const options = { cwd, env: { ...stores, PORT: '0', ...env } }
  const { code, stdout, stderr } = await startInturn(args, options).ended
  expect(stdout + stderr).toMatch(/^.+\n$/)
  expect(stderr).not.toMatch(RegExp(`${right}|${wrong}`))
  expect(code).toBe(1)
  return stderr
}

test.for([
  ['missing.ts', /no file missing.ts in .*Give the path/],
  ['syntax.ts', /Could not load syntax.ts: .*syntax.ts:1/],
  ['throws.ts', /cannot use postgres:\/\/me:\*\*\*@.*throws.ts:2/],
  ['imports.ts', /Cannot find package 'not-installed'/],
  ['plain.ts', /export default defineApp/],
  ['routes.ts', /`routes` export of routes.ts must be a Fastify plugin/],
  ['connections.ts', /`connections` export .* `database`, `redis` or both/],
] as const)('the app module %s is refused with its cause', async ([file, expected]) => {
  expect(await complaint(['migrate', file])).toMatch(expected)
})

test('every wrong setting is named', async () => {
  const line = await complaint(['worker'], { PORT: '70000', INTURN_LEASE_MS: '10s' })
  expect(line).toMatch(/PORT must be .* to 65535. INTURN_LEASE_MS must be .* of milliseconds/)
})

test('a list of origins that holds a bare host is refused, with an example', async () => {
  const line = await complaint(['api'], { INTURN_ALLOWED_ORIGINS: 'https://a.example, b.example' })
  expect(line).toContain('INTURN_ALLOWED_ORIGINS must list origins, such as https://')
})

test.for(['DATABASE_URL', 'REDIS_URL'])('a missing %s is named', async (name) => {
  expect(await complaint(['api'], { [name]: '' })).toContain(`${name} is not set. Set it to`)
})

test.for([
  ['DATABASE_URL', `me:${wrong}@127.0.0.1/db`],
  ['DATABASE_URL', `postgres://127.0.0.1:1/${wrong}@127.0.0.1/db`],
  ['DATABASE_URL', `postgres://me:${wrong}%@127.0.0.1/db`],
  ['DATABASE_URL', `postgres://me:${wrong}@127.0.0.1:port/db`],
  ['REDIS_URL', `http://:${wrong}@127.0.0.1`],
  ['REDIS_URL', `redis://:${wrong}#@127.0.0.1`],
] as const)('the malformed %s %s is not repeated', async ([name, url]) => {
  expect(await complaint(['worker'], { [name]: url })).toMatch(RegExp(`${name} .*malformed`))
})

test.for(['api', 'worker', 'migrate', 'dev'])(
  '%s reports a wrong Postgres password',
  async (name) => {
    const DATABASE_URL = stores.DATABASE_URL.replace(right, wrong)
    expect(await complaint([name], { DATABASE_URL })).toMatch(/password authentication failed.*URL/)
  },
)

test.for(['api', 'worker', 'dev'])('%s reports a wrong Redis password', async (name) => {
  const REDIS_URL = stores.REDIS_URL.replace(right, wrong)
  expect(await complaint([name], { REDIS_URL })).toMatch(/Redis refused the credentials.*REDIS_URL/)
})

test('a missing Redis password is reported', async () => {
  const REDIS_URL = stores.REDIS_URL.replace(`:${right}@`, '')
  expect(await complaint(['worker'], { REDIS_URL })).toMatch(/Redis refused the credentials/)
})

test.for(['api', 'worker'])('%s refuses a database that is down or not migrated', async (name) => {
  const DATABASE_URL = `postgres://me:${wrong}@127.0.0.1:${await freePort()}/db`
  expect(await complaint([name], { DATABASE_URL })).toMatch(/Cannot reach Postgres.*is running/)
  expect(await complaint([name])).toContain('inturn migrate')
})

test.for([
  ['api', 'PORT'],
  ['dev', 'PORT'],
  ['worker', 'INTURN_WORKER_PORT'],
] as const)('%s names %s when its port is busy', async ([name, setting]) => {
  const busy = createServer().listen(0, '127.0.0.1')
  onTestFinished(() => void busy.close())
  await once(busy, 'listening')
  const { port } = busy.address() as AddressInfo
  const env = { DATABASE_URL: await freshDatabase(), [setting]: String(port) }
  await startInturn(['migrate'], { cwd, env }).ended

  expect(await complaint([name], env)).toMatch(RegExp(`Port ${port} is in use.* set ${setting}`))
})
