import { defineApp, type HandlerContext, mutation, reject } from 'inturn'
import { applyJob } from '../work/apply-job.ts'
import { type Job, keyOf } from '../work/job.ts'
import { inturnOn, payment, withdrawal } from './inturn.ts'

async function run(job: Job, { tx }: HandlerContext) {
  const outcome = await applyJob(tx, job)
  return outcome.status === 'refused' ? reject('refused') : outcome
}

export const app = defineApp({
  mutations: {
    withdraw: mutation({ input: withdrawal, key: ({ account }) => keyOf(account), run }),
    pay: mutation({ input: payment, key: ({ account, to }) => [keyOf(account), keyOf(to)], run }),
  },
})

export const contender = inturnOn(app)
