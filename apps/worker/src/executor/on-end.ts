// Calls the app's `onEnd` for one job that has ended.

import type { FinalJob } from '@inturn/client'
import {
  type App,
  type Definition,
  encodeInput,
  findDefinition,
  parseInput,
  runInScope,
  toJobView,
} from '@inturn/core'
import type { NewJob, OnEndCall } from '@inturn/db'
import { FollowUps } from './follow-ups.ts'

/**
 * Returns the follow-ups that `onEnd` submitted, and rejects if it cannot be called or throws.
 * `onUnhandled` receives the errors of any promises that it leaves behind.
 */
export function callOnEnd(
  app: App,
  call: OnEndCall,
  onUnhandled: (error: unknown) => void,
): Promise<NewJob[]> {
  const definition = findDefinition(app, call.mutation) as Definition
  return runInScope({ refusals: [], onUnhandled }, async () => {
    const input = await inputOf(call, definition)
    const job = toJobView({ ...call, fingerprint: '', dueAt: null, expiresAt: null }) as FinalJob
    const followUps = new FollowUps(app, call)
    try {
      const returned: unknown = definition.onEnd?.(job, {
        input,
        caller: JSON.parse(call.callerJson),
        dueAt: call.dueAt,
        retryOf: call.retryOf ?? undefined,
        submit: followUps.submit,
      })
      if (typeof Object(returned).then !== 'function') return followUps.jobs
      throw new TypeError('onEnd returned a promise. It must be synchronous: submit a follow-up.')
    } finally {
      followUps.close()
    }
  })
}

/** Upgrades and parses the input. Either step may be async, so both share the mutation's timeout. */
async function inputOf(call: OnEndCall, definition: Definition): Promise<unknown> {
  const { input, version, upgrade, timeoutMs } = definition
  async function parse(): Promise<unknown> {
    if (call.version === version) return await parseInput(input, call.inputJson)
    const upgraded = await upgrade?.(JSON.parse(call.inputJson), call.version)
    return await parseInput(input, encodeInput(upgraded))
  }
  let timer: NodeJS.Timeout | undefined
  const timeout = new Promise((_, reject) => {
    const fail = (): void => reject(new Error(`The input took over ${timeoutMs} ms to parse.`))
    timer = setTimeout(fail, timeoutMs).unref()
  })
  try {
    return await Promise.race([parse(), timeout])
  } finally {
    clearTimeout(timer)
  }
}
