import { defineApp, mutation } from 'inturn'
import { z } from 'zod'

const common = { input: z.string(), key: (name: string) => name, run() {} }

const report = mutation(common)

const act = mutation({
  ...common,
  onEnd(_job, { input, submit }) {
    submit(report, input)
    if (input === process.env.KILLING_INPUT) process.kill(process.pid, 'SIGKILL')
  },
})

export default defineApp({ mutations: { act, report } })
