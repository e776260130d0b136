import { type App, collectRefusals, type PlainDefinition, parseInput, type Refusal } from '#core'
import type { PlacedJob } from '#db'
import { Emitted } from './emitted.ts'
import { endingOfBadInput, endingOfReturn, endingOfThrow, infoOf } from './endings.ts'
import type { Work } from './steps.ts'

export function plainWork(app: App, job: PlacedJob, definition: PlainDefinition): Work {
  return async (tx, abandoned) => {
    let input: unknown
    try {
      input = await parseInput(definition.input, job.inputJson)
    } catch (error) {
      return endingOfBadInput(error)
    }

    const emitted = new Emitted(app, job, definition)
    const context = {
      tx,
      emit: emitted.emit,
      job: infoOf(job),
      // Node makes a signal when it is first asked for, and most handlers never ask.
      get signal(): AbortSignal {
        return abandoned.signal
      },
    }
    const refusals: Refusal[] = []
    try {
      const result = await collectRefusals(refusals, () => definition.run(input, context))
      return endingOfReturn(result, refusals, emitted.events)
    } catch (error) {
      return endingOfThrow(error)
    } finally {
      emitted.close()
    }
  }
}
