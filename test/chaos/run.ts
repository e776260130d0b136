import { once, setMaxListeners } from 'node:events'
import { mkdtemp, rm, writeFile } from 'node:fs/promises'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { inspect } from 'node:util'
import { createHttp } from '../support/http.ts'
import { audit } from './audit/audit.ts'
import { Clients } from './clients.ts'
import { inflictFaults, type Struck } from './faults/inflict.ts'
import { faults } from './faults/schedule.ts'
import type { Account, Entry, History } from './history.ts'
import { createRandom } from './random.ts'
import type { Cleanups } from './rig/restartable.ts'
import { type Rig, startRig } from './rig/rig.ts'
import { findGaps, type Summary, summarize } from './summary.ts'
import { Watchers } from './watchers.ts'
import { openingAccounts } from './workload.ts'

const jobsBetweenEpisodes = 50

export interface ChaosOptions {
  minutes: number
  /** Decides the jobs and the faults. How they interleave is up to the machine. */
  seed: number
  /** By default, all. */
  kinds?: string[] | undefined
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
  const { minutes, seed, kinds = Object.keys(faults) } = options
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
  let rig: Rig | undefined
  const urls = () => rig?.members.flatMap(({ url }) => url ?? []) ?? []
  const clients = new Clients(createHttp(urls), signal)
  const watchers = new Watchers(urls, signal)

  async function play(rig: Rig): Promise<void> {
    await rig.sql`insert into accounts ${rig.sql(openingAccounts)}`
    const random = createRandom(seed)
    const sending = clients.run(random.fork())
    const striking = inflictFaults({
      rig,
      kinds,
      minutes,
      signal,
      random: random.fork(),
      seeJobsFlow: () => clients.seeEnd(jobsBetweenEpisodes),
      onStruck(fault) {
        struck.push(fault)
        options.onStruck?.(fault, clients.ended)
      },
      onHang: giveUp,
    })
    await Promise.all([
      watchers.run(random.fork()),
      striking.then(() => clients.finish()),
      sending.then(() => watchers.finish()),
    ])
    await clients.readAgain()
  }

  let history: History | undefined
  try {
    rig = await startRig({ folder, cleanups, signal, onDeath: giveUp })
    await Promise.race([play(rig), givenUp])
    signal.throwIfAborted()
    history = {
      ...(await readTables(rig)),
      operations: clients.operations,
      watchers: watchers.records,
    }
  } catch (error) {
    problems.push(`cut short: ${inspect(error)}`)
  } finally {
    over.abort()
    for (const cleanup of cleanups.reverse()) await cleanup()
  }

  const summary = summarize(clients.operations, watchers.records, struck, kinds)
  if (history) {
    for (const { kind, subject, detail } of audit(history)) {
      problems.push(`${kind}: ${subject}: ${detail}`)
    }
    problems.push(...findGaps(summary, minutes).map((gap) => `vacuous: ${gap}`))
  }
  if (problems.length === 0 || options.signal?.aborted) {
    await rm(folder, { recursive: true, force: true, maxRetries: 5 })
    options.signal?.throwIfAborted()
  } else {
    await keep(folder, 'operations', clients.operations)
    await keep(folder, 'watchers', watchers.records)
    await keep(folder, 'entries', history?.entries ?? [])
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
    select position::int, label, account, cents, version from entries order by position`
  return { opening: openingAccounts, closing: [...closing], entries: [...entries] }
}

function keep(folder: string, name: string, records: object[]): Promise<void> {
  const lines = records.map((record) => `${JSON.stringify(record)}\n`)
  return writeFile(join(folder, `${name}.jsonl`), lines)
}

export function formatFailure({ problems, folder }: ChaosResult, options: ChaosOptions): string {
  const { minutes, seed, kinds } = options
  return [
    `FAILED. Problems: ${problems.length}`,
    ...problems.slice(0, 20).map((problem) => `  ${problem}`),
    `The history, the logs and the database are in ${folder}`,
    'To repeat the same jobs and faults, though not their timing:',
    `  npm run chaos -- --minutes ${minutes} --seed ${seed}${kinds ? ` --faults ${kinds}` : ''}`,
  ].join('\n')
}
