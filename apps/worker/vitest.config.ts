import { defineSuite } from '../../vitest.shared.ts'

export default defineSuite({
  stores: 'migrated',
  // The clock cuts a transaction short, so these count more transactions on a starved core.
  timed: ['src/**/{group-commit,resources,sharing,surroundings}.test.ts'],
})
