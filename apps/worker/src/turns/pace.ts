import { type App, findDefinition } from '#core'
import type { Place } from '#db'

/** How long a transaction takes on further jobs. Each waits for the others' commit. */
export const groupBudgetMs = 50

/** Past 64 savepoints with writes in one transaction, all of Postgres slows down. */
export const maxGroupSavepoints = 60

/** More gain nothing, and every slot may hold this many in memory. */
const maxResourceJobs = 1_000

/** How long each mutation's handler has taken lately in this process. */
export class Pace {
  readonly #app: App
  readonly #typicalMs = new Map<string, number>()

  constructor(app: App) {
    this.#app = app
  }

  record(mutation: string, ms: number): void {
    // Quick to rise and slower to fall, so that a mutation that is often slow counts as slow.
    const decayed = (this.#typicalMs.get(mutation) ?? 0) / 2
    this.#typicalMs.set(mutation, Math.max(ms, decayed))
  }

  /** Whether earlier jobs can afford to wait for one of these. */
  isQuick(mutation: string): boolean {
    return (this.#typicalMs.get(mutation) ?? Number.POSITIVE_INFINITY) < groupBudgetMs
  }

  /** How much of each line is worth reading when these jobs head them. */
  depthFor(heads: readonly Place[]): number {
    const { mutation } = heads[0] as Place
    const { resource, refusals = {}, groupCommit } = findDefinition(this.#app, mutation) ?? {}
    const sharesStep = resource && Object.keys(refusals).length === 0
    const most = groupCommit ? (sharesStep ? maxResourceJobs : maxGroupSavepoints) : 1
    const fitting = (2 * groupBudgetMs) / (this.#typicalMs.get(mutation) ?? 0)
    return Math.ceil(Math.min(fitting, most) / heads.length)
  }
}
