import { noLock } from '../strategies/flawed.ts'
import { inPostgres } from './in-postgres.ts'

/** The limit for a plain mutation: its handler in a transaction, and nothing else. It loses updates. */
export const contender = inPostgres(noLock)
