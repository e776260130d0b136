import { type App, connect, type FinalJob } from 'inturn'
import { startWorker } from 'inturn/worker'
import { z } from 'zod'
import type { Outcome } from '../work/job.ts'
import type { Contender } from './contender.ts'

export const withdrawal = z.object({
  account: z.int(),
  amount: z.int(),
  sleepMs: z.int().optional(),
})
export const payment = withdrawal.extend({ to: z.int() })

/** inturn as it comes, on an app that has `withdraw` and `pay`. */
export function inturnOn(app: App): Contender {
  return {
    serve: ({ database, redis, slots }) =>
      startWorker({ app, database, redis, concurrency: slots }),

    async connect({ database, redis }) {
      const inturn = connect({ app, database, redis })
      return {
        async submit(job) {
          const ticket = await inturn.submit(
            job.to === undefined ? 'withdraw' : 'pay',
            job as never,
          )
          return { outcome: () => ticket.outcome().then((ended) => outcomeOf(ended as FinalJob)) }
        },
        close: () => inturn.close(),
      }
    },
  }
}

function outcomeOf(job: FinalJob): Outcome {
  if (job.status === 'committed') return job.result as Outcome
  if (job.status === 'rejected' && job.error.code === 'refused') return { status: 'refused' }
  throw new Error(`A job ended badly: ${JSON.stringify(job)}`)
}
