// The errors that this package throws, and the checks that tell what a failure of Postgres means.

import { constants } from 'node:os'
import { DrizzleQueryError } from 'drizzle-orm'
import postgres from 'postgres'

export class NotMigratedError extends Error {
  override readonly name = 'NotMigratedError'
}

export class DatabaseUnreachableError extends Error {
  override readonly name = 'DatabaseUnreachableError'

  constructor(cause: unknown) {
    super(
      `Cannot reach Postgres (${describeError(cause)}). Check that it is running, and that the database URL is right.`,
    )
  }
}

/** Postgres has seen a later lease on one of the keys. */
export class StaleFenceError extends Error {
  override readonly name = 'StaleFenceError'
  readonly knownFence: number

  constructor(fence: number, knownFence: number) {
    super(
      `The lease with fence ${fence} was superseded by one with fence ${knownFence}. Acquire it again.`,
    )
    this.knownFence = knownFence
  }
}

/**
 * Postgres refused a commit because of what the transaction did, as when a deferred check fails.
 */
export class CommitRefusedError extends Error {
  override readonly name = 'CommitRefusedError'

  constructor(cause: unknown) {
    super('Postgres refused the commit.', { cause })
  }
}

/** Since a job was read, it has been cancelled, has expired, or has been run under another lease. */
export class JobChangedError extends Error {
  /** A statement raises this message, by which the transaction recognises the error. */
  static readonly sqlMessage = 'A job has changed since it was read.'
  override readonly name = 'JobChangedError'

  constructor() {
    super(JobChangedError.sqlMessage)
  }
}

/** Removes drizzle's wrapper, which hides the SQLSTATE and lists the parameters in its message. */
export function unwrapDrizzleError(error: unknown): unknown {
  return error instanceof DrizzleQueryError ? error.cause : error
}

/** Returns the server's own error, however often it was wrapped. */
export function serverError(error: unknown): postgres.PostgresError | undefined {
  try {
    for (let depth = 0; error instanceof Error && depth < 8; depth++, error = error.cause) {
      if (error instanceof postgres.PostgresError) return error
    }
  } catch {
    // A handler can throw anything, even an object whose getters throw.
  }
  return undefined
}

const lostServerStates = /^(08|28|53|57P|58|3D000|25006|25P03)/
const lostConnectionCodes =
  /^(CONNECT|QUERY_TIMEOUT|QUEUE_TIMEOUT|CANCEL_UNANSWERED|SASL|SSL_NOT_|AUTH_(METHOD|TYPE)_|AUTHENTICATION_INCOMPLETE|CHANNEL_BINDING|UNABLE_TO_VERIFY|ERR_(TLS|SSL|SOCKET|STREAM)|EAI_|EHOSTDOWN$|ENOTFOUND$)|CERT/

/** Whether a query failed because no working server was reached, and not for what it asked. */
export function isUnreachable(error: unknown): boolean {
  const cause = unwrapDrizzleError(error)
  if (cause instanceof postgres.PostgresError) {
    return cause.severity === 'FATAL' || lostServerStates.test(cause.code)
  }
  const code = cause instanceof Error && 'code' in cause ? String(cause.code) : ''
  return Object.hasOwn(constants.errno, code) || lostConnectionCodes.test(code)
}

/** A slow query or a busy pool causes these too, so they do not show that Postgres is down. */
const timeoutCodes = ['QUERY_TIMEOUT', 'QUEUE_TIMEOUT', 'CANCEL_UNANSWERED']

/** Whether Postgres is unreachable, and not merely slow. */
export function isDown(error: unknown): boolean {
  return isUnreachable(error) && !timeoutCodes.includes(Object(unwrapDrizzleError(error)).code)
}

/** Whether the same query may well succeed if it is simply run again. */
export function isTransient(error: unknown): boolean {
  const cause = serverError(error)
  if (!cause) return false
  const stalePlan = cause.routine === 'RevalidateCachedQuery' || cause.code === '26000'
  return stalePlan || ['40001', '40P01'].includes(cause.code) || isDiskFull(cause)
}

/** Whether the transaction failed because another one changed what it had read. */
export function isSerializationFailure(error: unknown): boolean {
  return serverError(error)?.code === '40001'
}

/**
 * Whether a statement may have failed only because it was prepared before a column changed its type.
 * It then returns another type, lacks an operator, or refuses a parameter as it is bound.
 */
export function mayBeStaleStatement(error: unknown): boolean {
  const cause = serverError(error)
  if (!cause) return false
  const isInParameter = cause.code.startsWith('22') && /\$\d/.test(cause.where ?? '')
  return (
    isInParameter ||
    cause.routine === 'RevalidateCachedQuery' ||
    /^42(883|804|846)$/.test(cause.code)
  )
}

export function isDiskFull(error: unknown): boolean {
  return serverError(error)?.code === '53100'
}

export function isLockTimeout(error: unknown): boolean {
  return serverError(error)?.code === '55P03'
}

/**
 * Whether a query got no answer, because the server is lost or the query was cancelled or timed
 * out.
 */
export function isUnanswered(error: unknown): boolean {
  const wasCancelled = serverError(error)?.code === '57014'
  return wasCancelled || isLockTimeout(error) || isUnreachable(error)
}

/**
 * Describes an error in one line that is safe to log, without query parameters or connection
 * options.
 */
export function describeError(error: unknown): string {
  const cause = unwrapDrizzleError(error)
  if (!(cause instanceof Error))
    return typeof cause === 'string' ? cause : `a thrown ${typeof cause}`
  return String(cause.message || ('code' in cause ? cause.code : cause.name)).split('\n')[0] ?? ''
}
