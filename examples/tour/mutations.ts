import { setTimeout as sleep } from 'node:timers/promises'
import { mutation } from 'inturn'
import { z } from 'zod'
import { accounts } from '../bank/tables.ts'
import { posts } from '../likes/tables.ts'
import { addDays, stay, stockKeys } from '../stays/stay.ts'
import { roomTypes } from '../stays/tables.ts'

/** Makes an account, a post and a room type for one run, so that runs never disturb each other. */
export const setStage = mutation({
  input: z.object({}),
  key: () => 'stage',
  async run(_input, { tx, job }) {
    const id = `tour-${job.id}`
    await tx.insert(accounts).values({ id, cents: 10_000 })
    await tx.insert(posts).values({ id })
    await tx.insert(roomTypes).values({ id, rooms: 10 })
    // The browser's clock may be wrong, and only nights to come are on sale.
    return { id, night: addDays(job.acceptedAt, 1) }
  },
})

/**
 * Stays first in a night's line until the page cancels it, because bookings are too quick for anyone
 * to see a line form. DEMO ONLY: a real handler should not wait while it holds a key and a slot.
 */
export const holdSale = mutation({
  input: stay,
  key: stockKeys,
  run: (_input, { signal }) => sleep(20_000, null, { signal }),
})
