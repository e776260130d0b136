export type Cancellable<Result> = Promise<Result> & { cancel(): unknown }

export function cancel(work: Cancellable<unknown>): void {
  Promise.resolve(work.cancel()).catch(() => {})
}

/** The pool has no query timeout, since handlers share it. postgres.js drops a silent connection. */
export async function bounded<Result>(work: Cancellable<Result>, ms: number): Promise<Result> {
  let isLate = false
  const timer = setTimeout(() => {
    isLate = true
    cancel(work)
  }, ms)
  try {
    return await work
  } catch (error) {
    if (!isLate) throw error
    const late = new Error(`Postgres did not answer in ${ms} ms.`, { cause: error })
    throw Object.assign(late, { code: 'QUERY_TIMEOUT' })
  } finally {
    clearTimeout(timer)
  }
}
