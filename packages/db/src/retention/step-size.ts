const minRows = 16
const maxRows = 2_000
const slowStepMs = 250

/** Sizes the steps of a long task by how long they take, since a row may hold 10 bytes or 500 KiB. */
export class StepSize {
  #rows = 4 * minRows

  async take<Result>(step: (rows: number) => Promise<Result>): Promise<Result> {
    const rows = this.#rows
    const began = performance.now()
    // The size stays at the minimum if the step fails, for example by a timeout.
    this.#rows = minRows
    const result = await step(rows)
    const next = performance.now() - began > slowStepMs ? rows >> 1 : rows * 2
    this.#rows = Math.min(Math.max(next, minRows), maxRows)
    return result
  }
}
