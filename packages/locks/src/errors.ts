const maxKeysNamed = 5

export function nameKeys(keys: readonly string[]): string {
  const named = keys.slice(0, maxKeysNamed).map((key) => JSON.stringify(key))
  const more = keys.length - named.length
  return named.join(', ') + (more > 0 ? ` and ${more} more` : '')
}

/** The keys were still taken when `waitMs` ran out. Nothing is held. */
export class LockTimeoutError extends Error {
  override readonly name = 'LockTimeoutError'
  readonly keys: readonly string[]
  readonly waitMs: number

  constructor(keys: readonly string[], waitMs: number) {
    super(`Could not lock ${nameKeys(keys)} within ${waitMs} ms.`)
    this.keys = keys
    this.waitMs = waitMs
  }
}

/** The lease ended without its holder letting go. Someone else may hold its keys by now. */
export class LeaseLostError extends Error {
  override readonly name = 'LeaseLostError'
  readonly keys: readonly string[]

  constructor(keys: readonly string[], reason = 'it is no longer held') {
    super(`Lost the lease on ${nameKeys(keys)}: ${reason}.`)
    this.keys = keys
  }
}

/** This client has as many waiting calls as it can serve. Nothing is held. */
export class TooManyWaitersError extends Error {
  override readonly name = 'TooManyWaitersError'

  constructor(limit: number) {
    super(
      `${limit} calls of this client are waiting for locks, which is the limit. Start fewer at once.`,
    )
  }
}

/** The call came after `close()`, or was still waiting then. Nothing is held. */
export class LocksClosedError extends Error {
  override readonly name = 'LocksClosedError'

  constructor() {
    super('These locks have been closed.')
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
