const maxKeysInMessage = 5

export function formatKeys(keys: readonly string[]): string {
  const named = keys.slice(0, maxKeysInMessage).map((key) => JSON.stringify(key))
  const more = keys.length - named.length
  return named.join(', ') + (more > 0 ? ` and ${more} more` : '')
}

/** The keys were still taken when `waitMs` ran out. Nothing is held. */
export class LockTimeoutError extends Error {
  override readonly name = 'LockTimeoutError'
  readonly keys: readonly string[]
  readonly waitMs: number

  constructor(keys: readonly string[], waitMs: number) {
    super(`Could not lock ${formatKeys(keys)} within ${waitMs} ms.`)
    this.keys = keys
    this.waitMs = waitMs
  }
}

/** The lease ended before its holder released it. Someone else may hold its keys by now. */
export class LeaseLostError extends Error {
  override readonly name = 'LeaseLostError'
  readonly keys: readonly string[]

  constructor(keys: readonly string[], reason = 'it is no longer held') {
    super(`Lost the lease on ${formatKeys(keys)}: ${reason}.`)
    this.keys = keys
  }
}

/** This client has as many waiting calls as it can serve. Nothing is held. */
export class TooManyWaitersError extends Error {
  override readonly name = 'TooManyWaitersError'

  constructor(limit: number) {
    super(
      `This client already has ${limit} calls waiting for locks, which is the limit. Make fewer calls at once.`,
    )
  }
}

/** The call came after `close()`, or was still waiting then. Nothing is held. */
export class LocksClosedError extends Error {
  override readonly name = 'LocksClosedError'

  constructor() {
    super('This lock client has been closed.')
  }
}

/**
 * Redis gave no answer, so the command may or may not have run.
 * It has no `cause`, since the errors of ioredis can carry the arguments of AUTH.
 */
export class RedisUnreachableError extends Error {
  override readonly name = 'RedisUnreachableError'

  constructor(reason: string) {
    super(`Redis is unreachable: ${reason}`)
  }
}
