import { defineApp, mutation, reject } from 'inturn'
import type { Routes } from 'inturn/api'
import { z } from 'zod'

// The manual's code is only compiled against this app, so its handlers need only their types.

const taking = <Shape extends z.ZodRawShape>(shape: Shape) =>
  mutation({ input: z.object(shape), key: () => 'key', run() {} })

const stay = { roomType: z.string(), checkIn: z.string(), nights: z.int(), guest: z.string() }

export const release = taking({ roomId: z.string().optional(), holdId: z.string() })
const reserve = taking({ orderId: z.string() })
export const settle = taking({ orderId: z.string(), receipt: z.string() })

const withdraw = mutation({
  input: z.object({ accountId: z.string(), cents: z.int() }),
  key: ({ accountId }) => `account:${accountId}`,
  events: { withdrawn: z.object({ cents: z.int() }) },
  run: ({ cents }) => (cents > 0 ? reject('insufficient_funds', { available: 0 }) : { balance: 0 }),
})

export const routes: Routes = async () => {}

export default defineApp({
  mutations: { withdraw, release, reserve, hold: taking(stay), book: taking(stay) },
})
