import { BaseSequencer, type TestSpecification } from 'vitest/node'

/** These hold a deadline or a short lease, so they run after the files that can starve them. */
export const timedFiles = [
  'packages/locks/**/*.test.ts',
  'packages/db/src/fenced.test.ts',
  // A transaction is cut short by the clock, so these count more of them on a starved core.
  'apps/worker/src/**/{group-commit,resources,sharing,surroundings}.test.ts',
  'test/chaos/{chaos,main}.test.ts',
  'test/faults/!(memory|crowding|transactions).test.ts',
  'test/system/{leases,top-ups}.test.ts',
]

/** These depend on what is global to a process, so they do not share theirs with other files. */
export const isolatedFiles = ['test/telemetry/{embedded,traces}.test.ts']

/** These fill both cores, so they run last and by themselves. */
export const heavyFiles = ['test/memory/*.test.ts']

/** A long file that started late would run on alone, beside idle cores. */
const longestFirst = [
  'test/package',
  'test/fresh-clone',
  // The fault run needs a core to itself. The files that come next mostly wait, and
  // test/chaos/main, which starts two more such runs, is left until that one is over.
  'test/chaos/chaos',
  'test/faults/redis-outages',
  'packages/locks/',
  'test/faults/postgres-outages',
  'test/faults/',
  'test/browser/',
  'apps/cli/',
  'apps/local/',
  'test/system/',
  'test/chaos/main',
  'test/surface/',
]

/** Gives the same order on a fresh clone as on any later run. */
export class LongestFirst extends BaseSequencer {
  override async sort(files: TestSpecification[]): Promise<TestSpecification[]> {
    return files.toSorted((a, b) => rank(a) - rank(b) || a.moduleId.localeCompare(b.moduleId))
  }
}

function rank({ moduleId, project }: TestSpecification): number {
  const index = longestFirst.findIndex((path) =>
    moduleId.startsWith(`${project.config.root}/${path}`),
  )
  return index === -1 ? longestFirst.length : index
}
