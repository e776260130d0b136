import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { chmod, writeFile } from 'node:fs/promises'
import { join } from 'node:path'
import { Redis } from 'ioredis'
import postgres from 'postgres'
import { expect, onTestFinished, test } from 'vitest'
import { temporaryFolders } from '../folders.fixture.ts'
import { startPostgres } from './postgres.ts'
import { startRedis } from './redis.ts'
import type { Store } from './server.ts'

const freshFolder = temporaryFolders()

async function started(starting: Promise<Store>): Promise<Store> {
  const store = await starting
  onTestFinished(() => store.stop())
  return store
}

async function query(url: string, statement: string): Promise<unknown[]> {
  const sql = postgres(url, { max: 1 })
  try {
    return [...(await sql.unsafe(statement))]
  } finally {
    await sql.end()
  }
}

async function command(url: string, name: string, ...args: string[]): Promise<unknown> {
  const redis = new Redis(url, { retryStrategy: () => null }).on('error', () => {})
  return redis.call(name, ...args).finally(() => redis.disconnect())
}

test('Postgres keeps its rows through a stop, a crash and a freeze, under a closed folder', async () => {
  const parent = await freshFolder()
  await chmod(parent, 0o700)
  const directory = join(parent, 'a folder with spaces')
  const first = await started(startPostgres({ directory }))
  const again = () => started(startPostgres({ directory, port: first.port }))
  await query(first.url, "create table notes as select 'żółć' as note")
  await first.stop()

  await (await again()).kill()
  const frozen = await again()
  process.kill(frozen.pid, 'SIGSTOP')
  await frozen.stop()

  await again()
  expect(await query(first.url, 'select upper(note) from notes')).toEqual([{ upper: 'ŻÓŁĆ' }])
})

test('Postgres is durable, on loopback and closed to a wrong password', async () => {
  const { url } = await started(
    startPostgres({ directory: await freshFolder(), password: 'p@ss', settings: { work_mem: 77 } }),
  )
  const names = "'fsync', 'listen_addresses', 'max_connections', 'server_encoding', 'work_mem'"
  const rows = await query(url, `select setting from pg_settings where name in (${names})`)
  expect(rows).toEqual(['on', '127.0.0.1', '300', 'UTF8', '77'].map((setting) => ({ setting })))
  await expect(query(url.replace('p%40ss', 'other'), 'select 1')).rejects.toThrow(/password/)
})

test('Redis needs its password, and keeps its keys through a crash when asked to', async () => {
  const args = ['--appendonly', 'yes', '--appendfsync', 'always']
  const options = { directory: await freshFolder(), password: 'secret', args }
  const first = await started(startRedis(options))
  await command(first.url, 'set', 'a', '1')
  await first.kill()

  await started(startRedis({ ...options, port: first.port }))
  expect(await command(first.url, 'get', 'a')).toBe('1')
  await expect(command(`redis://127.0.0.1:${first.port}`, 'get', 'a')).rejects.toThrow()
})

test('a start replaces the server that was left on its directory', async () => {
  const directory = await freshFolder()
  const leftover = await started(startRedis({ directory }))
  const next = await started(startRedis({ directory, port: leftover.port }))
  await leftover.exited
  expect(await command(next.url, 'info', 'server')).toContain(`process_id:${next.pid}`)
})

test('a stale pid file that now names another process gets it no signal', async () => {
  const bystander = spawn('sleep', ['60'])
  const ended = once(bystander, 'exit')
  const directory = await freshFolder()
  await writeFile(join(directory, 'server.pid'), `${bystander.pid}\nan earlier boot\n`)
  await started(startRedis({ directory }))
  bystander.kill('SIGUSR2')
  expect(await ended).toEqual([null, 'SIGUSR2'])
})

test('a server that cannot start says why', async () => {
  const { port } = await started(startRedis({ directory: await freshFolder() }))
  await expect(startRedis({ directory: await freshFolder(), port })).rejects.toThrow(
    /Redis did not start.*already in use/,
  )
})
