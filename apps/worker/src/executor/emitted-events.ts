import { limits } from '@inturn/client'
import {
  type App,
  canonicalKey,
  type Definition,
  type Emit,
  encodeJson,
  eventTypeRule,
  fieldErrorsOf,
  formatFieldErrors,
  isEventType,
} from '@inturn/core'
import type { NewEvent, QueuedJob } from '@inturn/db'
import { JobEndedError } from './stray-work.ts'
import { validateSync } from './validate-sync.ts'

/**
 * Collects the events that one run of a job emits. Each event's data is copied immediately, because
 * the handler may change it afterwards.
 */
export class EmittedEvents {
  readonly events: NewEvent[] = []
  readonly #app: App
  readonly #keys: readonly string[]
  readonly #schemas: Definition['events']
  readonly #isKeyless: boolean
  #bytes = 0
  #closed = false

  constructor(app: App, job: QueuedJob, definition: Definition) {
    this.#app = app
    this.#keys = job.keys
    this.#schemas = definition.events
    this.#isKeyless = definition.effect?.keyless ?? false
  }

  readonly emit: Emit = (type, data, { key: named = this.#keys[0] as string } = {}) => {
    if (this.#closed) throw new JobEndedError('This job has ended, and can emit no more events.')
    if (this.#isKeyless) throw new TypeError('An effect needs a key to emit events on.')
    const key = this.#keys.includes(named) ? named : canonicalKey(this.#app, String(named))
    if (!this.#keys.includes(key)) {
      throw new RangeError(
        `emit() was given a key that the job does not have. The job's keys are: ${this.#keys}.`,
      )
    }
    const dataJson = encodeJson(this.#check(type, data), 'The event', limits.maxEventBytes)
    this.#bytes += Buffer.byteLength(dataJson)
    if (this.events.length >= limits.maxEventsPerJob || this.#bytes > limits.maxEmittedBytes) {
      throw new RangeError(
        `A job may emit ${limits.maxEventsPerJob} events, of ${limits.maxEmittedBytes} bytes in all.`,
      )
    }
    this.events.push({ key, type, dataJson })
  }

  close(): void {
    this.#closed = true
  }

  #check(type: string, data: unknown): unknown {
    if (!isEventType(type))
      throw new TypeError(`emit() was given an invalid event type: ${eventTypeRule}.`)
    if (!this.#schemas) return data
    const schema = Object.hasOwn(this.#schemas, type) ? this.#schemas[type] : undefined
    if (!schema) throw new TypeError(`The event ${type} is not among this mutation's events.`)
    const ifAsync = `The schema of the event ${type} must not be async.`
    const checked = validateSync(schema, data, ifAsync)
    if (!checked.issues) return checked.value
    const faults = formatFieldErrors(fieldErrorsOf(checked.issues), 'data')
    throw new TypeError(`The event ${type} does not fit its schema (${faults}).`)
  }
}
