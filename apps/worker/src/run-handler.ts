import { ProblemError } from '#client'
import {
  collectRefusals,
  type Definition,
  type HandlerContext,
  isRefusal,
  parseInput,
  type Refusal,
  type Transaction,
} from '#core'
import type { PlacedJob } from '#db'
import type { Gate } from './gate.ts'
import type { Ending } from './verdict.ts'

export interface Run {
  job: PlacedJob
  definition: Definition
  gate: Gate
  tx: Transaction
  /** The lease's. */
  signal: AbortSignal
  limitMs: number
}

/**
 * Runs a handler until it ends or its time is up, and closes its gate. Throws if the lease is lost.
 * A handler that is cut short may keep running, but nothing that it does is heard.
 */
export async function runHandler(run: Run): Promise<Ending> {
  const { gate, signal, limitMs } = run
  signal.throwIfAborted()
  const abandoned = new AbortController()
  let onLeaseLost!: () => void
  let timer: NodeJS.Timeout | undefined
  try {
    return await new Promise<Ending>((resolve, reject) => {
      const abandon = (reason: unknown): void => {
        gate.slam()
        abandoned.abort(reason)
      }
      onLeaseLost = () => {
        abandon(signal.reason)
        reject(signal.reason)
      }
      signal.addEventListener('abort', onLeaseLost)
      timer = setTimeout(() => {
        abandon(new DOMException('The job ran out of time.', 'TimeoutError'))
        resolve({ kind: 'timed-out' })
      }, limitMs)
      runToEnd(run, abandoned).then(resolve, (error) => resolve({ kind: 'threw', error }))
    })
  } finally {
    clearTimeout(timer)
    signal.removeEventListener('abort', onLeaseLost)
  }
}

async function runToEnd(run: Run, abandoned: AbortController): Promise<Ending> {
  const { job, definition, gate } = run
  let input: unknown
  try {
    input = await parseInput(definition.input, job.inputJson)
  } catch (error) {
    if (!(error instanceof ProblemError)) throw error
    return { kind: 'hopeless', code: 'invalid_input', reason: error.message }
  }

  const refusals: Refusal[] = []
  let ending: Ending
  try {
    const result = await collectRefusals(refusals, () =>
      definition.run(input, contextOf(run, abandoned)),
    )
    ending = isRefusal(result) ? { kind: 'refused', refusal: result } : { kind: 'returned', result }
  } catch (error) {
    ending = isRefusal(error) ? { kind: 'refused', refusal: error } : { kind: 'threw', error }
  }

  const leftQueries = gate.busy
  await gate.close()
  if (ending.kind !== 'returned') return ending
  if (refusals[0]) {
    const reason = `reject('${refusals[0].code}') was called but not returned. Write \`return reject(…)\`.`
    return { kind: 'hopeless', code: 'refusal_not_returned', reason }
  }
  // Whatever was to follow such a query is now refused, so to commit would be to commit a part.
  if (leftQueries) throw new Error('The handler returned while a query was running. Await it.')
  if (gate.abortedBy) throw gate.abortedBy
  return ending
}

function contextOf({ job, tx }: Run, abandoned: AbortController): HandlerContext {
  return {
    tx,
    // Node makes a signal when it is first asked for, and most handlers never ask.
    get signal(): AbortSignal {
      return abandoned.signal
    },
    job: {
      id: job.id,
      attempt: job.attempts + 1,
      caller: JSON.parse(job.callerJson),
      acceptedAt: new Date(job.acceptedAtMs),
    },
  }
}
