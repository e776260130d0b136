import { existsSync } from 'node:fs'
import { mkdir, readdir, writeFile } from 'node:fs/promises'
import { dirname, join } from 'node:path'
import { beforeEach, expect, onTestFinished, test, vi } from 'vitest'
import { temporaryFolders } from '../folders.fixture.ts'
import { postgresProgram } from '../stores/postgres.ts'
import { redisProgram, startRedis } from '../stores/redis.ts'
import { conda } from './conda.ts'
import { debian } from './debian.ts'
import { findProgram } from './find-program.ts'

const freshFolder = temporaryFolders()

let folder: string

beforeEach(async () => {
  folder = await freshFolder()
  vi.stubEnv('INTURN_CACHE_DIR', join(folder, 'cache'))
  for (const name of ['REDIS_BIN', 'POSTGRES_BIN', 'PROGRAM_SOURCES']) {
    vi.stubEnv(`INTURN_${name}`, undefined)
  }
  return () => {
    vi.unstubAllEnvs()
    vi.restoreAllMocks()
  }
})

async function script(path: string, body: string): Promise<string> {
  const file = join(folder, path)
  await mkdir(dirname(file), { recursive: true })
  await writeFile(file, `#!/bin/sh\n${body}\n`, { mode: 0o755 })
  return file
}

function usePath(...names: string[]): void {
  vi.stubEnv('PATH', names.map((name) => join(folder, name)).join(':'))
}

test('Valkey serves when the Redis on PATH is too old or does not run', async () => {
  await script('old/redis-server', 'echo Redis server v=6.0.16')
  await script('broken/redis-server', 'exit 127')
  const valkey = await script('new/valkey-server', 'echo Valkey server v=8.1.0')
  usePath('old', 'broken', 'new')
  expect((await findProgram(redisProgram)).path).toBe(valkey)
})

test('off PATH, the newest complete Postgres is chosen', async () => {
  for (const version of [9, 15, 16, 17]) {
    await script(`pg/${version}/bin/postgres`, `echo 'postgres (PostgreSQL) ${version}.1'`)
    if (version !== 17) await script(`pg/${version}/bin/initdb`, '')
  }
  usePath('empty')
  const found = await findProgram({ ...postgresProgram, folders: [join(folder, 'pg/*/bin')] })
  expect(found.path).toBe(join(folder, 'pg/16/bin/postgres'))
})

test('a variable overrides PATH, and a wrong one is not passed over', async () => {
  await script('bin/redis-server', 'echo v=7.0.0')
  usePath('bin')
  const chosen = await script('mine/server', 'echo v=7.2.0')
  vi.stubEnv('INTURN_REDIS_BIN', chosen)
  expect((await findProgram(redisProgram)).path).toBe(chosen)

  vi.stubEnv('INTURN_REDIS_BIN', join(folder, 'nowhere'))
  await expect(findProgram(redisProgram)).rejects.toThrow(/INTURN_REDIS_BIN names .*nowhere/)
})

test("with no way to install, one line gives this system's command", async () => {
  await script('bin/dnf', '')
  usePath('bin')
  const command = process.platform === 'darwin' ? 'brew install redis' : 'sudo dnf install valkey'
  await expect(findProgram(redisProgram)).rejects.toThrow(
    new RegExp(`^Redis or Valkey 6.2 or later was not found. Install it with \`${command}\`.$`),
  )
})

test('a failed install gives its reason and leaves nothing in the cache', async () => {
  vi.spyOn(console, 'error').mockImplementation(() => {})
  await script('bin/micromamba', 'echo the network is down >&2; exit 1')
  usePath('bin')
  await expect(findProgram(redisProgram)).rejects.toThrow(/conda-forge failed: the network is down/)
  expect(await readdir(join(folder, 'cache'))).toEqual([])
})

// These download real packages, so they run only on request.
for (const [source, installer] of [['debian', debian] as const, ['conda', conda] as const]) {
  test.runIf(process.env.INTURN_TEST_INSTALLS && installer.canInstall(redisProgram))(
    `a private Redis from ${installer.origin} is announced, runs, and is installed once`,
    { timeout: 300_000 },
    async () => {
      const announced = vi.spyOn(console, 'error').mockImplementation(() => {})
      const executable = await findProgram(redisProgram, { sources: [source] })
      const redis = await startRedis({ directory: await freshFolder(), executable })
      onTestFinished(() => redis.stop())
      await findProgram(redisProgram, { sources: [source] })

      expect(existsSync(join(folder, `cache/redis-${source}`))).toBe(true)
      expect(announced.mock.calls).toEqual([[expect.stringContaining(installer.origin)]])
    },
  )
}
