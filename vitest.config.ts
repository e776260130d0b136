import { defineConfig } from 'vitest/config'
import { heavyFiles, isolatedFiles, LongestFirst, timedFiles } from './test/support/schedule.ts'

/** What holds for every file. */
export const common = {
  root: import.meta.dirname,
  testTimeout: 60_000,
  hookTimeout: 120_000,
  setupFiles: 'test/support/file-setup.ts',
  // Loading the libraries anew would take most files longer than their tests do.
  isolate: false,
  // The built package runs as Node would run it for a user.
  server: { deps: { external: [/\/dist\//] } },
}

export default defineConfig({
  test: {
    root: common.root,
    globalSetup: 'test/support/global-setup.ts',
    // A file mostly waits, for a store, a process or a timer. So this suits two cores.
    maxWorkers: 4,
    sequence: { sequencer: LongestFirst },
    projects: [
      {
        test: {
          ...common,
          name: 'untimed',
          include: ['{packages,apps,examples,test}/**/*.test.ts'],
          exclude: ['**/node_modules', ...isolatedFiles, ...timedFiles, ...heavyFiles],
          typecheck: {
            enabled: true,
            include: ['{packages,apps,test}/**/*.test-d.ts'],
            tsconfig: 'tsconfig.test-d.json',
          },
        },
      },
      { test: { ...common, name: 'isolated', include: isolatedFiles, isolate: true } },
      {
        test: {
          ...common,
          name: 'timed',
          include: timedFiles,
          // A fourth would only slow the fault run, which is the longest of these.
          maxWorkers: 3,
          sequence: { groupOrder: 1 },
        },
      },
      {
        test: {
          ...common,
          name: 'heavy',
          include: heavyFiles,
          maxWorkers: 1,
          sequence: { groupOrder: 2 },
        },
      },
    ],
  },
})
