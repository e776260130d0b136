import { setTimeout as sleep } from 'node:timers/promises'
import { defineApp, effect, mutation } from 'inturn'
import { z } from 'zod'

const settle = mutation({ input: z.int(), key: () => 'books', internal: true, run() {} })

/** Calls nobody, but says when it starts, takes its time, and may end its process. */
const call = effect({
  input: z.object({ ms: z.int(), exits: z.boolean().optional() }),
  async run({ ms, exits }, { job, submit }) {
    console.log(JSON.stringify({ msg: 'calling', job: job.id }))
    submit(settle, process.pid)
    await sleep(ms)
    if (exits) process.exit(1)
    return process.pid
  },
})

export default defineApp({ mutations: { call, settle } })
