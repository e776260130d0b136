import { type App, defineApp, type HandlerContext, mutation, reject } from 'inturn'
import { applyJob, type Queries } from '../work/apply-job.ts'
import { type Job, keyOf } from '../work/job.ts'
import { payment, withdrawal } from './inturn.ts'

/** Makes the app of plain mutations, with these options on each. They query `db`, or else their `tx`. */
export function plainApp(options: { groupCommit?: boolean } = {}, db?: Queries): App {
  async function run(job: Job, { tx }: HandlerContext) {
    const outcome = await applyJob(db ?? tx, job)
    return outcome.status === 'refused' ? reject('refused') : outcome
  }
  const common = { run, ...options }
  return defineApp({
    mutations: {
      withdraw: mutation({ input: withdrawal, key: ({ account }) => keyOf(account), ...common }),
      pay: mutation({
        input: payment,
        key: ({ account, to }) => [keyOf(account), keyOf(to)],
        ...common,
      }),
    },
  })
}
