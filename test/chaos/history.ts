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
  /** The job also reads and increments this shared row, which its keys do not name. */
  counter?: string
  /** The handler throws until the operator mends the job. */
  broken?: boolean
  /** Every run defines a schedule, named by the label, that ends once this many ticks have committed. */
  commits?: number
  /** Submitted by every run, before it throws or refuses. */
  followUp?: { mutation: string; input: Input; delayMs?: number | undefined }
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
  purpose:
    | 'submit'
    | 'repeat'
    | 'conflict'
    | 'read'
    | 'transaction'
    | 'retry'
    | 'cancel'
    | 'operator cancel'
  beganAt: number
  endedAt: number
  /** Absent if no answer came. */
  status?: number
  replayed?: boolean
  job?: Told
  problem?: string
}

/** A job as Postgres holds it at the end, or held it when it was pruned. */
export interface JobRecord extends Told {
  /** Of its mutation. */
  version: number
  /** Of a follow-up: when the run began that submitted it. */
  parentRanAt?: number
  /** If it was pruned: how long after its end. */
  keptMs?: number
}

/** One job as its client meant it, with every request about it in the order they ended. */
export interface Operation {
  mutation: string
  input: Input
  origin: 'client' | 'transaction' | 'follow-up' | 'retry'
  /** Of a follow-up: its parent's label. */
  parent?: string
  /** Of a retry: the id of the job that failed. */
  retryOf?: string
  delayMs?: number | undefined
  expiresInMs?: number | undefined
  requests: Request[]
  /** Every job that there ever was with this label. */
  records: JobRecord[]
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
  ranAt: number
  /** Of the app, in the worker that wrote it. */
  release: number
}

export interface Counter {
  id: string
  /** It starts at 0. */
  count: number
}

/** The record of one increment, which committed together with it. */
export interface Increment {
  counter: string
  /** The job's label, or null for the writer that bypasses inturn. */
  label: string | null
}

/** One run of an effect, as the world outside saw it. */
export interface EffectRun {
  label: string
  jobId: string
  ranAt: number
}

/** A run of a mutation with a `limit`. Only runs whose leases held to their end are recorded. */
export interface LimitedRun {
  mutation: string
  label: string
  cents: number
  beganAt: number
  endedAt: number
}

/** A follow-up that `onEnd` submitted. */
export interface EndNotice {
  /** These two are what `onEnd` was told of the job that had ended. */
  jobId: string
  jobStatus: string
  /** The follow-up's own status. */
  status: string
}

/** A job that a schedule made. Its times are milliseconds since 1970, on Postgres's clock. */
export interface Tick {
  dueAt: number
  recordedAt: number
  endedAt: number | null
  status: string
  attempts: number
}

export interface Schedule {
  id: string
  /** On the clock of the ticks. */
  definedAt: number | undefined
  /** In the order in which they were recorded, pruned or not. */
  ticks: Tick[]
  /** The due times that its ticks wrote to the app's table, in the order of the writes. */
  written: number[]
}

/** A time throughout which these accounts were paused. */
export interface Pause {
  accounts: string[]
  by: 'operator' | 'failure'
  since: number
  until: number
}

/** A scrape, or a read of `/admin`. */
export interface Probe {
  member: string
  path: string
  beganAt: number
  endedAt: number
  status?: number
  problem?: string
}

export interface Outage {
  kind: string
  victim: string
  beganAt: number
  endedAt: number
}

/** What a run with a short retention adds. */
export interface Pruning {
  retentionMs: number
  /** How many events were pruned, and the age of the youngest. */
  events: { count: number; leastKeptMs: number | null }
  /** Tries to write with a fence below that of a key whose row was pruned. */
  staleFences: { key: string; admitted: boolean }[]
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
  effectRuns: EffectRun[]
  limitedRuns: LimitedRun[]
  endNotices: EndNotice[]
  schedules: Schedule[]
  /** The static schedule was not paused before this time, which is on the clock of the ticks. */
  tickedUntil: number
  pauses: Pause[]
  probes: Probe[]
  outages: Outage[]
  pruning?: Pruning | undefined
  /** The app's tables at the end, the entries by position. */
  closing: Account[]
  entries: Entry[]
  receipts: string[]
  counters: Counter[]
  increments: Increment[]
}
