/** The database of a running test app. `inturn/pg` points its pools at it. */
export interface TestDatabase {
  name: string
  url: string
  /** Aborts just before the database is dropped. */
  closed: AbortSignal
}

// The symbol is global, so that this also works in an app that loaded its own copy of inturn.
const key = Symbol.for('inturn.testDatabases')
const shared = globalThis as { [key: symbol]: Set<TestDatabase> | undefined }

export const testDatabases: Set<TestDatabase> = shared[key] ?? new Set()
shared[key] = testDatabases
