import { setTimeout as sleep } from 'node:timers/promises'
import { queuePrefix, type Turn, turnQueueName } from '@inturn/core'
import { createRedis, dropRedis, type RedisSource } from '@inturn/locks'
import { Worker } from 'bullmq'

export interface TurnConsumerOptions {
  redis: RedisSource
  namespace: string | undefined
  /** The next turn is fetched when this resolves. */
  onTurn(turn: Turn): Promise<void>
  onError(error: unknown): void
}

const closeWithinMs = 500

/**
 * Takes turns from BullMQ, and returns a function that stops. A turn that a dead or frozen worker has
 * taken is as good as lost: the sweeper finds its keys long before BullMQ notices the stall.
 */
export function consumeTurns(options: TurnConsumerOptions): () => Promise<void> {
  const { redis, namespace, onTurn, onError } = options
  const connection = createRedis(redis, { forBlocking: true })
  const worker = new Worker<Turn>(turnQueueName, (job) => onTurn(job.data), {
    connection,
    prefix: queuePrefix(namespace),
    skipVersionCheck: true,
    // A frozen worker swallows the wake-up that was meant for a turn; the others look this often.
    // Without its version check, BullMQ takes whole seconds only.
    drainDelay: 1,
    runRetryDelay: 200,
    lockDuration: 10_000,
    stalledInterval: 5_000,
  }).on('error', onError)

  return async () => {
    // A graceful close waits for Redis without end, and cannot be forced once it has begun.
    const paused = worker
      .pause()
      // Pausing reconnects when the last turn ends, which may be after the close.
      .then(() => worker.getBackend().disconnectBlocking(false))
      .catch(onError)
    await Promise.race([paused, sleep(closeWithinMs, null, { ref: false })])
    const closed = worker.close(true)
    dropRedis(connection)
    await Promise.race([closed, sleep(closeWithinMs, null, { ref: false })])
  }
}
