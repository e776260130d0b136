import { connect, defineApp, mutation } from 'inturn'
import { startWorker } from 'inturn/worker'
import { z } from 'zod'
import type { Urls } from '../stores/stores.ts'
import type { Strategy } from '../strategies/strategy.ts'
import { openPreparedDb } from '../work/prepared-db.ts'
import { addLike, keyOf } from './post.ts'

export const connectionsPerProcess = 10

/** Where the race watches a like, and holds it up. No strategy knows of them. */
export interface Hooks {
  onRead(): void
  onLockTaken(): void
  beforeCommit(): Promise<void>
}

export interface Liker {
  /** Resolves once the like has committed. */
  like(postId: string): Promise<void>
  close(): Promise<unknown>
}

export type OpenLiker = (urls: Urls, hooks: Hooks) => Promise<Liker>

/** The process that gets a like runs its transaction. */
export const directly =
  (strategy: Strategy): OpenLiker =>
  async ({ database, redis }, { onRead, onLockTaken, beforeCommit }) => {
    const pool = openPreparedDb(database, connectionsPerProcess)
    const { run, close } = strategy({
      redis,
      onLockTaken,
      transaction: (work) =>
        pool.db.transaction(async (tx) => {
          const result = await work(tx)
          await beforeCommit()
          return result
        }),
    })
    return {
      like: (postId) =>
        run({ key: keyOf(postId), apply: (tx, guard) => addLike(tx, postId, onRead, guard) }),
      close: () => Promise.all([close?.(), pool.close()]),
    }
  }

/** Each process submits jobs and is a worker too, so there are two to run the same key. */
export const throughQueue: OpenLiker = async (urls, { onRead, beforeCommit }) => {
  const like = mutation({
    input: z.object({ postId: z.string() }),
    key: ({ postId }) => keyOf(postId),
    async run({ postId }, { tx }) {
      await addLike(tx, postId, onRead)
      await beforeCommit()
    },
  })
  const app = defineApp({ mutations: { like } })
  const worker = await startWorker({ app, ...urls })
  const inturn = connect({ app, ...urls })
  return {
    async like(postId) {
      const job = await inturn.call('like', { postId })
      if (job.status !== 'committed') throw new Error(`A like ended badly: ${JSON.stringify(job)}`)
    },
    close: () => Promise.all([inturn.close(), worker.close()]),
  }
}
