import { setTimeout as sleep } from 'node:timers/promises'
import { type JobStatus, ProblemError } from '@inturn/client'
import {
  type Actor,
  byCode,
  countJobsByMutation,
  keysOfOldestPending,
  listMutationPauses,
  type Pool,
  pauseMutation,
  resumeMutation,
  storedStatuses,
} from '@inturn/db'
import { z } from 'zod'
import { type App, findDefinition } from '../definitions/app.ts'
import type { Turns } from '../stores/turns.ts'
import { aText, check } from './queries.ts'
import type { RedisInspector } from './reason.ts'

export interface MutationView {
  name: string
  /** The version in this process's app, or null if the app lacks the mutation. */
  version: number | null
  /** How many running workers know the mutation. It is null while Redis is unreachable. */
  workers: number | null
  pausedAt: string | null
  /** The retained jobs by status. Each count stops at `maxCountPerMutation`. */
  counts: Record<JobStatus, number>
}

interface MutationOperatorParts {
  app: App
  pool: Pool
  turns: Turns
  redis: RedisInspector
}

/**
 * A worker starts jobs that it read up to this long ago without looking for pauses again, and a pause
 * is confirmed only after this long. So no job starts after that, and a job needs no statement for it.
 */
export const mutationPauseDelayMs = 500

/** A resume sends a turn for this many jobs. The sweeper finds the rest. */
const jobsWokenByResume = 1_000

const nameSchema = z.object({ name: aText })

/** Lists mutations, and pauses and resumes them. */
export class MutationOperator {
  readonly #parts: MutationOperatorParts

  constructor(parts: MutationOperatorParts) {
    this.#parts = parts
  }

  /** Lists, by name, each mutation that the app or a worker knows, or that has jobs or a pause. */
  list(): Promise<MutationView[]> {
    return this.#read()
  }

  async get(name: string): Promise<MutationView> {
    check(nameSchema, { name })
    const mutation = (await this.#read(name)).find((it) => it.name === name)
    if (mutation) return mutation
    const detail = 'No mutation of the app, of a worker or of a stored job has this name.'
    throw new ProblemError('unknown_mutation', detail)
  }

  async pausedNames(): Promise<string[]> {
    return (await listMutationPauses(this.#parts.pool)).map(({ mutation }) => mutation)
  }

  /**
   * Pauses a mutation. Its jobs are still accepted and keep their places, and running ones finish. An
   * unknown name is refused, because a misspelt pause would stop nothing.
   */
  async pause(name: string, by: Actor = byCode): Promise<MutationView> {
    await this.get(name)
    await pauseMutation(this.#parts.pool, name, by)
    await sleep(mutationPauseDelayMs)
    return await this.get(name)
  }

  async resume(name: string, by: Actor = byCode): Promise<MutationView> {
    const { pool, turns } = this.#parts
    const mutation = await this.get(name)
    if (await resumeMutation(pool, name, by)) {
      turns.sendForKeys('resumed', await keysOfOldestPending(pool, name, jobsWokenByResume))
    }
    return { ...mutation, pausedAt: null }
  }

  async #read(countOnly?: string): Promise<MutationView[]> {
    const { app, pool, redis } = this.#parts
    const [stored, pauses, workers] = await Promise.all([
      countJobsByMutation(pool, countOnly),
      listMutationPauses(pool),
      redis.workers(),
    ])
    const names = new Set([
      ...[app, ...(workers ?? [])].flatMap(({ mutations }) => Object.keys(mutations)),
      ...[...stored, ...pauses].map(({ mutation }) => mutation),
    ])
    const countOf = new Map(stored.map((row) => [`${row.status} ${row.mutation}`, row.count]))
    return [...names].sort().map((name) => ({
      name,
      version: findDefinition(app, name)?.version ?? null,
      workers: workers?.filter(({ mutations }) => Object.hasOwn(mutations, name)).length ?? null,
      pausedAt: pauses.find(({ mutation }) => mutation === name)?.pausedAt.toISOString() ?? null,
      counts: Object.fromEntries(
        storedStatuses.map((status) => [status, countOf.get(`${status} ${name}`) ?? 0]),
      ) as MutationView['counts'],
    }))
  }
}
