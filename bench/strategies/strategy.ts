import type { PostgresJsDatabase } from 'drizzle-orm/postgres-js'

export type Queries = Pick<PostgresJsDatabase, 'select' | 'update' | 'execute'>

/** What a change adds to its own statements: `FOR UPDATE` to the read, or a version to the write. */
export type Guard = 'row lock' | 'version'

/** A read, a decision and a write. It loses updates unless changes on a key take turns. */
export interface Change<Result> {
  key: string
  apply(tx: Queries, guard?: Guard): Promise<Result>
}

export interface Means {
  redis: string
  transaction<Result>(work: (tx: Queries) => Promise<Result>): Promise<Result>
  /** Called for each try at a lock that finds it taken. */
  onLockTaken?: () => void
}

/** One way to make changes take turns. Each process opens its own. */
export type Strategy = (means: Means) => {
  run<Result>(change: Change<Result>): Promise<Result>
  close?(): Promise<unknown>
}

/** Thrown by a write that is guarded by a version, when the row has changed since the read. */
export class StaleVersionError extends Error {}
