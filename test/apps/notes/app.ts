import { existsSync } from 'node:fs'
import { setTimeout as sleep } from 'node:timers/promises'
import { defineApp, mutation, reject } from 'inturn'
import { z } from 'zod'

/** Emits each text on the key, once the file at `gate` exists. It refuses after an empty one. */
const note = mutation({
  input: z.object({ key: z.string(), texts: z.array(z.string()), gate: z.string().optional() }),
  key: ({ key }) => key,
  events: { noted: z.string() },
  async run({ texts, gate }, { emit, job }) {
    while (gate && !existsSync(gate)) await sleep(10)
    for (const text of texts) emit('noted', text)
    return texts.includes('') ? reject('empty', { at: texts.indexOf('') }) : { by: job.caller.id }
  },
})

const echo = mutation({ input: z.unknown(), key: () => 'echo', run: (input) => input })

export default defineApp({
  mutations: { note, echo },
  authenticate({ authorization = 'guest' }) {
    if (authorization === 'broken') throw new Error('As scripted.')
    return authorization === 'expired' ? undefined : { id: authorization }
  },
  canWatch: (key) => key !== 'secret',
})
