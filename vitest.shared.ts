import { execFileSync } from 'node:child_process'
import { join } from 'node:path'
import { defineConfig, type ViteUserConfig } from 'vitest/config'

const inCheckout = (path: string) => join(import.meta.dirname, path)

// Tests load other workspaces and the command from their builds. Under turbo those are up to date.
if (!process.env.TURBO_HASH) {
  execFileSync('npm', ['run', '--silent', 'build'], { cwd: import.meta.dirname, stdio: 'inherit' })
}

/** The settings of every test file. */
export const everyFile = {
  testTimeout: 120_000,
  hookTimeout: 120_000,
  // Loading the libraries anew would take most files longer than their tests do.
  isolate: false,
  // Node loads the builds itself, as it does for a user.
  server: { deps: { external: [/\/dist\//] } },
}

export const cleanUpAfterFile = inCheckout('test/support/file-setup.ts')

const startStores = inCheckout('test/support/global-setup.ts')

const globalSetups = {
  none: [],
  empty: [startStores],
  migrated: [startStores, inCheckout('packages/db/src/template.fixture.ts')],
}

interface Suite {
  /** Whether the files share a Postgres and a Redis, and whether they need `migratedDatabase()`. */
  stores: keyof typeof globalSetups
  include?: string[]
  exclude?: string[]
  /** Files that hold a deadline or a short lease. They run after those that could starve them. */
  timed?: string[]
  /** Files that depend on what is global to a process, and so get a process of their own. */
  isolated?: string[]
  /** Files that fill both cores. They run last, one at a time. */
  heavy?: string[]
  /** Files that test types. They need a tsconfig.test-d.json. */
  types?: string[]
}

/** The vitest configuration of a workspace, or of a suite in the root. */
export function defineSuite(suite: Suite): ViteUserConfig {
  const { stores, include = ['src/**/*.test.ts'], timed = [], isolated = [], heavy = [] } = suite
  const exclude = ['**/node_modules', ...(suite.exclude ?? [])]
  const shared = { ...everyFile, exclude, setupFiles: stores === 'none' ? [] : [cleanUpAfterFile] }
  const typecheck = {
    enabled: suite.types !== undefined,
    include: suite.types,
    tsconfig: 'tsconfig.test-d.json',
  }
  const projects = [
    { name: 'untimed', include, exclude: [...exclude, ...timed, ...isolated, ...heavy], typecheck },
    { name: 'isolated', include: isolated, isolate: true },
    { name: 'timed', include: timed, maxWorkers: 2, sequence: { groupOrder: 1 } },
    { name: 'heavy', include: heavy, maxWorkers: 1, sequence: { groupOrder: 2 } },
  ]
  return defineConfig({
    test: {
      globalSetup: globalSetups[stores],
      // A file mostly waits for a store, a process or a timer, so this number suits two cores.
      maxWorkers: 3,
      projects: projects.map((project) => ({ test: { ...shared, ...project } })),
    },
  })
}
