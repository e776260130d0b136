import { defineApp, mutation } from '@inturn/core'
import { expect, inject, test } from 'vitest'
import { z } from 'zod'
import { startTestApp } from '../index.ts'

const hour = 3_600_000

test('fastForward runs ticks and delayed jobs in the order of their times, and names a stuck schedule', async () => {
  const ran = []
  let isValid = true
  const note = mutation({
    input: z.string().refine(() => isValid, 'outdated'),
    key: (text) => text,
    run: (text, { job }) => void ran.push({ text, dueAt: job.dueAt }),
  })
  const app = defineApp({
    mutations: { note },
    schedules: { fixed: { mutation: 'note', input: 'static', everyMs: 4 * hour } },
  })
  const stores = { postgres: inject('postgresUrl'), redis: inject('redisUrl') }
  await using notes = await startTestApp({ app, ...stores })
  await notes.submit('note', 'delayed', { delayMs: 5 * hour })
  await notes.fastForward(6 * hour)
  await notes.schedule('later', 'note', 'later', { everyMs: 3 * hour })
  await notes.fastForward(3 * hour)

  expect(ran.map(({ text }) => text)).toEqual(['static', 'delayed', 'static', 'later'])
  expect(ran[2].dueAt - ran[0].dueAt).toBe(4 * hour)
  expect(Math.round((ran[3].dueAt - ran[2].dueAt) / hour)).toBe(1)

  isValid = false
  await expect(notes.fastForward(4 * hour)).rejects.toThrow(/"fixed" is stuck.*outdated/)
})
