// What a run leaves for the auditor. Times are milliseconds on the clients' one monotonic clock.

export interface Input {
  /** Unique in the run. It is also the idempotency key, and marks the job's entries. */
  label: string
  accounts: string[]
  cents: number
  /** On this many first attempts, the handler throws. */
  throws: number
  /** Spent idle in the transaction, and inside a statement, for faults to land in. */
  idleMs: number
  queryMs: number
}

/** What a client was told of a job. */
export interface Told {
  id: string
  status: string
  attempts: number
  result?: unknown
  error?: { code: string; detail?: unknown }
  finishedAt?: string
}

export interface Request {
  /** A `conflict` is other input under the same idempotency key. */
  purpose: 'submit' | 'repeat' | 'conflict' | 'read'
  beganAt: number
  endedAt: number
  /** Absent if no answer came. */
  status?: number
  replayed?: boolean
  job?: Told
  problem?: string
}

/** One job as its client meant it, with every request about it in the order they ended. */
export interface Operation {
  mutation: string
  input: Input
  requests: Request[]
}

export interface Account {
  id: string
  cents: number
  version: number
}

export interface Entry {
  position: number
  label: string
  account: string
  cents: number
  version: number
}

/** An event, as it reached a watcher. */
export interface Heard {
  id: number
  type: string
  data: { label: string; attempt: number; cents?: number; version?: number }
}

/** It follows one account from its first event to its last. */
export interface Watcher {
  name: string
  account: string
  /** Tries included. */
  connections: number
  heard: Heard[]
}

export interface History {
  opening: Account[]
  operations: Operation[]
  watchers: Watcher[]
  /** The app's tables at the end, the entries by position. */
  closing: Account[]
  entries: Entry[]
}
