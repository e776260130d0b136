import {
  type ActionDetail,
  type ActionName,
  type Actor,
  actionNames,
  listActions,
  type NewAction,
  type Pool,
  recordAction,
  runPinned,
} from '@inturn/db'
import { z } from 'zod'
import { aLimit, aNumberCursor, aText, check, type Paging } from './queries.ts'

export interface ActionView extends Actor {
  at: string
  name: ActionName
  /**
   * The job, key, mutation, schedule or bulk run that the first part of `name` says. It is null if
   * the action has no single target, or the target has been forgotten.
   */
  target: string | null
  detail: ActionDetail
}

export interface ActionQuery extends Paging {
  name?: ActionName | undefined
  target?: string | undefined
}

const querySchema = z.strictObject({
  name: z.enum(actionNames).optional(),
  target: aText.optional(),
  cursor: aNumberCursor.optional(),
  limit: aLimit,
})

/** The record of what operators have done. */
export class ActionRecord {
  readonly #pool: Pool

  constructor(pool: Pool) {
    this.#pool = pool
  }

  /** Lists actions, newest first. */
  async list(query: ActionQuery = {}): Promise<{ actions: ActionView[]; next: string | null }> {
    const { cursor, limit, ...filter } = check(querySchema, query)
    const found = await listActions(this.#pool, { ...filter, before: cursor, limit: limit + 1 })
    const page = found.slice(0, limit)
    return {
      actions: page.map(({ id: _, at, ...action }) => ({ at: at.toISOString(), ...action })),
      next: found.length > limit ? String(page.at(-1)?.id) : null,
    }
  }

  /** Records an action that took several transactions, and so could not record itself. */
  async record(action: NewAction): Promise<void> {
    await runPinned(this.#pool, recordAction(this.#pool, action))
  }
}
