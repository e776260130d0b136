import { defineSuite } from './vitest.shared.ts'

/** `npm run test:slow` runs these. */
export const slowTests = {
  packaging: [
    'test/{nest,package,fresh-clone}.test.ts',
    'test/stacks/prisma.test.ts',
    'test/surface/{packed,generated-client/*}.test.ts',
    'test/deploy/containers.test.ts',
  ],
  faults: ['test/faults/*.test.ts', 'test/chaos/main.test.ts'],
  memory: ['test/memory/*.test.ts'],
}

// The tests of the examples and of the whole system. Each workspace has a configuration of its own.
export default defineSuite({
  stores: 'migrated',
  include: ['{examples,test}/**/*.test.ts'],
  exclude: [...Object.values(slowTests).flat(), 'test/support', 'test/upgrade'],
  timed: ['test/system/{leases,top-ups}.test.ts'],
  isolated: ['test/telemetry/{embedded,traces}.test.ts'],
  heavy: ['test/chaos/chaos.test.ts'],
  types: ['test/**/*.test-d.ts'],
})
