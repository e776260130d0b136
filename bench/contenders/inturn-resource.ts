import { defineApp, reject, resource } from 'inturn'
import { accounts } from '../work/accounts.ts'
import { inturnOn, payment, withdrawal } from './inturn.ts'

const account = resource({ name: 'account', table: accounts })

const withdraw = account.mutation({
  input: withdrawal,
  on: (job) => job.account,
  apply(payer, { amount }) {
    if (payer.balance < amount) return reject('refused')
    payer.balance -= amount
    return { status: 'committed', balance: payer.balance }
  },
})

const pay = account.mutation({
  input: payment,
  on: (job) => [job.account, job.to],
  apply([payer, payee], { amount }) {
    if (payer.balance < amount) return reject('refused')
    payer.balance -= amount
    payee.balance += amount
    return { status: 'committed', balance: payer.balance }
  },
})

export const contender = inturnOn(defineApp({ mutations: { withdraw, pay } }))
