import type { Client, Setup } from '../contenders/contender.ts'
import type { Tally } from '../work/tally.ts'

export interface LoadContext {
  client: Client
  setup: Setup
  warmUpMs: number
  windowMs: number
  onWindow(edge: 'opened' | 'closed'): void
}

export interface Measurement {
  /** Jobs that ended in the window, and its true length. */
  jobs: number
  seconds: number
  latenciesMs: number[]
  /** The line was still filling, so the latencies are below those of a long run. */
  isLatencyLow: boolean
  tally: Tally
}

/** Runs in the client's process. */
export type Load = (context: LoadContext) => Promise<Measurement>
