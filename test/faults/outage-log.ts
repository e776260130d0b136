import type { Service } from '@inturn/test-support/service'
import type { System } from '@inturn/test-support/system'
import { expect } from 'vitest'
import { patiently } from './lines.ts'

const warnLevel = 40

/**
 * Call it before an outage, and what it returns after. Each process must have logged the outage's
 * start and its end once, and no other trouble but the transactions that it had to undo.
 */
export function watchOutageLog(system: System, store: 'Postgres' | 'Redis') {
  const services: Service[] = [...system.apis, ...system.workers].filter((one) => one.isRunning())
  const before = system.logs().length
  const saidBy = ({ pid }: Service) =>
    system
      .logs()
      .slice(before)
      .filter((line) => line.pid === pid && !line.msg.startsWith('run '))
      // A line without a level was printed past the logger, as a library would.
      .filter(({ level = warnLevel, msg }) => Number(level) >= warnLevel || msg.endsWith('is back'))
      .map(({ msg }) => msg)
      .filter((msg) => !msg.startsWith('A lease was lost'))

  /** An idle worker meets an outage of Postgres only when it is the one to sweep. */
  async function untilAllHaveMetIt(): Promise<void> {
    await expect.poll(() => services.every((one) => saidBy(one).length > 0), patiently).toBe(true)
  }

  return Object.assign(expectLoggedOnce, { untilAllHaveMetIt })

  async function expectLoggedOnce(): Promise<void> {
    const isOverForAll = async () => {
      // An API learns that a store is back only by using it.
      for (const api of system.apis.filter((one) => one.isRunning())) {
        await api.http.post('/mutations/script', { keys: ['after the outage'] })
      }
      return services.map((service) => saidBy(service).at(-1))
    }
    const back = `${store} is back`
    await expect
      .poll(isOverForAll, { ...patiently, interval: 250 })
      .toEqual(services.map(() => back))
    for (const service of services) {
      expect(saidBy(service)).toEqual([`${store} is unavailable`, back])
    }
  }
}
