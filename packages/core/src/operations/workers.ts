import { z } from 'zod'
import type { Stores } from '../stores/stores.ts'
import { Heartbeats, type WorkerActivity, type WorkerHeartbeat } from './heartbeats.ts'
import { check } from './queries.ts'
import { orUndefinedAfterTimeout } from './reason.ts'

export interface WorkerQuery {
  /** The `next` of the previous page. */
  cursor?: string | undefined
}

export interface WorkerView extends Omit<WorkerHeartbeat, 'slots'> {
  /** This and `activity` are null for a worker of release 0.1.0, which does not report them. */
  slots: number | null
  activity: WorkerActivity | null
}

export interface WorkerPage {
  /** The longest running come first. This and `total` are null while Redis is unreachable. */
  workers: WorkerView[] | null
  total: number | null
  next: string | null
}

const workersPerPage = 25
const querySchema = z.strictObject({
  cursor: z
    .string()
    .regex(/^[\w:.-]{1,100}$/, 'expected the `next` of an earlier page')
    .default(''),
})

/** Tells operators which workers are running, and what each is doing. It needs only Redis. */
export class WorkerOperator {
  readonly #heartbeats: Heartbeats

  constructor(stores: Stores) {
    this.#heartbeats = new Heartbeats(stores)
  }

  async list(query: WorkerQuery = {}): Promise<WorkerPage> {
    const page = await orUndefinedAfterTimeout(this.#read(check(querySchema, query).cursor))
    return page ?? { workers: null, total: null, next: null }
  }

  async #read(cursor: string): Promise<WorkerPage> {
    const all = await this.#heartbeats.list()
    const rest = all.filter((worker) => cursorOf(worker) > cursor)
    const shown = rest.slice(0, workersPerPage)
    const activities = await this.#heartbeats.readActivities(shown)
    const last = rest.length > shown.length ? shown.at(-1) : undefined
    return {
      workers: shown.map(({ slots = null, ...worker }, index) => ({
        ...worker,
        slots,
        activity: slots === null ? null : (activities[index] as WorkerActivity),
      })),
      total: all.length,
      next: last ? cursorOf(last) : null,
    }
  }
}

function cursorOf({ startedAt, id }: WorkerHeartbeat): string {
  return `${startedAt}_${id}`
}
