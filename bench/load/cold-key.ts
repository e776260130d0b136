import { createLocks } from 'inturn/locks'
import { accountCount, type Job, keyOf } from '../work/job.ts'
import { Clients } from './clients.ts'
import { timeClients } from './closed-loop.ts'
import type { Load } from './load.ts'

const busyKeyCount = 200
const slowHandlerMs = 100

/** Times one client that always takes a fresh key, while the row's clients keep 200 others busy. */
export function coldKeyBeside(others: 'idle' | 'hot' | 'slow' | 'locked'): Load {
  return async (context) => {
    const { client, setup } = context
    let busyJobs = 0
    let coldJobs = 0
    const nextBusyJob = (): Job => ({
      account: busyJobs++ % busyKeyCount,
      amount: 1,
      ...(others === 'slow' && { sleepMs: slowHandlerMs }),
    })
    const nextColdJob = (): Job => ({
      account: busyKeyCount + (coldJobs++ % (accountCount - busyKeyCount)),
      amount: 1,
    })

    const locks = others === 'locked' ? createLocks({ redis: setup.redis }) : undefined
    const busyKeys = Array.from({ length: busyKeyCount }, (_, account) => keyOf(account))
    await Promise.all(busyKeys.map((key) => locks?.acquire(key)))

    const clients = new Clients(client)
    await clients.start(setup.clients - 1, nextBusyJob)
    const timed = await timeClients(context, clients, 1, nextColdJob)
    await Promise.all([clients.stop(), locks?.close()])
    return { ...timed, tally: clients.tally }
  }
}
