import { once, setMaxListeners } from 'node:events'
import { mkdtemp, rm, writeFile } from 'node:fs/promises'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { inspect } from 'node:util'
import { audit } from './audit/audit.ts'
import { Clients } from './clients.ts'
import { inflictFaults, type Struck } from './faults/inflict.ts'
import { faults } from './faults/schedule.ts'
import type { Account, Counter, Entry, History, Increment } from './history.ts'
import { Operator } from './operator.ts'
import { writeFromOutside } from './outside-writer.ts'
import { probeMembers } from './probes.ts'
import { sendLongDelays, tryStaleFences } from './pruning.ts'
import { createRandom } from './random.ts'
import {
  attachRecords,
  countPrunedEvents,
  readEndNotices,
  readPrunedEvents,
  readSchedules,
} from './rig/records.ts'
import type { Cleanups } from './rig/restartable.ts'
import { type Rig, startRig } from './rig/rig.ts'
import { Sender } from './sender.ts'
import { findGaps, type Summary, summarize } from './summary.ts'
import { Watchers } from './watchers.ts'
import { counterIds, openingAccounts } from './workload.ts'

const jobsBetweenEpisodes = 50
const noEvents = { count: 0, leastKeptMs: null }

export interface ChaosOptions {
  minutes: number
  /** Decides the jobs and the faults. How they interleave is up to the machine. */
  seed: number
  /** By default, all. */
  kinds?: string[] | undefined
  /** By default, longer than any run. */
  retentionMs?: number | undefined
  /** Ends the run at once. It then rejects, and keeps nothing. */
  signal?: AbortSignal
  onStruck?(struck: Struck, jobsEnded: number): void
}

export interface ChaosResult {
  summary: Summary
  /** None if the run passed. */
  problems: string[]
  /** Holds the history and the logs if it did not. */
  folder: string
}

/** Sends jobs to a private system while it breaks that system, and then audits what happened. */
export async function runChaos(options: ChaosOptions): Promise<ChaosResult> {
  const { minutes, seed, retentionMs, kinds = Object.keys(faults) } = options
  const folder = await mkdtemp(join(tmpdir(), 'inturn-chaos-'))
  const over = new AbortController()
  const { signal } = over
  setMaxListeners(0, signal)
  const giveUp = (reason: unknown) => over.abort(reason)
  options.signal?.addEventListener('abort', giveUp)
  const givenUp = once(signal, 'abort')

  const cleanups: Cleanups = []
  const struck: Struck[] = []
  const problems: string[] = []
  const random = createRandom(seed)
  let rig: Rig | undefined
  const urls = () => rig?.members.flatMap(({ role, url }) => (role === 'api' && url) || []) ?? []
  const sender = new Sender(urls, signal, retentionMs)
  const watchers = new Watchers(urls, signal)
  const history: History = {
    opening: openingAccounts,
    operations: sender.operations,
    watchers: watchers.records,
    outages: struck,
    pruning: retentionMs ? { retentionMs, events: noEvents, staleFences: [] } : undefined,
    ...{ pauses: [], probes: [], effectRuns: [], closing: [], entries: [], receipts: [] },
    ...{ counters: [], increments: [], limitedRuns: [], endNotices: [], schedules: [] },
    tickedUntil: 0,
  }
  const { pruning } = history

  async function play(rig: Rig): Promise<void> {
    await rig.sql`insert into accounts ${rig.sql(openingAccounts)}`
    await rig.sql`insert into counters ${rig.sql(counterIds.map((id) => ({ id, count: 0 })))}`
    const faultsOver = new AbortController()
    const finishing = AbortSignal.any([faultsOver.signal, signal])
    const clients = new Clients(sender, rig.outside)
    const operator = new Operator(sender, rig, history.pauses, random.fork())
    const striking = inflictFaults({
      rig,
      kinds,
      minutes,
      signal,
      random: random.fork(),
      seeJobsFlow: () => sender.seeEnd(jobsBetweenEpisodes),
      onStruck(fault) {
        struck.push(fault)
        options.onStruck?.(fault, sender.ended)
      },
      onHang: giveUp,
    })
    const sending = Promise.all([
      clients.run(random.fork(), finishing),
      pruning && sendLongDelays(sender, pruning.retentionMs, finishing),
    ])
    const archive = pruning && { ...pruning, eventsAfter: readPrunedEvents(rig.sql, signal) }
    await Promise.all([
      sending,
      watchers.run(random.fork(), archive),
      writeFromOutside(rig.writerSql, random.fork(), finishing),
      probeMembers(rig.members, history.probes, finishing),
      pruning && tryStaleFences(rig.sql, pruning.staleFences, finishing),
      striking.then(() => faultsOver.abort()),
      operator
        .run(finishing, sending)
        .then(() => clients.sendLastJobs())
        .then(() => watchers.finish(retentionMs)),
    ])
    history.tickedUntil = operator.tickedUntil
    await clients.readAgain()
  }

  let isWhole = false
  try {
    const onDeath = giveUp
    rig = await startRig({ folder, cleanups, signal, random: random.fork(), retentionMs, onDeath })
    await Promise.race([play(rig), givenUp])
    signal.throwIfAborted()
    Object.assign(history, await readTables(rig), rig.outside.readRuns())
    await attachRecords(rig.sql, history.operations)
    history.endNotices = await readEndNotices(rig.sql)
    history.schedules = await readSchedules(rig.sql)
    if (pruning) pruning.events = await countPrunedEvents(rig.sql)
    isWhole = true
  } catch (error) {
    problems.push(`cut short: ${inspect(error)}`)
  } finally {
    over.abort()
    for (const cleanup of cleanups.reverse()) await cleanup()
  }

  const summary = summarize(history, struck, kinds, watchers.overtaken)
  if (isWhole) {
    for (const { kind, subject, detail } of audit(history)) {
      problems.push(`${kind}: ${subject}: ${detail}`)
    }
    problems.push(...findGaps(summary, minutes).map((gap) => `vacuous: ${gap}`))
  }
  if (problems.length === 0 || options.signal?.aborted) {
    await rm(folder, { recursive: true, force: true, maxRetries: 5 })
    options.signal?.throwIfAborted()
  } else {
    for (const part of [
      'operations',
      'watchers',
      'entries',
      'increments',
      'schedules',
      'endNotices',
      'pauses',
      'probes',
    ] as const) {
      await keep(folder, part, history[part])
    }
    await keep(folder, 'faults', struck)
    await writeFile(join(folder, 'problems.txt'), `${problems.join('\n')}\n`)
    // Logs show the time of day, and the history the time since this moment.
    await writeFile(join(folder, 'time-origin.txt'), `${performance.timeOrigin}\n`)
  }
  return { summary, problems, folder }
}

async function readTables({ sql }: Rig) {
  const closing = await sql<Account[]>`select id, cents, version from accounts`
  const entries = await sql<Entry[]>`
    select position::int, label, account, cents, version, ran_at as "ranAt", release
    from entries order by position`
  const receipts = (await sql`select label from receipts`).map(({ label }) => label)
  const counters = await sql<Counter[]>`select id, count from counters order by id`
  const increments = await sql<Increment[]>`select counter, label from increments`
  return {
    closing: [...closing],
    entries: [...entries],
    receipts,
    counters: [...counters],
    increments: [...increments],
  }
}

function keep(folder: string, name: string, records: object[]): Promise<void> {
  const lines = records.map((record) => `${JSON.stringify(record)}\n`)
  return writeFile(join(folder, `${name}.jsonl`), lines)
}

export function formatFailure({ problems, folder }: ChaosResult, options: ChaosOptions): string {
  const { minutes, seed, kinds, retentionMs } = options
  const choices = [kinds && ` --faults ${kinds}`, retentionMs && ` --retention-ms ${retentionMs}`]
  return [
    `FAILED. Problems: ${problems.length}`,
    ...problems.slice(0, 20).map((problem) => `  ${problem}`),
    `The history, the logs and the database are in ${folder}`,
    'To repeat the same jobs and faults, though not their timing:',
    `  npm run chaos -- --minutes ${minutes} --seed ${seed}${choices.filter(Boolean).join('')}`,
  ].join('\n')
}
