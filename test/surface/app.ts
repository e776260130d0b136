import { defineApp, mutation, reject } from 'inturn'
import { z } from 'zod'

const input = z.object({ room: z.string(), nights: z.int().min(1), note: z.string().optional() })
const key = ({ room }: { room: string }) => `room:${room}`

/** The app that `surface/openapi.json` describes. Each option that shapes the document is in it. */
export default defineApp({
  mutations: {
    book: mutation({
      input,
      key,
      output: z.object({ nights: z.int() }),
      rejects: { too_long: z.object({ most: z.int() }) },
      maxAttempts: 1,
      run({ room, nights }, { emit }) {
        if (room === 'flooded') throw new Error('The room is flooded.')
        if (nights > 7) return reject('too_long', { most: 7 })
        emit('booked', { nights })
        return { nights }
      },
    }),
    confirm: mutation({
      input: z.object({ room: z.string(), paymentId: z.string() }),
      key,
      dedupeScope: 'caller',
      dedupeBy: ({ paymentId }) => paymentId,
      submitLimit: { max: 3, perMs: 3_600_000 },
      run() {},
    }),
    clean: mutation({ input, key, internal: true, run() {} }),
  },
  authenticate: ({ authorization }) => (authorization ? { id: authorization } : undefined),
  canWatch: (key) => key.startsWith('room:'),
})
