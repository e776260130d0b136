import postgres from 'postgres'
import { expect, onTestFinished, test } from 'vitest'
import type { NewJob } from '#db'
import { freshDatabase } from '../../../../test/support/stores.ts'
import { freshId } from '../jobs/identity.ts'
import { migrate } from '../stores/migrate.ts'
import { Backlogs } from './backlogs.ts'

const max = 4_000

const jobOn = (key: string): NewJob => ({
  id: freshId(),
  mutation: 'm',
  version: 1,
  keys: [key],
  inputJson: '1',
  fingerprint: '',
  callerId: '',
  callerJson: '{}',
})

test('processes that share a line keep it near the limit, and seldom count it', async () => {
  const database = await freshDatabase()
  await migrate({ database })
  const sent: string[] = []
  const pool = postgres(database, { debug: (_, query) => sent.push(query) })
  onTestFinished(() => pool.end())
  const processes = [new Backlogs(pool, max), new Backlogs(pool, max)]

  let [inserts, total] = [0, 0]
  for (let isFull = false; !isFull; inserts++) {
    const backlogs = processes[inserts % 2]
    const jobs = Array.from({ length: 20 }, () => jobOn('hot'))
    const { inserted, crowdedOut } = await backlogs.insert(jobs)
    backlogs.add(jobs.slice(0, inserted.length))
    total += inserted.length
    isFull = Boolean(crowdedOut?.size) || total > 2 * max
  }
  expect(total).toBeGreaterThanOrEqual(max)
  expect(total).toBeLessThanOrEqual(max * 1.1)
  expect(sent.filter((query) => query.includes('as pending')).length).toBeLessThan(inserts / 7)
})
