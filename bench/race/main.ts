import { interrupted } from '../processes/interrupted.ts'
import { startRemote } from '../processes/remote.ts'
import { thisRuntime } from '../processes/runtime.ts'
import { startStores } from '../stores/stores.ts'
import { type EntrantName, entrants } from './entrants.ts'
import { likes, longestStallMs, type Racer, runHeat } from './heat.ts'
import { createPostsTable, firstCount } from './post.ts'

const opening = `
A post has ${firstCount} like. Two processes send it ${likes} more at once, so it should end with ${firstCount + likes}.
Each like reads the count, adds one and writes it back, in a transaction. The first is
stalled before its commit until another like has read the count, or for ${longestStallMs / 1_000} s at most.
`

const closing = `
Every like was answered with success, the lost ones too.
A counter like this needs none of the ten: UPDATE posts SET likes = likes + 1 is enough.
docs/choosing.md explains each row, and says when you need more.`

const names = Object.keys(entrants) as EntrantName[]
const nameWidth = Math.max(...names.map((name) => name.length))
const headings = ['Count', 'Lost', 'Retries', 'Stalled ms', 'Then ms']

function printLine(name: string, cells: (string | number)[]): void {
  const padded = headings.map((heading, at) => String(cells[at]).padStart(heading.length))
  console.log([name.padEnd(nameWidth), ...padded].join('  '))
}

const startRacer = (): Promise<Racer> =>
  startRemote(thisRuntime, new URL('./racer-process.ts', import.meta.url))

async function race(): Promise<void> {
  console.log(opening)
  await using stores = await startStores({ settings: {} })
  await createPostsTable(stores.sql)
  const racers = await Promise.all([startRacer(), startRacer()])
  try {
    printLine('Strategy', headings)
    for (const name of names) {
      const heat = await Promise.race([runHeat(name, racers, stores), interrupted])
      const { count, lost, retries, stalledMs, afterMs } = heat
      printLine(name, [count, lost, retries, Math.round(stalledMs), Math.round(afterMs)])
    }
  } finally {
    await Promise.all(racers.map((racer) => racer.stop()))
  }
  console.log(closing)
}

try {
  await race()
} catch (error) {
  console.error(error instanceof Error ? error.message : error)
  process.exit(1)
}
