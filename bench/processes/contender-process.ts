import assert from 'node:assert'
import { writeFile } from 'node:fs/promises'
import { Session } from 'node:inspector/promises'
import { type ContenderName, moduleOf } from '../contenders/catalog.ts'
import type { Contender, Setup } from '../contenders/contender.ts'
import { runUntimed } from '../load/untimed.ts'
import { type Contest, contend } from '../locks/contend.ts'
import { type JobRow, type RowName, rows } from '../rows.ts'
import type { OpenLock } from '../strategies/lock.ts'
import { publish, type Timetable } from '../watchers/publish.ts'
import { type Audience, watch } from '../watchers/watch.ts'
import { backlog } from '../work/job.ts'
import { announce, offer } from './remote.ts'

const { contender, openLock }: { contender: Contender; openLock: OpenLock } = await import(
  moduleOf(process.argv[2] as ContenderName)
)
const inspector = new Session()
let closeServer: () => Promise<number>

async function serve(start: Contender['serve'], setup: Setup): Promise<void> {
  assert(start)
  backlog.isDropped = false
  const server = await start(setup)
  let peakBytes = 0
  const sampler = setInterval(() => {
    peakBytes = Math.max(peakBytes, process.memoryUsage.rss())
  }, 50)
  closeServer = async () => {
    clearInterval(sampler)
    await server.close()
    return peakBytes
  }
}

const methods = {
  serve: (setup: Setup) => serve(contender.serve, setup),

  serveEvents: (setup: Setup) => serve(contender.serveEvents, setup),

  dropBacklog() {
    backlog.isDropped = true
  },

  /** Gives the most memory that was resident while it served. */
  stopServing: () => closeServer(),

  async load(plan: { row: RowName; setup: Setup; warmUpMs: number; windowMs: number }) {
    backlog.isDropped = false
    const client = await contender.connect(plan.setup)
    const measurement = await (rows[plan.row] as JobRow).load({
      ...plan,
      client,
      onWindow: announce,
    })
    const kept = await client.countKept?.()
    await client.close()
    return { ...measurement, kept }
  },

  async runUntimed({ setup, jobs }: { setup: Setup; jobs: number }) {
    return runUntimed(await contender.connect(setup), setup.clients, jobs)
  },

  contend: (contest: Contest) => contend(openLock, contest),

  publish: async (plan: Timetable & { setup: Setup }) =>
    publish(await contender.connect(plan.setup), plan),

  watch: (audience: Audience) => watch(audience, () => announce('watching')),

  async startProfile() {
    inspector.connect()
    await inspector.post('Profiler.enable')
    await inspector.post('Profiler.start')
  },

  async saveProfile(file: string) {
    const { profile } = await inspector.post('Profiler.stop')
    inspector.disconnect()
    await writeFile(file, JSON.stringify(profile))
  },
}

export type ContenderMethods = typeof methods

offer(methods)
