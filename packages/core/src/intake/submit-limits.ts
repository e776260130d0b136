// Enforces `submitLimit`. Only a submit that creates a job counts, so `admit` first asks Postgres
// which submits are repeats, and then charges the rest to their caller's allowances in Redis. After
// the insert, the charges that created no job are refunded.

import { limits, ProblemError } from '@inturn/client'
import { findRepeats, type NewJob, type Pool, type RepeatStatus } from '@inturn/db'
import { batched } from '../batched.ts'
import { type App, findDefinition } from '../definitions/app.ts'
import { deriveId } from '../jobs/identity.ts'
import type { Stores } from '../stores/stores.ts'
import { type Allowance, Allowances, type Charge, type Shortage } from './allowances.ts'

/** Copies share a charge until the first of them is stored, which takes far less time than this. */
const maxShareMs = 30_000

export interface Admission {
  /** The jobs that must not be inserted: repeats, and with its problem each job over a limit. */
  withheld: Map<NewJob, ProblemError | 'repeat'>
  /** Call this once, with the jobs that turned out not to be new or could not be stored. */
  refund(jobs: readonly NewJob[]): Promise<void>
}

export class SubmitLimits {
  readonly #app: App
  readonly #allowances: Allowances
  readonly #findRepeat: (job: NewJob) => Promise<RepeatStatus>
  readonly #insert: (jobs: readonly NewJob[]) => Promise<unknown>

  /** `insert` is given only jobs with `onlyAsRepeat`. */
  constructor(
    app: App,
    stores: Stores,
    pool: Pool,
    insert: (jobs: readonly NewJob[]) => Promise<unknown>,
  ) {
    this.#app = app
    this.#allowances = new Allowances(stores)
    this.#insert = insert
    this.#findRepeat = batched((jobs) => findRepeats(pool, jobs), {
      maxInFlight: 2,
      maxWeight: limits.maxBatchJobs,
    })
  }

  appliesTo(job: NewJob): boolean {
    return this.#allowancesOf(job).length > 0
  }

  /** Decides on one caller's jobs, in order. Throws if Postgres is unreachable. */
  async admit(jobs: readonly NewJob[]): Promise<Admission> {
    const callerId = jobs[0]?.callerId ?? ''
    const withheld: Admission['withheld'] = new Map()
    const charges = new Map<NewJob, Charge>()
    for (const [job, status] of await this.#storeRepeats(jobs.filter((it) => this.appliesTo(it)))) {
      if (status.isStored) withheld.set(job, 'repeat')
      else charges.set(job, this.#chargeFor(job, status))
    }
    const shortages = await this.#allowances.take(callerId, [...charges.values()])
    for (const [index, job] of [...charges.keys()].entries()) {
      const shortage = shortages[index]
      if (!shortage) continue
      withheld.set(job, rateLimited(shortage))
      charges.delete(job)
    }
    const refund = (unused: readonly NewJob[]): Promise<void> =>
      this.#allowances.refund(
        callerId,
        unused.flatMap((job) => charges.get(job) ?? []),
      )
    return { withheld, refund }
  }

  /**
   * Stores the jobs that fall into an open dedupe window as repeats, and returns every job's status
   * after that. An ordinary insert would create an uncounted job if the window closed meanwhile.
   */
  async #storeRepeats(jobs: readonly NewJob[]): Promise<Map<NewJob, RepeatStatus>> {
    const find = (some: readonly NewJob[]): Promise<[NewJob, RepeatStatus][]> =>
      Promise.all(some.map(async (job) => [job, await this.#findRepeat(job)]))
    const found = await find(jobs)
    const inWindow = found.filter(([, it]) => it.isWindowOpen && !it.isStored).map(([job]) => job)
    if (inWindow.length > 0) {
      await this.#insert(inWindow.map((job) => ({ ...job, onlyAsRepeat: true })))
    }
    return new Map([...found, ...(await find(inWindow))])
  }

  #chargeFor(job: NewJob, { windowJobId }: RepeatStatus): Charge {
    const { id, windowId, windowMs = maxShareMs } = job
    return {
      allowances: this.#allowancesOf(job),
      // A cancel closes a window early. The cancelled job's id tells the next job's entry from its own.
      entry: windowId ? deriveId(windowId, windowJobId ?? '') : id,
      shareForMs: Math.min(windowMs, maxShareMs),
    }
  }

  #allowancesOf({ mutation }: NewJob): Allowance[] {
    const own = findDefinition(this.#app, mutation)?.submitLimit
    const shared = this.#app.submitLimit
    return [...(own ? [{ ...own, mutation }] : []), ...(shared ? [shared] : [])]
  }
}

function rateLimited({ allowance: { max, perMs, mutation }, waitMs }: Shortage): ProblemError {
  const jobs = `${max} ${max === 1 ? 'job' : 'jobs'}${mutation ? ` of ${mutation}` : ''}`
  const detail = `A caller may submit ${jobs} in ${perMs} ms. Send this again in ${waitMs} ms.`
  return new ProblemError('rate_limited', detail, { retryAfterMs: waitMs })
}
