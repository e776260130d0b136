import { once } from 'node:events'
import { connect, createServer } from 'node:net'
import { migratedDatabase } from '@inturn/test-support/stores'
import { expect, onTestFinished, test } from 'vitest'
import { openOwnPool } from '../connection/pool.ts'
import { declareSchedules } from './declarations.ts'
import { writeSchedules } from './steps.ts'

const large = JSON.stringify('x'.repeat(500_000))
const read = { id: 's', revision: null, changes: [] }
const state = { definition: null, changedAtMs: 0, paused: false }
const tick = {
  ...{ id: crypto.randomUUID(), mutation: 'm', version: 1, keys: ['k'], fingerprint: 'f' },
  ...{ inputJson: '1', callerJson: '{}', callerId: '' },
}

test.each([
  [
    'a step',
    (pool, inputJson) => writeSchedules(pool, [{ read, state, tick: { ...tick, inputJson } }]),
  ],
  [
    'its declarations',
    (pool, inputJson) =>
      declareSchedules(pool, [{ id: 'd', definition: { inputJson, hash: 'h' } }], true),
  ],
])('a process that freezes halfway through sending %s blocks no other', async (_, write) => {
  const url = await migratedDatabase()
  let freeze = () => {}
  const frozen = new Promise<void>((resolve) => {
    freeze = resolve
  })
  const proxy = createServer((client) => {
    const server = connect(Number(new URL(url).port), '127.0.0.1')
    server.on('error', () => {}).pipe(client.on('error', () => {}))
    client.on('data', (bytes) => (server.bytesWritten < 200_000 ? server.write(bytes) : freeze()))
    onTestFinished(() => void server.destroy())
  })
  await once(proxy.listen(0, '127.0.0.1'), 'listening')
  const proxied = Object.assign(new URL(url), { port: proxy.address().port }).href
  const [stuck, other] = [openOwnPool(proxied, 1), openOwnPool(url, 1)]
  onTestFinished(async () => {
    await Promise.all([stuck.end({ timeout: 0 }), other.end()])
    proxy.close()
  })

  write(stuck, large).catch(() => {})
  await frozen
  await write(other, '1')
  expect(
    await other`select from pg_locks where locktype = 'advisory' and database = (
    select oid from pg_database where datname = current_database())`,
  ).toHaveLength(0)
})
