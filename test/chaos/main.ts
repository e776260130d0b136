import { randomInt } from 'node:crypto'
import { constants } from 'node:os'
import { forgetRealStores } from '@inturn/test-support/global-setup'
import { Command, InvalidArgumentError } from 'commander'
import type { Struck } from './faults/inflict.ts'
import { faults } from './faults/schedule.ts'
import { formatFailure, runChaos } from './run.ts'
import { formatSummary } from './summary.ts'

const {
  minutes,
  seed = randomInt(2 ** 32),
  faults: kinds,
  retentionMs,
} = new Command('npm run chaos --')
  .description('Runs jobs on private stores under faults, and audits the outcome.')
  .option('--minutes <number>', 'how long; at least until each fault has struck', parseMinutes, 2)
  .option('--seed <number>', 'decides the jobs and the faults (default: random)', parseSeed)
  .option('--faults <a,b>', `only these of: ${Object.keys(faults).join(', ')}`, parseKinds)
  .option('--retention-ms <number>', 'prune as the run goes, after this long', parseRetention)
  .parse()
  .opts<{ minutes: number; seed?: number; faults?: string[]; retentionMs?: number }>()

function parseMinutes(text: string): number {
  if (/^\d*\.?\d+$/.test(text)) return Number(text)
  throw new InvalidArgumentError('Give a number, such as 20 or 0.5.')
}

function parseSeed(text: string): number {
  if (/^\d+$/.test(text) && Number(text) < 2 ** 32) return Number(text)
  throw new InvalidArgumentError('Give a whole number below 2^32.')
}

// Any shorter, and a fault could hold up a repeat until its job has been pruned.
function parseRetention(text: string): number {
  if (/^\d+$/.test(text) && Number(text) >= 10_000) return Number(text)
  throw new InvalidArgumentError('Give a whole number, from 10000.')
}

function parseKinds(text: string): string[] {
  const names = [...new Set(text.split(','))]
  if (names.every((name) => Object.hasOwn(faults, name))) return names
  throw new InvalidArgumentError(`Choose from ${Object.keys(faults).join(', ')}.`)
}

let faultCount = 0

function printProgress({ kind, victim, mixed, hit, beganAt, endedAt }: Struck, jobs: number): void {
  if (hit) faultCount++
  const clock = new Date(endedAt).toISOString().slice(11, 19)
  const notes = [`${Math.round(endedAt - beganAt)} ms`, mixed && 'mixed', !hit && 'missed']
  const what = `${kind} on ${victim} (${notes.filter(Boolean).join(', ')})`
  console.log(`${clock}  ${jobs} jobs, ${faultCount} faults  ${what}`)
}

const interrupt = new AbortController()
for (const name of ['SIGINT', 'SIGTERM', 'SIGHUP'] as const) {
  process.on(name, () => interrupt.abort(128 + constants.signals[name]))
}

forgetRealStores()
console.log(`Seed ${seed}, for ${minutes} min`)
const options = {
  minutes,
  seed,
  kinds,
  retentionMs,
  signal: interrupt.signal,
  onStruck: printProgress,
}
const result = await runChaos(options).catch((error) => {
  if (!interrupt.signal.aborted) throw error
  console.error('Interrupted.')
  process.exit(interrupt.signal.reason)
})
const passed = result.problems.length === 0
console.log(`\n${formatSummary(result.summary)}\n`)
console.log(
  passed
    ? 'PASSED: no job, tick or event lost, doubled or reordered, and no update lost.'
    : formatFailure(result, options),
)
// A fault that was cut short may still be waiting for a store.
process.stdout.write('', () => process.exit(passed ? 0 : 1))
