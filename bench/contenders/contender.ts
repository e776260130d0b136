import type { Job, Outcome } from '../work/job.ts'

export const inturnSlots = 16

/**
 * Postgres connections over all of a contender's processes. It is what inturn can open: one per slot
 * and 3 more in the worker, and 7 in `connect`. Each trial counts them.
 */
export const connectionBudget = inturnSlots + 3 + 7

/** What a contender is told of a trial, and may tune itself by. */
export interface Setup {
  database: string
  redis: string
  clients: number
  /** Every job needs one and the same row. */
  isContended: boolean
  slots: number
  httpPort: number
}

export interface Ticket {
  outcome(): Promise<Outcome>
}

export interface Client {
  /** Resolves once the job is accepted. */
  submit(job: Job): Promise<Ticket>
  /** Ends jobs that have not started as `dropped`, for a peer that is slow even to skip them. */
  dropWaiting?(): Promise<void>
  /** How many jobs the store holds, in a row where nothing applies them. */
  countKept?(): Promise<number>
  close(): Promise<void>
}

/** Opened anew for each trial, in processes that stay warm: in between, nothing polls. */
export interface Contender {
  /** Runs in a process of its own. Row locks and the bare UPDATE need none. */
  serve?(setup: Setup): Promise<{ close(): Promise<void> }>
  /** In a watcher row, and in one more process: serves `GET /keys/{key}/events`. */
  serveEvents?(setup: Setup): Promise<{ close(): Promise<void> }>
  connect(setup: Setup): Promise<Client>
}
