import { defineConfig } from 'vitest/config'

export default defineConfig({
  test: {
    root: import.meta.dirname,
    include: ['{packages,apps,examples,test}/**/*.test.ts'],
    globalSetup: 'test/support/global-setup.ts',
    // Tests time leases and start many processes; side by side they would starve each other.
    fileParallelism: false,
    testTimeout: 60_000,
    hookTimeout: 120_000,
    typecheck: {
      enabled: true,
      include: ['{packages,apps,test}/**/*.test-d.ts'],
      tsconfig: 'tsconfig.test-d.json',
    },
  },
})
