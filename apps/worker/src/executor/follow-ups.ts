import { limits, ProblemError } from '@inturn/client'
import { checkOptions } from '@inturn/common'
import {
  type App,
  buildJob,
  type Definition,
  definitionOf,
  encodeInput,
  type FollowUpOptions,
  fieldErrorsOf,
  findName,
  formatFieldErrors,
  isMutation,
  type SubmitFollowUp,
  traceOfFollowUp,
} from '@inturn/core'
import type { NewJob, QueuedJob } from '@inturn/db'
import { JobEndedError } from './stray-work.ts'
import { validateSync } from './validate-sync.ts'

type Parent = Pick<QueuedJob, 'id' | 'callerId' | 'callerJson' | 'trace'>

/**
 * Collects the jobs that one run of a job submits. Each input is copied and validated immediately.
 */
export class FollowUps {
  readonly jobs: NewJob[] = []
  readonly #app: App
  readonly #parent: Parent
  #bytes = 0
  #closed = false

  constructor(app: App, parent: Parent) {
    this.#app = app
    this.#parent = parent
  }

  readonly submit: SubmitFollowUp = (mutation, input, options = {}) => {
    if (this.#closed)
      throw new JobEndedError('This job has ended, and can submit no more follow-ups.')
    const name = findName(this.#app, mutation)
    if (name === undefined) throw notInApp(mutation)
    checkOptions("A handler's submit()", ['delayMs', 'runAt'], options)
    try {
      return this.#add(this.#buildJob(name, definitionOf(mutation), input, options))
    } catch (error) {
      if (!(error instanceof ProblemError)) throw error
      throw new TypeError(`The follow-up ${name} cannot be submitted (${error.message}).`)
    }
  }

  close(): void {
    this.#closed = true
  }

  #buildJob(name: string, definition: Definition, raw: unknown, options: FollowUpOptions): NewJob {
    const parent = this.#parent
    const inputJson = encodeInput(raw)
    const given = { inputJson, input: parseSync(name, definition, inputJson) }
    const caller = { callerId: parent.callerId, callerJson: parent.callerJson }
    // The dedupe window is meant for a client's double click. If two jobs submit the same
    // follow-up, both are intended.
    const withoutWindow = { ...definition, dedupeWindowMs: 0 }
    const job = buildJob(this.#app, withoutWindow, { ...options, mutation: name }, given, caller)
    return { ...job, parentId: parent.id, trace: traceOfFollowUp(parent) }
  }

  #add(job: NewJob): string {
    this.#bytes += Buffer.byteLength(job.inputJson)
    if (this.jobs.length >= limits.maxBatchJobs || this.#bytes > limits.maxBatchBytes) {
      throw new RangeError(
        `A job may submit ${limits.maxBatchJobs} follow-ups, with ${limits.maxBatchBytes} bytes of input in all.`,
      )
    }
    this.jobs.push(job)
    return job.id
  }
}

function parseSync(name: string, definition: Definition, inputJson: string): unknown {
  const ifAsync = `To be a follow-up, ${name} needs an input schema that is not async.`
  const parsed = validateSync(definition.input, JSON.parse(inputJson), ifAsync)
  if (!parsed.issues) return parsed.value
  throw new ProblemError('invalid_input', formatFieldErrors(fieldErrorsOf(parsed.issues), 'input'))
}

function notInApp(mutation: unknown): TypeError {
  return new TypeError(
    isMutation(mutation)
      ? 'submit() was given a mutation that is not in the app. Add it to defineApp({ mutations }).'
      : `A handler's submit() takes the mutation itself, and was given: ${typeof mutation}.`,
  )
}
