import { getHeapStatistics, setFlagsFromString } from 'node:v8'
import { runInNewContext } from 'node:vm'
import { defineApp, mutation } from 'inturn'
import app, { scripted } from '../apps/scripted/app.ts'

// The scripted app, in a process that can report its memory and be given a small pool.
export default defineApp({
  mutations: {
    ...app.mutations,
    scriptWithShortTimeout: mutation({ ...scripted, timeoutMs: 2_000 }),
    scriptWithSecondsOfBackoff: mutation({ ...scripted, backoffMs: 2_000 }),
  },
  migrations: '../apps/scripted/drizzle',
})

const { DATABASE_URL: url, INTURN_TEST_POOL_SIZE: poolSize } = process.env
export const connections = poolSize ? { database: { url, max: Number(poolSize) } } : {}

let collectGarbage: () => void

process.on('SIGUSR2', () => {
  setFlagsFromString('--expose-gc')
  collectGarbage ??= runInNewContext('gc')
  // The second pass frees the buffers whose owners died in the first.
  collectGarbage()
  collectGarbage()
  const { used_heap_size: heap, external_memory: buffers } = getHeapStatistics()
  console.log(JSON.stringify({ msg: 'memory', bytes: heap + buffers }))
})
