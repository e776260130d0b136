import { accountCount, type Job, merchant, openingBalance } from '../work/job.ts'

export const onOneKey = (): Job => ({ account: 0, amount: 1 })

export const onAnyKey = (): Job => ({
  account: Math.floor(Math.random() * accountCount),
  amount: 1,
})

export const toMerchant = (): Job => ({ ...onAnyKey(), to: merchant })

/** Nine in ten ask for more than there is. A stock that ran out would make the mix depend on speed. */
export const mostlyRefused = (): Job => ({
  account: 0,
  amount: Math.random() < 0.1 ? 1 : openingBalance + 1,
})
