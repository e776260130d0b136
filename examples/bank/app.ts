import { defineApp } from 'inturn'
import { payInterest, startInterest, stopInterest } from './interest.ts'
import { deposit, transfer, withdraw } from './mutations.ts'
import { notifyPartner } from './partner.ts'
import { chargeTopUp, releaseTopUp, settleTopUp, topUp } from './top-up.ts'

export { routes } from './routes.ts'

export default defineApp({
  mutations: {
    deposit,
    withdraw,
    transfer,
    notifyPartner,
    topUp,
    chargeTopUp,
    settleTopUp,
    releaseTopUp,
    startInterest,
    stopInterest,
    payInterest,
  },
  migrations: './drizzle',
  // DEMO ONLY: anyone may watch any account. A real app checks that it is the caller's.
  canWatch: (key) => key.startsWith('account:'),
})
