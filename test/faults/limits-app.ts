import { setTimeout as sleep } from 'node:timers/promises'
import { defineApp, effect, mutation } from 'inturn'
import { z } from 'zod'

const input = z.object({ tenant: z.string(), n: z.int(), ms: z.int() })
const by = ({ tenant }) => tenant

/** Logs its start and its end by a clock that all processes of a machine share. */
async function run({ tenant, ms }, { job }) {
  const log = (msg) => {
    const atMs = Number(process.hrtime.bigint()) / 1e6
    console.log(JSON.stringify({ msg, tenant, job: job.id, atMs }))
  }
  log('began')
  await sleep(ms)
  log('ended')
}

export default defineApp({
  mutations: {
    twoAtOnce: mutation({ input, key: ({ n }) => `k:${n}`, limit: { concurrency: 2, by }, run }),
    tenASecond: effect({ input, limit: { rate: { max: 10, perMs: 1_000 }, by }, run }),
  },
})
