import { checkOptions } from '@inturn/common'
import {
  type App,
  checkDynamicId,
  checkTiming,
  definitionOf,
  encodeScheduleInput,
  fieldErrorsOf,
  findName,
  formatFieldErrors,
  keysOfJob,
  namingSchedule,
  ProblemError,
  type ScheduleContext,
  scheduleLimits,
  scheduleTimingNames,
  toScheduleDefinition,
} from '@inturn/core'
import type { QueuedJob, ScheduleChange, ScheduleDefinition } from '@inturn/db'
import { JobEndedError } from './stray-work.ts'
import { validateSync } from './validate-sync.ts'

/** Collects the schedules that one run of a job creates and removes. Each is validated at once. */
export class ScheduleChanges {
  readonly list: ScheduleChange[] = []
  readonly #app: App
  readonly #job: QueuedJob
  #closed = false

  constructor(app: App, job: QueuedJob) {
    this.#app = app
    this.#job = job
  }

  readonly schedule: ScheduleContext['schedule'] = (id, mutation, input, timing) =>
    this.#add(id, () => {
      const name = findName(this.#app, mutation)
      if (name === undefined) {
        throw new TypeError(
          "A handler's schedule() takes the mutation itself, which must be in defineApp({ mutations }).",
        )
      }
      checkOptions("A handler's schedule()", scheduleTimingNames, timing)
      const definition = definitionOf(mutation)
      const inputJson = encodeScheduleInput(input)
      const ifAsync = `To be scheduled by a handler, ${name} needs an input schema that is not async.`
      const parsed = validateSync(definition.input, JSON.parse(inputJson), ifAsync)
      if (parsed.issues) {
        const faults = formatFieldErrors(fieldErrorsOf(parsed.issues), 'input')
        throw new ProblemError('invalid_input', `Its input is invalid (${faults}).`)
      }
      const keys = keysOfJob(this.#app, definition, parsed.value, inputJson)
      const { callerId, callerJson } = this.#job
      return toScheduleDefinition(
        { mutation: name, version: definition.version, inputJson, keys, callerId, callerJson },
        checkTiming(timing, Date.now()),
      )
    })

  readonly unschedule: ScheduleContext['unschedule'] = (id) => this.#add(id, () => null)

  close(): void {
    this.#closed = true
  }

  #add(id: string, define: () => ScheduleDefinition | null): void {
    if (this.#closed) throw new JobEndedError('This job has ended, and can change no schedule.')
    if (this.list.length >= scheduleLimits.maxChangesPerJob) {
      throw new RangeError(`A job may change ${scheduleLimits.maxChangesPerJob} schedules.`)
    }
    namingSchedule(id, () => {
      checkDynamicId(this.#app, id)
      this.list.push({ id, definition: define() })
    })
  }
}
