// Lets `drain` and `fastForward` run the ticks of schedules without waiting for the worker's timers.

import { printable } from '@inturn/common'
import { type Gateway, staticSchedulesOf, Ticker } from '@inturn/core'
import { declareSchedules, readScheduleWork, wakeDueSchedules } from '@inturn/db'

const tickers = new WeakMap<Gateway, Ticker>()

/** Turns one batch of due ticks into jobs. */
export async function startDueTicks(gateway: Gateway): Promise<void> {
  const { app, stores } = gateway
  let ticker = tickers.get(gateway)
  if (!ticker) {
    const declared = await staticSchedulesOf(app)
    // The worker declares them too, but may not have done so yet.
    await declareSchedules(stores.pool, declared, false)
    ticker = new Ticker(app, stores, declared)
    tickers.set(gateway, ticker)
  }
  await wakeDueSchedules(stores.pool)
  await ticker.step({ fromStart: true })
}

/** Returns whether no tick is due or pending. Throws if a due tick can never run. */
export async function areTicksDone({ stores }: Gateway): Promise<boolean> {
  const { isLeft, stuck } = await readScheduleWork(stores.pool)
  if (isLeft || !stuck) return !isLeft
  throw new Error(printable(`The schedule ${JSON.stringify(stuck.id)} is stuck. ${stuck.problem}`))
}
