import type { InputOf } from '@inturn/client'
import type { Mutation } from './mutation.ts'

export interface FollowUpOptions {
  /** It joins its lines this long after the commit. */
  delayMs?: number | undefined
}

/**
 * Adds a job that exists only if this one commits, and gives its id. It inherits the caller, and
 * skips `authorize`, `dedupeWindowMs` and the backlog limit.
 */
export type SubmitFollowUp = <Defined extends Mutation>(
  definition: Defined,
  input: InputOf<Defined>,
  options?: FollowUpOptions,
) => string
