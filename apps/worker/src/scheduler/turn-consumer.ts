import { setTimeout as sleep } from 'node:timers/promises'
import { queuePrefix, type Turn, turnQueueName } from '@inturn/core'
import { createRedis, disconnectRedis, type RedisSource } from '@inturn/locks'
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
 * Consumes turns from BullMQ, and returns a function that stops consuming. Nothing relies on BullMQ
 * to recover a turn from a dead or frozen worker, because the sweeper finds the turn's keys long
 * before BullMQ notices the stall.
 */
export function consumeTurns(options: TurnConsumerOptions): () => Promise<void> {
  const { redis, namespace, onTurn, onError } = options
  const connection = createRedis(redis, { forBlocking: true })
  const worker = new Worker<Turn>(turnQueueName, (job) => onTurn(job.data), {
    connection,
    prefix: queuePrefix(namespace),
    skipVersionCheck: true,
    // A frozen worker can consume the notification of a new turn, so the others also poll this
    // often. With `skipVersionCheck`, BullMQ accepts only whole seconds here.
    drainDelay: 1,
    runRetryDelay: 200,
    lockDuration: 10_000,
    stalledInterval: 5_000,
  }).on('error', onError)

  return async () => {
    // BullMQ's graceful close waits for Redis for ever, and cannot be forced once it has begun.
    // Pause with a time limit instead, and then force the close.
    const paused = worker
      .pause()
      // Pausing reconnects when the last turn ends, which may be after the close.
      .then(() => worker.getBackend().disconnectBlocking(false))
      .catch(onError)
    await Promise.race([paused, sleep(closeWithinMs, null, { ref: false })])
    const closed = worker.close(true)
    disconnectRedis(connection)
    await Promise.race([closed, sleep(closeWithinMs, null, { ref: false })])
  }
}
