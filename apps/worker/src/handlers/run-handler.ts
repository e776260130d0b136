import {
  type App,
  collectRefusals,
  type Definition,
  type EffectContext,
  type Refusal,
  traceRun,
} from '#core'
import type { PlacedJob } from '#db'
import type { Ending } from '../rounds/verdict.ts'
import { Emitted } from './emitted.ts'
import { endingOfBadInput, endingOfReturn, endingOfThrow, infoOf } from './endings.ts'
import { FollowUps } from './follow-ups.ts'
import { inputOf } from './job-input.ts'

/** A plain mutation, whose `Extra` is its `tx`, or an effect. */
type Runnable<Extra> = Definition & { run(input: unknown, context: EffectContext & Extra): unknown }

/** One run of a job by a handler that may be async. */
export function runHandler<Extra extends object>(
  app: App,
  job: PlacedJob,
  definition: Runnable<NoInfer<Extra>>,
  extra: Extra,
  abandoned: AbortController,
): Promise<Ending> {
  return traceRun(job, run, abandoned)

  async function run(): Promise<Ending> {
    let input: unknown
    try {
      input = await inputOf(app, job, definition)
    } catch (error) {
      return endingOfBadInput(error)
    }

    const emitted = new Emitted(app, job, definition)
    const followUps = new FollowUps(app, job)
    const context = {
      ...extra,
      emit: emitted.emit,
      submit: followUps.submit,
      job: infoOf(job),
      // Node makes a signal when it is first asked for, and most handlers never ask.
      get signal(): AbortSignal {
        return abandoned.signal
      },
    }
    const refusals: Refusal[] = []
    try {
      const result = await collectRefusals(refusals, () => definition.run(input, context))
      return endingOfReturn(result, refusals, { events: emitted.events, followUps: followUps.jobs })
    } catch (error) {
      return endingOfThrow(error)
    } finally {
      emitted.close()
      followUps.close()
    }
  }
}
