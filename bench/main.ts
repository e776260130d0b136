import { mkdir, writeFile } from 'node:fs/promises'
import { join } from 'node:path'
import { setTimeout as sleep } from 'node:timers/promises'
import { catalog } from './contenders/catalog.ts'
import { leaveDeadRows } from './dead-rows.ts'
import { runIdleWorkerTrial } from './idle-worker.ts'
import { runLockTrial } from './locks/trial.ts'
import { type Options, parseOptions } from './options.ts'
import { Crews } from './processes/crews.ts'
import { interrupted } from './processes/interrupted.ts'
import { findRuntime } from './processes/runtime.ts'
import { drawChart } from './report/chart.ts'
import { describeEnvironment } from './report/environment.ts'
import { figure } from './report/figure.ts'
import { type Report, summarize } from './report/summary.ts'
import { writeTables } from './report/tables.ts'
import { rows } from './rows.ts'
import { startDelay } from './stores/delay.ts'
import { startStores } from './stores/stores.ts'
import { type Bench, type Cell, runJobTrial, type Trial } from './trial.ts'
import { runWatcherTrial } from './watchers/trial.ts'

const trialOverrunMs = 120_000

async function measure(options: Options): Promise<Report> {
  const runtime = await findRuntime()
  const cells = options.cells.filter((cell) => runtime.runsPgBoss || cell.contender !== 'pg-boss')
  await using stores = await startStores({ wantsStatements: options.profile })
  const isDelayed = cells.some(({ row }) => rows[row].isDelayed)
  await using delay = isDelayed ? await startDelay(runtime, stores) : undefined
  for (const { row } of cells) await Promise.race([stores.database(rows[row].filled), interrupted])
  await using crews = new Crews(runtime)
  const profileFolder = options.profile ? join(options.out, 'profiles') : undefined
  const bench = { stores, crews, delay, windowMs: options.seconds * 1_000, profileFolder }
  if (cells.some(({ row }) => rows[row].filled === 'snapshot')) {
    await Promise.race([leaveDeadRows(bench), interrupted])
  }

  const trials: Trial[] = []
  for (let round = 1; round <= options.rounds; round++) {
    // Back and forth, so that a machine that drifts favours nobody.
    for (const cell of round % 2 === 1 ? cells : cells.toReversed()) {
      // That count does not depend on the machine's speed, so one round is enough.
      if (round > 1 && rows[cell.row].kind === 'idle-worker') continue
      trials.push(await runAndTell(bench, cell, round))
    }
  }
  const environment = await describeEnvironment(options, runtime, stores, delay)
  return { environment, ...summarize(trials), trials }
}

function runTrial(bench: Bench, cell: Cell, round: number): Promise<Trial> {
  const row = rows[cell.row]
  if (row.kind === 'locks') return runLockTrial(bench, row, cell, round)
  if (row.kind === 'watchers') return runWatcherTrial(bench, row, cell, round)
  if (row.kind === 'idle-worker') return runIdleWorkerTrial(bench, row, cell, round)
  return runJobTrial(bench, row, cell, round)
}

async function runAndTell(bench: Bench, cell: Cell, round: number): Promise<Trial> {
  const name = `Round ${round}, ${cell.row}, ${cell.contender}`
  const startedAt = performance.now()
  const windowMs = Math.max(
    bench.windowMs,
    rows[cell.row].minWindowMs ?? 0,
    catalog[cell.contender].minWindowMs ?? 0,
  )
  const overran = sleep(windowMs + trialOverrunMs, null, { ref: false }).then(() => {
    throw new Error('It did not finish.')
  })
  const running = runTrial({ ...bench, windowMs }, cell, round)
  const trial = await Promise.race([running, overran, interrupted]).catch((error) => {
    throw new Error(`${name}: ${error.message}`)
  })
  const took = figure((performance.now() - startedAt) / 1_000)
  const seen = trial.idling
    ? `${figure(trial.idling.sentPerSecond)} commands/s`
    : `${figure(trial.rate)}/s, p50 ${figure(trial.p50Ms)} ms`
  console.error(`${name}: ${seen} (took ${took} s)`)
  return trial
}

try {
  const options = parseOptions()
  await mkdir(options.out, { recursive: true })
  const report = await measure(options)
  const tables = writeTables(report)
  await writeFile(join(options.out, 'results.md'), tables)
  await writeFile(join(options.out, 'results.json'), `${JSON.stringify(report, null, 2)}\n`)
  await writeFile(join(options.out, 'results.svg'), drawChart(report))
  console.log(tables)
  console.error(`Wrote ${options.out} after ${figure(process.uptime() / 60)} minutes`)
} catch (error) {
  console.error(error instanceof Error ? error.message : error)
  process.exit(1)
}
