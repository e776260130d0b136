import { setTimeout as sleep } from 'node:timers/promises'
import type { Remote } from '../processes/remote.ts'
import type { Stores } from '../stores/stores.ts'
import type { EntrantName } from './entrants.ts'
import { connectionsPerProcess } from './likers.ts'
import { countLikes, createPost, firstCount } from './post.ts'
import type { RacerMethods } from './racer-process.ts'

export const likes = 100

/** A strategy that works lets nobody read during the stall, so the stall needs an end of its own. */
export const longestStallMs = 1_000

export type Racer = Remote<RacerMethods>

export interface Heat {
  count: number
  lost: number
  /** Reads that had to be made again, and tries at a lock that was taken. */
  retries: number
  stalledMs: number
  /** From the end of the stall until every like was answered. */
  afterMs: number
}

/**
 * One strategy's run. The first like is stalled before its commit until another has read the count,
 * so a strategy that allows that loses an update every time, and not by luck.
 */
export async function runHeat(
  name: EntrantName,
  racers: [Racer, Racer],
  { sql, urls }: Stores,
): Promise<Heat> {
  const [first, second] = racers
  const both = <Result>(ask: (racer: Racer) => Promise<Result>) => Promise.all(racers.map(ask))
  const either = (event: string) => Promise.race(racers.map((racer) => racer.next(event)))

  await both((racer) => racer.call('open', { name, urls }))
  // With connections open and code compiled, a like needs a tiny part of the stall to read.
  const warmUp = { postId: await createPost(sql), times: connectionsPerProcess }
  await both((racer) => racer.call('like', warmUp))
  await both((racer) => racer.call('takeCounts'))

  const postId = await createPost(sql)
  await both((racer) => racer.call('stallCommits', true))
  const stalledLike = first.call('like', { postId, times: 1 })
  await Promise.race([either('stalled'), stalledLike])
  await both((racer) => racer.call('stallCommits', false))

  const stalledAt = performance.now()
  const answered = Promise.all([
    stalledLike,
    first.call('like', { postId, times: likes / 2 - 1 }),
    second.call('like', { postId, times: likes / 2 }),
  ])
  await Promise.race([either('read'), sleep(longestStallMs, null, { ref: false }), answered])
  const resumedAt = performance.now()
  await both((racer) => racer.call('resume'))
  await answered
  const answeredAt = performance.now()

  const counts = await both((racer) => racer.call('takeCounts'))
  await both((racer) => racer.call('close'))
  const count = await countLikes(sql, postId)
  return {
    count,
    lost: firstCount + likes - count,
    retries: counts.reduce((sum, { reads, lockTaken }) => sum + reads + lockTaken, 0) - likes,
    stalledMs: resumedAt - stalledAt,
    afterMs: answeredAt - resumedAt,
  }
}
