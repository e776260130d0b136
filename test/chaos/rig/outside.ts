import { mkdirSync, readFileSync, renameSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { range } from '@inturn/test-support/crowd'
import type { Env } from '@inturn/test-support/service'
import type { EffectRun, LimitedRun } from '../history.ts'

/** The run's side of app/outside.ts. */
export class Outside {
  readonly env: Env
  readonly #folder: string

  constructor(folder: string) {
    this.#folder = folder
    mkdirSync(folder)
    for (const file of ['runs.jsonl', 'limited-runs.jsonl']) writeFileSync(join(folder, file), '')
    // The least of several, since this process may be put aside between two readings.
    const origins = range(20).map(() => -performance.now() + Number(process.hrtime.bigint()) / 1e6)
    this.env = { CHAOS_OUTSIDE: folder, CHAOS_CLOCK_ORIGIN: Math.min(...origins) }
  }

  /** From now on the broken job's input works, and leaves its traces under the second label. */
  mend(label: string, as: string): void {
    const file = join(this.#folder, `${label}.mended`)
    writeFileSync(`${file}.new`, as)
    renameSync(`${file}.new`, file)
  }

  readRuns(): { effectRuns: EffectRun[]; limitedRuns: LimitedRun[] } {
    return { effectRuns: this.#read('runs.jsonl'), limitedRuns: this.#read('limited-runs.jsonl') }
  }

  #read<Line>(file: string): Line[] {
    const lines = readFileSync(join(this.#folder, file), 'utf8').split('\n')
    return lines.filter(Boolean).map((line) => JSON.parse(line))
  }
}
