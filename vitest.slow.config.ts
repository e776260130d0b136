import { slowTests } from './vitest.config.ts'
import { defineSuite } from './vitest.shared.ts'

export default defineSuite({
  stores: 'migrated',
  include: slowTests.packaging,
  timed: slowTests.faults,
  heavy: slowTests.memory,
})
