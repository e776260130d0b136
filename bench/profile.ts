import { readdirSync, readFileSync } from 'node:fs'
import { mkdir, writeFile } from 'node:fs/promises'
import { dirname } from 'node:path'
import type { Crew } from './processes/crews.ts'
import type { Stores } from './stores/stores.ts'

export const costNames = [
  'clientCpuUs',
  'workerCpuUs',
  'postgresCpuUs',
  'redisCpuUs',
  'statements',
  'redisCommands',
] as const

export type Costs = Record<(typeof costNames)[number], number>

/** Linux counts CPU time in hundredths of a second. */
const usPerTick = 10_000

/** Call it as the window opens, and what it returns as the window closes. */
export async function meterCosts(
  stores: Stores,
  crew: Crew,
  filePrefix: string,
): Promise<() => Promise<Costs>> {
  const before = await readMeters(stores, crew)
  if (stores.countsStatements) await stores.sql`select pg_stat_statements_reset()`
  return async () => {
    const after = await readMeters(stores, crew)
    const statements = stores.countsStatements
      ? await stores.sql<{ calls: number }[]>`
          select calls::float8, rows::float8, total_exec_time as "totalMs", query
          from pg_stat_statements order by total_exec_time desc`
      : undefined
    if (statements) {
      await mkdir(dirname(filePrefix), { recursive: true })
      await writeFile(`${filePrefix}.statements.json`, JSON.stringify(statements, null, 2))
    }
    after.statements = statements?.reduce((sum, { calls }) => sum + calls, 0) ?? Number.NaN
    return Object.fromEntries(costNames.map((name) => [name, after[name] - before[name]])) as Costs
  }
}

/** Starts V8's profiler in each of the crew's processes. What it returns saves the profiles. */
export async function profileCrew(crew: Crew, filePrefix: string): Promise<() => Promise<unknown>> {
  const members = [crew.client, ...crew.workers]
  await mkdir(dirname(filePrefix), { recursive: true })
  await Promise.all(members.map((member) => member.call('startProfile')))
  const fileOf = (index: number) =>
    `${filePrefix}.${index === 0 ? 'client' : `worker${index}`}.cpuprofile`
  return () =>
    Promise.all(members.map((member, index) => member.call('saveProfile', fileOf(index))))
}

async function readMeters({ pids, redis }: Stores, { client, workers }: Crew): Promise<Costs> {
  const processes = readdirSync('/proc').flatMap(readProcess)
  const cpuUs = (...roots: number[]): number =>
    processes
      .filter(({ pid, parent }) => roots.includes(pid) || roots.includes(parent))
      .reduce((sum, { ticks }) => sum + ticks * usPerTick, 0)
  return {
    clientCpuUs: cpuUs(client.pid),
    workerCpuUs: cpuUs(...workers.map(({ pid }) => pid)),
    postgresCpuUs: cpuUs(pids.postgres),
    redisCpuUs: cpuUs(pids.redis),
    statements: 0,
    redisCommands: await executedCommands(redis),
  }
}

/** Since Redis started, those inside scripts included. */
export async function executedCommands(redis: Stores['redis']): Promise<number> {
  return Number((await redis.info('stats')).match(/commands_processed:(\d+)/)?.[1])
}

function readProcess(name: string): { pid: number; parent: number; ticks: number }[] {
  if (!/^\d+$/.test(name)) return []
  try {
    const stat = readFileSync(`/proc/${name}/stat`, 'utf8')
    const fields = stat.slice(stat.lastIndexOf(')') + 2).split(' ')
    // User and system time, its own and that of children that have ended.
    const ticks = fields.slice(11, 15).reduce((sum, field) => sum + Number(field), 0)
    return [{ pid: Number(name), parent: Number(fields[1]), ticks }]
  } catch {
    // It ended after the folder was listed.
    return []
  }
}
