import { setTimeout as sleep } from 'node:timers/promises'
import { createLocks, type LockState, type Locks } from '@inturn/locks'
import type { Stores } from '../stores/stores.ts'
import { Heartbeats, type WorkerHeartbeat } from './heartbeats.ts'

const answerWithinMs = 1_000

/** What only Redis knows. Each answer is undefined if Redis does not give it promptly. */
export class RedisView {
  readonly #heartbeats: Heartbeats
  readonly #openLocks: () => Locks
  #locks: Locks | undefined

  constructor(stores: Stores) {
    const { link, namespace } = stores
    this.#heartbeats = new Heartbeats(stores)
    this.#openLocks = () => createLocks({ redis: link.source, namespace })
  }

  workers(): Promise<WorkerHeartbeat[] | undefined> {
    return promptly(this.#heartbeats.present())
  }

  locks(keys: readonly string[]): Promise<LockState[] | undefined> {
    this.#locks ??= this.#openLocks()
    const locks = this.#locks
    return promptly(Promise.all(keys.map((key) => locks.inspect(key))))
  }

  async close(): Promise<void> {
    await this.#locks?.close()
  }
}

function promptly<Answer>(asked: Promise<Answer>): Promise<Answer | undefined> {
  return Promise.race([
    asked.catch(() => undefined),
    sleep(answerWithinMs, undefined, { ref: false }),
  ])
}
