import type { Client, Setup } from '../contenders/contender.ts'
import type { Tally } from '../work/tally.ts'

export interface LoadContext {
  client: Client
  setup: Setup
  warmUpMs: number
  /** The least length of the window. */
  windowMs: number
  onWindow(edge: 'opened' | 'closed'): void
}

export interface Measurement {
  /** Jobs that ended in the window, and its true length. */
  jobs: number
  seconds: number
  /** Empty if the line was still filling, when they would be below those of a long run. */
  latenciesMs: number[]
  tally: Tally
}

/** Runs in the client's process. */
export type Load = (context: LoadContext) => Promise<Measurement>
